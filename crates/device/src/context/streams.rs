//! Streams and events. A stream that is passed in belongs to this context; an event need not.

use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use crate::device::Held;
use crate::memory::Memory;
use crate::schedule::Work;
use crate::stream::StreamKind;
use crate::{Context, Event, Operation, Result, Stream, Word, WordAction};

/// Between two looks at a word that a stream waits for.
const POLL: Duration = Duration::from_micros(50);

impl Context {
    pub fn default_stream(&self) -> &Stream {
        &self.default_stream
    }

    /// A `blocking` stream and the default stream wait for each other's earlier work.
    pub fn new_stream(&self, blocking: bool) -> Stream {
        let kind = if blocking { StreamKind::Blocking } else { StreamKind::NonBlocking };
        Stream::new(self.default_stream.health().clone(), kind)
    }

    /// Checks an operation and queues it.
    pub fn submit(&self, stream: &Stream, operation: Operation) -> Result<()> {
        self.check()?;
        let memory = &self.device.memory;
        match operation {
            Operation::Launch(call) => self.queue_launch(stream, call)?,
            Operation::Copy(transfer) => {
                let (transfer, _) = memory.check_transfer(transfer)?;
                self.queue(stream, move |memory| memory.transfer(&transfer));
            }
            Operation::Fill(fill) => {
                let fill = memory.check_fill(fill)?;
                self.queue(stream, move |memory| memory.fill(&fill));
            }
            Operation::Host(call) => self.queue_call(stream, move |health| health.map_or((), |()| call())),
            Operation::Words(words) => self.queue_words(stream, &words)?,
            Operation::Record(slot) => slot.set(self.record(stream)?),
            Operation::Wait(slot) => slot.point()?.map_or(Ok(()), |event| self.queue_wait(stream, &event))?,
            Operation::Free(address) => {
                let Held { allocation, pool } = self.release(address)?;
                let size = allocation.region.size;
                self.queue(stream, move |_| drop(allocation));
                pool.inspect(|pool| pool.refund(size, self.record(stream).ok()));
            }
            Operation::Keep(kept) => self.queue(stream, move |_| drop(kept)),
            Operation::Empty => {}
        }
        Ok(())
    }

    pub(crate) fn queue(&self, stream: &Stream, access: impl FnOnce(&Memory) + Send + 'static) {
        // Work in the default stream orders the blocking streams, whatever it is.
        self.precedence(stream);
        let memory = self.device.memory.clone();
        self.device.scheduler.submit(stream, Work::Task(Some(Box::new(move || access(&memory)))));
    }

    fn queue_call(&self, stream: &Stream, call: impl FnOnce(Result<()>) + Send + 'static) {
        let (health, seen) =
            (stream.health().clone(), self.device.checker.clone().zip(self.precedence(stream)));
        let call = move || {
            seen.inspect(|(checker, finished)| checker.host_waited(finished));
            call(health.check());
        };
        self.device.scheduler.submit(stream, Work::Call(Some(Box::new(call))));
    }

    /// Unlike [`Operation::Host`], it is called after a fault too, and is told of it.
    pub fn add_callback(
        &self,
        stream: &Stream,
        call: impl FnOnce(Result<()>) + Send + 'static,
    ) -> Result<()> {
        self.check()?;
        self.queue_call(stream, call);
        Ok(())
    }

    fn queue_words(&self, stream: &Stream, words: &[Word]) -> Result<()> {
        let memory = &self.device.memory;
        let checked: Vec<_> = words.iter().map(|&word| memory.check_word(word)).collect::<Result<_>>()?;
        for (word, checked) in words.iter().zip(checked) {
            if word.action == WordAction::Write {
                self.queue(stream, move |memory| _ = memory.attend(&checked));
                continue;
            }
            let (memory, health) = (memory.clone(), stream.health().clone());
            self.queue_call(stream, move |_| {
                while !health.has_failed() && !memory.attend(&checked) {
                    thread::sleep(POLL);
                }
                memory.checker.as_ref().inspect(|checker| checker.settle());
            });
        }
        Ok(())
    }

    pub fn synchronize(&self) -> Result<()> {
        let awaited = self.awaited(None);
        self.device.scheduler.wait_for_context(&self.default_stream);
        self.host_waited(awaited.as_ref());
        self.check()
    }

    pub fn wait_for_stream(&self, stream: &Stream) -> Result<()> {
        let awaited = self.awaited(Some(stream));
        self.device.scheduler.wait_for_stream(stream, None);
        self.host_waited(awaited.as_ref());
        self.check()
    }

    pub fn is_idle(&self, stream: &Stream) -> Result<bool> {
        let awaited = self.awaited(Some(stream));
        let idle = self.device.scheduler.is_done(stream, None);
        self.host_waited(awaited.as_ref().filter(|_| idle));
        self.check().map(|()| idle)
    }

    /// The clusters that have finished, and all clusters, of the launch that a stream is running.
    pub fn progress(&self, stream: &Stream) -> Option<(u64, u64)> {
        self.device.scheduler.progress(stream)
    }

    pub fn record(&self, stream: &Stream) -> Result<Event> {
        self.check()?;
        let (reached, precedence) = (Arc::new(OnceLock::new()), self.precedence(stream));
        let ticket = self.device.scheduler.submit(stream, Work::Mark(reached.clone()));
        Ok(Event { stream: stream.clone(), ticket, precedence, reached })
    }

    /// Makes the stream's later work wait for an event.
    pub fn queue_wait(&self, stream: &Stream, event: &Event) -> Result<()> {
        self.check()?;
        event
            .precedence
            .as_ref()
            .inspect(|before| _ = self.with_precedence(stream, |_, own| own.join(before)));
        self.device.scheduler.submit(stream, Work::Await(event.reached.clone()));
        Ok(())
    }

    pub fn wait_for_event(&self, event: &Event) -> Result<()> {
        if event.time().is_none() {
            self.device.scheduler.wait_for_stream(&event.stream, Some(event.ticket));
        }
        self.host_waited(event.precedence.as_ref());
        event.stream.health().check()
    }

    pub fn has_happened(&self, event: &Event) -> Result<bool> {
        let happened =
            event.time().is_some() || self.device.scheduler.is_done(&event.stream, Some(event.ticket));
        self.host_waited(event.precedence.as_ref().filter(|_| happened));
        event.stream.health().check().map(|()| happened)
    }
}
