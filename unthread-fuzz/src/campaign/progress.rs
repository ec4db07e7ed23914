//! The line that a terminal shows while a search goes on.

use std::fmt::Display;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::terminal;

pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Progress {
        let style = ProgressStyle::with_template("unthread: {wide_msg}").expect("the template is well formed");
        let line = if terminal::is_interactive() { ProgressBar::no_length() } else { ProgressBar::hidden() };
        Progress(line.with_style(style).with_finish(ProgressFinish::AndClear))
    }

    pub fn show(&self, line: String) {
        self.0.set_message(line);
    }

    /// Writes to stderr, above the line.
    pub fn print(&self, text: impl Display) {
        self.0.suspend(|| terminal::show(text));
    }

    pub fn clear(&self) {
        self.0.finish_and_clear();
    }
}
