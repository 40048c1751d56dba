//! Stream memory operations: a stream writes a word, or waits for one.

use softwarp_device::{Operation, Word, WordAction};

use super::aliases;
use super::graph::{Action, capture};
use super::stream::on_stream;
use crate::ffi::In;
use crate::handle::Handle;
use crate::status::{Result, Status, require};

const WAIT_32: u32 = 1;
const WRITE_32: u32 = 2;
const FLUSH: u32 = 3;
const WAIT_64: u32 = 4;
const WRITE_64: u32 = 5;
const BARRIER: u32 = 6;

const WAIT_AND_FLUSH: u32 = 1 << 30;
const MOST_IN_A_BATCH: usize = 255;

/// `CUstreamBatchMemOpParams`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct WordParams {
    pub kind: u32,
    address: u64,
    value: u64,
    flags: u32,
    _rest: [u64; 2],
}

impl WordParams {
    /// Every word is ordered with all before it, so a barrier has nothing to do.
    fn word(&self) -> Result<Option<Word>> {
        let action = match (self.kind, self.flags) {
            (BARRIER, _) => return Ok(None),
            (WRITE_32 | WRITE_64, 0 | 1) => WordAction::Write,
            (WAIT_32 | WAIT_64, 0) => WordAction::AwaitAtLeast,
            (WAIT_32 | WAIT_64, 1) => WordAction::AwaitEqual,
            (WAIT_32 | WAIT_64, 2) => WordAction::AwaitAnd,
            (WAIT_32 | WAIT_64, 3) => WordAction::AwaitNor,
            (FLUSH, _) | (WAIT_32 | WAIT_64, WAIT_AND_FLUSH..) => {
                return Err(Status::unsupported("flushing remote writes"));
            }
            (8, _) => return Err(Status::unsupported("an atomic reduction by a stream")),
            _ => return Err(Status::INVALID_VALUE),
        };
        Ok(Some(Word { address: self.address, wide: self.kind >= WAIT_64, action, value: self.value }))
    }
}

pub fn operation(batch: &[WordParams]) -> Result<Operation> {
    require(batch.len() <= MOST_IN_A_BATCH)?;
    Ok(Operation::Words(batch.iter().filter_map(|each| each.word().transpose()).collect::<Result<_>>()?))
}

fn submit(stream: Handle, batch: impl FnOnce() -> Result<Vec<WordParams>>) -> Status {
    on_stream(stream, |session, stream| {
        capture::submit(session, stream, Action::Words(session.handle, batch()?.into()))
    })
}

fn one(stream: Handle, kind: u32, address: u64, value: u64, flags: u32) -> Status {
    submit(stream, || Ok(vec![WordParams { kind, address, value, flags, ..WordParams::default() }]))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitValue32_v2(stream: Handle, address: u64, value: u32, flags: u32) -> Status {
    one(stream, WAIT_32, address, value.into(), flags)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitValue64_v2(stream: Handle, address: u64, value: u64, flags: u32) -> Status {
    one(stream, WAIT_64, address, value, flags)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWriteValue32_v2(stream: Handle, address: u64, value: u32, flags: u32) -> Status {
    one(stream, WRITE_32, address, value.into(), flags)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWriteValue64_v2(stream: Handle, address: u64, value: u64, flags: u32) -> Status {
    one(stream, WRITE_64, address, value, flags)
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamBatchMemOp_v2(stream: Handle, count: u32, batch: In<WordParams>, flags: u32) -> Status {
    submit(stream, || require(flags == 0).and_then(|()| batch.all(count as usize)))
}

aliases! {
    fn cuStreamWaitValue32(stream: Handle, address: u64, value: u32, flags: u32) = cuStreamWaitValue32_v2;
    fn cuStreamWaitValue64(stream: Handle, address: u64, value: u64, flags: u32) = cuStreamWaitValue64_v2;
    fn cuStreamWriteValue32(stream: Handle, address: u64, value: u32, flags: u32) = cuStreamWriteValue32_v2;
    fn cuStreamWriteValue64(stream: Handle, address: u64, value: u64, flags: u32) = cuStreamWriteValue64_v2;
    fn cuStreamBatchMemOp(stream: Handle, count: u32, batch: In<WordParams>, flags: u32) = cuStreamBatchMemOp_v2;
}
