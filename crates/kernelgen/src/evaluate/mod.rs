//! Runs a program one thread at a time, each until it has to wait, and refuses any whose result
//! could depend on the schedule. The generator and the shrinker both rely on those refusals.

mod memory;
#[cfg(test)]
mod tests;
mod thread;

use crate::leeway::Leeway;
use crate::meaning::{Action, Sources, Tally};
use crate::program::{Inst, Program};
use memory::Memory;
use thread::{State, Thread};

pub use memory::{FRAME_LIMIT, window};

/// The most instructions that all threads of a launch may run.
const STEP_LIMIT: u32 = 3_000_000;

/// Why a program is not one whose result we can vouch for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalid {
    Race,
    BadAddress,
    Uninitialized,
    /// An address or a branch depends on a value that is not evaluated.
    SteeredByUnknown,
    /// Threads meet in a way that PTX leaves undefined.
    BadMeeting,
    Deadlock,
    TooLong,
}

/// A valid program, and what it must do.
pub struct Case {
    pub(crate) program: Program,
    /// The output buffer, with `None` for each word that depends on a value that is not evaluated.
    pub(crate) output: Vec<Option<u32>>,
    /// Which bytes of the input buffer it reads.
    pub(crate) input_read: Vec<bool>,
}

impl Case {
    pub(crate) fn of(program: Program) -> Result<Case, Invalid> {
        let memory = run(&program)?;
        Ok(Case { output: memory.output(), input_read: memory.input_read(), program })
    }

    /// Whether every word of the output is known. If not, the engines must agree on the rest.
    pub fn is_fully_evaluated(&self) -> bool {
        self.output.iter().all(Option::is_some)
    }

    /// Whether a cubin is held to the evaluation or to its PTX in every word. The rest are undefined.
    pub fn is_fully_compared(&self) -> bool {
        let bounded = || self.program.open_results.iter().filter(|open| open.leeway != Leeway::Undefined);
        let is_compared = |index| bounded().any(|open| open.words.contains(&index));
        self.output.iter().enumerate().all(|(index, word)| word.is_some() || is_compared(index))
    }

    /// The grid and the block, for others who run it.
    pub fn shape(&self) -> ([u32; 3], [u32; 3]) {
        (self.program.grid, self.program.block)
    }

    /// The kernel takes a zeroed output buffer, a buffer with the first of these, and the second by value.
    pub fn inputs(&self) -> (&[u8], &[u8]) {
        (&self.program.input, &self.program.arguments)
    }

    pub fn output(&self) -> &[Option<u32>] {
        &self.output
    }

    /// Its PTX instructions, not counting branches.
    pub fn size(&self) -> usize {
        self.program.size()
    }

    pub fn ptx(&self) -> String {
        self.program.to_string()
    }
}

fn run(program: &Program) -> Result<Memory, Invalid> {
    let mut memory = Memory::new(program);
    let mut steps_left = STEP_LIMIT;
    for block in 0..program.blocks() {
        memory.start_block(program);
        let mut threads: Vec<_> =
            (0..program.block_threads()).map(|id| Thread::new(program, block, id)).collect();
        while threads.iter().any(Thread::is_live) {
            let steps_before = steps_left;
            for thread in &mut threads {
                thread.run(&mut memory, &mut steps_left)?;
            }
            let mut progress = steps_left != steps_before;
            for warp in threads.chunks_mut(32) {
                progress |= exchange(program, warp)?;
            }
            if !progress && !release_barrier(program, &mut threads)? {
                return Err(Invalid::Deadlock);
            }
        }
    }
    Ok(memory)
}

/// Whether all these threads wait at one instruction, at the same depth of calls.
fn at_one_site<'a>(mut threads: impl Iterator<Item = &'a Thread<'a>>) -> bool {
    let first = threads.next().map(Thread::site);
    threads.all(|thread| Some(thread.site()) == first)
}

