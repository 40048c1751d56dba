//! From instructions to the IR.
//!
//! Every machine register, uniform ones too, becomes one IR register of each thread. An instruction's
//! family reads its modifiers and operands off the [`Lifter`] in order; whatever is left over makes the
//! kernel unsupported, so nothing is ever ignored.

mod arithmetic;
mod asynchronous;
mod atomics;
mod banks;
mod bits;
mod bulk;
mod calls;
mod control;
mod convert;
mod float;
mod flow;
mod half;
mod kepler;
mod lifter;
mod lines;
mod matrix;
mod memory;
mod notes;
mod outline;
mod packed;
mod volta;
mod warp;

use std::cell::OnceCell;

use softwarp_ir::address::Space;
use softwarp_ir::ops::MemoryOp;
use softwarp_ir::{Body, Function, FunctionId, Op};

use self::flow::Walk;
use self::lifter::{Lifted, Lifter, Refusal, refuse};
pub use self::notes::debug_info;
use self::outline::RESERVED_SHARED;
pub use self::outline::{Symbols, outline};
use crate::code::Statement;
use crate::instruction::{File, Register};
use crate::program::Program;

const STACK_POINTER: Register = Register { file: File::General, number: 1 };

/// The instructions of a program's functions, each decoded when it is first reached.
struct Code<'a> {
    program: &'a Program,
    functions: Vec<OnceCell<std::borrow::Cow<'a, [Statement]>>>,
}

impl Code<'_> {
    fn of(&self, function: usize) -> &[Statement] {
        self.functions[function].get_or_init(|| self.program.statements(function))
    }
}

pub fn kernel(program: &Program, id: FunctionId) -> Function {
    let (function, shared) = program.symbols.kernels[id.0 as usize];
    let code = Code { program, functions: vec![OnceCell::new(); program.cubin.functions.len()] };
    let (mut lifter, missing, notebook) = Walk::new(&code, function).run();

    // The code has its shared addresses built in. Naming a variable makes the linker leave room for it.
    let includes_reserved = program.cubin.sm >= 90
        && shared.is_some_and(|shared| program.outline().variables[shared].size >= RESERVED_SHARED);
    let reserved = program.symbols.reserved_shared.filter(|_| lifter.reserves_shared && !includes_reserved);
    lifter.code.switch_to(Body::ENTRY);
    for variable in shared.into_iter().chain(reserved) {
        lifter.code.address_of(Space::Shared, variable);
    }
    let notes = notebook.map(|notebook| notebook.finish(lifter.named(), lifter.parameters_start as u64));
    let (uses_stack, body) = (lifter.reads_stack_pointer, lifter.code.finish());
    let mut lifted = program.outline().functions[id].clone();
    if let Some(entry) = &mut lifted.entry {
        // Recursion and `alloca` take more than the container says.
        entry.open_stack = uses_stack;
        entry.reserved_shared =
            if includes_reserved || reserved.is_some() { RESERVED_SHARED as u32 } else { 0 };
        if entry.params.is_none() {
            entry.own_stack = frames(code.of(function));
            entry.open_shared = body.insts().any(|inst| may_reach_shared(inst.op));
        }
    }
    Function { body, missing, notes, ..lifted }
}

fn may_reach_shared(op: Op) -> bool {
    match op {
        Op::Memory(MemoryOp::AsyncCopy { .. } | MemoryOp::BulkCopy { .. }) => true,
        Op::Memory(mut op) => {
            op.space_mut().is_some_and(|space| matches!(space, Space::Shared | Space::Generic))
        }
        _ => false,
    }
}

/// The bytes of all frames that the code opens, for a listing, which does not say how much stack it needs.
fn frames(statements: &[Statement]) -> u32 {
    let frame = |statement: &Statement| {
        let instruction = statement.instruction.as_ref().ok()?;
        let (first, rest) = instruction.operands.split_first()?;
        let step = rest.iter().find_map(|operand| operand.integer())? as i32;
        let size = if instruction.opcode().starts_with("ISUB") { step } else { step.wrapping_neg() };
        let is_sum = instruction.opcode().contains("ADD") || instruction.opcode().contains("SUB");
        u32::try_from(size).ok().filter(|_| is_sum && first.register() == Some(STACK_POINTER))
    };
    statements.iter().filter_map(frame).fold(0, u32::saturating_add)
}
