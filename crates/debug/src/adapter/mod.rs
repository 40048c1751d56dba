//! The Debug Adapter Protocol. Its threads are warps, and what it has no request for is a command of the console.

mod inspecting;
mod points;
mod wire;

use std::io::{BufRead, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use serde_json::{Value as Json, json};
use softwarp_device::{Error, Result};

use self::inspecting::Handle;
use self::wire::Output;
use crate::session::Stop;
use crate::thread::Warp;
use crate::{Console, Session};

/// Makes the session that a `launch` request asks for, from its `args`, with the device's console and the flag that
/// interrupts it.
type Open<'a> =
    &'a dyn Fn(Vec<String>, Arc<dyn softwarp_device::Console>, Arc<AtomicBool>) -> Result<Session>;

struct Adapter {
    output: Arc<Output>,
    console: Console,
    /// Those of the `launch` request.
    options: Json,
    /// A thread's id is one more than its place here.
    warps: Vec<Warp>,
    /// Likewise for frames and variables. They last until the next motion.
    handles: Vec<Handle>,
    /// Each breakpoint's number, and the request that replaces it.
    points: Vec<(u32, Json)>,
}

/// Answers requests until the client leaves.
pub fn serve(
    mut input: impl BufRead + Send + 'static,
    output: impl Write + Send + 'static,
    open: Open,
) -> Result<()> {
    let (output, interrupt) = (Arc::new(Output::new(output)), Arc::new(AtomicBool::new(false)));
    let ((sender, requests), flag) = (mpsc::channel(), interrupt.clone());
    // A request to pause must be seen while the kernel runs.
    std::thread::spawn(move || {
        while let Some(request) = wire::read(&mut input).transpose() {
            let command = request.as_ref().map_or(Some("disconnect"), |request| request["command"].as_str());
            flag.fetch_or(matches!(command, Some("pause" | "disconnect" | "terminate")), Relaxed);
            if sender.send(request).is_err() {
                return;
            }
        }
        flag.store(true, Relaxed);
    });
    let mut adapter: Option<Adapter> = None;
    for request in requests {
        let request = request?;
        let (command, arguments) = (request["command"].as_str().unwrap_or_default(), &request["arguments"]);
        // By the time of its turn, it has ended the motions that came before it.
        interrupt.fetch_and(command != "pause", Relaxed);
        match (command, &mut adapter) {
            ("initialize", _) => output.respond(&request, Ok(capabilities())),
            ("disconnect", _) => {
                output.respond(&request, Ok(json!({})));
                break;
            }
            ("launch", None) => match launch(arguments, |words| {
                open(words, output.clone(), interrupt.clone())
            }) {
                Ok(session) => {
                    let (console, options, (warps, handles, points)) =
                        (Console::new(session), arguments.clone(), Default::default());
                    adapter =
                        Some(Adapter { output: output.clone(), console, options, warps, handles, points });
                    output.respond(&request, Ok(json!({})));
                    output.event("initialized", json!({}));
                }
                Err(error) => output.respond(&request, Err(error)),
            },
            (_, Some(adapter)) => adapter.answer(command, &request),
            (_, None) => {
                output.respond(&request, Err(Error::invalid(format!("`{command}` needs a `launch` first"))))
            }
        }
    }
    Ok(())
}

fn capabilities() -> Json {
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsConditionalBreakpoints": true,
        "supportsFunctionBreakpoints": true,
        "supportsDataBreakpoints": true,
        "supportsEvaluateForHovers": true,
        "supportsStepBack": true,
        "supportsSteppingGranularity": true,
        "supportsTerminateRequest": true,
    })
}

fn launch(arguments: &Json, open: impl FnOnce(Vec<String>) -> Result<Session>) -> Result<Session> {
    if let Some(folder) = arguments["cwd"].as_str() {
        std::env::set_current_dir(folder)
            .map_err(|error| Error::invalid(format!("cannot work in {folder}: {error}")))?;
    }
    let words =
        arguments.get("program").into_iter().chain(arguments["args"].as_array().into_iter().flatten());
    open(words.map(|word| word.as_str().map_or_else(|| word.to_string(), String::from)).collect())
}

