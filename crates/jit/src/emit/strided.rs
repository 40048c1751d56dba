//! Accesses by lanes a fixed way apart, as of one field in an array of structs, without a vector of addresses.

use softwarp_ir::WARP;

use super::Emitter;
use super::text::{Ty, Value};

impl Emitter<'_> {
    /// How many units a vector register holds, up to a row.
    fn register_lanes(&self, unit: Ty) -> usize {
        self.row.min(if self.cpu.avx512 { 512 } else { 256 } / unit.bits() as usize)
    }

    /// Whether loading everything between the lanes beats loading each.
    pub(super) fn is_short(&self, stride: i64, unit: Ty) -> bool {
        let bytes = i64::from(unit.bits() / 8);
        stride > 0 && stride % bytes == 0 && 3 * (stride / bytes) <= 2 * self.register_lanes(unit) as i64
    }

    /// A unit for each lane, active or not. It reads up to one stride past each row, which is within the margin.
    pub(super) fn load_spans(&mut self, area: Value, bases: &[Value], stride: i64, unit: Ty) -> Value {
        let (width, bytes) = (self.register_lanes(unit), unit.bits() as usize / 8);
        let spacing = stride as usize / bytes;
        // With an odd spacing no two lanes have the same place in their registers, so blends can collect them.
        let place = |lane: usize| if spacing % 2 == 1 { lane * spacing % width } else { lane };
        let register = |first: usize| {
            let row = self.f.offset(area, bases[first / self.row % bases.len()]);
            let collected = (0..spacing).fold(unit.times(width).constant(0), |collected, part| {
                let pointer =
                    self.f.offset(row, ((first % self.row * spacing + part * width) * bytes) as u64);
                let mut picks: Vec<usize> = (0..width).collect();
                for lane in (0..width).filter(|lane| lane * spacing / width == part) {
                    picks[place(lane)] = width + lane * spacing % width;
                }
                let loaded = self.f.load(collected.ty, pointer);
                self.f.shuffle(collected, loaded, picks)
            });
            self.f.shuffle(collected, collected, (0..width).map(place))
        };
        let registers: Vec<Value> = (0..WARP).step_by(width).map(register).collect();
        self.f.concat(&registers)
    }

    /// A unit for each lane, active or not, from rows that are wholly in bounds.
    pub(super) fn load_each(&mut self, area: Value, bases: &[Value], stride: i64, unit: Ty) -> Value {
        let width = self.register_lanes(unit);
        let register = |first: usize| {
            let row = self.f.offset(area, bases[first / self.row % bases.len()]);
            (0..width).fold(unit.times(width).constant(0), |units, lane| {
                let pointer = self.f.offset(row, ((first % self.row + lane) as i64 * stride) as u64);
                let loaded = self.f.load(unit, pointer);
                self.f.insert(units, loaded, lane)
            })
        };
        let registers: Vec<Value> = (0..WARP).step_by(width).map(register).collect();
        self.f.concat(&registers)
    }

    /// Stores each active lane's 8-byte units, or its one shorter unit.
    pub(super) fn store_each(&mut self, first: Value, stride: i64, units: &[Value]) {
        self.for_each_numbered_lane(units, |this, lane, units| {
            let along = this.f.binary("mul", lane, stride as u64);
            let own = this.f.offset(first, along);
            this.store_units(own, units, 8);
            None
        });
    }
}
