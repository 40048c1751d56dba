//! A kernel laid out for interpreting: one list of steps, whose operands are slots.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use softwarp_ir::address::Space;
use softwarp_ir::cfg::{self, Latch};
use softwarp_ir::notes::Mark;
use softwarp_ir::ops::{Effects, MemoryOp};
use softwarp_ir::{
    BlockId, Body, Inst, Kernel, Lanes, Location, Op, Operand, Reg, Table, Terminator, Trap, WARP,
};
use softwarp_machine::Site;

use crate::routines::{Operands, Routine, routine};

/// An index into [`Program::steps`]. Their order is that of the kernel's blocks.
pub(crate) type Position = u32;

/// Where an operand is kept.
#[derive(Clone, Copy)]
pub enum Source {
    Slot(u32),
    Constant(u32),
}

impl Source {
    #[inline(always)]
    pub(crate) fn read<'a>(self, slots: &'a [Lanes], constants: &'a [Lanes]) -> &'a Lanes {
        match self {
            Source::Slot(slot) => &slots[slot as usize],
            Source::Constant(number) => &constants[number as usize],
        }
    }
}

pub(crate) enum Action {
    /// A pure scalar operation with so many sources.
    Compute {
        op: Op,
        routine: Routine,
        operands: Operands,
        count: u8,
    },
    /// A load from a fixed place in a declared parameter, which cannot go wrong.
    Argument {
        op: Op,
        address: Source,
        bytes: std::ops::Range<usize>,
        dst: u32,
    },
    /// `site` is where it parks, if it can.
    Operate {
        op: Op,
        srcs: SmallVec<[Source; 4]>,
        dsts: SmallVec<[u32; 4]>,
        site: u32,
    },
    Mark(Mark),
    Jump(Position),
    Repeat {
        header: Position,
        latch: Latch,
        site: u32,
    },
    Branch {
        condition: Source,
        targets: [Position; 2],
    },
    Exit,
    Trap(Trap),
}

pub(crate) struct Step {
    pub action: Action,
    pub at: Location,
}

#[derive(Default)]
pub(crate) struct Program {
    pub steps: Vec<Step>,
    pub constants: Vec<Lanes>,
    pub sites: Vec<Site>,
    /// The step that each site belongs to.
    pub site_steps: Vec<Position>,
    /// Slots below this may be read before they are written, so they start as zero.
    pub lasting_slots: usize,
    pub slots: usize,
    pub slot_of: Table<Reg, u32>,
}

