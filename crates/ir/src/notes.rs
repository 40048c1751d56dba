//! The code as it was written, for the debugger and the profiler.
//!
//! A front end takes notes only when asked to. It then starts each instruction with a
//! [`Mark`](crate::ops::SystemOp::Mark), which keeps instructions apart whatever they are lowered to.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::ops::SystemOp;
use crate::{Builder, Inst, Kernel, Location, Op, Operand, ParamKind, Reg, Table, Type};

/// An instruction of PTX or SASS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    pub text: String,
    pub labels: Vec<String>,
    /// The symbol of the function that it is in.
    pub function: Arc<str>,
    pub at: Location,
    /// What [`DebugInfo`] calls it: see [`code_address`].
    pub address: u64,
    pub flow: Flow,
}

/// Where a thread may go after a statement, other than to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    Branch,
    Exit,
    /// The callee returns to the next statement.
    Call,
    Return,
    /// The brace that closes a PTX function, which returns but is no instruction.
    End,
}

/// A statement in one copy of its function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub statement: u32,
    pub copy: u32,
}

impl Mark {
    pub fn of(inst: &Inst) -> Option<Mark> {
        let (Op::System(SystemOp::Mark), &[Operand::Imm(_, statement), Operand::Imm(_, copy)]) =
            (inst.op, &inst.srcs[..])
        else {
            return None;
        };
        Some(Mark { statement: statement as u32, copy: copy as u32 })
    }
}

impl Kernel {
    /// For each operation and each block's end, in order, the statement that it is a part of. What comes before the
    /// first statement is a part of none.
    pub fn owners(&self) -> Vec<Option<Mark>> {
        let (mut inherited, mut owners) = (Table::filled(self.body().blocks.len(), None), Vec::new());
        for (id, block) in self.body().blocks.entries() {
            let mut owner = inherited[id];
            for inst in &block.insts {
                owner = Mark::of(inst).or(owner);
                owners.push(owner);
            }
            owners.push(owner);
            block.end.successors().iter().for_each(|&next| inherited[next] = inherited[next].or(owner));
        }
        owners
    }
}

/// A register by its name in the code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    pub name: String,
    pub reg: Reg,
    pub kind: ParamKind,
    /// Scopes may reuse a name, so this says from which statement on it means this register.
    pub from: u32,
    /// If it is the name of a local variable, that one's size. The register then holds its address.
    pub local_size: Option<u64>,
}

/// Of one function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    pub statements: Vec<Statement>,
    pub registers: Vec<Named>,
    /// The address that [`DebugInfo`] gives a kernel's first parameter.
    pub parameter_base: u64,
}

/// Of a kernel and all that it calls. Marks count in these two lists.
#[derive(Clone, Debug, Default)]
pub struct LinkedNotes {
    pub statements: Vec<Statement>,
    pub copies: Vec<FunctionCopy>,
}

/// One of the copies that linking makes of a function. The first is the kernel itself.
#[derive(Clone, Debug)]
pub struct FunctionCopy {
    pub notes: Arc<Notes>,
    /// What to add to the numbers in `notes` to get the kernel's.
    pub first_reg: u32,
    pub first_statement: u32,
}

impl LinkedNotes {
    /// Every register of the kernel that has a name.
    pub fn named(&self) -> impl Iterator<Item = Reg> {
        let copies = self.copies.iter();
        copies.flat_map(|copy| copy.notes.registers.iter().map(|named| Reg(copy.first_reg + named.reg.0)))
    }
}

/// What a `-G` build says of its variables.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DebugInfo {
    /// DWARF, by section. Each address in it is a [`code_address`], a [`data_address`] or one that needs no symbol.
    pub sections: BTreeMap<String, Vec<u8>>,
    pub symbols: Vec<String>,
    /// DWARF names PTX's registers even in machine code.
    pub homes: Vec<Home>,
}

/// Where machine code keeps 32 bits of a PTX register, for a while.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    pub name: String,
    pub word: u32,
    pub addresses: Range<u64>,
    pub register: String,
    /// If it is spilled, how far from the local address in `register`.
    pub spilled: Option<i32>,
}

/// `offset` counts bytes of machine code, or statements of PTX.
pub fn code_address(function: usize, offset: u32) -> u64 {
    (function as u64 + 1) << 32 | u64::from(offset)
}

const DATA: u64 = 1 << 63;

/// The address of one of [`DebugInfo::symbols`].
pub fn data_address(symbol: usize) -> u64 {
    DATA | (symbol as u64) << 32
}

impl DebugInfo {
    /// The symbol of a [`data_address`], and the offset from it.
    pub fn symbol_at(&self, address: u64) -> Option<(&str, u64)> {
        let index = address.checked_sub(DATA)? >> 32;
        Some((self.symbols.get(index as usize)?, address & u64::from(u32::MAX)))
    }
}

impl Builder {
    /// Starts the statement with this index in the function's notes.
    pub fn mark(&mut self, statement: usize) {
        self.push(SystemOp::Mark, &[], &[Type::B32.imm(statement as u64), Type::B32.imm(0)]);
    }
}
