//! Writing to the user. A closed or full stream never makes us panic.

use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};

/// Whether messages on stderr may have colour.
pub fn colour() -> bool {
    is_interactive() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Whether stderr is a terminal on which a line can be redrawn.
pub fn is_interactive() -> bool {
    io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Writes text and a line end to stderr.
pub fn show(text: impl Display) {
    _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Writes a message of ours to stderr.
pub fn say(message: impl Display) {
    show(format_args!("unthread: {message}"));
}

/// Writes a result and a line end to stdout. A reader that has gone, such as `head`, is no error.
pub fn print(text: impl Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the result"),
    }
}

/// A count with commas between its thousands.
pub fn number(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// A count and its noun, which has a plural in `s`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// The program's text with nothing in it that a terminal would obey, or that reorders a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}
