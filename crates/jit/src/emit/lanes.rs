//! Loops over lanes, for work that vector units cannot do.

use smallvec::SmallVec;
use softwarp_ir::WARP;

use super::Emitter;
use super::text::{I1, I32, I64, Ty, Value};

/// Lanes in one trip of a loop over all of them.
const UNROLLED: u64 = 4;

fn is_vector(input: Value) -> bool {
    input.ty.lanes != 0 && input.known().is_none()
}

impl Emitter<'_> {
    /// Runs `each` for the block's lanes, lowest first, on its elements of `inputs`, which may also be
    /// scalars. Gives the vector of what it gives.
    pub(super) fn for_each_lane(
        &mut self,
        inputs: &[Value],
        each: impl Fn(&mut Self, &[Value]) -> Option<Value>,
    ) -> Option<Value> {
        self.for_each_numbered_lane(inputs, |this, _, scalars| each(this, scalars))
    }

    /// The same, but `each` also gets the lane's number.
    pub(super) fn for_each_numbered_lane(
        &mut self,
        inputs: &[Value],
        each: impl Fn(&mut Self, Value, &[Value]) -> Option<Value>,
    ) -> Option<Value> {
        for (number, &input) in inputs.iter().enumerate().filter(|&(_, &input)| is_vector(input)) {
            let slot = self.slot(number, 0);
            self.f.store(slot, input);
        }
        let mut result_type = None;
        let mut step = |this: &mut Self, lane| {
            let fetch = |(number, &input): (usize, &Value)| match input.known() {
                Some(bits) => input.ty.scalar().constant(bits),
                None if !is_vector(input) => input,
                None => {
                    let pointer = this.element_in_slot(number, lane, input.ty);
                    this.f.load(input.ty.scalar(), pointer)
                }
            };
            let scalars: SmallVec<[Value; 4]> = inputs.iter().enumerate().map(fetch).collect();
            if let Some(result) = each(this, lane, &scalars) {
                let pointer = this.element_in_slot(inputs.len(), lane, result.ty);
                this.f.store(pointer, result);
                result_type = Some(result.ty);
            }
        };
        self.split_on_full_mask(|this| {
            if this.all_lanes_on() { this.count_lanes(&mut step) } else { this.pick_lanes(&mut step) }
        });
        let slot = self.slot(inputs.len(), 0);
        result_type.map(|ty| self.f.load(ty.times(WARP), slot))
    }

    pub(super) fn element_in_slot(&mut self, slot: usize, lane: Value, ty: Ty) -> Value {
        let (slot, offset) = (self.slot(slot, 0), self.f.binary("mul", lane, u64::from(ty.bits() / 8)));
        self.f.offset(slot, offset)
    }

    fn count_lanes(&mut self, step: &mut impl FnMut(&mut Self, Value)) {
        self.repeat(I64.constant(0), WARP as u64, |this, first| {
            for more in 0..UNROLLED {
                let lane = this.f.binary("add", first, more);
                step(this, lane);
            }
            this.f.binary("add", first, UNROLLED)
        });
    }

    fn pick_lanes(&mut self, step: &mut impl FnMut(&mut Self, Value)) {
        self.repeat(self.mask, 0, |this, left| {
            let lane = this.f.intrinsic("cttz", &[left, I1.constant(1)]);
            let lane = this.f.resize(lane, 64, false);
            step(this, lane);
            let below = this.f.binary("add", left, I32.constant(u64::MAX));
            this.f.binary("and", left, below)
        });
    }

    /// Applies `trip` to `start` and then to what it gives, until that is `end`.
    fn repeat(&mut self, start: Value, end: u64, trip: impl FnOnce(&mut Self, Value) -> Value) {
        let (state, [again, done]) = (self.f.variable(start.ty), [(); 2].map(|()| self.f.label()));
        self.f.set(state, start);
        self.f.jump(again);
        self.f.begin(again);
        let before = self.f.get(state);
        let after = trip(self, before);
        self.f.set(state, after);
        let more = self.f.icmp("ne", after, end);
        self.f.branch(more, again, done);
        self.f.begin(done);
    }
}
