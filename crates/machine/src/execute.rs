//! The meaning of the operations that have effects and do not park.

use std::sync::LazyLock;
use std::sync::atomic::{Ordering, fence};
use std::time::{Instant, SystemTime};

use softwarp_ir::address::Space;
use softwarp_ir::ops::{MemoryOp, Order, Scope, SystemOp};
use softwarp_ir::{Lanes, Location, Op, Trap, Type, WARP, lanes_of, lanes_where};

use crate::memory::{Contents, Place};
use crate::{Access, Context, FaultKind, Halt, mbarrier, printf};

/// One lane's view of an instruction.
pub(crate) struct Thread<'a> {
    context: &'a mut Context,
    warp: usize,
    lane: usize,
    srcs: &'a [&'a Lanes],
    dsts: &'a mut [Lanes],
}

impl Context {
    /// Runs a memory or system operation for the lanes `mask`, lowest first. Other lanes of `dsts` may change.
    pub fn execute(
        &mut self,
        op: Op,
        at: Location,
        warp: usize,
        mask: u32,
        srcs: &[&Lanes],
        dsts: &mut [Lanes],
    ) -> Result<(), Halt> {
        if mask == 0 || self.move_row(op, mask, srcs, dsts) {
            return Ok(());
        }
        let mut thread = Thread { context: self, warp, lane: 0, srcs, dsts };
        let result = match op {
            Op::Memory(op) => thread.memory(op, mask),
            Op::System(op) => thread.system(op, mask),
            _ => Ok(()),
        };
        let lane = thread.lane;
        result.map_err(|kind| self.fault(kind, at, warp, 1 << lane))
    }

    #[inline]
    pub fn probe(&mut self, number: u32, mask: u32, values: &[Lanes]) {
        if let Some(tally) = self.tally.as_mut().filter(|_| mask != 0) {
            tally.probe(number, mask, values);
        }
    }

    /// Runs a warp operation whose [members are all present](Context::all_members_present).
    /// `srcs[0]` holds the member masks.
    pub fn exchange(op: Op, mask: u32, srcs: &[Lanes], dsts: &mut [Lanes]) {
        let mut rest = mask;
        while let Some(first) = lanes_of(rest).next() {
            let members = srcs[0][first];
            let peers = lanes_where(rest, |lane| srcs[0][lane] == members);
            let group = members as u32 & mask | peers;
            if peers == mask {
                return op.exchange(group, &srcs[1..], dsts);
            }
            let mut results = dsts.to_vec();
            op.exchange(group, &srcs[1..], &mut results);
            for (dst, result) in dsts.iter_mut().zip(&results) {
                lanes_of(peers).for_each(|lane| dst[lane] = result[lane]);
            }
            rest &= !peers;
        }
    }
}

#[inline]
fn element(contents: &Contents, ty: Type, index: usize) -> u64 {
    let bit = index * ty.bits() as usize;
    contents[bit / 64] >> (bit % 64) & ty.mask()
}

#[inline]
fn set_element(contents: &mut Contents, ty: Type, index: usize, value: u64) {
    let bit = index * ty.bits() as usize;
    contents[bit / 64] |= value << (bit % 64);
}

type Outcome<T = ()> = Result<T, FaultKind>;

