//! Requests for threads, frames and values.

use std::path::Path;

use serde_json::{Value as Json, json};
use softwarp_device::{Error, Result};
use softwarp_ir::lanes_of;
use softwarp_ir::notes::Mark;
use softwarp_source::names::demangled;

use super::Adapter;
use crate::thread::{Thread, Warp, spell};
use crate::values::{Expression, Scope, Value};

/// The reference of the source that has one statement on each line, for code that is in no file.
pub const LISTING: u64 = 1;

const ELEMENT_LIMIT: usize = 1000;

/// A frame of a thread, or something in it that has parts.
#[derive(Clone)]
pub struct Handle {
    thread: Thread,
    frame: usize,
    contents: Contents,
}

#[derive(Clone)]
enum Contents {
    Locals,
    Registers,
    Lanes,
    /// A register, by its name.
    AcrossLanes(String),
    Parts(Value),
}

impl Adapter {
    fn reference(&mut self, handle: Handle) -> usize {
        self.handles.push(handle);
        self.handles.len()
    }

    fn handle(&self, id: &Json) -> Result<Handle> {
        let found = id.as_u64().and_then(|id| self.handles.get(id.checked_sub(1)? as usize));
        found.cloned().ok_or_else(|| Error::invalid("the kernel has moved on since that reference was given"))
    }

    pub(super) fn threads(&mut self) -> Json {
        let session = &mut self.console.session;
        let (count, focus, blocks) =
            (session.shape().warps_per_block(), session.focus.warp, session.replay.machine.blocks());
        let running = blocks.iter().flat_map(|&block| (0..count).map(move |number| Warp { block, number }));
        let warps = running.chain(Some(focus).filter(|focus| !blocks.contains(&focus.block)));
        let thread = |warp: Warp| json!({ "id": self.id_of(warp), "name": format!("block {}, warp {}", spell(warp.block), warp.number) });
        json!({ "threads": warps.map(thread).collect::<Vec<_>>() })
    }

    pub(super) fn stack(&mut self, arguments: &Json) -> Result<Json> {
        let warp = arguments["threadId"].as_u64().and_then(|id| self.warps.get(id.checked_sub(1)? as usize));
        let (&warp, session) =
            (warp.ok_or_else(|| Error::invalid("there is no such thread"))?, &mut self.console.session);
        let first = session.replay.machine.groups(warp)[0].mask;
        let thread =
            if warp == session.focus.warp { session.focus } else { warp.nearest(session.focus.lane, first) };
        let frames = session.frames(thread);
        let describe = |(frame, it): (usize, &crate::values::Frame)| {
            let (source, line) = self.position(it.mark);
            let name = format!(
                "{}, lane {}",
                demangled(&self.console.session.program.statement(it.mark).function),
                thread.lane
            );
            let id = self.reference(Handle { thread, frame, contents: Contents::Locals });
            json!({ "id": id, "name": name, "source": source, "line": line, "column": 1 })
        };
        let start = arguments["startFrame"].as_u64().unwrap_or(0) as usize;
        Ok(
            json!({ "stackFrames": frames.iter().enumerate().skip(start).map(describe).collect::<Vec<_>>(), "totalFrames": frames.len() }),
        )
    }

    /// In the first file that is there: the source, the module, or else the listing.
    fn position(&self, mark: Mark) -> (Json, u32) {
        let program = &self.console.session.program;
        let statement = program.statement(mark);
        let in_file = |(file, line): (&str, u32)| {
            let path = std::path::absolute(file).ok().filter(|path| path.is_file())?;
            Some((json!({ "name": Path::new(file).file_name()?.to_str()?, "path": path.to_str()? }), line))
        };
        let listing = || {
            (
                json!({ "name": demangled(&program.kernel.name), "sourceReference": LISTING }),
                mark.statement + 1,
            )
        };
        program
            .source(statement)
            .into_iter()
            .chain(program.own_line(statement))
            .find_map(in_file)
            .unwrap_or_else(listing)
    }

    pub(super) fn listing(&self) -> Json {
        let statements = self.console.session.program.statements().iter();
        let lines = statements.map(|it| {
            format!(
                "{}{}\n",
                it.at.offset.map(|offset| format!("/*{offset:04x}*/  ")).unwrap_or_default(),
                it.text
            )
        });
        json!({ "content": lines.collect::<String>() })
    }

    pub(super) fn scopes(&mut self, arguments: &Json) -> Result<Json> {
        let frame = self.handle(&arguments["frameId"])?;
        let scopes = [("Locals", Contents::Locals), ("Registers", Contents::Registers), ("Lanes", Contents::Lanes)].map(|(name, contents)| {
            json!({ "name": name, "variablesReference": self.reference(Handle { contents, ..frame.clone() }), "expensive": false })
        });
        Ok(json!({ "scopes": scopes }))
    }

