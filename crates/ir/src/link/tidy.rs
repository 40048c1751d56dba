//! Removes the jumps and registers that building and flattening leave over.

use crate::cfg;
use crate::{Block, BlockId, Body, Operand, Reg, Table, Terminator};

pub(super) fn tidy_blocks(body: &mut Body) {
    skip_empty_blocks(body);
    join_chains(body);
}

fn skip_empty_blocks(body: &mut Body) {
    let mut destination: Table<BlockId, Option<BlockId>> = Table::filled(body.blocks.len(), None);
    for start in body.blocks.ids() {
        let (mut path, mut at) = (Vec::new(), start);
        while destination[at].is_none() {
            destination[at] = Some(at);
            let Block { insts, end: Terminator::Jump(next), .. } = &body.blocks[at] else { break };
            if !insts.is_empty() {
                break;
            }
            path.push(at);
            at = *next;
        }
        let end = destination[at];
        path.into_iter().for_each(|block| destination[block] = end);
    }
    for block in body.blocks.iter_mut() {
        block.end.successors_mut().iter_mut().for_each(|to| *to = destination[*to].unwrap_or(*to));
        match block.end {
            Terminator::Branch { condition: Operand::Imm(_, holds), targets } => {
                block.end = Terminator::Jump(targets[usize::from(holds == 0)]);
            }
            Terminator::Branch { targets: [a, b], .. } if a == b => block.end = Terminator::Jump(a),
            _ => {}
        }
    }
}

/// Appends each block that has one way in to the block that jumps to it.
fn join_chains(body: &mut Body) {
    let reached = cfg::reachable(body);
    let mut ways_in: Table<BlockId, u32> = Table::filled(body.blocks.len(), 0);
    for (_, block) in body.blocks.entries().filter(|&(id, _)| reached[id]) {
        block.end.successors().iter().for_each(|&to| ways_in[to] += 1);
    }
    let mut follows = Table::filled(body.blocks.len(), false);
    for (_, block) in body.blocks.entries().filter(|&(id, _)| reached[id]) {
        if let Terminator::Jump(next) = block.end {
            follows[next] = ways_in[next] == 1;
        }
    }
    let heads: Vec<BlockId> = body.blocks.ids().filter(|&id| reached[id] && !follows[id]).collect();
    for &head in &heads {
        while let Terminator::Jump(next) = body.blocks[head].end
            && follows[next]
        {
            let Block { insts, end, end_at } = &mut body.blocks[next];
            let (insts, end, end_at) = (std::mem::take(insts), end.clone(), *end_at);
            let block = &mut body.blocks[head];
            block.insts.extend(insts);
            (block.end, block.end_at) = (end, end_at);
        }
    }
    cfg::renumber(body, &heads);
}

/// It renumbers the rest.
pub(super) fn drop_unused_regs(body: &mut Body) {
    let old = std::mem::take(&mut body.regs);
    let mut numbers: Table<Reg, Option<Reg>> = Table::filled(old.len(), None);
    let mut renumber = |reg: &mut Reg| *reg = *numbers[*reg].get_or_insert_with(|| body.regs.push(old[*reg]));
    for block in body.blocks.iter_mut() {
        for inst in &mut block.insts {
            inst.srcs.iter_mut().filter_map(Operand::reg_mut).for_each(&mut renumber);
            inst.dsts.iter_mut().for_each(&mut renumber);
        }
        block.end.operands_mut().iter_mut().filter_map(Operand::reg_mut).for_each(&mut renumber);
    }
}
