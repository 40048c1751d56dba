//! What compiled code can ask of the runtime, and how operands lie in the scratch slots between them.

use softwarp_ir::{Lanes, Location, Op, Trap, Type, WARP, lanes_of, with_widest_vectors};
use softwarp_opt::{Class, Wrap};

/// One operand. A vector has its elements side by side, and a predicate vector is a bit mask. An affine
/// value has a word for each base, and then for each 32-bit base of its wrap.
pub(crate) type Slot = [u8; 256];

/// More than any operation has sources.
pub(crate) const SLOTS: usize = 48;

/// A pure operation. Its sources are places among a request's sources and then the results of its steps.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub op: Op,
    pub srcs: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum Task {
    /// Computes steps, and gives the values at the places `results`.
    Evaluate {
        steps: Vec<Step>,
        results: Vec<usize>,
    },
    /// Carries out the operation. A warp operation's members are all present.
    Execute(Op),
    /// Leaves the sources for the scheduler, before parking.
    Post,
    /// Fetches the results, after parking.
    Collect,
    Trap(Trap),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    Constant(u64),
    /// In the slot with the source's number.
    Held(Form),
}

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub task: Task,
    pub at: Location,
    pub srcs: Vec<Source>,
    /// Results replace the sources in the slots.
    pub dsts: Vec<Form>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Form {
    pub ty: Type,
    pub class: Class,
}

#[inline(always)]
fn word(slot: &Slot, index: usize) -> u64 {
    u64::from_le_bytes(slot.as_chunks().0[index])
}

#[inline(always)]
fn widen<const N: usize>(slot: &Slot, lanes: &mut Lanes) {
    for (lane, bytes) in lanes.iter_mut().zip(slot.as_chunks::<N>().0) {
        *lane = u64::from_le_bytes(std::array::from_fn(|at| *bytes.get(at).unwrap_or(&0)));
    }
}

fn narrow<const N: usize>(lanes: &Lanes, slot: &mut Slot) {
    for (lane, bytes) in lanes.iter().zip(slot.as_chunks_mut::<N>().0) {
        bytes.copy_from_slice(&lane.to_le_bytes()[..N]);
    }
}

impl Form {
    pub fn read(self, slot: &Slot, row: usize, lanes: &mut Lanes) {
        with_widest_vectors(
            #[inline(always)]
            move || self.spread(slot, row, lanes),
        );
    }

    #[inline(always)]
    fn spread(self, slot: &Slot, row: usize, lanes: &mut Lanes) {
        let Class::Affine(affine) = self.class else {
            return match self.ty {
                Type::B1 => *lanes = std::array::from_fn(|lane| word(slot, 0) >> lane & 1),
                Type::B8 => widen::<1>(slot, lanes),
                Type::B16 => widen::<2>(slot, lanes),
                Type::B32 => widen::<4>(slot, lanes),
                Type::B64 => widen::<8>(slot, lanes),
            };
        };
        // A row's length is a power of two, and at least a part's.
        const PART: usize = 8;
        let (bases, row_of) =
            if affine.per_row { (WARP >> row.ilog2(), row.ilog2()) } else { (1, WARP.ilog2()) };
        for (first, part) in (0..).step_by(PART).zip(lanes.as_chunks_mut::<PART>().0) {
            let (base, along) = (word(slot, first >> row_of), (first & (row - 1)) as i64);
            let mut values: [u64; PART] = std::array::from_fn(|j| {
                base.wrapping_add_signed(affine.stride.wrapping_mul(along + j as i64))
            });
            if let Some(Wrap { signed, stride, scale }) = affine.wrap {
                let widened =
                    |bits: i64| if signed { i64::from(bits as i32) } else { i64::from(bits as u32) };
                let narrow_base = widened(word(slot, bases + (first >> row_of)) as i64);
                for (j, value) in (along..).zip(&mut values) {
                    let exact = narrow_base + i64::from(stride) * j;
                    *value = value.wrapping_add_signed((widened(exact) - exact).wrapping_mul(scale));
                }
            }
            *part = std::array::from_fn(|j| values[j] & self.ty.mask());
        }
    }

    /// Only the lanes `mask` count. An affine result of the runtime's is always flat.
    pub fn write(self, lanes: &Lanes, mask: u32, row: usize, slot: &mut Slot) {
        let words = slot.as_chunks_mut::<8>().0;
        match (self.class, self.ty) {
            (Class::Affine(affine), _) => {
                let row = if affine.per_row { row } else { WARP };
                words[..WARP / row].fill([0; 8]);
                lanes_of(mask).for_each(|lane| words[lane / row] = lanes[lane].to_le_bytes());
            }
            (_, Type::B1) => {
                words[0] = (0..WARP).fold(0, |bits, lane| bits | (lanes[lane] & 1) << lane).to_le_bytes()
            }
            (_, Type::B8) => narrow::<1>(lanes, slot),
            (_, Type::B16) => narrow::<2>(lanes, slot),
            (_, Type::B32) => narrow::<4>(lanes, slot),
            (_, Type::B64) => narrow::<8>(lanes, slot),
        }
    }
}
