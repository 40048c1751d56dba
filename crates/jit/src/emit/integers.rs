//! Integer and bit operations.

use softwarp_ir::Type;
use softwarp_ir::ops::{BitOp, Comparison, IntOp};

use super::Emitter;
use super::text::{I1, Value};

fn comparison(how: Comparison, signed: bool) -> String {
    match how {
        Comparison::Eq | Comparison::Ne => how.word().into(),
        _ => format!("{}{how}", if signed { 's' } else { 'u' }),
    }
}

impl Emitter<'_> {
    pub(super) fn integer(&mut self, op: IntOp, srcs: &[Value]) -> Option<Value> {
        let (a, f) = (srcs[0], &mut self.f);
        Some(match op {
            IntOp::Add { .. } => f.binary("add", a, srcs[1]),
            IntOp::Sub { .. } => f.binary("sub", a, srcs[1]),
            IntOp::Mul { .. } => f.binary("mul", a, srcs[1]),
            IntOp::MulHigh { ty: Type::B64, signed } => self.high_product_64(a, srcs[1], signed),
            IntOp::MulHigh { ty, signed } => {
                let [a, b] = [a, srcs[1]].map(|factor| f.resize(factor, 2 * ty.bits(), signed));
                let product = f.binary("mul", a, b);
                let high = f.binary("lshr", product, u64::from(ty.bits()));
                f.resize(high, ty.bits(), false)
            }
            IntOp::Div { signed, .. } => self.divide(false, signed, a, srcs[1]),
            IntOp::Rem { signed, .. } => self.divide(true, signed, a, srcs[1]),
            IntOp::Abs { .. } => f.intrinsic("abs", &[a, I1.constant(0)]),
            IntOp::Min { signed, .. } => f.intrinsic(if signed { "smin" } else { "umin" }, srcs),
            IntOp::Max { signed, .. } => f.intrinsic(if signed { "smax" } else { "umax" }, srcs),
            IntOp::Compare { how, signed, .. } => f.icmp(&comparison(how, signed), a, srcs[1]),
            IntOp::Carry { .. } => {
                let sum = f.binary("add", a, srcs[1]);
                let (wrapped, at_limit) = (f.icmp("ult", sum, a), f.icmp("eq", sum, u64::MAX));
                let tipped = f.binary("and", at_limit, srcs[2]);
                f.binary("or", wrapped, tipped)
            }
        })
    }

    /// From four 32-bit products, which vector units have.
    fn high_product_64(&mut self, a: Value, b: Value, signed: bool) -> Value {
        let f = &mut self.f;
        let [[a0, a1], [b0, b1]] =
            [a, b].map(|x| [f.binary("and", x, u64::from(u32::MAX)), f.binary("lshr", x, 32)]);
        let [low, first, second, high] =
            [(a0, b0), (a1, b0), (a0, b1), (a1, b1)].map(|(x, y)| f.binary("mul", x, y));
        let carry = f.binary("lshr", low, 32);
        let first = f.binary("add", first, carry);
        let kept = f.binary("and", first, u64::from(u32::MAX));
        let second = f.binary("add", second, kept);
        let mut result = high;
        for middle in [first, second] {
            let carry = f.binary("lshr", middle, 32);
            result = f.binary("add", result, carry);
        }
        for (x, other) in [(a, b), (b, a)].into_iter().filter(|_| signed) {
            let negative = f.binary("ashr", x, 63);
            let excess = f.binary("and", negative, other);
            result = f.binary("sub", result, excess);
        }
        result
    }

    pub(super) fn bits(&mut self, op: BitOp, srcs: &[Value]) -> Option<Value> {
        let (a, f) = (srcs[0], &mut self.f);
        Some(match op {
            BitOp::Copy { .. } => a,
            BitOp::Select { .. } => f.select(a, srcs[1], srcs[2]),
            BitOp::And { .. } => f.binary("and", a, srcs[1]),
            BitOp::Or { .. } => f.binary("or", a, srcs[1]),
            BitOp::Xor { .. } => f.binary("xor", a, srcs[1]),
            BitOp::Shl { .. } => self.shift("shl", a, srcs[1]),
            BitOp::Shr { signed, .. } => self.shift(if signed { "ashr" } else { "lshr" }, a, srcs[1]),
            BitOp::Funnel { left } => f.intrinsic(if left { "fshl" } else { "fshr" }, &[srcs[1], a, srcs[2]]),
            BitOp::PopCount { .. } => {
                let count = f.intrinsic("ctpop", &[a]);
                f.resize(count, 32, false)
            }
            BitOp::LeadingZeros { .. } => {
                let count = f.intrinsic("ctlz", &[a, I1.constant(0)]);
                f.resize(count, 32, false)
            }
            BitOp::Reverse { .. } => f.intrinsic("bitreverse", &[a]),
            BitOp::Permute => self.permute(a, srcs[1], srcs[2]),
            BitOp::Extend { to, signed, .. } => f.resize(a, to.bits(), signed),
            BitOp::Truncate { to, .. } => f.resize(a, to.bits(), false),
            BitOp::Pack { .. } => self.pack(srcs),
            BitOp::High { half } => self.field(a, half.bits(), 1),
        })
    }

    /// Joins values, the lowest first.
    pub(super) fn pack(&mut self, parts: &[Value]) -> Value {
        let bits = parts[0].ty.bits();
        let whole = parts[0].ty.ints(bits * parts.len() as u32);
        (0..).zip(parts).fold(whole.constant(0), |packed, (index, &part)| {
            let wide = self.f.resize(part, whole.bits(), false);
            let placed = self.f.binary("shl", wide, u64::from(index * bits));
            self.f.binary("or", placed, packed)
        })
    }

    /// Part `index` of a value that is cut into parts of `bits`.
    pub(super) fn field(&mut self, whole: Value, bits: u32, index: u32) -> Value {
        let lowered = self.f.binary("lshr", whole, u64::from(index * bits));
        self.f.resize(lowered, bits, false)
    }

    pub(super) fn shift(&mut self, instruction: &str, a: Value, distance: Value) -> Value {
        let (f, last) = (&mut self.f, u64::from(a.ty.bits() - 1));
        let clamped = match distance.known() {
            Some(known) => distance.ty.constant(known.min(last)),
            None => f.intrinsic("umin", &[distance, distance.ty.constant(last)]),
        };
        let by = f.resize(clamped, a.ty.bits(), false);
        let shifted = f.binary(instruction, a, by);
        if instruction == "ashr" || clamped == distance {
            return shifted;
        }
        let in_range = f.icmp("ule", distance, last);
        f.select(in_range, shifted, 0)
    }

    fn permute(&mut self, low: Value, high: Value, selector: Value) -> Value {
        let f = &mut self.f;
        (0..4).fold(low.ty.constant(0), |result, byte| {
            let nibble = f.binary("lshr", selector, 4 * byte);
            let [from_high, signs] = [4, 8].map(|bit| {
                let set = f.binary("and", nibble, bit);
                f.icmp("ne", set, 0)
            });
            let (word, within) = (f.select(from_high, high, low), f.binary("and", nibble, 3));
            let distance = f.binary("shl", within, 3);
            let lowered = f.binary("lshr", word, distance);
            let raised = f.binary("shl", lowered, 24);
            let sign = f.binary("ashr", raised, 31);
            let picked = f.select(signs, sign, lowered);
            let picked = f.binary("and", picked, 0xff);
            let placed = f.binary("shl", picked, 8 * byte);
            f.binary("or", placed, result)
        })
    }
}
