//! Messages as they travel: a header with their length, then JSON.

use std::io::{BufRead, Read, Write};
use std::sync::Mutex;

use serde_json::{Value as Json, json};
use softwarp_device::{Console, Error, Result, lock};

const MESSAGE_LIMIT: u64 = 16 << 20;
const LINE_LIMIT: u64 = 1024;

/// `None` at the end of the input.
pub fn read(input: &mut impl BufRead) -> Result<Option<Json>> {
    let broken = |cause: &dyn std::fmt::Display| {
        Error::invalid(format!("the input is not the Debug Adapter Protocol: {cause}"))
    };
    let mut length = None;
    loop {
        let mut line = String::new();
        if input.by_ref().take(LINE_LIMIT).read_line(&mut line).map_err(|error| broken(&error))? == 0 {
            return Ok(None);
        }
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("Content-Length") => {
                length = value.trim().parse::<u64>().ok()
            }
            Some(_) => {}
            None => break,
        }
    }
    let length = length.filter(|&length| length <= MESSAGE_LIMIT);
    let length = length
        .ok_or_else(|| broken(&format!("a message needs a Content-Length of at most {MESSAGE_LIMIT}")))?;
    serde_json::from_reader(input.take(length)).map(Some).map_err(|error| broken(&error))
}

/// The number of the last message, and where they go.
pub struct Output(Mutex<(u64, Box<dyn Write + Send>)>);

impl Output {
    pub fn new(writer: impl Write + Send + 'static) -> Output {
        Output(Mutex::new((0, Box::new(writer))))
    }

    fn send(&self, mut message: Json, body: Json) {
        let (number, writer) = &mut *lock(&self.0);
        *number += 1;
        message["seq"] = json!(number);
        message["body"] = body;
        let text = message.to_string();
        // A client that has gone ends the input too.
        drop(write!(writer, "Content-Length: {}\r\n\r\n{text}", text.len()).and_then(|()| writer.flush()));
    }

    pub fn respond(&self, request: &Json, outcome: Result<Json>) {
        let mut response = json!({ "type": "response", "request_seq": request["seq"], "command": request["command"], "success": outcome.is_ok() });
        let body = outcome.unwrap_or_else(|error| {
            response["message"] = json!(error.to_string());
            json!({})
        });
        self.send(response, body);
    }

    pub fn event(&self, name: &str, body: Json) {
        self.send(json!({ "type": "event", "event": name }), body);
    }

    pub fn text(&self, category: &str, text: &str) {
        self.event("output", json!({ "category": category, "output": text }));
    }
}

impl Console for Output {
    fn print(&self, text: &[u8]) {
        self.text("stdout", &String::from_utf8_lossy(text));
    }

    fn notice(&self, text: &str) {
        self.text("console", &format!("{text}\n"));
    }

    fn report(&self, text: &str) {
        self.text("stderr", text);
    }
}
