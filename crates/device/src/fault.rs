//! From the machine's reasons to stop to errors that say where.

use softwarp_ir::Trap;
use softwarp_ir::address::Space;
use softwarp_machine::{Fault, FaultKind, Halt, Launch};

use crate::{Error, ErrorKind, FaultCause, Function, Site};

impl Function {
    pub(crate) fn error(&self, kind: ErrorKind, message: impl Into<String>) -> Error {
        let mut error = Error::new(kind, message);
        error.kernel = Some(self.name().into());
        error
    }

    /// A launch that was stopped has its error already.
    pub fn explain(&self, launch: &Launch, halt: Halt) -> Option<Error> {
        Some(match halt {
            Halt::Stopped => return None,
            Halt::OutOfMemory => {
                self.error(ErrorKind::OutOfMemory, "the host has no memory left for a block")
            }
            Halt::Bug(message) => self.error(ErrorKind::Bug, message),
            Halt::Fault(fault) => {
                let Fault { kind, at, block, thread } = *fault;
                let (cause, address) = classify(&kind);
                let files = &self.module.image.code.files;
                let source =
                    at.source.and_then(|source| Some((files.get(&source.file)?.clone(), source.line)));
                let mut error = self.error(ErrorKind::Fault(cause), kind.to_string());
                if matches!(kind, FaultKind::OutOfBounds(access) if access.space == Space::Param) {
                    let given = launch.params.len();
                    error.help =
                        Some(format!("the kernel expects more than these {given} bytes of arguments"));
                }
                error.line = Some(at.line).filter(|&line| line != 0);
                error.site = Some(Site { block, thread, address, offset: at.offset, source });
                error
            }
        })
    }
}

fn classify(kind: &FaultKind) -> (FaultCause, Option<u64>) {
    match kind {
        FaultKind::OutOfBounds(access) => (FaultCause::IllegalAddress, Some(access.address)),
        FaultKind::Misaligned(access) => (FaultCause::Misaligned, Some(access.address)),
        FaultKind::WrongSpace(access) => (FaultCause::WrongSpace, Some(access.address)),
        FaultKind::BadFree(address) => (FaultCause::Trap, Some(*address)),
        FaultKind::Trap(Trap::Explicit | Trap::Breakpoint) => (FaultCause::Trap, None),
        FaultKind::Trap(Trap::BadTarget) => (FaultCause::BadTarget, None),
        FaultKind::Trap(Trap::StackOverflow) => (FaultCause::StackOverflow, None),
        FaultKind::Trap(Trap::WrongSpace) => (FaultCause::WrongSpace, None),
        FaultKind::Trap(Trap::BadOperand) | FaultKind::BadBarrier(_) => {
            (FaultCause::IllegalInstruction, None)
        }
        FaultKind::Assertion { .. } => (FaultCause::Assertion, None),
        FaultKind::Deadlock => (FaultCause::Deadlock, None),
    }
}
