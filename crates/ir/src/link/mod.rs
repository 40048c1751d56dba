//! From a module's entry to the one flat graph that engines run.

mod data;
mod flatten;
mod graph;
mod plan;
mod tidy;

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::smallvec;

pub use data::DataLayout;

use self::flatten::Flattener;
use self::graph::CallGraph;
use crate::address::Space;
use crate::cfg::{self, NESTING_LIMIT};
use crate::notes::LinkedNotes;
use crate::ops::{BitOp, LinkOp, Special, SystemOp};
use crate::verify::{verify_body, verify_function};
use crate::{
    Block, BlockId, Body, Diagnostic, DiagnosticKind, Entry, FunctionId, Inst, Missing, Module, Op, Operand,
    Scheduling, Terminator, Type, Variable, VariableId,
};

/// The most IR instructions that the functions of one kernel may have.
pub const INSTRUCTION_LIMIT: usize = 10_000_000;

/// Compiled code reaches constants by signed 32-bit offsets.
pub const CONST_LIMIT: u64 = 1 << 30;

/// The most bytes of a block's shared addresses that gaps may take.
const ROOM_FOR_GAPS: u64 = 4 << 20;

/// A verified kernel. Only [`link`] makes one.
#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: String,
    pub entry: Entry,
    pub scheduling: Scheduling,
    /// Bytes of shared memory before the dynamic part.
    pub static_shared: u64,
    /// Further bytes that a [`Variation`] has put among those.
    pub shared_gaps: u64,
    /// Its static shared variables, and the local ones of the entry function.
    pub variables: Vec<Placed>,
    /// Where the entry function's own frame ends, in local memory.
    pub frame_end: u64,
    /// Bytes of local memory that each thread is known to need.
    pub local_size: u64,
    /// Whether recursion or `alloca` may need more, up to the context's stack limit.
    pub open_stack: bool,
    /// Bytes of the module's constants.
    pub const_size: u64,
    /// Empty unless the front end took notes.
    pub notes: LinkedNotes,
    /// A bit for each [`Special`] that it reads.
    specials: u64,
    body: Body,
}

/// Where a variable lies in its space.
#[derive(Clone, Debug)]
pub struct Placed {
    pub name: String,
    pub space: Space,
    pub bytes: Range<u64>,
}

/// Changes that make no difference to a correct kernel, and bring out the faults of others.
#[derive(Clone, Copy, Default)]
pub struct Variation<'a> {
    /// Bytes left free after each shared variable, and after each local one.
    pub shared_gap: u64,
    pub local_gap: u64,
    /// Chooses the branches at which diverged lanes run in the other order.
    pub reverses: Option<&'a dyn Fn(BlockId) -> bool>,
}

impl Kernel {
    /// It is in [`cfg::order`], has no [`LinkOp`] and no return, and an operation that
    /// [suspends](crate::ops::Effects::Suspends) or [joins its warp](crate::ops::Effects::JoinsWarp) can
    /// stand anywhere in a block.
    pub fn body(&self) -> &Body {
        &self.body
    }

    /// The same kernel with other operations in its blocks. They must read no further [`Special`].
    pub fn with_insts(&self, mut insts: impl FnMut(&Block) -> Vec<Inst>) -> Result<Kernel, Diagnostic> {
        let mut kernel = self.clone();
        kernel.body.blocks.iter_mut().for_each(|block| block.insts = insts(block));
        verify_body(&kernel.body).map(|()| kernel)
    }

    pub fn instruction_count(&self) -> usize {
        self.body.blocks.iter().map(|block| block.insts.len() + 1).sum()
    }

    /// A kernel that reads [`Special::DeviceBase`] uses 32-bit global addresses.
    pub fn reads(&self, special: Special) -> bool {
        self.specials >> special as u32 & 1 != 0
    }
}

fn call_graph(module: &Module, entry: FunctionId) -> Result<CallGraph<'_>, Diagnostic> {
    CallGraph::new(module, entry, |id| verify_function(module, &module.functions[id]))
}

/// Everything that keeps a kernel from running, in it or in what it calls, in the order of the file.
pub fn missing(module: &Module, entry: FunctionId) -> Result<Vec<Missing>, Diagnostic> {
    Ok(call_graph(module, entry)?.missing)
}

pub fn link(module: &Module, data: &DataLayout, id: FunctionId) -> Result<Kernel, Diagnostic> {
    link_varied(module, data, id, Variation::default())
}

