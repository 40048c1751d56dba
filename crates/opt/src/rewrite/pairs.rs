//! Finds 64-bit arithmetic in pairs of 32-bit values, as machine code has it, so that addresses keep their
//! strides. It works backwards from each place where a pair is packed, and matches values, not registers.

use softwarp_ir::Operand::Imm;
use softwarp_ir::Type::{B32, B64};
use softwarp_ir::ops::BitOp;
use softwarp_ir::{Op, Operand, Type};

use super::values::Values;

impl Values {
    /// The value whose halves these are, if it has a better form than a pack.
    pub(super) fn rejoin(&mut self, half: Type, low: Operand, high: Operand) -> Option<Operand> {
        let whole = half.doubled();
        if high == half.imm(0) {
            return Some(self.resize(low, whole, false));
        }
        if let Some(srcs) = self.sources_if(high, BitOp::High { half }) {
            let extended = self
                .made_by(srcs[0])
                .is_some_and(|(op, inner)| matches!(op, Op::Bit(BitOp::Extend { .. })) && inner[0] == low);
            if extended
                || self.sources_if(low, BitOp::Truncate { from: whole, to: half }).as_ref() == Some(&srcs)
            {
                return Some(srcs[0]);
            }
        }
        let sign = [low, B32.imm((half.bits() - 1).into())];
        if self.sources_if(high, BitOp::Shr { ty: half, signed: true }).is_some_and(|srcs| srcs[..] == sign) {
            return Some(self.resize(low, whole, true));
        }
        if half != B32 || self.rejoining > 64 {
            return None;
        }
        self.rejoining += 1;
        let joined = self
            .rejoin_phis(low, high)
            .or_else(|| self.rejoin_parameter(low, high))
            .or_else(|| self.rejoin_selects(low, high))
            .or_else(|| self.rejoin_shift(low, high))
            .or_else(|| self.rejoin_sum(low, high))
            .or_else(|| self.rejoin_product(low, high));
        self.rejoining -= 1;
        joined
    }

    /// Each pair is worked out once, or a chain that uses its values twice would take exponential time.
    pub(super) fn pack(&mut self, low: Operand, high: Operand) -> Operand {
        if let (Imm(_, low), Imm(_, high)) = (low, high) {
            return B64.imm(high << 32 | low);
        }
        let key = (self.block, [low, high]);
        if let Some(&whole) = self.packed.get(&key) {
            return whole;
        }
        let joined = self.rejoin(B32, low, high);
        let whole = joined.unwrap_or_else(|| self.append_once(BitOp::Pack { half: B32 }.into(), &key.1));
        self.packed.insert(key, whole);
        if let Some(reg) = whole.reg() {
            self.words.entry(reg).or_insert(key.1);
        }
        whole
    }

    /// Two selects on one predicate, if that leaves nothing to pack.
    fn rejoin_selects(&mut self, low: Operand, high: Operand) -> Option<Operand> {
        let select = BitOp::Select { ty: B32 };
        let (low, high) = (self.sources_if(low, select)?, self.sources_if(high, select)?);
        if low[0] != high[0] {
            return None;
        }
        let [a, b] = [1, 2].map(|side| self.pack(low[side], high[side]));
        let packs = [a, b].iter().any(|&side| self.sources_if(side, BitOp::Pack { half: B32 }).is_some());
        (!packs).then(|| self.pure(BitOp::Select { ty: B64 }, &[low[0], a, b]))
    }

    fn rejoin_phis(&mut self, low: Operand, high: Operand) -> Option<Operand> {
        let halves = [self.phi_of(low)?, self.phi_of(high)?];
        let block = self.phis[halves[0]].block;
        if block != self.phis[halves[1]].block {
            return None;
        }
        if !self.joined_phis.contains_key(&halves) {
            let phi = self.new_phi(block, B64);
            self.joined_phis.insert(halves, self.phis[phi].reg);
            self.unfinished_phis.push((phi, halves));
        }
        Some(self.joined_phis[&halves].into())
    }

    /// Gives joined phis their inputs, which a loop's halves do not have until the walk is over.
    pub(super) fn finish_joined_phis(&mut self) {
        while let Some((phi, [low, high])) = self.unfinished_phis.pop() {
            for input in 0..self.phis[low].inputs.len() {
                let ((from, low), (_, high)) = (self.phis[low].inputs[input], self.phis[high].inputs[input]);
                (self.block, self.at) = (from, self.body.blocks[from].end_at);
                let value = self.pack(low, high);
                self.phis[phi].inputs.push((from, value));
            }
        }
    }

    /// `a << n` below the bits that the same shift moves into the high half.
    fn rejoin_shift(&mut self, low: Operand, high: Operand) -> Option<Operand> {
        let &[a, distance @ Imm(_, n @ 1..32)] = &self.sources_if(low, BitOp::Shl { ty: B32 })?[..] else {
            return None;
        };
        let whole = match self.made_by(high)? {
            (Op::Bit(BitOp::Funnel { left: true }), srcs) if srcs[0] == a && srcs[2] == distance => {
                self.pack(a, srcs[1])
            }
            (Op::Bit(BitOp::Shr { signed, .. }), srcs) if srcs[..] == [a, B32.imm(32 - n)] => {
                self.resize(a, B64, signed)
            }
            (Op::Bit(BitOp::High { .. }), srcs) => {
                let shifted =
                    self.sources_if(srcs[0], BitOp::Shl { ty: B64 }).filter(|shift| shift[1] == distance)?;
                let is_low_word = self.packed_from(shifted[0]).is_some_and(|[low, _]| low == a);
                return (is_low_word || self.resize(shifted[0], B32, false) == a).then_some(srcs[0]);
            }
            _ => return None,
        };
        Some(self.pure(BitOp::Shl { ty: B64 }, &[whole, distance]))
    }
}
