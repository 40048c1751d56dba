//! What a front end produces: functions, variables, and how kernels are launched.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::address::Space;
use crate::notes::{DebugInfo, Notes};
use crate::ops::attributes;
use crate::verify::types_of;
use crate::{Body, Location, Operand, Reg, Table, Terminator, Type, index};

index!(pub FunctionId, "function");
index!(pub VariableId, "variable");

attributes! {
    /// Whether lanes of a warp that took different paths may wait for each other.
    pub enum Scheduling {
        /// A warp in a polling loop is suspended whole, so its other lanes wait until the loop ends,
        /// unless the loop holds a [`Yield`](crate::ops::SyncOp::Yield). Right for targets before
        /// sm_70, and for machine code, whose compiler has marked the loops that need more.
        Lockstep = "lockstep",
        /// Every thread makes progress.
        Independent = "independent",
    }

    /// How a parameter was declared, which decides what a bare number given for it means.
    pub enum ParamKind {
        Unsigned = "unsigned",
        Signed = "signed",
        Float = "float",
        /// A scalar of no stated kind, such as `.b32`.
        Bits = "bits",
        /// An array or a struct.
        Bytes = "bytes",
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// The SM that the code was written for, such as 86.
    pub target: u32,
    pub scheduling: Scheduling,
    pub functions: Table<FunctionId, Function>,
    pub variables: Table<VariableId, Variable>,
    /// The paths that [`SourceLine::file`](crate::SourceLine::file) names.
    pub files: BTreeMap<u16, String>,
    /// Empty unless notes were taken.
    pub debug: Arc<DebugInfo>,
}

impl Module {
    pub fn new(target: u32, scheduling: Scheduling) -> Self {
        let (functions, variables, files, debug) = Default::default();
        Self { target, scheduling, functions, variables, files, debug }
    }

    pub fn entries(&self) -> impl Iterator<Item = (FunctionId, &Function, &Entry)> {
        self.functions.entries().filter_map(|(id, function)| Some((id, function, function.entry.as_ref()?)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    /// Present on a kernel, which reads its parameters from [`Space::Param`].
    pub entry: Option<Entry>,
    /// The registers that receive a call's arguments.
    pub arguments: Vec<Reg>,
    /// No blocks means declared but not defined: a kernel that can call it is refused.
    pub body: Body,
    /// What we cannot run. A kernel that can reach such a function is refused, and its body is not used.
    pub missing: Vec<Missing>,
    pub notes: Option<Arc<Notes>>,
}

impl Function {
    pub fn is_runnable(&self) -> bool {
        self.missing.is_empty() && !self.body.blocks.is_empty()
    }

    /// The types that it returns, unless it never does.
    pub(crate) fn results(&self) -> Option<Vec<Type>> {
        self.body.blocks.iter().find_map(|block| match &block.end {
            Terminator::Return(values) => Some(types_of(&self.body, values)),
            _ => None,
        })
    }

    /// Whether a call in `caller` with these arguments and results has the function's types.
    pub(crate) fn takes(&self, caller: &Body, arguments: &[Operand], results: &[Reg]) -> bool {
        let declared = self.arguments.iter().map(|&reg| self.body.regs.get(reg.0 as usize).copied());
        declared.eq(arguments.iter().map(|&argument| Some(caller.type_of(argument))))
            && self
                .results()
                .is_none_or(|types| types.into_iter().eq(results.iter().map(|&reg| caller.regs[reg])))
    }
}

/// A valid construct that we do not support.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    /// Such as `tex.2d.v4.f32.f32`.
    pub name: String,
    pub at: Location,
}

/// How a kernel is launched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    /// `None` where the code does not say, as in a listing. Such a kernel takes arguments at natural
    /// alignment.
    pub params: Option<Vec<Param>>,
    /// The most threads that a block may have.
    pub max_threads: Option<u32>,
    /// The only block shape allowed.
    pub block_shape: Option<[u32; 3]>,
    /// The only cluster shape allowed.
    pub cluster_shape: Option<[u32; 3]>,
    /// Whether a launch must give a cluster shape, if the kernel has none.
    pub needs_cluster: bool,
    /// Registers per thread, where the code says.
    pub registers: Option<u32>,
    /// For code that keeps its own stack pointer, starting from
    /// [`Special::LocalSize`](crate::ops::Special::LocalSize): the bytes that it is known to need.
    pub own_stack: u32,
    /// Whether such code may need more, and so gets the context's stack limit on top.
    pub open_stack: bool,
    /// Whether the code can reach shared memory without saying how much, and so gets the most of any GPU.
    pub open_shared: bool,
    /// How much of its static shared memory belongs to the driver, and counts against no limit.
    pub reserved_shared: u32,
}

impl Entry {
    /// The bytes that the declared parameters take.
    pub fn declared_size(&self) -> u64 {
        self.params
            .iter()
            .flatten()
            .map(|param| u64::from(param.offset) + u64::from(param.size))
            .max()
            .unwrap_or(0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    pub name: String,
    pub kind: ParamKind,
    /// Its address in [`Space::Param`].
    pub offset: u32,
    pub size: u32,
}

/// Memory with a name. Its place is chosen at link time; code asks with [`Builder::address_of`].
///
/// [`Builder::address_of`]: crate::Builder::address_of
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    /// `Global`, `Const`, `Shared`, or `Local` for a slot in the frame of the function that uses it.
    pub space: Space,
    pub size: u64,
    /// A power of two.
    pub align: u32,
    /// Shared memory whose size comes with the launch. All such variables start at one address.
    pub dynamic: bool,
    /// Whether the host may use its address too.
    pub managed: bool,
    /// Its first bytes, in `Global` or `Const`. The rest are zero.
    pub initial: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

impl Variable {
    pub fn new(name: impl Into<String>, space: Space, size: u64, align: u32) -> Self {
        let (dynamic, managed, initial, relocations) = Default::default();
        Self { name: name.into(), space, size, align, dynamic, managed, initial, relocations }
    }
}

/// An address in a variable's initial value: `bytes` bytes of `(symbol + addend) >> shift`, at `offset`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    pub bytes: u8,
    pub shift: u8,
    pub symbol: Symbol,
    pub addend: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    /// The address of a `Global` or `Const` variable in its own space.
    Variable(VariableId),
    /// The same as a generic address.
    Generic(VariableId),
    Function(FunctionId),
}
