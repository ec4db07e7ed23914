//! The line that a terminal shows while a search goes on.

use std::fmt::Display;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::terminal;

pub struct Progress {
    line: ProgressBar,
    is_silent: bool,
}

impl Progress {
    pub fn new(is_silent: bool) -> Progress {
        let style = ProgressStyle::with_template("unthread: {wide_msg}").expect("the template is well formed");
        let line =
            if terminal::is_interactive() && !is_silent { ProgressBar::no_length() } else { ProgressBar::hidden() };
        Progress { line: line.with_style(style).with_finish(ProgressFinish::AndClear), is_silent }
    }

    pub fn show(&self, line: String) {
        self.line.set_message(line);
    }

    /// Writes to stderr, above the line.
    pub fn print(&self, text: impl Display) {
        if !self.is_silent {
            self.line.suspend(|| terminal::show(text));
        }
    }

    pub fn clear(&self) {
        self.line.finish_and_clear();
    }
}
