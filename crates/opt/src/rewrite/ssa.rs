//! Renames a body to SSA in one walk, simplifying each instruction on the way.
//!
//! Blocks are in order, so all of a block's predecessors come before it, except a header's latch.

use softwarp_ir::cfg::{self, RegSet};
use softwarp_ir::ops::Effects;
use softwarp_ir::{BlockId, Body, Inst, Op, Operand, Reg, Table, Terminator, Type};

use super::parameters::Parameters;
use super::values::{Sources, Values};
use crate::Geometry;

#[derive(Clone, Copy)]
struct Loop {
    latch: BlockId,
    /// Whether it can be entered elsewhere than at its header.
    irreducible: bool,
}

fn loops_by_header(body: &Body) -> Table<BlockId, Option<Loop>> {
    let earliest: Table<BlockId, BlockId> = cfg::predecessors(body)
        .entries()
        .map(|(id, from)| from.iter().copied().fold(id, BlockId::min))
        .collect();
    let mut loops = Table::filled(body.blocks.len(), None);
    for (latch, block) in body.blocks.entries() {
        if let Terminator::Jump(header) = block.end
            && header <= latch
        {
            let irreducible = (header.0 + 1..=latch.0).any(|member| earliest[BlockId(member)] < header);
            loops[header] = Some(Loop { latch, irreducible });
        }
    }
    loops
}

struct Renamer<'a> {
    old: &'a Body,
    new: Values,
    live_in: Table<BlockId, RegSet>,
    /// In ascending order.
    writers: Table<Reg, Vec<BlockId>>,
    /// The value of each old register at this point of the walk.
    current: Table<Reg, Operand>,
    /// For each edge taken so far, its source and the values of its target's live registers.
    arrivals: Table<BlockId, Vec<(BlockId, Vec<Operand>)>>,
    /// The phis of each block, with the old registers that they stand for.
    phis: Table<BlockId, Vec<(Reg, usize)>>,
}

pub(super) fn simplify(old: &Body, geometry: Geometry, parameters: Parameters) -> Body {
    let mut writers = Table::filled(old.regs.len(), Vec::new());
    for (id, block) in old.blocks.entries() {
        block.insts.iter().flat_map(|inst| &inst.dsts).for_each(|&dst| writers[dst].push(id));
    }
    let mut renamer = Renamer {
        old,
        new: Values::new(old, geometry, parameters),
        live_in: cfg::live_in(old),
        writers,
        current: old.regs.iter().map(|ty| ty.imm(0)).collect(),
        arrivals: Table::filled(old.blocks.len(), Vec::new()),
        phis: Table::filled(old.blocks.len(), Vec::new()),
    };
    for (id, around) in loops_by_header(old).entries() {
        // The header of an irreducible loop may be reached only from its latch.
        if id == Body::ENTRY
            || !renamer.arrivals[id].is_empty()
            || around.is_some_and(|around| around.irreducible)
        {
            renamer.merge_arrivals(id, *around);
            renamer.rename_block(id);
        }
    }
    renamer.new.finish_joined_phis();
    renamer.new.finish()
}

impl Renamer<'_> {
    fn merge_arrivals(&mut self, id: BlockId, around: Option<Loop>) {
        let arrivals = std::mem::take(&mut self.arrivals[id]);
        for (index, reg) in self.live_in[id].iter().enumerate() {
            let changes = around.is_some_and(|Loop { latch, irreducible }| {
                let writers = &self.writers[reg];
                let from = writers.partition_point(|&writer| writer < id);
                irreducible && !writers.is_empty() || writers.get(from).is_some_and(|&writer| writer <= latch)
            });
            let first = arrivals.first().map_or(self.old.regs[reg].imm(0), |(_, values)| values[index]);
            self.current[reg] = if changes || arrivals.iter().any(|(_, values)| values[index] != first) {
                let phi = self.new.new_phi(id, self.old.regs[reg]);
                self.new.phis[phi].inputs =
                    arrivals.iter().map(|(from, values)| (*from, values[index])).collect();
                self.phis[id].push((reg, phi));
                self.new.phis[phi].reg.into()
            } else {
                first
            };
        }
    }

    fn value(&self, operand: Operand) -> Operand {
        operand.reg().map_or(operand, |reg| self.current[reg])
    }

    fn rename_block(&mut self, id: BlockId) {
        let block = &self.old.blocks[id];
        self.new.block = id;
        block.insts.iter().for_each(|inst| self.rename_inst(inst));
        let end = match block.end {
            Terminator::Branch { condition, targets } => self.new.branch(self.value(condition), targets),
            ref other => other.clone(),
        };
        for &target in end.successors() {
            if target > id {
                let values = self.live_in[target].iter().map(|reg| self.current[reg]).collect();
                self.arrivals[target].push((id, values));
            } else {
                self.phis[target]
                    .iter()
                    .for_each(|&(reg, phi)| self.new.phis[phi].inputs.push((id, self.current[reg])));
            }
        }
        self.new.body.blocks[id].end = end;
    }

    fn rename_inst(&mut self, inst: &Inst) {
        let mut srcs: Sources = inst.srcs.iter().map(|&src| self.value(src)).collect();
        self.new.at = inst.at;
        if self.new.parameters.is_pure(inst.op, &srcs) {
            self.current[inst.dsts[0]] = self.new.pure(inst.op, &srcs);
            return;
        }
        if matches!(inst.op, Op::Memory(_))
            && srcs.first().is_some_and(|&src| self.new.body.type_of(src) == Type::B32)
        {
            srcs[0] = self.new.compute_narrow(srcs[0]);
        }
        if inst.op.effects() == Effects::Suspends {
            self.new.forget();
        }
        for (&old, new) in inst.dsts.iter().zip(self.new.append(inst.op, &srcs)) {
            self.current[old] = new.into();
        }
    }
}