impl Thread<'_> {
    #[inline]
    fn each(&mut self, mask: u32, mut act: impl FnMut(&mut Self) -> Outcome) -> Outcome {
        lanes_of(mask).try_for_each(|lane| {
            self.lane = lane;
            act(self)
        })
    }

    #[inline]
    fn src(&self, index: usize) -> u64 {
        self.srcs[index][self.lane % WARP]
    }

    #[inline]
    fn set(&mut self, index: usize, value: u64) -> Outcome {
        self.dsts[index][self.lane % WARP] = value;
        Ok(())
    }

    #[inline(always)]
    fn locate(&mut self, space: Space, address: u64, size: u32, writes: bool) -> Outcome<Place> {
        self.context.locate(self.warp, self.lane, Access { space, address, size: size.into(), writes })
    }

    /// The place at the first source, for an atomic.
    #[inline]
    fn locate_atomic(&mut self, space: Space, size: u32) -> Outcome<Place> {
        let place = self.locate(space, self.src(0), size, true)?;
        if place.access.space == Space::Local { Err(FaultKind::WrongSpace(place.access)) } else { Ok(place) }
    }

    fn atomic(&mut self, space: Space, ty: Type, change: impl Fn(u64) -> u64) -> Outcome {
        let old = self.locate_atomic(space, ty.bytes())?.update(|old| change(old as u64).into());
        self.set(0, old as u64)
    }

    pub fn load(&mut self, ty: Type, generic: u64) -> Outcome<u64> {
        Ok(element(&self.locate(Space::Generic, generic, ty.bytes(), false)?.read(), ty, 0))
    }

    /// The bytes before a NUL, or the first `limit` of them.
    pub fn string(&mut self, generic: u64, limit: usize) -> Outcome<Vec<u8>> {
        let bytes = (0..limit as u64).map(|offset| self.load(Type::B8, generic.wrapping_add(offset)));
        bytes.take_while(|byte| byte != &Ok(0)).map(|byte| Ok(byte? as u8)).collect()
    }

    fn memory(&mut self, op: MemoryOp, mask: u32) -> Outcome {
        match op {
            MemoryOp::Load { space, ty, count: 1, .. } => self.each(mask, |thread| {
                let [value, ..] = thread.locate(space, thread.src(0), ty.bytes(), false)?.read();
                thread.set(0, value)
            }),
            MemoryOp::Load { space, ty, count, .. } => self.each(mask, |thread| {
                let bytes = thread.locate(space, thread.src(0), ty.bytes() * u32::from(count), false)?.read();
                (0..count.into()).try_for_each(|index| thread.set(index, element(&bytes, ty, index)))
            }),
            MemoryOp::Store { space, ty, count, order, scope } => {
                self.each(mask, |thread| {
                    let mut bytes = Contents::default();
                    (0..count.into())
                        .for_each(|index| set_element(&mut bytes, ty, index, thread.src(1 + index)));
                    thread.locate(space, thread.src(0), ty.bytes() * u32::from(count), true)?.write(bytes);
                    Ok(())
                })?;
                self.memory(MemoryOp::Fence { order, scope }, mask)
            }
            MemoryOp::Atomic { space, update, ty, .. } => self.each(mask, |thread| {
                let operand = thread.src(1);
                thread.atomic(space, ty, |old| update.apply(ty, old, operand))
            }),
            MemoryOp::CompareSwap { space, ty, .. } => self.each(mask, |thread| {
                let (expected, new) = (thread.src(1), thread.src(2));
                thread.atomic(space, ty, |old| if old == expected { new } else { old })
            }),
            MemoryOp::AtomicFloat { space, update, format, count, .. } => self.each(mask, |thread| {
                let size = Type::of(format).bytes();
                let place = thread.locate_atomic(space, size * u32::from(count))?;
                (0..count.into()).try_for_each(|index| {
                    let operand = thread.src(1 + index);
                    let change = |old| update.apply(format, place.access.space, old as u64, operand).into();
                    thread.set(index, place.element(index, size.into()).update(change) as u64)
                })
            }),
            MemoryOp::Swap128 { space, compare, .. } => self.each(mask, |thread| {
                let [expected, new] =
                    [1, 3].map(|at| u128::from(thread.src(at + 1)) << 64 | u128::from(thread.src(at)));
                let old = thread
                    .locate_atomic(space, 16)?
                    .update(|old| if compare && old != expected { old } else { new });
                thread.set(0, old as u64).and(thread.set(1, (old >> 64) as u64))
            }),
            MemoryOp::Fence { order, scope } => {
                // x86 keeps every other order by itself, and a cluster runs on one host thread.
                if order == Order::Sequential && scope > Scope::Cluster {
                    fence(Ordering::SeqCst);
                }
                Ok(())
            }
            MemoryOp::AsyncCopy { bytes } => self.each(mask, |thread| thread.async_copy(bytes.into())),
            MemoryOp::BulkCopy { to, from } => self.each(mask, |thread| thread.bulk_copy(to, from)),
            MemoryOp::AsyncCommit { .. } | MemoryOp::AsyncWait { .. } => Ok(()),
            MemoryOp::Mbarrier { action, .. } => self.each(mask, |thread| {
                let place = thread.locate(Space::Shared, thread.src(0), 8, true)?;
                let old = element(&place.read(), Type::B64, 0);
                let new = mbarrier::advance(old, action, thread.src(1)).map_err(FaultKind::BadBarrier)?;
                place.update(|_| new.into());
                thread.set(0, old)
            }),
        }
    }

    fn async_copy(&mut self, size: u32) -> Outcome {
        let (to, valid) =
            (self.locate(Space::Shared, self.src(0), size, true)?, self.src(2).min(size.into()));
        let mut bytes = if valid == 0 {
            Contents::default()
        } else {
            self.locate(Space::Global, self.src(1), size, false)?.read()
        };
        for (word, first) in bytes.iter_mut().zip((0..).step_by(8)) {
            *word &= !u64::MAX.unbounded_shl(8 * valid.saturating_sub(first) as u32);
        }
        to.write(bytes);
        Ok(())
    }

    fn bulk_copy(&mut self, to: Space, from: Space) -> Outcome {
        if !self.src(2).is_multiple_of(16) {
            return Err(FaultKind::Trap(Trap::BadOperand));
        }
        (0..self.src(2)).step_by(16).try_for_each(|offset| {
            let bytes = self.locate(from, self.src(1).wrapping_add(offset), 16, false)?.read();
            self.locate(to, self.src(0).wrapping_add(offset), 16, true).map(|place| place.write(bytes))
        })
    }

    fn system(&mut self, op: SystemOp, mask: u32) -> Outcome {
        match op {
            SystemOp::Read { special } => {
                self.context.read_special(special, self.warp, &mut self.dsts[0]);
                Ok(())
            }
            SystemOp::Mark => Ok(()),
            SystemOp::Probe { number, .. } => {
                self.context.probe(
                    number,
                    mask,
                    &self.srcs.iter().map(|&&values| values).collect::<Vec<_>>(),
                );
                Ok(())
            }
            SystemOp::ActiveMask => self.each(mask, |thread| thread.set(0, mask.into())),
            SystemOp::Clock => {
                static START: LazyLock<Instant> = LazyLock::new(Instant::now);
                let now = (START.elapsed().as_nanos() as u64).max(self.context.last_clock + 1);
                self.context.last_clock = now;
                self.each(mask, |thread| thread.set(0, now))
            }
            SystemOp::Timer => {
                let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
                self.each(mask, |thread| thread.set(0, now))
            }
            SystemOp::Print => self.each(mask, |thread| {
                if thread.src(0) == 0 {
                    return thread.set(0, u32::MAX.into());
                }
                let (text, used) = printf::format(thread, thread.src(0), thread.src(1))?;
                thread.context.launch.host.print(&text);
                thread.set(0, used)
            }),
            SystemOp::FailAssertion => self.each(mask, |thread| {
                let mut text = |index| {
                    let bytes = thread.string(thread.src(index), printf::STRING_LIMIT).unwrap_or_default();
                    String::from_utf8_lossy(&bytes).into_owned()
                };
                let (message, file, function) = (text(0), text(1), text(3));
                Err(FaultKind::Assertion { message, file, line: thread.src(2) as u32, function })
            }),
            SystemOp::Malloc => {
                self.each(mask, |thread| thread.set(0, thread.context.launch.host.malloc(thread.src(0))))
            }
            SystemOp::Free => self.each(mask, |thread| match thread.src(0) {
                address if address == 0 || thread.context.launch.host.free(address) => Ok(()),
                address => Err(FaultKind::BadFree(address)),
            }),
        }
    }
}