impl Adapter {
    fn answer(&mut self, command: &str, request: &Json) {
        let arguments = &request["arguments"];
        let by_instruction = if arguments["granularity"] == "instruction" { "i" } else { "" };
        let motion = match command {
            "configurationDone" if self.options["stopOnEntry"] == true => "start".into(),
            "configurationDone" => "run".into(),
            "continue" => "continue".into(),
            "reverseContinue" => "reverse-continue".into(),
            "stepOut" => "finish".into(),
            "next" => format!("next{by_instruction}"),
            "stepIn" => format!("step{by_instruction}"),
            "stepBack" => format!("reverse-next{by_instruction}"),
            _ => {
                let body = self.look(command, arguments);
                self.output.respond(request, body);
                return self.announce(false);
            }
        };
        self.output.respond(request, Ok(json!({ "allThreadsContinued": true })));
        let session = &mut self.console.session;
        // At the end, the focus is on the warp that ran last.
        if let Some(&warp) = arguments["threadId"]
            .as_u64()
            .and_then(|id| self.warps.get(id.wrapping_sub(1) as usize))
            .filter(|_| !session.has_finished())
        {
            (session.focus, session.frame) =
                (warp.nearest(session.focus.lane, warp.lanes(&session.shape())), 0);
        }
        let (had_ended, reply) = (session.replay.machine.end.is_some(), self.console.execute(&motion));
        if let Some(error) = reply.error {
            self.output.text("important", &format!("{error}\n"));
            return self.stopped("step", None);
        }
        self.output.text("console", &reply.text);
        self.announce(had_ended || self.options["stopAtEnd"] != true && self.console.session.has_finished());
    }

    /// For the requests that are no motions.
    fn look(&mut self, command: &str, arguments: &Json) -> Result<Json> {
        match command {
            "pause" | "setExceptionBreakpoints" => Ok(json!({})),
            "terminate" => {
                self.output.event("terminated", json!({}));
                Ok(json!({}))
            }
            "setBreakpoints" | "setFunctionBreakpoints" | "setDataBreakpoints" => {
                Ok(self.set_points(command, arguments))
            }
            "dataBreakpointInfo" => self.data_point(arguments),
            "threads" => Ok(self.threads()),
            "stackTrace" => self.stack(arguments),
            "source" => Ok(self.listing()),
            "scopes" => self.scopes(arguments),
            "variables" => self.variables(arguments),
            "evaluate" => self.evaluate(arguments),
            _ => Err(Error::invalid(format!("the request `{command}` is not supported"))),
        }
    }

    /// Tells of the last command's motion, if it made one.
    fn announce(&mut self, may_exit: bool) {
        match self.console.take_stop() {
            Some(Stop::End | Stop::Fault(_)) if may_exit => {
                self.output
                    .event("exited", json!({ "exitCode": i32::from(self.console.session.has_failed()) }));
                self.output.event("terminated", json!({}));
            }
            Some(Stop::Step) => self.stopped("step", None),
            Some(Stop::Breakpoint(_)) => self.stopped("breakpoint", None),
            Some(Stop::Access(..)) => self.stopped("data breakpoint", None),
            Some(Stop::Finding(index)) => {
                self.stopped("exception", Some(self.console.session.findings[index].message.clone()))
            }
            Some(Stop::Fault(error)) => self.stopped("exception", Some(error.message.clone())),
            Some(Stop::Start) => self.stopped("entry", None),
            Some(Stop::End) => self.stopped("pause", Some("The kernel has ended".into())),
            Some(Stop::Interrupted) => self.stopped("pause", None),
            None => {}
        }
    }

    fn stopped(&mut self, reason: &str, text: Option<String>) {
        self.handles.clear();
        let mut body = json!({ "reason": reason, "threadId": self.id_of(self.console.session.focus.warp), "allThreadsStopped": true });
        text.inspect(|text| (body["text"], body["description"]) = (json!(text), json!(text)));
        self.output.event("stopped", body);
    }

    fn id_of(&mut self, warp: Warp) -> usize {
        self.warps.iter().position(|&known| known == warp).map_or_else(
            || {
                self.warps.push(warp);
                self.warps.len()
            },
            |index| index + 1,
        )
    }
}
