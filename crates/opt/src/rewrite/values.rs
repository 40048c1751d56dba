//! A body under construction in SSA form.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use softwarp_ir::ops::BitOp;
use softwarp_ir::{Block, BlockId, Body, Inst, Location, Op, Operand, Reg, Table, Terminator, Type, cfg};

use super::parameters::Parameters;
use crate::Geometry;

pub(super) type Sources = SmallVec<[Operand; 3]>;

#[derive(Clone, Copy)]
enum Definition {
    Inst(BlockId, usize),
    Phi(usize),
}

pub(super) struct Phi {
    pub reg: Reg,
    pub block: BlockId,
    /// By predecessor, in the same order for all phis of a block.
    pub inputs: Vec<(BlockId, Operand)>,
}

pub(super) struct Values {
    pub geometry: Geometry,
    pub parameters: Parameters,
    pub body: Body,
    pub phis: Vec<Phi>,
    /// Where new instructions go.
    pub block: BlockId,
    pub at: Location,
    /// 64-bit phis by the phis of their halves, and those whose inputs are still to be made.
    pub joined_phis: FxHashMap<[usize; 2], Reg>,
    pub unfinished_phis: Vec<(usize, [usize; 2])>,
    /// How many pairs are being rejoined, one inside another.
    pub rejoining: u32,
    /// What pairs have been packed to in each block, and the first pair that gave each 64-bit value.
    pub packed: FxHashMap<(BlockId, [Operand; 2]), Operand>,
    pub words: FxHashMap<Reg, [Operand; 2]>,
    definitions: Table<Reg, Definition>,
    known: FxHashMap<(BlockId, Op, Sources), Reg>,
}

impl Values {
    pub fn new(old: &Body, geometry: Geometry, parameters: Parameters) -> Self {
        let blocks = old.blocks.iter().map(|block| Block::new(Terminator::Exit, block.end_at)).collect();
        let (phis, at, joined_phis, unfinished_phis, packed, words, definitions, known) = Default::default();
        let body = Body { regs: Table::default(), blocks };
        Self {
            geometry,
            parameters,
            body,
            phis,
            block: Body::ENTRY,
            at,
            joined_phis,
            unfinished_phis,
            rejoining: 0,
            packed,
            words,
            definitions,
            known,
        }
    }

    pub fn new_phi(&mut self, block: BlockId, ty: Type) -> usize {
        self.definitions.push(Definition::Phi(self.phis.len()));
        self.phis.push(Phi { reg: self.body.regs.push(ty), block, inputs: Vec::new() });
        self.phis.len() - 1
    }

    /// Appends an instruction as it is, and gives its results.
    pub fn append(&mut self, op: Op, srcs: &[Operand]) -> SmallVec<[Reg; 4]> {
        let insts = &mut self.body.blocks[self.block].insts;
        let new_reg = |ty| {
            self.definitions.push(Definition::Inst(self.block, insts.len()));
            self.body.regs.push(ty)
        };
        let dsts: SmallVec<[Reg; 4]> = op.signature().dsts.into_iter().map(new_reg).collect();
        insts.push(Inst { op, dsts: dsts.clone(), srcs: srcs.into(), at: self.at });
        dsts
    }

    /// Appends a pure operation, unless the block has it already.
    pub fn append_once(&mut self, op: Op, srcs: &[Operand]) -> Operand {
        let key = (self.block, op, Sources::from(srcs));
        if let Some(&reg) = self.known.get(&key) {
            return reg.into();
        }
        let reg = self.append(op, srcs)[0];
        self.known.insert(key, reg);
        reg.into()
    }

    /// After a barrier it is cheaper to compute a value again than to have saved it.
    pub fn forget(&mut self) {
        (self.known, self.packed) = Default::default();
    }

    /// The operation that made a value, with its sources.
    pub fn made_by(&self, value: Operand) -> Option<(Op, Sources)> {
        let Definition::Inst(block, position) = self.definitions[value.reg()?] else { return None };
        let inst = &self.body.blocks[block].insts[position];
        (inst.dsts.len() == 1).then(|| (inst.op, inst.srcs[..].into()))
    }

    /// Whether two values are one, or are made alike from a parameter or the same sources in different blocks.
    pub fn are_equal(&self, a: Operand, b: Operand) -> bool {
        self.are_made_alike(a, b, 2)
    }