/// Carries out each warp instruction whose live members have all arrived.
fn exchange(program: &Program, warp: &mut [Thread]) -> Result<bool, Invalid> {
    let mut progress = false;
    for leader in 0..warp.len() {
        let State::Waiting(Inst { action: Action::Exchange(exchange), .. }, sources) = warp[leader].state
        else {
            continue;
        };
        let mask = sources.values[0] as u32;
        let is_member = |lane: &usize| mask >> lane & 1 == 1 && warp[*lane].is_live();
        let has_arrived = |lane: &usize| match warp[*lane].state {
            State::Waiting(Inst { action: Action::Exchange(other), .. }, sources) => {
                other.opcode == exchange.opcode && sources.values[0] as u32 == mask
            }
            _ => false,
        };
        if !(0..warp.len()).filter(is_member).all(|lane| has_arrived(&lane)) {
            continue;
        }
        let group: Vec<usize> = (0..warp.len()).filter(is_member).collect();
        let needs_one_site = program.sm < 70 || exchange.whole_warp;
        if !group.contains(&leader)
            || needs_one_site && !at_one_site(group.iter().map(|&lane| &warp[lane]))
            || exchange.whole_warp && group.len() < 32
        {
            return Err(Invalid::BadMeeting);
        }
        let mut members: [Option<Sources>; 32] = [None; 32];
        let mut known = true;
        for &lane in &group {
            let sources = warp[lane].waiting().1;
            members[lane] = Some(sources.values);
            known &= sources.known;
        }
        let orders_memory = &*exchange.opcode == "bar.warp.sync" && mask == u32::MAX;
        for &lane in &group {
            warp[lane].clock.warp_epoch += u16::from(orders_memory);
            warp[lane].resume((exchange.outcome)(lane, &members).filter(|_| known));
        }
        progress = true;
    }
    Ok(progress)
}

/// Releases one barrier that has all its threads. Nothing else can move by now.
fn release_barrier(program: &Program, threads: &mut [Thread]) -> Result<bool, Invalid> {
    let barrier_of = |thread: &Thread| match thread.state {
        State::Waiting(&Inst { action: Action::Barrier { tally, .. }, .. }, sources) => {
            Some((sources.values[0], sources.values[1], tally))
        }
        _ => None,
    };
    let live_warps: Vec<Vec<usize>> = (0..threads.len().div_ceil(32))
        .map(|warp| {
            (32 * warp..threads.len().min(32 * warp + 32)).filter(|&id| threads[id].is_live()).collect()
        })
        .filter(|lanes: &Vec<usize>| !lanes.is_empty())
        .collect();
    for leader in &live_warps {
        let Some(barrier @ (_, count, tally)) = barrier_of(&threads[leader[0]]) else { continue };
        let has_arrived =
            |lanes: &&Vec<usize>| lanes.iter().all(|&id| barrier_of(&threads[id]) == Some(barrier));
        let arrived: Vec<&Vec<usize>> = live_warps.iter().filter(has_arrived).collect();
        let expected = if count == 0 { live_warps.len() } else { count as usize / 32 };
        if arrived.len() < expected {
            continue;
        }
        let group: Vec<usize> = arrived.iter().copied().flatten().copied().collect();
        let is_aligned =
            |&id: &usize| matches!(threads[id].waiting().0.action, Action::Barrier { aligned: true, .. });
        let needs_one_site = program.sm < 70 || group.iter().any(is_aligned);
        if arrived.len() > expected || needs_one_site && !at_one_site(group.iter().map(|&id| &threads[id])) {
            return Err(Invalid::BadMeeting);
        }
        let ayes = group.iter().filter(|&&id| threads[id].waiting().1.values[2] != 0).count();
        let result = match tally {
            Tally::Nothing | Tally::Count => ayes,
            Tally::All => (ayes == group.len()).into(),
            Tally::Any => (ayes > 0).into(),
        };
        for id in group {
            threads[id].clock.epoch += u16::from(arrived.len() == live_warps.len());
            threads[id].clock.warp_epoch += 1;
            threads[id].resume(Some(result as u128));
        }
        return Ok(true);
    }
    Ok(false)
}