    pub(super) fn variables(&mut self, arguments: &Json) -> Result<Json> {
        let handle @ Handle { thread, frame, .. } = self.handle(&arguments["variablesReference"])?;
        let (program, lanes) = (
            self.console.session.program.clone(),
            lanes_of(thread.warp.lanes(&self.console.session.shape())),
        );
        let mut scope = self.console.session.scope_of(thread, frame);
        let rows: Vec<(String, String, Option<Contents>)> = match &handle.contents {
            Contents::Locals => {
                let mut values: Vec<_> = scope
                    .variables()
                    .filter(|it| it.scope.is_some())
                    .map(|it| (it.name.clone(), scope.variable(it)))
                    .collect();
                if values.is_empty() {
                    values.extend(
                        scope
                            .names
                            .arguments
                            .iter()
                            .map(|(number, value)| (format!("$arg{number}"), Ok(value.clone()))),
                    );
                }
                values.into_iter().map(|(name, value)| row(&mut scope, name, value)).collect()
            }
            Contents::Parts(whole) => {
                let parts = scope
                    .parts(whole, ELEMENT_LIMIT)
                    .unwrap_or_else(|| vec![("*".into(), scope.element(whole, 0).ok())]);
                parts.into_iter().filter_map(|(name, part)| Some(row(&mut scope, name, Ok(part?)))).collect()
            }
            Contents::Registers => {
                let registers = scope.frame.into_iter().flat_map(|frame| program.registers(frame.mark));
                let register = |(named, reg)| {
                    let value = scope.value_of(named, reg);
                    (
                        named.name.clone(),
                        scope.show_or_why(value, None),
                        Some(Contents::AcrossLanes(named.name.clone())),
                    )
                };
                registers.map(register).collect()
            }
            Contents::AcrossLanes(name) => {
                let expression = Expression::parse(name)?;
                let lane = |lane| {
                    scope.thread.lane = lane;
                    let value = scope.evaluate(&expression);
                    (format!("lane {lane}"), scope.show_or_why(value, None), None)
                };
                lanes.map(lane).collect()
            }
            Contents::Lanes => {
                let mut state = |lane| scope.machine.group_of(Thread { lane, ..thread }).describe(&program);
                lanes.map(|lane| (format!("lane {lane}"), state(lane), None)).collect()
            }
        };
        let variable = |(name, value, contents): (_, _, Option<Contents>)| {
            let reference = contents.map_or(0, |contents| self.reference(Handle { thread, frame, contents }));
            json!({ "name": name, "value": value, "variablesReference": reference })
        };
        Ok(json!({ "variables": rows.into_iter().map(variable).collect::<Vec<_>>() }))
    }

    /// In the debug console, what is no expression is a command.
    pub(super) fn evaluate(&mut self, arguments: &Json) -> Result<Json> {
        let text = arguments["expression"].as_str().unwrap_or_default();
        let frame = arguments.get("frameId").map(|id| self.handle(id)).transpose()?;
        let session = &mut self.console.session;
        let (thread, frame) = frame.map_or((session.focus, session.frame), |it| (it.thread, it.frame));
        let mut scope = session.scope_of(thread, frame);
        match Expression::parse(text).and_then(|expression| scope.evaluate(&expression)) {
            Ok(value) => {
                let (_, result, contents) = row(&mut scope, String::new(), Ok(value));
                let reference =
                    contents.map_or(0, |contents| self.reference(Handle { thread, frame, contents }));
                Ok(json!({ "result": result, "variablesReference": reference }))
            }
            Err(error) if arguments["context"] != "repl" || !crate::Console::is_command(text) => Err(error),
            Err(_) => {
                (session.focus, session.frame) = (thread, frame);
                let reply = self.console.execute(text);
                if self.console.session.focus != thread {
                    self.output.event("invalidated", json!({ "areas": ["all"] }));
                }
                reply
                    .error
                    .map_or(Ok(json!({ "result": reply.text.trim_end(), "variablesReference": 0 })), Err)
            }
        }
    }
}

fn row(scope: &mut Scope, name: String, value: Result<Value>) -> (String, String, Option<Contents>) {
    let has_parts = |value: &Value| {
        scope.parts(value, 0).is_some() || matches!(value.ty, crate::values::Type::Pointer(..))
    };
    let contents = value.clone().ok().filter(has_parts).map(Contents::Parts);
    (name, scope.show_or_why(value, None), contents)
}
