//! Copies a kernel and its callees into one control-flow graph.
//!
//! Each copy of a function has registers of its own. A call assigns the copy's arguments, its stack
//! pointer and a number for the place to return to, and jumps; a return searches those numbers. A call
//! that may come back into its own copy first saves the live registers on the stack, in local memory.
//! So engines have no calls, and a barrier or a spin loop in a callee is like any other.

use rustc_hash::FxHashMap;

use super::data::DataLayout;
use super::graph::CallGraph;
use super::plan::{Plan, STACK_ALIGN};
use crate::Type::{B8, B32};
use crate::address::Space;
use crate::cfg::{self, RegSet};
use crate::notes::{self, LinkedNotes};
use crate::ops::{Comparison, LinkOp, Special, SystemOp};
use crate::{
    BlockId, Body, Builder, FunctionId, Inst, Module, Op, Operand, Reg, Table, Terminator, Trap, VariableId,
    index,
};

index!(CopyId, "copy");

struct FunctionCopy {
    function: FunctionId,
    /// The first copy made of any function in its cycle; calls within the cycle stay among those copies.
    family: CopyId,
    /// Register `n` of the function is this one plus `n`.
    first_reg: u32,
    start: BlockId,
    /// The block that its returns go through.
    exit: BlockId,
    results: Vec<Reg>,
    stack: Reg,
    /// The stack pointer as the caller left it, from which a recursive caller finds what it saved.
    entry_stack: Reg,
    frame: Reg,
    return_number: Reg,
    returns_to: Vec<BlockId>,
}

pub(super) struct Flattener<'a> {
    pub module: &'a Module,
    pub graph: &'a CallGraph<'a>,
    pub plans: &'a FxHashMap<FunctionId, Plan>,
    pub data: &'a DataLayout,
    pub shared_offsets: &'a FxHashMap<VariableId, u64>,
    /// Whether the stack can overflow.
    pub open_stack: bool,
}

#[derive(Default)]
struct Output {
    code: Builder,
    copies: Table<CopyId, FunctionCopy>,
    /// By family, or `None` for the copies that all calls share.
    known: FxHashMap<(Option<CopyId>, FunctionId), CopyId>,
    notes: LinkedNotes,
    first_statements: FxHashMap<FunctionId, u32>,
}

