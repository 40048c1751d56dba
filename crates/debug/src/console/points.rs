//! Commands for breakpoints and watchpoints.

use softwarp_device::{Error, Result};

use super::focus::parse_point;
use super::{Console, split_word};
use crate::session::{Condition, Trigger};
use crate::values::Expression;

impl Console {
    /// Splits off `[block B] [thread T] [if EXPR]`.
    fn who<'a>(&self, text: &'a str) -> Result<(&'a str, Condition)> {
        let at_word = |text: &'a str, word: &str| {
            let stands_alone = |&(at, _): &(usize, &str)| {
                (at == 0 || text[..at].ends_with(' ')) && text[at + word.len()..].starts_with([' ', '('])
            };
            text.match_indices(word)
                .find(stands_alone)
                .map_or((text, None), |(at, _)| (text[..at].trim_end(), Some(&text[at + word.len()..])))
        };
        let (text, expression) = at_word(text, "if");
        let (shape, mut condition) = (
            self.session.shape(),
            Condition { expression: expression.map(Expression::parse).transpose()?, ..Condition::default() },
        );
        let mut subject = text;
        for (word, other, size, point) in [
            ("block", "thread", shape.grid, &mut condition.block),
            ("thread", "block", shape.block, &mut condition.thread),
        ] {
            let (before, after) = at_word(text, word);
            subject = std::cmp::min_by_key(subject, before, |part| part.len());
            *point = after.map(|after| parse_point(word, at_word(after, other).0, size)).transpose()?;
        }
        Ok((subject.trim_end_matches(" cuda"), condition))
    }

    pub(super) fn break_at(&mut self, text: &str, is_temporary: bool) -> Result<()> {
        let (place, condition) = self.who(text)?;
        let statements = match self.session.scope().frame.filter(|_| place.is_empty()) {
            Some(frame) => vec![frame.mark.statement],
            None => self.session.find(place)?,
        };
        let program = self.session.program.clone();
        let place = program.place(&program.statements()[statements[0] as usize]);
        let more =
            if statements.len() > 1 { format!(", in {} places", statements.len()) } else { String::new() };
        let point = self.session.add_point(
            if text.is_empty() { &place } else { text },
            Trigger::Statements(statements),
            condition,
        );
        point.is_temporary = is_temporary;
        let number = point.number;
        self.say(format!("Breakpoint {number} in {place}{more}"));
        Ok(())
    }

    pub(super) fn watch(&mut self, text: &str, reads: bool, writes: bool) -> Result<()> {
        let (expression, condition) = self.who(text)?;
        let value = self.session.evaluate(expression)?;
        let watch = self.session.watch_on(&value, reads, writes)?;
        let number = self.session.add_point(expression, Trigger::Access(watch, value), condition).number;
        self.say(format!("Watchpoint {number}: {expression}"));
        Ok(())
    }

    /// The places among the points of those with these numbers, or of all.
    fn chosen(&self, numbers: &str) -> Result<Vec<usize>> {
        let points = &self.session.points;
        let place = |word: &str| {
            points
                .iter()
                .position(|point| word.parse() == Ok(point.number))
                .ok_or_else(|| Error::invalid(format!("there is no breakpoint {word}")))
        };
        if numbers.is_empty() {
            Ok((0..points.len()).collect())
        } else {
            numbers.split_whitespace().map(place).collect()
        }
    }

    pub(super) fn condition(&mut self, text: &str) -> Result<()> {
        let (number, expression) = split_word(text);
        let parsed = Some(expression).filter(|text| !text.is_empty()).map(Expression::parse).transpose()?;
        let &[index] = &self.chosen(number)?[..] else { return Err(Error::invalid("say which breakpoint")) };
        let point = &mut self.session.points[index];
        let own = point.text.split(" if ").next().unwrap_or_default();
        point.text = if parsed.is_some() { format!("{own} if {expression}") } else { own.into() };
        point.condition.expression = parsed;
        Ok(())
    }

    pub(super) fn delete(&mut self, numbers: &str) -> Result<()> {
        let (chosen, mut places) = (self.chosen(numbers)?, 0..);
        self.session.points.retain(|_| places.next().is_some_and(|place| !chosen.contains(&place)));
        Ok(())
    }

    pub(super) fn enable(&mut self, numbers: &str, is_enabled: bool) -> Result<()> {
        self.chosen(numbers)?
            .into_iter()
            .for_each(|index| self.session.points[index].is_enabled = is_enabled);
        Ok(())
    }

    pub(super) fn list_points(&mut self, _: &str) -> Result<()> {
        if self.session.points.is_empty() {
            self.say("There are no breakpoints or watchpoints");
        }
        for point in self.session.points.clone() {
            let kind = if matches!(point.trigger, Trigger::Access(..)) { "watchpoint" } else { "breakpoint" };
            self.say(format!(
                "{:<3} {kind}  {}{}",
                point.number,
                point.text,
                if point.is_enabled { "" } else { "  (disabled)" }
            ));
        }
        Ok(())
    }
}
