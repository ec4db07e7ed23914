//! The user's source files.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use unthread_engine::Map;

use crate::terminal::printable;

/// Larger files are not quoted.
const MAX_BYTES: usize = 32 << 20;

pub struct SourceFile {
    /// Without line ends and control characters, and with spaces for tabs.
    pub lines: Vec<String>,
}

impl SourceFile {
    /// `None` if the file is gone, too large, or no ordinary file.
    pub fn open(path: &Path) -> Option<Rc<SourceFile>> {
        thread_local!(static OPENED: RefCell<Map<PathBuf, Option<Rc<SourceFile>>>> = RefCell::default());
        let read = || {
            let bytes = path.is_file().then(|| crate::files::read(path, MAX_BYTES).ok())??;
            let text = String::from_utf8_lossy(&bytes);
            let lines = text.trim_start_matches('\u{feff}').lines();
            Some(Rc::new(SourceFile { lines: lines.map(|line| printable(&line.replace('\t', "    "))).collect() }))
        };
        OPENED.with_borrow_mut(|opened| opened.entry(path.into()).or_insert_with(read).clone())
    }

    /// Lines count from 1.
    pub fn line(&self, number: u32) -> Option<&str> {
        self.lines.get((number as usize).checked_sub(1)?).map(String::as_str)
    }
}
