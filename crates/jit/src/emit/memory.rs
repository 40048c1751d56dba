//! Loads and stores that have passed their check.

use softwarp_ir::address::Space;
use softwarp_ir::ops::{MemoryOp, Order, Scope};
use softwarp_ir::{Inst, WARP};
use softwarp_opt::Class;

use super::access::{Access, Offsets};
use super::held::Held;
use super::text::{I32, Ty, Value};
use super::{Emitter, Results};
use crate::request::SLOTS;

impl Emitter<'_> {
    pub(super) fn memory(&mut self, inst: &Inst, op: MemoryOp, srcs: &[Held]) -> Option<Results> {
        let (space, ty, count, order, scope, writes) = match op {
            MemoryOp::Load { space, ty, count, order, scope } => (space, ty, count, order, scope, false),
            MemoryOp::Store { space, ty, count, order, scope } => (space, ty, count, order, scope, true),
            MemoryOp::Fence { order, scope } => {
                self.fence(order, scope);
                return Some(Results::new());
            }
            MemoryOp::AsyncCommit { .. } | MemoryOp::AsyncWait { .. } => return Some(Results::new()),
            _ => return self.atomic(inst, op, srcs),
        };
        // Only the runtime moves a vector's elements as one.
        let shared_with_others = order != Order::Weak && matches!(space, Space::Global | Space::Generic);
        if shared_with_others && count > 1 || writes && matches!(space, Space::Const | Space::Param) {
            return None;
        }
        let (element, count) = (Ty::int(ty.bits()), usize::from(count));
        let size = u64::from(ty.bytes()) * count as u64;
        let transfer = |this: &mut Self, access: &Access, address: &Held| {
            if order != Order::Weak {
                this.fence(Order::Relaxed, scope);
            }
            let mut results = Results::new();
            if writes {
                this.store(access, &srcs[1..]);
            } else {
                results = this.load(access, address.class, element, count);
            }
            if order != Order::Weak {
                this.fence(if writes { order } else { Order::Relaxed }, scope);
            }
            results
        };
        let general = |this: &mut Self| {
            let access = this.access(space, inst.srcs[0], &srcs[0], size, writes);
            this.prefetch(&access);
            this.unless_rare(access.fine, inst, srcs, |this| transfer(this, &access, &srcs[0]))
        };
        let pays = |stride| stride % size as i64 == 0 && (stride != 0 || !writes);
        let Some((holds, address)) = self.guess_address(inst, size, pays) else {
            return Some(general(self));
        };
        let access = self.access(space, inst.srcs[0], &address, size, writes);
        let fine = self.f.binary("and", holds, access.fine);
        Some(self.either(fine, |this| transfer(this, &access, &address), general))
    }

    /// x86 keeps every order but one by itself, so most fences only hold LLVM back.
    fn fence(&mut self, order: Order, scope: Scope) {
        let between_cores = order == Order::Sequential && scope > Scope::Cluster;
        self.f.line(format_args!(
            "fence {} seq_cst",
            if between_cores { "" } else { "syncscope(\"singlethread\")" }
        ));
    }

    /// The pointers to the rows, if the lanes of each access adjacent runs of `size` bytes. All of such a row
    /// may be read, for it is in bounds or within the margin.
    fn adjacent_rows(&mut self, access: &Access, size: usize) -> Option<Vec<Value>> {
        let Offsets::Rows { bases, stride, whole } = &access.offsets else { return None };
        let rows = 0..WARP / self.row;
        let pointer = |row: usize| {
            let mut base = bases[row % bases.len()];
            if !whole && self.row < WARP {
                // A row with no active lane has had no check.
                let lanes = self.f.binary("and", self.mask, ((1 << self.row) - 1) << (row * self.row));
                let any = self.f.icmp("ne", lanes, 0);
                base = self.f.select(any, base, 0);
            }
            self.f.offset(access.area, base)
        };
        (*stride == size as i64).then(|| rows.map(pointer).collect())
    }

    /// The mask of a row whose lanes have `count` elements each.
    fn row_mask(&mut self, row: usize, count: usize) -> Value {
        let (mask, first) = (self.mask_vector(), row * self.row);
        self.f.shuffle(mask, mask, (0..self.row * count).map(|element| first + element / count))
    }

    fn load(&mut self, access: &Access, address: Class, element: Ty, count: usize) -> Results {
        let bytes = element.bits() as usize / 8;
        if access.space == Space::Local {
            return self.load_local(access, element, count).into_iter().map(Held::varying).collect();
        }
        if let (Offsets::Rows { bases, stride: 0, .. }, true) =
            (&access.offsets, address.affine().is_some_and(|affine| affine.is_flat()))
        {
            let load = |this: &mut Self, base, index: usize| {
                let first = this.f.offset(access.area, base);
                let pointer = this.f.offset(first, (index * bytes) as u64);
                if access.space == Space::Param {
                    this.f.load_invariant(element, pointer)
                } else {
                    this.f.load(element, pointer)
                }
            };
            let held = |index| Held {
                class: address,
                parts: bases.iter().map(|&base| load(self, base, index)).collect(),
            };
            return (0..count).map(held).collect();
        }
        let Some(rows) = self.adjacent_rows(access, bytes * count) else {
            return self.gather(access, element, count).into_iter().map(Held::varying).collect();
        };
        let rows: Vec<Value> =
            rows.into_iter().map(|row| self.f.load(element.times(self.row * count), row)).collect();
        let all = self.f.concat(&rows);
        (0..count)
            .map(|index| Held::varying(self.f.shuffle(all, all, (0..WARP).map(|lane| lane * count + index))))
            .collect()
    }

    fn gather(&mut self, access: &Access, element: Ty, count: usize) -> Vec<Value> {
        let (offsets, bits) = (self.lane_offsets(access), element.bits() * count as u32);
        if bits < 32 {
            let containing = self.f.binary("and", offsets, !3);
            let word = self.gather_units(access.area, containing, I32);
            return self.elements_within(word, offsets, element, count);
        }
        let unit = if element.bits() == 64 { element } else { I32 };
        let load = |index: u32| {
            let area = self.f.offset(access.area, u64::from(index * unit.bits() / 8));
            match &access.offsets {
                Offsets::Rows { bases, stride, whole: true } if self.is_short(*stride, unit) => {
                    self.load_spans(area, bases, *stride, unit)
                }
                Offsets::Rows { bases, stride, whole: true } if !self.cpu.avx512 => {
                    self.load_each(area, bases, *stride, unit)
                }
                _ => self.gather_units(area, offsets, unit),
            }
        };
        let units: Vec<Value> = (0..bits / unit.bits()).map(load).collect();
        self.regroup(&units, element.bits())
    }

    /// A 32- or 64-bit unit for each active lane.
    pub(super) fn gather_units(&mut self, area: Value, offsets: Value, unit: Ty) -> Value {
        let mask = self.mask_vector();
        if self.cpu.avx512 {
            let pointers = self.f.offset(area, offsets);
            return self.f.load_masked(unit.times(WARP), pointers, mask);
        }
        // LLVM would branch for each lane, and pick the offsets out of registers, which is slower than memory.
        // A space's first bytes are always mapped.
        let (slot, offsets) = (self.slot(SLOTS - 1, 0), self.f.select(mask, offsets, 0));
        self.f.store(slot, offsets);
        (0..WARP as u64).fold(unit.times(WARP).constant(0), |units, lane| {
            let own = self.f.offset(slot, lane * u64::from(offsets.ty.bits() / 8));
            let offset = self.f.load(offsets.ty.scalar(), own);
            let pointer = self.f.offset(area, offset);
            let loaded = self.f.load(unit, pointer);
            self.f.insert(units, loaded, lane as usize)
        })
    }

    /// The elements that start at `offsets`, from the aligned words that contain them.
    pub(super) fn elements_within(
        &mut self,
        words: Value,
        offsets: Value,
        element: Ty,
        count: usize,
    ) -> Vec<Value> {
        let distance = self.bit_in_word(offsets);
        let lowered = self.f.binary("lshr", words, distance);
        (0..count as u32).map(|index| self.field(lowered, element.bits(), index)).collect()
    }

    pub(super) fn bit_in_word(&mut self, offsets: Value) -> Value {
        let low = self.f.resize(offsets, 32, false);
        let byte = self.f.binary("and", low, 3);
        self.f.binary("shl", byte, 3)
    }

    /// The same bytes, as values of another width.
    pub(super) fn regroup(&mut self, values: &[Value], bits: u32) -> Vec<Value> {
        let from = values[0].ty.bits();
        if from < bits {
            return values.chunks((bits / from) as usize).map(|parts| self.pack(parts)).collect();
        }
        let fields = values.iter().flat_map(|&value| (0..from / bits).map(move |index| (value, index)));
        fields.map(|(value, index)| self.field(value, bits, index)).collect()
    }

    fn store(&mut self, access: &Access, values: &[Held]) {
        let (count, bytes) = (values.len(), values[0].parts[0].ty.bits() as usize / 8);
        if let Some(offset) = access.one_offset().filter(|_| access.space != Space::Local) {
            let pointer = self.f.offset(access.area, offset);
            for (index, value) in values.iter().enumerate() {
                let (pointer, value) =
                    (self.f.offset(pointer, (index * bytes) as u64), self.of_last_lane(value));
                self.f.store(pointer, value);
            }
            return;
        }
        let vectors: Vec<Value> = values.iter().map(|value| self.vector(value)).collect();
        if access.space == Space::Local {
            return self.store_local(access, &vectors);
        }
        // Only this thread uses its shared memory, so inactive lanes can be written back. A load that soon
        // follows can then take its data from the store, which it cannot from a masked one.
        let blends = access.space == Space::Shared;
        let can_mask = blends || self.cpu.avx512 || self.cpu.avx2 && bytes >= 4 || self.all_lanes_on();
        let Some(rows) = self.adjacent_rows(access, bytes * count).filter(|_| can_mask) else {
            let units = self.regroup(&vectors, (8 * bytes * count).min(64) as u32);
            if let (Offsets::Rows { bases, stride, .. }, WARP) = (&access.offsets, self.row) {
                let first = self.f.offset(access.area, bases[0]);
                return self.store_each(first, *stride, &units);
            }
            let offsets = self.lane_offsets(access);
            return self.scatter(access.area, offsets, &units, 8);
        };
        let (all, lanes) = (self.f.concat(&vectors), self.row);
        let store_rows = |this: &mut Self| {
            for (row, &pointer) in rows.iter().enumerate() {
                let picks =
                    (0..lanes * count).map(|element| element % count * WARP + row * lanes + element / count);
                let (interleaved, mask) = (this.f.shuffle(all, all, picks), this.row_mask(row, count));
                if blends && !this.all_lanes_on() {
                    let old = this.f.load(interleaved.ty, pointer);
                    let new = this.f.select(mask, interleaved, old);
                    this.f.store(pointer, new);
                } else {
                    this.f.store_masked(pointer, interleaved, mask);
                }
            }
        };
        if blends && self.cpu.avx512 { store_rows(self) } else { self.split_on_full_mask(store_rows) }
    }

    /// Of lanes that store to one address, the highest wins.
    fn of_last_lane(&mut self, value: &Held) -> Value {
        value.scalar().unwrap_or_else(|| {
            let above = self.f.intrinsic("ctlz", &[self.mask, Ty::int(1).constant(1)]);
            let (last, vector) = (self.f.binary("xor", above, WARP as u64 - 1), self.vector(value));
            self.f.extract(vector, last)
        })
    }

    /// Stores each lane's units `spacing` bytes apart. Scalar stores are as fast as the CPU's scatter.
    pub(super) fn scatter(&mut self, area: Value, offsets: Value, units: &[Value], spacing: u64) {
        self.for_each_lane(&[&[offsets], units].concat(), |this, lane| {
            let first = this.f.offset(area, lane[0]);
            this.store_units(first, &lane[1..], spacing);
            None
        });
    }

    pub(super) fn store_units(&mut self, first: Value, units: &[Value], spacing: u64) {
        for (index, &unit) in (0..).zip(units) {
            let pointer = self.f.offset(first, index * spacing);
            self.f.store(pointer, unit);
        }
    }
}
