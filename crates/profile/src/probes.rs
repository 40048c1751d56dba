//! Puts probes into a kernel, in place of its marks.

use softwarp_ir::address::Space;
use softwarp_ir::notes::{Mark, Statement};
use softwarp_ir::ops::{Effects, Reach, SystemOp};
use softwarp_ir::{Block, Diagnostic, Inst, Kernel, Location, Op, Operand, Type};

/// What the probes stand for. Statements are given by their places in `statements`.
pub struct Plan {
    pub statements: Vec<Statement>,
    pub probes: Vec<Probe>,
}

pub enum Probe {
    /// It ends the run, and is shown the condition of a branch there.
    Run(Run),
    /// It is shown the addresses, and then the sizes of a bulk copy.
    Access(usize, Reach),
}

/// Code that lanes go through together: up to the end of a block, or to where they may wait for others.
#[derive(Default)]
pub struct Run {
    pub starts: Vec<usize>,
    pub ops: Vec<(usize, Op)>,
    pub branch: Option<usize>,
}

impl Plan {
    pub fn new(kernel: &Kernel) -> Result<(Plan, Kernel), Diagnostic> {
        let mut plan = Plan { statements: kernel.notes.statements.clone(), probes: Vec::new() };
        let mut owners = kernel.owners().into_iter().map(|owner| owner.map(|mark| mark.statement as usize));
        let probed = kernel.with_insts(|block| plan.probe_block(block, &mut owners))?;
        Ok((plan, probed))
    }

    fn probe_block(&mut self, block: &Block, owners: &mut impl Iterator<Item = Option<usize>>) -> Vec<Inst> {
        let (mut insts, mut run) = (Vec::new(), Run::default());
        for (inst, owner) in block.insts.iter().zip(&mut *owners) {
            if Mark::of(inst).is_some() {
                run.starts.extend(owner);
                continue;
            }
            run.ops.extend(owner.map(|owner| (owner, inst.op)));
            if let (Op::Memory(op), Some(owner)) = (inst.op, owner) {
                for reach in op
                    .reaches()
                    .into_iter()
                    .filter(|reach| !matches!(reach.space, Space::Const | Space::Param))
                {
                    let values: Vec<_> = [inst.srcs[reach.source]]
                        .into_iter()
                        .chain(reach.size.is_none().then(|| inst.srcs[2]))
                        .collect();
                    insts.push(self.add(
                        Probe::Access(owner, reach),
                        reach.space.address_type(),
                        &values,
                        inst.at,
                    ));
                }
            }
            if inst.op.effects() >= Effects::JoinsWarp {
                insts.push(self.add(Probe::Run(std::mem::take(&mut run)), Type::B1, &[], inst.at));
            }
            insts.push(inst.clone());
        }
        let condition = block.end.operands();
        run.branch = owners.next().flatten().filter(|_| !condition.is_empty());
        if !run.starts.is_empty() || !run.ops.is_empty() || run.branch.is_some() {
            insts.push(self.add(Probe::Run(run), Type::B1, condition, block.end_at));
        }
        insts
    }

    fn add(&mut self, probe: Probe, ty: Type, values: &[Operand], at: Location) -> Inst {
        let op = SystemOp::Probe { number: self.probes.len() as u32, ty, values: values.len() as u8 };
        self.probes.push(probe);
        Inst { op: op.into(), dsts: Default::default(), srcs: values.into(), at }
    }
}
