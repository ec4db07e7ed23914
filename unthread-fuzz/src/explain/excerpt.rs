//! Source lines with labels under them, as a compiler shows them.

use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Element, Level, Origin, Snippet};

use super::annotated::SourceFile;
use crate::symbols::{Frame, Location};
use crate::terminal::printable;

/// A remark to show under a source line.
pub struct SourceLabel {
    pub frame: Frame,
    pub label: String,
    pub primary: bool,
    /// How many lines to show before and after.
    pub context: (u32, u32),
}

/// A snippet for each file, and a plain line for each mark whose source is not at hand.
pub fn excerpts(marks: &[SourceLabel]) -> Vec<Element<'static>> {
    let quotable = |mark: &SourceLabel| {
        let location = mark.frame.location.as_ref().filter(|_| mark.frame.is_users)?;
        let source = SourceFile::open(&location.file).filter(|source| source.line(location.line).is_some())?;
        Some((location.short_file().to_owned(), source, location.line))
    };
    let mut files: Vec<(_, _, Vec<(u32, &SourceLabel)>)> = Vec::new();
    let mut plain = Vec::new();
    for mark in marks {
        match quotable(mark) {
            Some((path, source, line)) => match files.iter_mut().find(|(known, ..)| *known == path) {
                Some((.., marked)) => marked.push((line, mark)),
                None => files.push((path, source, vec![(line, mark)])),
            },
            None if !mark.frame.is_users => plain.push(line_of_text(&mark.label)),
            None => plain.push(line_of_text(&format!("{}, in {}", mark.label, mark.frame))),
        }
    }
    files.iter().map(|(path, source, marked)| snippet(path, source, marked)).chain(plain).collect()
}

/// A source line with a label, or only the line's place if the source is not at hand.
pub fn excerpt_at(location: Location, label: &str) -> Vec<Element<'static>> {
    if SourceFile::open(&location.file).is_none_or(|source| source.line(location.line).is_none()) {
        let path = printable(&location.short_file().to_string_lossy());
        return vec![Origin::path(path).line(location.line as usize).char_column(1).into()];
    }
    let frame = Frame { function: None, location: Some(location), module: PathBuf::new(), offset: 0, is_users: true };
    excerpts(&[SourceLabel { frame, label: label.into(), primary: true, context: (0, 0) }])
}

pub fn line_of_text(text: &str) -> Element<'static> {
    Level::NOTE.no_name().message(printable(text)).into()
}

fn snippet(path: &Path, source: &SourceFile, marked: &[(u32, &SourceLabel)]) -> Element<'static> {
    let shown = |&(line, mark): &(u32, &SourceLabel)| {
        line.saturating_sub(mark.context.0).max(1)..=(line + mark.context.1).min(source.lines.len() as u32)
    };
    let (first, last) = marked
        .iter()
        .map(shown)
        .fold((u32::MAX, 0), |(first, last), lines| (first.min(*lines.start()), last.max(*lines.end())));
    let mut text = String::new();
    let mut spans = Vec::new();
    for line in &source.lines[first as usize - 1..last as usize] {
        let code = line.trim_end();
        spans.push(text.len() + code.len() - code.trim_start().len()..text.len() + code.len());
        text.extend([code, "\n"]);
    }
    let span = |line: u32| spans[(line - first) as usize].clone();
    let mut snippet = Snippet::source(text).line_start(first as usize).path(printable(&path.to_string_lossy()));
    for entry @ &(line, mark) in marked {
        let kind = if mark.primary { AnnotationKind::Primary } else { AnnotationKind::Context };
        snippet = snippet.annotation(kind.span(span(line)).label(mark.label.clone()));
        let around = shown(entry).map(span).filter(|span| !span.is_empty());
        snippet = snippet.annotations(around.map(|span| AnnotationKind::Visible.span(span)));
    }
    snippet.into()
}
