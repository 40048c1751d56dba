//! Looks at a machine that has stopped.

use softwarp_device::{Error, Result};
use softwarp_ir::address::Space;
use softwarp_ir::notes::Mark;
use softwarp_ir::{Lanes, Reg};
use softwarp_machine::{Access, Turn};

use super::Caller;
use super::machine::{ClusterRecord, Machine};
use crate::program::Program;
use crate::thread::{Thread, Warp, spell};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// They go first when their warp has its turn.
    Active,
    /// They wait for lanes that took another path.
    Diverged,
    /// At a barrier or a warp operation.
    Waiting,
    Unstarted,
    Exited,
}

impl Status {
    pub fn name(self) -> &'static str {
        ["active", "diverged", "waiting", "not started", "exited"][self as usize]
    }
}

/// Lanes of a warp that are in the same state.
#[derive(Clone, Copy, Debug)]
pub struct Group {
    pub mask: u32,
    pub status: Status,
    pub mark: Option<Mark>,
}

impl Group {
    /// Their state, and where they are.
    pub fn describe(self, program: &Program) -> String {
        let (statement, status) = (self.mark.map(|mark| program.statement(mark)), self.status.name());
        statement.map_or(status.into(), |it| format!("{status:9} {}: {}", program.place(it), it.text))
    }
}

impl Machine {
    /// The blocks that have started and not ended, the one whose turn it is first.
    pub fn blocks(&mut self) -> Vec<[u32; 3]> {
        let ranks = self.launch.shape.blocks_per_cluster() as usize;
        let residents = self.clusters.iter_mut().map(|(resident, _)| resident);
        residents.flat_map(|it| (0..ranks).filter_map(|rank| Some(it.block(rank)?.context.block()))).collect()
    }

    fn block_of(&mut self, warp: Warp) -> Result<(Turn<'_>, &ClusterRecord)> {
        let (index, rank) = warp.cluster(&self.launch.shape);
        let absence = if self.has_started(index) { "has ended" } else { "has not started" };
        let cluster = self.clusters.iter_mut().find(|(_, record)| record.index == index);
        let found = cluster.and_then(|(resident, record)| Some((resident.block(rank)?, &*record)));
        found.ok_or_else(|| Error::invalid(format!("block {} {absence}", spell(warp.block))))
    }

    /// All of the warp's lanes, those that run next first.
    pub fn groups(&mut self, warp: Warp) -> Vec<Group> {
        let (program, all) = (self.program.clone(), warp.lanes(&self.launch.shape));
        let has_started = self.has_started(warp.cluster(&self.launch.shape).0);
        let Ok((block, record)) = self.block_of(warp) else {
            let (status, mark) = if has_started {
                (Status::Exited, None)
            } else {
                (Status::Unstarted, program.interpreter.upcoming(0))
            };
            return vec![Group { mask: all, status, mark }];
        };
        let (interpreter, turn) =
            (&program.interpreter, record.turn.as_ref().filter(|(rank, _)| *rank == block.rank));
        let own = turn.into_iter().flat_map(|(_, strands)| strands).filter(|paths| paths.warp == warp.number);
        let mut moving: Vec<(usize, u32)> = own.flat_map(|paths| paths.iter()).collect();
        let mut groups = Vec::new();
        // Once a turn has begun, its strands are the record's.
        let ready = block.ready.iter().filter(|_| turn.is_none()).map(|strand| (strand, true));
        let parked = block.parked.iter().chain(block.waiting.iter()).map(|strand| (strand, false));
        for (strand, released) in ready.chain(parked).filter(|(strand, _)| strand.warp == warp.number) {
            match interpreter.whereabouts(block.registers, strand, released) {
                Ok(paths) => moving.extend(paths),
                Err(step) => groups.push(Group {
                    mask: strand.mask,
                    status: Status::Waiting,
                    mark: program.owners[step],
                }),
            }
        }
        let mark = |step: usize| interpreter.upcoming(step).or(program.owners[step]);
        let status = |step| if step == moving[0].0 { Status::Active } else { Status::Diverged };
        groups.extend(moving.iter().map(|&(step, mask)| Group {
            mask,
            status: status(step),
            mark: mark(step),
        }));
        groups.push(Group {
            mask: all & !block.context.frame().live[warp.number],
            status: Status::Exited,
            mark: None,
        });
        groups.sort_by_key(|group| (group.status, group.mark.map(|mark| (mark.statement, mark.copy))));
        groups.dedup_by(|later, group| {
            let is_same = (later.status, later.mark) == (group.status, group.mark);
            group.mask |= if is_same { later.mask } else { 0 };
            is_same
        });
        groups.retain(|group| group.mask != 0);
        groups
    }

    pub fn group_of(&mut self, thread: Thread) -> Group {
        match self.here().filter(|here| here.warp == thread.warp && thread.is_in(here.mask)) {
            Some(here) => Group { mask: here.mask, status: Status::Active, mark: Some(here.mark) },
            None => {
                let own = self.groups(thread.warp).into_iter().find(|group| thread.is_in(group.mask));
                own.unwrap_or(Group { mask: 0, status: Status::Exited, mark: None })
            }
        }
    }

    /// The calls that a thread at this statement is in, the innermost last.
    pub fn callers(&mut self, thread: Thread, at: Mark) -> &[Caller] {
        self.block_of(thread.warp).map_or(&[], |(block, record)| {
            record.warps[block.rank][thread.warp.number].callers(thread.lane, at)
        })
    }

    pub fn register(&mut self, warp: Warp, reg: Reg) -> Result<Lanes> {
        let interpreter = self.program.interpreter.clone();
        Ok(*interpreter.values(self.block_of(warp)?.0.registers, warp.number, reg))
    }

    /// What the thread would read there. The space is not generic.
    pub fn read(&mut self, thread: Thread, space: Space, address: u64, size: usize) -> Result<Vec<u8>> {
        let (launch, mut bytes) = (self.launch.clone(), vec![0; size]);
        let end = address.saturating_add(size as u64);
        let found = match space {
            Space::Global | Space::Generic => launch.arena.read(address, &mut bytes).then_some(bytes),
            Space::Const => (end <= launch.kernel.const_size
                && launch.arena.read(launch.module_base + address, &mut bytes))
            .then_some(bytes),
            Space::Param => launch.params.get(address as usize..end as usize).map(Vec::from),
            Space::Shared | Space::Local => {
                let context = self.block_of(thread.warp)?.0.context;
                let mut byte = |address| {
                    context.peek(
                        thread.warp.number,
                        thread.lane,
                        Access { space, address, size: 1, writes: false },
                    )
                };
                (address..end).map(|address| Some(byte(address)?[0] as u8)).collect()
            }
        };
        found.filter(|bytes| bytes.len() == size).ok_or_else(|| {
            Error::invalid(format!("cannot read {size} bytes of {space} memory at {address:#x}"))
        })
    }
}
