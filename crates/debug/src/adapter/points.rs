//! Requests that set breakpoints.

use serde_json::{Value as Json, json};
use softwarp_device::{Error, Result};

use super::Adapter;
use super::inspecting::LISTING;
use crate::session::{Condition, Trigger};
use crate::values::Expression;

impl Adapter {
    /// Each request replaces the points of the last one like it.
    pub(super) fn set_points(&mut self, command: &str, arguments: &Json) -> Json {
        let (source, session) = (&arguments["source"], &mut self.console.session);
        let group = json!([command, source["path"], source["sourceReference"].as_u64().unwrap_or(0)]);
        for (number, _) in self.points.extract_if(.., |(_, own)| *own == group) {
            session.points.retain(|point| point.number != number);
        }
        let mut set = |wanted: &Json| {
            let added = self.add_point(source, wanted);
            self.points.extend(added.iter().map(|&(number, _)| (number, group.clone())));
            match added {
                Ok((number, Some(line))) => json!({ "id": number, "verified": true, "line": line }),
                Ok((number, None)) => json!({ "id": number, "verified": true }),
                // Some clients want a number all the same, and no point has this one.
                Err(error) => json!({ "id": 0, "verified": false, "message": error.message }),
            }
        };
        json!({ "breakpoints": arguments["breakpoints"].as_array().into_iter().flatten().map(&mut set).collect::<Vec<_>>() })
    }

    /// Gives its number, and the line that it has moved to.
    fn add_point(&mut self, source: &Json, wanted: &Json) -> Result<(u32, Option<u32>)> {
        let (session, text) =
            (&mut self.console.session, |name: &str| wanted[name].as_str().filter(|text| !text.is_empty()));
        let condition = Condition {
            expression: text("condition").map(Expression::parse).transpose()?,
            ..Condition::default()
        };
        if let Some(expression) = text("dataId") {
            let (value, access) = (session.evaluate(expression)?, text("accessType").unwrap_or("write"));
            let watch = session.watch_on(&value, access != "write", access != "read")?;
            return Ok((
                session.add_point(expression, Trigger::Access(watch, value), condition).number,
                None,
            ));
        }
        if let Some(name) = text("name") {
            let statements = session.find(name)?;
            return Ok((session.add_point(name, Trigger::Statements(statements), condition).number, None));
        }
        let (program, path) = (session.program.clone(), source["path"].as_str().unwrap_or_default());
        let line = wanted["line"].as_u64().and_then(|line| u32::try_from(line).ok()).unwrap_or(u32::MAX);
        let found = match source["sourceReference"] == LISTING {
            true => line
                .checked_sub(1)
                .filter(|&index| (index as usize) < program.statements().len())
                .map(|index| (line, vec![index])),
            false => program.find_line(path, line),
        };
        let (line, statements) = found.ok_or_else(|| Error::invalid("the kernel has no code here"))?;
        Ok((
            session.add_point(&format!("{path}:{line}"), Trigger::Statements(statements), condition).number,
            Some(line),
        ))
    }

    pub(super) fn data_point(&mut self, arguments: &Json) -> Result<Json> {
        let (name, session) = (arguments["name"].as_str().unwrap_or_default(), &mut self.console.session);
        Ok(match session.evaluate(name).and_then(|value| session.watch_on(&value, false, true)) {
            Ok(_) => {
                json!({ "dataId": name, "description": name, "accessTypes": ["write", "read", "readWrite"] })
            }
            Err(error) => json!({ "dataId": null, "description": error.message }),
        })
    }
}
