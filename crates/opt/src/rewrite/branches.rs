//! Removes the small branches that guards leave.

use rustc_hash::FxHashMap;
use softwarp_ir::ops::{BitOp, Effects, FloatOp, IntOp};
use softwarp_ir::{Block, BlockId, Body, Inst, Op, Operand, Reg, Terminator, cfg};

use super::parameters::Parameters;

/// The most instructions of one side of a branch that are run for all lanes instead.
const SPECULATION_LIMIT: usize = 12;

/// Where a block goes that is one arm of a branch: it has one way in, and jumps forwards.
fn arm_target(body: &Body, ways_in: &[usize], arm: BlockId) -> Option<BlockId> {
    match body.blocks[arm].end {
        Terminator::Jump(join) if ways_in[arm.0 as usize] == 1 && join > arm => Some(join),
        _ => None,
    }
}

fn ways_in(body: &Body) -> Vec<usize> {
    cfg::predecessors(body).iter().map(Vec::len).collect()
}

/// A branch around one block: its predicate, whether that is negated, the block, and the join.
fn guard(body: &Body, ways_in: &[usize], id: BlockId) -> Option<(Reg, bool, BlockId, BlockId)> {
    let block = &body.blocks[id];
    let Terminator::Branch { condition: Operand::Reg(condition), targets: [arm, join] } = block.end else {
        return None;
    };
    let negated = block.insts.last().and_then(|last| match (last.op, &last.srcs[..]) {
        (Op::Bit(BitOp::Xor { .. }), &[Operand::Reg(source), Operand::TRUE]) if last.dsts[0] == condition => {
            (source != condition).then_some(source)
        }
        _ => None,
    });
    (arm_target(body, ways_in, arm) == Some(join)).then_some((
        negated.unwrap_or(condition),
        negated.is_some(),
        arm,
        join,
    ))
}

/// Makes one branch of a run of instructions under the same guard. Otherwise an address computed under
/// the guard would merge with its old value, and lose its stride, before the access that uses it.
pub(super) fn join_guards(body: &mut Body) {
    let (mut ways_in, reads) = (ways_in(body), body.read_counts());
    for id in body.blocks.ids() {
        let Some((predicate, negated, arm, mut join)) = guard(body, &ways_in, id) else { continue };
        let mut checked = 0;
        while let Some((_, _, next_arm, next_join)) =
            guard(body, &ways_in, join).filter(|next| (next.0, next.1) == (predicate, negated))
        {
            let between = &body.blocks[join].insts;
            let bare =
                between.len() == usize::from(negated) && between.iter().all(|inst| reads[inst.dsts[0]] == 1);
            let rewritten =
                body.blocks[arm].insts[checked..].iter().any(|inst| inst.dsts.contains(&predicate));
            // Lanes that skip a barrier must be able to get to the next one while the others wait.
            let waits = |block: BlockId, from| {
                body.blocks[block].insts[from..]
                    .iter()
                    .any(|inst: &Inst| inst.op.effects() >= Effects::JoinsWarp)
            };
            if ways_in[join.0 as usize] != 2
                || !bare
                || rewritten
                || waits(arm, checked)
                || waits(next_arm, 0)
            {
                break;
            }
            checked = body.blocks[arm].insts.len();
            let moved = std::mem::take(&mut body.blocks[next_arm].insts);
            body.blocks[arm].insts.extend(moved);
            for from in [id, arm] {
                body.blocks[from]
                    .end
                    .successors_mut()
                    .iter_mut()
                    .filter(|to| **to == join)
                    .for_each(|to| *to = next_join);
            }
            for gone in [join, next_arm] {
                body.blocks[gone] = Block::new(Terminator::Exit, body.blocks[gone].end_at);
                ways_in[gone.0 as usize] = 0;
            }
            join = next_join;
        }
    }
}

fn is_cheap(inst: &Inst, parameters: Parameters) -> bool {
    let slow = matches!(
        inst.op,
        Op::Int(IntOp::Div { .. } | IntOp::Rem { .. })
            | Op::Float(FloatOp::Div { .. } | FloatOp::Sqrt { .. } | FloatOp::Approximate { .. })
    );
    parameters.is_pure(inst.op, &inst.srcs) && !slow
}

/// Runs short pure arms for all lanes and selects their results, which saves a hard-to-predict jump.
pub(super) fn convert_to_selects(body: &mut Body, parameters: Parameters) {
    let (ways_in, live_in) = (ways_in(body), cfg::live_in(body));
    for id in body.blocks.ids() {
        let Terminator::Branch { condition, targets } = body.blocks[id].end else { continue };
        let after = targets.map(|arm| {
            let insts = &body.blocks[arm].insts;
            arm_target(body, &ways_in, arm).filter(|_| {
                insts.len() <= SPECULATION_LIMIT && insts.iter().all(|inst| is_cheap(inst, parameters))
            })
        });
        let join = match after {
            [Some(a), Some(b)] if a == b => a,
            [Some(a), _] if a == targets[1] => a,
            [_, Some(b)] if b == targets[0] => b,
            _ => continue,
        };
        let renamed =
            targets.map(|arm| if arm == join { FxHashMap::default() } else { hoist(body, arm, id) });
        let mut merged: Vec<Reg> = renamed.iter().flat_map(|map| map.keys()).copied().collect();
        merged.retain(|&reg| live_in[join].contains(reg));
        // The predicate itself is assigned last.
        merged.sort_unstable_by_key(|&reg| (Operand::Reg(reg) == condition, reg));
        merged.dedup();
        let block = &mut body.blocks[id];
        for reg in merged {
            let [a, b] = [0, 1].map(|side| Operand::Reg(*renamed[side].get(&reg).unwrap_or(&reg)));
            let op = BitOp::Select { ty: body.regs[reg] }.into();
            block.insts.push(Inst {
                op,
                dsts: [reg][..].into(),
                srcs: [condition, a, b][..].into(),
                at: block.end_at,
            });
        }
        block.end = Terminator::Jump(join);
    }
}

/// Moves an arm's instructions to the end of `to`, writing new registers, and gives each one's new name.
fn hoist(body: &mut Body, arm: BlockId, to: BlockId) -> FxHashMap<Reg, Reg> {
    let mut renamed = FxHashMap::default();
    body.blocks[arm].end = Terminator::Exit;
    for mut inst in std::mem::take(&mut body.blocks[arm].insts) {
        for src in inst.srcs.iter_mut().filter_map(Operand::reg_mut) {
            *src = *renamed.get(src).unwrap_or(src);
        }
        for dst in &mut inst.dsts {
            let new = body.regs.push(body.regs[*dst]);
            renamed.insert(std::mem::replace(dst, new), new);
        }
        body.blocks[to].insts.push(inst);
    }
    renamed
}

/// Joins each block with the one that runs next, where only it leads there. Longer blocks share more values.
pub(super) fn merge_chains(body: &mut Body) {
    let (ways_in, reached) = (ways_in(body), cfg::reachable(body));
    let mut open = Body::ENTRY;
    for id in body.blocks.ids().skip(1).filter(|&id| reached[id]) {
        let is_latch = body.blocks[id].end.successors().iter().any(|&header| header <= id);
        if body.blocks[open].end != Terminator::Jump(id) || ways_in[id.0 as usize] != 1 || is_latch {
            open = id;
            continue;
        }
        let gone = Block::new(Terminator::Exit, body.blocks[id].end_at);
        let Block { insts, end, end_at } = std::mem::replace(&mut body.blocks[id], gone);
        let block = &mut body.blocks[open];
        block.insts.extend(insts);
        (block.end, block.end_at) = (end, end_at);
    }
}