impl Flattener<'_> {
    pub fn flatten(&self, entry: FunctionId) -> (Body, LinkedNotes) {
        let mut out = Output::default();
        let root = self.new_copy(&mut out, entry, None);
        let (start, exit) = (out.copies[root].start, out.copies[root].exit);
        out.code.end_and_continue(Terminator::Jump(start), exit);
        out.code.end(Terminator::Exit);

        let mut next = root;
        while out.copies.has(next) {
            self.emit_copy(&mut out, next);
            next.0 += 1;
        }
        for copy in out.copies.iter().skip(1) {
            out.code.switch_to(copy.exit);
            match copy.returns_to[..] {
                [only] => out.code.end(Terminator::Jump(only)),
                _ => out
                    .code
                    .jump_table(copy.return_number.into(), (0..).zip(copy.returns_to.clone()).collect()),
            }
        }
        (out.code.finish(), out.notes)
    }

    /// Notes a copy, and gives what its marks are to add to their two numbers.
    fn note_copy(&self, out: &mut Output, function: FunctionId, first_reg: u32) -> [u64; 2] {
        let Some(notes) = self.module.functions[function].notes.clone() else { return [0; 2] };
        let LinkedNotes { statements, copies } = &mut out.notes;
        let first_statement = *out.first_statements.entry(function).or_insert_with(|| {
            statements.extend_from_slice(&notes.statements);
            (statements.len() - notes.statements.len()) as u32
        });
        copies.push(notes::FunctionCopy { notes, first_reg, first_statement });
        [first_statement.into(), copies.len() as u64 - 1]
    }

    fn new_copy(&self, out: &mut Output, id: FunctionId, family: Option<CopyId>) -> CopyId {
        let (function, code) = (&self.module.functions[id], &mut out.code);
        let first_reg = code.reg_count() as u32;
        function.body.regs.iter().for_each(|&ty| _ = code.reg(ty));
        let copy = FunctionCopy {
            function: id,
            family: family.unwrap_or(CopyId(out.copies.len() as u32)),
            first_reg,
            start: code.block(),
            exit: code.block(),
            results: function.results().unwrap_or_default().into_iter().map(|ty| code.reg(ty)).collect(),
            stack: code.reg(B32),
            entry_stack: code.reg(B32),
            frame: code.reg(B32),
            return_number: code.reg(B32),
            returns_to: Vec::new(),
        };
        out.copies.push(copy)
    }

    /// The copy of `callee` that a call from `caller` goes to.
    fn copy_for_call(&self, out: &mut Output, caller: CopyId, callee: FunctionId) -> CopyId {
        let plan = &self.plans[&callee];
        let within_cycle = self.plans[&out.copies[caller].function].cycle == plan.cycle;
        let family = within_cycle.then_some(out.copies[caller].family);
        let scope = if plan.shared { Some(None) } else { family.map(Some) };
        if let Some(&copy) = scope.and_then(|scope| out.known.get(&(scope, callee))) {
            return copy;
        }
        let copy = self.new_copy(out, callee, family);
        out.known.insert((scope.unwrap_or(Some(copy)), callee), copy);
        copy
    }

    fn emit_copy(&self, out: &mut Output, id: CopyId) {
        let FunctionCopy { function, first_reg, start, exit, stack, frame, .. } = out.copies[id];
        let (body, plan) = (&self.module.functions[function].body, &self.plans[&function]);
        let blocks: Table<BlockId, BlockId> = body.blocks.iter().map(|_| out.code.block()).collect();
        let live_in = plan.recursive.then(|| cfg::live_in(body));
        let [first_statement, number] = self.note_copy(out, function, first_reg);

        let first = &body.blocks[Body::ENTRY];
        out.code.switch_to(start);
        out.code.locate(first.insts.first().map_or(first.end_at, |inst| inst.at));
        if !plan.locals.is_empty() {
            let address = self.allocate(&mut out.code, stack, B32.imm(plan.frame_size), plan.frame_align);
            out.code.assign(frame, address);
        }
        out.code.enter(blocks[Body::ENTRY]);

        for (block_id, block) in body.blocks.entries() {
            out.code.switch_to(blocks[block_id]);
            for (position, inst) in block.insts.iter().enumerate() {
                out.code.locate(inst.at);
                let srcs: Vec<Operand> = inst.srcs.iter().map(|&src| shifted(src, first_reg)).collect();
                let dsts: Vec<Reg> = inst.dsts.iter().map(|dst| Reg(dst.0 + first_reg)).collect();
                match inst.op {
                    Op::Link(op) if op.is_call() => {
                        let live =
                            live_in.as_ref().map(|live_in| live_across(body, live_in, block_id, position));
                        self.emit_call(out, id, inst, &srcs, &dsts, &live.unwrap_or_default());
                    }
                    Op::Link(op) => {
                        if let Some(value) = self.resolve(&mut out.code, &out.copies[id], op, &srcs) {
                            out.code.assign(dsts[0], value);
                        }
                    }
                    op @ Op::System(SystemOp::Mark) => {
                        let statement = first_statement + srcs[0].constant().unwrap_or(0);
                        out.code.push(op, &[], &[B32.imm(statement), B32.imm(number)]);
                    }
                    op => out.code.push(op, &dsts, &srcs),
                }
            }
            let mut end = block.end.clone();
            end.operands_mut().iter_mut().for_each(|operand| *operand = shifted(*operand, first_reg));
            end.successors_mut().iter_mut().for_each(|target| *target = blocks[*target]);
            out.code.locate(block.end_at);
            if let Terminator::Return(values) = end {
                out.copies[id]
                    .results
                    .iter()
                    .zip(values)
                    .for_each(|(&reg, value)| out.code.assign(reg, value));
                end = Terminator::Jump(exit);
            }
            out.code.end_and_continue(end, exit);
        }
    }

    /// The result, if it has one, of a link operation that is no call.
    fn resolve(
        &self,
        code: &mut Builder,
        copy: &FunctionCopy,
        op: LinkOp,
        srcs: &[Operand],
    ) -> Option<Operand> {
        let (base, offset) = match op {
            LinkOp::Address { space: Space::Const, variable } => {
                return Some(B32.imm(self.data.offset(variable)));
            }
            LinkOp::Address { space: Space::Local, variable } => {
                (copy.frame.into(), self.plans[&copy.function].locals[&variable])
            }
            LinkOp::Address { space: Space::Shared, variable } => {
                let rank = code.special(Special::ClusterRank);
                (code.shl(rank, u64::from(crate::address::RANK_SHIFT)), self.shared_offsets[&variable])
            }
            LinkOp::Address { variable, .. } => {
                (code.special(Special::ModuleBase), self.data.offset(variable))
            }
            LinkOp::FunctionAddress { function } => {
                (code.special(Special::ModuleBase), self.data.function_offset(function))
            }
            LinkOp::StackAllocate { align } => {
                return Some(self.allocate(code, copy.stack, srcs[0], align.into()));
            }
            LinkOp::ConstantsSize => return Some(crate::Type::B64.imm(self.data.const_size)),
            LinkOp::StackSave => return Some(copy.stack.into()),
            LinkOp::StackRestore => {
                code.assign(copy.stack, srcs[0]);
                return None;
            }
            LinkOp::Call { .. } | LinkOp::CallIndirect => return None,
        };
        Some(code.add(base, offset))
    }

    /// Takes `size` bytes from the stack, which grows upwards, and returns their address.
    fn allocate(&self, code: &mut Builder, stack: Reg, size: Operand, align: u64) -> Operand {
        let round_up = |code: &mut Builder, value, align: u64| {
            let padded = code.add(value, align - 1);
            code.and(padded, !(align - 1))
        };
        let start =
            if align > STACK_ALIGN { round_up(code, stack.into(), align) } else { code.copy(stack.into()) };
        let rounded = round_up(code, size, STACK_ALIGN);
        let end = code.add(start, rounded);
        if self.open_stack {
            // A huge size wraps the end around, so it is tested too.
            let (limit, furthest) = (code.special(Special::LocalSize), code.max(false, end, size));
            let overflows = code.compare(Comparison::Gt, false, furthest, limit);
            code.trap_if(overflows, Trap::StackOverflow);
        }
        code.assign(stack, end);
        start
    }

    /// `live` holds the registers of the calling function, as it numbers them, that outlive the call.
    fn emit_call(
        &self,
        out: &mut Output,
        caller: CopyId,
        call: &Inst,
        srcs: &[Operand],
        dsts: &[Reg],
        live: &[Reg],
    ) {
        let targets = self.graph.targets(&self.module.functions[out.copies[caller].function].body, call);
        if call.op != Op::Link(LinkOp::CallIndirect) {
            return self.emit_direct_call(out, caller, targets[0], srcs, dsts, live);
        }
        let cases: Vec<_> =
            targets.iter().map(|&target| (self.data.function_offset(target), out.code.block())).collect();
        let (base, after) = (out.code.special(Special::ModuleBase), out.code.block());
        let offset = out.code.sub(srcs[0], base);
        out.code.jump_table(offset, cases.clone());
        for (target, (_, block)) in targets.into_iter().zip(cases) {
            out.code.switch_to(block);
            self.emit_direct_call(out, caller, target, &srcs[1..], dsts, live);
            out.code.enter(after);
        }
        out.code.switch_to(after);
    }

    fn emit_direct_call(
        &self,
        out: &mut Output,
        caller: CopyId,
        function: FunctionId,
        arguments: &[Operand],
        dsts: &[Reg],
        live: &[Reg],
    ) {
        let (callee, back) = (self.copy_for_call(out, caller, function), out.code.block());
        let number = out.copies[callee].returns_to.len() as u64;
        out.copies[callee].returns_to.push(back);
        let (caller, callee, code) = (&out.copies[caller], &out.copies[callee], &mut out.code);

        let mut saved = Vec::new();
        let (mut size, stack) = (0, Operand::Reg(caller.stack));
        if self.plans[&caller.function].cycle == self.plans[&function].cycle {
            let regs = live.iter().map(|reg| Reg(reg.0 + caller.first_reg));
            for reg in regs.chain([caller.entry_stack, caller.frame, caller.return_number]) {
                let bytes = code.type_of(reg).bytes().into();
                saved.push((reg, super::data::place(&mut size, bytes, bytes)));
            }
            size = size.next_multiple_of(STACK_ALIGN);
            let area = self.allocate(code, caller.stack, B32.imm(size), STACK_ALIGN);
            for &(reg, offset) in &saved {
                let (address, ty) = (code.add(area, offset), code.type_of(reg).max(B8));
                let value = code.resize(reg.into(), ty, false);
                code.store(Space::Local, address, value);
            }
        }

        let parameters =
            self.module.functions[function].arguments.iter().map(|reg| Reg(reg.0 + callee.first_reg));
        let mut inputs: Vec<(Reg, Operand)> = parameters.zip(arguments.iter().copied()).collect();
        inputs.extend([
            (callee.stack, stack),
            (callee.entry_stack, stack),
            (callee.return_number, B32.imm(number)),
        ]);
        code.assign_all(&inputs);
        code.end_and_continue(Terminator::Jump(callee.start), back);

        if !saved.is_empty() {
            let area = code.sub(callee.entry_stack.into(), size);
            code.assign(caller.stack, area);
            for &(reg, offset) in &saved {
                let (address, ty) = (code.add(area, offset), code.type_of(reg));
                let value = code.load(Space::Local, ty.max(B8), address);
                let value = code.resize(value, ty, false);
                code.assign(reg, value);
            }
        }
        dsts.iter().zip(&callee.results).for_each(|(&dst, &result)| code.assign(dst, result));
    }
}

fn shifted(operand: Operand, first_reg: u32) -> Operand {
    operand.reg().map_or(operand, |reg| Reg(reg.0 + first_reg).into())
}

/// The registers that are live after the instruction at `position` and that it does not write.
fn live_across(body: &Body, live_in: &Table<BlockId, RegSet>, block: BlockId, position: usize) -> Vec<Reg> {
    let block = &body.blocks[block];
    let mut live: std::collections::BTreeSet<Reg> =
        block.end.successors().iter().flat_map(|&next| live_in[next].iter()).collect();
    live.extend(block.end.operands().iter().filter_map(|operand| operand.reg()));
    for (at, inst) in block.insts.iter().enumerate().skip(position).rev() {
        inst.dsts.iter().for_each(|dst| _ = live.remove(dst));
        live.extend(inst.srcs.iter().filter(|_| at != position).filter_map(|src| src.reg()));
    }
    live.into_iter().collect()
}
