//! A finding for people to read.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use softwarp_source::read_source;

use super::{Finding, Side};

/// The line's text, without the spaces around it.
fn span(text: &str, line: u32) -> Option<Range<usize>> {
    let line = text.lines().nth(line.checked_sub(1)? as usize)?.trim();
    let start = line.as_ptr() as usize - text.as_ptr() as usize;
    Some(start..start + line.len())
}

impl Side {
    pub(crate) fn label(&self) -> String {
        let Some([[bx, by, bz], [tx, ty, tz]]) = self.thread else { return String::new() };
        let link = if self.action.ends_with("among them") { "" } else { " by" };
        format!("{}{link} thread ({tx},{ty},{tz}) of block ({bx},{by},{bz})", self.action)
    }
}

impl Finding {
    pub fn render(&self) -> String {
        let level = if self.kind.is_note() { Level::NOTE } else { Level::ERROR };
        let mut group = Group::with_title(level.primary_title(&self.message).id(self.kind.name()));
        let mut sources: Vec<(&str, String)> = Vec::new();
        for path in self.sides.iter().filter_map(|side| side.file.as_deref().filter(|_| side.line.is_some()))
        {
            if sources.iter().all(|known| known.0 != path) {
                sources.extend(read_source(path).map(|text| (path, text)));
            }
        }
        let mut unquoted: Vec<&Side> = self.sides.iter().filter(|side| side.thread.is_some()).collect();
        for (path, text) in &sources {
            let span = |side: &Side| span(text, side.line?).filter(|_| side.file.as_deref() == Some(path));
            let quoted: Vec<_> = unquoted.extract_if(.., |side| span(side).is_some()).collect();
            let marks = quoted.iter().zip(0..).filter_map(|(side, index)| {
                let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
                Some(kind.span(span(side)?).label(side.label()))
            });
            group = group
                .elements((!quoted.is_empty()).then(|| Snippet::source(text).path(*path).annotations(marks)));
        }
        let mut notes: Vec<String> =
            unquoted.iter().map(|side| format!("{}, at {}", side.label(), side.position())).collect();
        let mut kernels: Vec<_> = self.sides.iter().map(|side| format!("`{}`", side.kernel)).collect();
        kernels.dedup();
        let mut summary =
            Vec::from_iter((!kernels.is_empty()).then(|| format!("in kernel {}", kernels.join(" and "))));
        summary.extend((self.count > 1 && !kernels.is_empty()).then(|| format!("{} times", self.count)));
        summary.extend((self.seed != 0).then(|| format!("with `--seed {}`", self.seed)));
        notes.extend((!summary.is_empty()).then(|| summary.join(", ")));
        let group = group.elements(notes.into_iter().map(|note| Level::NOTE.message(note)));
        Renderer::plain().render(&[group.element(Level::HELP.message(self.help))])
    }
}