impl Program {
    /// The registers that are `kept` share their slots with no others.
    pub fn new(kernel: &Kernel, kept: impl Iterator<Item = Reg>) -> Self {
        let body = kernel.body();
        let (slot_of, lasting_slots, slots) = assign_slots(body, kept);
        let mut program = Self { lasting_slots, slots, ..Self::default() };
        program.add_site(Site::passing(Location::default()));

        let ends = body.blocks.iter().scan(0, |end, block| {
            *end += block.insts.len() as Position + 1;
            Some(*end)
        });
        let starts: Table<BlockId, Position> = std::iter::once(0).chain(ends).collect();
        let latches = cfg::latches(body, kernel.scheduling);
        let (mut constants, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut source = |operand| match operand {
            Operand::Reg(reg) => Source::Slot(slot_of[reg]),
            Operand::Imm(_, bits) => Source::Constant(*numbers.entry(bits).or_insert_with(|| {
                constants.push([bits; WARP]);
                constants.len() as u32 - 1
            })),
        };
        let mut routines = FxHashMap::default();
        for (id, block) in body.blocks.entries() {
            for inst in &block.insts {
                if let (true, Some(&first)) = (inst.op.is_scalar(), inst.srcs.first()) {
                    let srcs = std::array::from_fn(|index| source(*inst.srcs.get(index).unwrap_or(&first)));
                    let (op, operands) = (inst.op, Operands { srcs, dst: slot_of[inst.dsts[0]] });
                    let routine = routines.entry(op).or_insert_with(|| routine(op));
                    let action = Action::Compute {
                        op,
                        routine: routine.clone(),
                        operands,
                        count: inst.srcs.len() as u8,
                    };
                    program.steps.push(Step { action, at: inst.at });
                    continue;
                }
                if let Some(mark) = Mark::of(inst) {
                    program.steps.push(Step { action: Action::Mark(mark), at: inst.at });
                    continue;
                }
                if let Some(bytes) = argument_bytes(kernel, inst) {
                    let (address, dst) = (source(inst.srcs[0]), slot_of[inst.dsts[0]]);
                    let action = Action::Argument { op: inst.op, address, bytes, dst };
                    program.steps.push(Step { action, at: inst.at });
                    continue;
                }
                let parks = inst.op.effects() >= Effects::JoinsWarp;
                let site = if parks { program.add_site(Site::waiting(inst)) } else { Site::START };
                let srcs = inst.srcs.iter().map(|&src| source(src)).collect();
                let dsts = inst.dsts.iter().map(|&dst| slot_of[dst]).collect();
                program
                    .steps
                    .push(Step { action: Action::Operate { op: inst.op, srcs, dsts, site }, at: inst.at });
            }
            let action = match (&block.end, latches[id]) {
                (&Terminator::Jump(header), Some(latch)) => Action::Repeat {
                    header: starts[header],
                    latch,
                    site: program.add_site(Site::passing(block.end_at)),
                },
                (&Terminator::Jump(target), None) => Action::Jump(starts[target]),
                (&Terminator::Branch { condition, targets }, _) => Action::Branch {
                    condition: source(condition),
                    targets: targets.map(|target| starts[target]),
                },
                (Terminator::Exit | Terminator::Return(_), _) => Action::Exit,
                (&Terminator::Trap(trap), _) => Action::Trap(trap),
            };
            program.steps.push(Step { action, at: block.end_at });
        }
        Self { constants, slot_of, ..program }
    }

    /// A site for the step that comes next.
    fn add_site(&mut self, site: Site) -> u32 {
        self.sites.push(site);
        self.site_steps.push(self.steps.len() as Position);
        self.sites.len() as u32 - 1
    }
}

fn argument_bytes(kernel: &Kernel, inst: &Inst) -> Option<std::ops::Range<usize>> {
    let (Op::Memory(MemoryOp::Load { space: Space::Param, ty, count: 1, .. }), &[Operand::Imm(_, start)]) =
        (inst.op, &inst.srcs[..])
    else {
        return None;
    };
    let (last, size) = (kernel.entry.params.as_ref()?.last()?, u64::from(ty.bytes()));
    let end = start.checked_add(size).filter(|&end| end <= u64::from(last.offset + last.size))?;
    start.is_multiple_of(size).then_some(start as usize..end as usize)
}

/// Each register's slot, how many slots last from block to block, and how many there are in all.
///
/// Compilers use a new register for each value, and most live inside one block. Those share slots, which
/// keeps a warp's registers small enough for the cache.
fn assign_slots(body: &Body, kept: impl Iterator<Item = Reg>) -> (Table<Reg, u32>, usize, usize) {
    // A register lasts unless it is written once, and read only later in that block.
    let mut written_in: Table<Reg, Option<BlockId>> = Table::filled(body.regs.len(), None);
    let mut lasting = Table::filled(body.regs.len(), false);
    kept.for_each(|reg| lasting[reg] = true);
    for (id, block) in body.blocks.entries() {
        let steps = block.insts.iter().map(|inst| (&inst.srcs[..], &inst.dsts[..]));
        for (srcs, dsts) in steps.chain([(block.end.operands(), &[][..])]) {
            srcs.iter()
                .filter_map(|src| src.reg())
                .for_each(|reg| lasting[reg] |= written_in[reg] != Some(id));
            dsts.iter().for_each(|&reg| lasting[reg] |= written_in[reg].replace(id).is_some());
        }
    }
    let mut slot_of = Table::filled(body.regs.len(), 0);
    let mut slots = 0;
    for reg in body.regs.ids().filter(|&reg| lasting[reg]) {
        (slot_of[reg], slots) = (slots, slots + 1);
    }
    let (lasting_slots, mut reads_left, mut free) = (slots as usize, body.read_counts(), Vec::new());
    for block in body.blocks.iter() {
        let steps = block.insts.iter().map(|inst| (&inst.srcs[..], &inst.dsts[..]));
        for (srcs, dsts) in steps.chain([(block.end.operands(), &[][..])]) {
            for reg in srcs.iter().filter_map(|src| src.reg()).filter(|&reg| !lasting[reg]) {
                reads_left[reg] -= 1;
                free.extend((reads_left[reg] == 0).then_some(slot_of[reg]));
            }
            for &reg in dsts.iter().filter(|&&reg| !lasting[reg]) {
                slot_of[reg] = free.pop().unwrap_or_else(|| {
                    slots += 1;
                    slots - 1
                });
            }
            free.extend(
                dsts.iter().filter(|&&reg| !lasting[reg] && reads_left[reg] == 0).map(|&reg| slot_of[reg]),
            );
        }
    }
    (slot_of, lasting_slots, slots as usize)
}