    fn are_made_alike(&self, a: Operand, b: Operand, depth: u32) -> bool {
        a == b
            || depth > 0
                && self.made_by(a).zip(self.made_by(b)).is_some_and(|((op, srcs), (other_op, others))| {
                    op == other_op
                        && self.parameters.is_pure(op, &srcs)
                        && srcs.iter().zip(others).all(|(&a, b)| self.are_made_alike(a, b, depth - 1))
                })
    }

    /// The first pair of words that was packed to `value`.
    pub fn packed_from(&self, value: Operand) -> Option<[Operand; 2]> {
        self.words.get(&value.reg()?).copied()
    }

    pub fn phi_of(&self, value: Operand) -> Option<usize> {
        match self.definitions[value.reg()?] {
            Definition::Phi(phi) => Some(phi),
            Definition::Inst(..) => None,
        }
    }

    /// Whether anything with an effect depends on each register.
    fn needed(&self) -> Table<Reg, bool> {
        let mut needed = Table::filled(self.body.regs.len(), false);
        let acting =
            self.body.insts().filter(|inst| !is_removable(inst, self.parameters)).flat_map(|inst| &inst.srcs);
        let mut pending: Vec<Operand> =
            acting.chain(self.body.blocks.iter().flat_map(|block| block.end.operands())).copied().collect();
        while let Some(value) = pending.pop() {
            let Some(reg) = value.reg().filter(|&reg| !std::mem::replace(&mut needed[reg], true)) else {
                continue;
            };
            match self.definitions[reg] {
                Definition::Inst(block, position) => {
                    pending.extend(self.body.blocks[block].insts[position].srcs.iter().copied())
                }
                Definition::Phi(phi) => pending.extend(self.phis[phi].inputs.iter().map(|&(_, input)| input)),
            }
        }
        needed
    }

    /// Drops what is dead or out of reach, and turns phis into copies at the ends of their predecessors.
    ///
    /// Critical edges need no splitting: an old value of a phi can be live only on an edge that goes back,
    /// and those leave from latches, which have one successor.
    pub fn finish(self) -> Body {
        let needed = self.needed();
        let mut body = self.body;
        let mut copies: Table<BlockId, Vec<(Reg, Operand)>> = Table::filled(body.blocks.len(), Vec::new());
        let mut phi_block = Table::filled(body.regs.len(), None);
        for phi in self.phis.iter().filter(|phi| needed[phi.reg]) {
            phi_block[phi.reg] = Some(phi.block);
            let changing = phi.inputs.iter().filter(|&&(_, input)| input != phi.reg.into());
            changing.for_each(|&(from, input)| copies[from].push((phi.reg, input)));
        }
        for (block, mut copies) in body.blocks.iter_mut().zip(copies) {
            block.insts.retain(|inst| {
                !is_removable(inst, self.parameters) || inst.dsts.iter().any(|&dst| needed[dst])
            });
            let (successors, at) = (block.end.successors(), block.end_at);
            let copy = |ty, dst: Reg, src: Operand| Inst {
                op: BitOp::Copy { ty }.into(),
                dsts: [dst][..].into(),
                srcs: [src][..].into(),
                at,
            };
            // A phi that another takes its value from is set aside before either changes.
            for (_, input) in &mut copies {
                if let Some(reg) =
                    input.reg().filter(|&reg| phi_block[reg].is_some_and(|of| successors.contains(&of)))
                {
                    let aside = body.regs.push(body.regs[reg]);
                    block.insts.push(copy(body.regs[reg], aside, std::mem::replace(input, aside.into())));
                }
            }
            block.insts.extend(copies.into_iter().map(|(dst, src)| copy(body.regs[dst], dst, src)));
        }
        let reached = cfg::reachable(&body);
        let kept: Vec<BlockId> = body.blocks.ids().filter(|&id| reached[id]).collect();
        cfg::renumber(&mut body, &kept);
        body
    }
}

/// A load that can fault stays even if nothing uses it.
fn is_removable(inst: &Inst, parameters: Parameters) -> bool {
    parameters.is_pure(inst.op, &inst.srcs) || inst.op == softwarp_ir::ops::SystemOp::ActiveMask.into()
}