pub fn link_varied(
    module: &Module,
    data: &DataLayout,
    id: FunctionId,
    variation: Variation,
) -> Result<Kernel, Diagnostic> {
    let function = &module.functions[id];
    let unsupported = |what: &str| {
        Diagnostic::new(
            DiagnosticKind::Unsupported,
            format!("kernel `{}` {what}, which is not supported", function.name),
        )
    };
    let graph = call_graph(module, id)?;
    if let Some(Missing { name, at }) = graph.missing.first() {
        let place = at.offset.map(|offset| format!(" at offset {offset:#x}")).unwrap_or_default();
        return Err(unsupported(&format!("needs `{name}`{place}")).on_line(at.line).pointing_at(name));
    }
    let bodies = || graph.calls.keys().map(|&id| &module.functions[id].body);
    if bodies().flat_map(Body::insts).nth(INSTRUCTION_LIMIT).is_some() {
        return Err(unsupported(&format!("has more than {INSTRUCTION_LIMIT} operations")));
    }

    if data.const_size > CONST_LIMIT {
        return Err(unsupported(&format!("is in a module with more than {CONST_LIMIT} bytes of constants")));
    }

    let entry = function.entry.clone().unwrap_or_default();
    let plans = plan::plan(module, &graph, variation.local_gap);
    let open_stack = entry.open_stack || plans.values().any(|plan| plan.recursive || plan.allocates);
    let shared = shared_variables(bodies());
    let static_shared = place_shared(module, &shared, 0).1;
    let gap = variation.shared_gap.min(ROOM_FOR_GAPS / shared.len().max(1) as u64);
    let (shared_offsets, dynamic_start) = place_shared(module, &shared, gap);
    let flattener =
        Flattener { module, graph: &graph, plans: &plans, data, shared_offsets: &shared_offsets, open_stack };
    let (mut body, notes) = flattener.flatten(id);
    tidy::tidy_blocks(&mut body);
    if notes.copies.is_empty() {
        tidy::drop_unused_regs(&mut body);
    }
    variation.reverses.inspect(|chosen| reverse_branches(&mut body, chosen));
    cfg::order(&mut body).map_err(|_| unsupported(&format!("nests loops more than {NESTING_LIMIT} deep")))?;
    verify_body(&body)?;

    let specials = body.insts().filter_map(|inst| match inst.op {
        Op::System(SystemOp::Read { special }) => Some(special),
        _ => None,
    });
    let offsets = shared_offsets.iter().chain(&plans[&id].locals);
    let variables = offsets.map(|(&id, &start)| (&module.variables[id], start)).filter(|(it, _)| !it.dynamic);
    let variables = variables.map(|(Variable { name, space, size, .. }, start)| Placed {
        name: name.clone(),
        space: *space,
        bytes: start..start.saturating_add(*size),
    });
    Ok(Kernel {
        shared_gaps: dynamic_start - static_shared,
        variables: variables.collect(),
        frame_end: plans[&id].frame_size,
        name: function.name.clone(),
        scheduling: module.scheduling,
        static_shared,
        local_size: plans[&id].stack.saturating_add(entry.own_stack.into()),
        open_stack,
        const_size: data.const_size,
        specials: specials.fold(0, |set, special| set | 1 << special as u32),
        entry,
        notes,
        body,
    })
}

/// A branch's first target runs first, so this swaps the two and inverts the condition.
fn reverse_branches(body: &mut Body, chosen: &dyn Fn(BlockId) -> bool) {
    for id in body.blocks.ids().filter(|&id| chosen(id)) {
        let Block { insts, end: Terminator::Branch { condition, targets }, end_at } = &mut body.blocks[id]
        else {
            continue;
        };
        let (op, inverse) = (BitOp::Xor { ty: Type::B1 }.into(), body.regs.push(Type::B1));
        insts.push(Inst {
            op,
            dsts: smallvec![inverse],
            srcs: smallvec![*condition, Operand::TRUE],
            at: *end_at,
        });
        *condition = inverse.into();
        targets.reverse();
    }
}

fn shared_variables<'a>(bodies: impl Iterator<Item = &'a Body>) -> BTreeSet<VariableId> {
    let used = bodies.flat_map(Body::insts).filter_map(|inst| match inst.op {
        Op::Link(LinkOp::Address { space: Space::Shared, variable }) => Some(variable),
        _ => None,
    });
    used.collect()
}

/// The offset of each variable, with `gap` bytes after each static one, and the offset of the dynamic ones.
fn place_shared(module: &Module, used: &BTreeSet<VariableId>, gap: u64) -> (FxHashMap<VariableId, u64>, u64) {
    let (dynamic, fixed): (Vec<VariableId>, Vec<_>) =
        used.iter().partition(|&&id| module.variables[id].dynamic);
    let mut size = 0;
    let mut place = |id| {
        let Variable { size: own, align, .. } = module.variables[id];
        (id, data::place(&mut size, own.saturating_add(gap), align.into()))
    };
    let mut offsets: FxHashMap<_, _> = fixed.into_iter().map(&mut place).collect();
    // Kernels cast dynamic memory to vector types whatever they declare it as.
    if let Some(align) = dynamic.iter().map(|&id| module.variables[id].align.max(16)).max() {
        data::place(&mut size, 0, align.into());
    }
    offsets.extend(dynamic.into_iter().map(|id| (id, size)));
    (offsets, size)
}
