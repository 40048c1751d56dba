//! Proves that some 32-bit words are bits of a sum of products, however the code carries between them.
//!
//! Each value is opened into a polynomial over the whole numbers. What wrapping keeps is an unknown of its own,
//! so a carry or a high word is exactly `(total - kept) / 2^width`, and in a right chain the unknowns cancel.
//! Everything is scaled so that the bits that matter end at bit 128, and coefficients simply wrap there.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use softwarp_ir::Operand::Imm;
use softwarp_ir::Type::B32;
use softwarp_ir::ops::{BitOp, IntOp};
use softwarp_ir::{Op, Operand};

use super::values::Values;

/// The words of an unsigned number, the lowest first.
pub(super) type Number = SmallVec<[Operand; 2]>;

/// A constant times two numbers.
pub(super) type Term<'a> = (i128, &'a [Operand], &'a [Operand]);

pub(super) const ONE: &[Operand] = &[Imm(B32, 1)];

/// How many values one proof opens. The rest stay unknowns, which can only make it fail.
const FUEL: u32 = 1000;

/// Coefficients, none of them 0, by the two unknowns that they multiply. Unknown 0 is the number 1.
#[derive(Default, PartialEq)]
struct Polynomial(BTreeMap<[usize; 2], i128>);

impl Polynomial {
    fn add(&mut self, a: usize, b: usize, weight: i128) {
        let key = [a.min(b), a.max(b)];
        let total = self.0.remove(&key).unwrap_or(0).wrapping_add(weight);
        self.0.extend((total != 0).then_some((key, total)));
    }
}

#[derive(PartialEq)]
enum Unknown {
    Value(Operand),
    /// The low bits of a polynomial, which is scaled so that they are its top ones.
    Kept(u32, Polynomial),
}

/// What an operation computes before it wraps or drops bits.
#[derive(Clone, Copy)]
enum Total<'a> {
    Sum(&'a [Operand]),
    Difference(Operand, Operand),
    Product(Operand, Operand),
}

struct Proof<'a> {
    values: &'a Values,
    /// Values that are not opened.
    given: Vec<Operand>,
    unknowns: Vec<Unknown>,
    fuel: u32,
    /// Whether what wrapping keeps is left out, which is much quicker and proves nothing.
    guessing: bool,
}

impl<'a> Proof<'a> {
    fn new(values: &'a Values, given: Vec<Operand>) -> Self {
        Self { values, given, unknowns: vec![Unknown::Value(ONE[0])], fuel: FUEL, guessing: false }
    }

    fn unknown(&mut self, new: Unknown) -> usize {
        let found = self.unknowns.iter().position(|old| match (old, &new) {
            (&Unknown::Value(old), &Unknown::Value(new)) => self.values.are_equal(old, new),
            _ => *old == new,
        });
        found.unwrap_or_else(|| {
            self.unknowns.push(new);
            self.unknowns.len() - 1
        })
    }

    fn is_given(&self, value: Operand) -> bool {
        value.reg().is_some() && self.given.iter().any(|&given| self.values.are_equal(given, value))
    }

    /// Adds `weight * a * b` without opening either.
    fn add_closed(&mut self, to: &mut Polynomial, factors: [Operand; 2], mut weight: i128) {
        let [a, b] = factors.map(|factor| match factor {
            Imm(_, bits) => {
                weight = weight.wrapping_mul(bits.into());
                0
            }
            _ => self.unknown(Unknown::Value(factor)),
        });
        to.add(a, b, weight);
    }

    fn add_total(&mut self, to: &mut Polynomial, total: Total, mut weight: i128) {
        match total {
            Total::Sum(terms) => terms.iter().for_each(|&term| self.add(to, term, weight)),
            Total::Difference(a, b) => {
                self.add(to, a, weight);
                self.add(to, b, weight.wrapping_neg());
            }
            Total::Product(a, b) => {
                let factors =
                    [a, b].map(|factor| match self.values.sources_if(factor, IntOp::Sub { ty: B32 }) {
                        Some(srcs)
                            if srcs[0] == B32.imm(0) && weight << 32 == 0 && !self.is_given(factor) =>
                        {
                            weight = weight.wrapping_neg();
                            srcs[1]
                        }
                        _ => factor,
                    });
                self.add_closed(to, factors, weight);
            }
        }
    }

    /// Adds the low `bits` of a total.
    fn add_kept(&mut self, to: &mut Polynomial, total: Total, bits: u32, weight: i128) {
        if weight << bits == 0 {
            return self.add_total(to, total, weight);
        }
        if self.guessing {
            return;
        }
        let mut form = Polynomial::default();
        self.add_total(&mut form, total, 1 << (128 - bits));
        to.add(0, self.unknown(Unknown::Kept(bits, form)), weight);
    }

    /// Adds what is above the low `bits` of a total. `weight` is a multiple of `2^bits`.
    fn add_above(&mut self, to: &mut Polynomial, total: Total, bits: u32, weight: i128) {
        self.add_total(to, total, weight >> bits);
        self.add_kept(to, total, bits, -(weight >> bits));
    }

    fn add_words(&mut self, to: &mut Polynomial, words: &[Operand], weight: i128) {
        (0..).zip(words).for_each(|(index, &word)| self.add(to, word, weight << (32 * index)));
    }

    fn add(&mut self, to: &mut Polynomial, value: Operand, weight: i128) {
        let values = self.values;
        let Some(reg) = value.reg().filter(|_| weight != 0 && self.fuel > 0 && !self.is_given(value)) else {
            return self.add_closed(to, [value, ONE[0]], weight);
        };
        self.fuel -= 1;
        // A rejoined value is taken apart again, unless its words were cut from it in the first place.
        if let Some(words) = values.packed_from(value)
            && (words.iter().all(|word| word.reg() < Some(reg))
                || words.iter().any(|&word| self.is_given(word)))
        {
            return self.add_words(to, &words, weight);
        }
        let Some((op, srcs)) = values.made_by(value) else {
            return self.add_closed(to, [value, ONE[0]], weight);
        };
        let (bits, spare) = (values.body.regs[reg].bits(), weight.trailing_zeros());
        match (op, &srcs[..]) {
            (Op::Bit(BitOp::Extend { signed: false, .. }), &[a]) => self.add(to, a, weight),
            (Op::Bit(BitOp::Xor { ty }), &[a, ones @ Imm(_, mask)]) if mask == ty.mask() => {
                self.add_total(to, Total::Difference(ones, a), weight)
            }
            // A product of two words leaves room for a third.
            (Op::Int(IntOp::Add { .. }), &[a, b])
                if values.widening_product(a).and(values.widened_word(b)).is_some() =>
            {
                self.add_total(to, Total::Sum(&srcs), weight)
            }
            (Op::Int(IntOp::Add { .. }) | Op::Bit(BitOp::Truncate { .. }), terms) => {
                self.add_kept(to, Total::Sum(terms), bits, weight)
            }
            (Op::Int(IntOp::Sub { .. }), &[a, b]) => self.add_kept(to, Total::Difference(a, b), bits, weight),
            (Op::Int(IntOp::Mul { ty: B32 }), &[a, b]) => {
                self.add_kept(to, Total::Product(a, b), bits, weight)
            }
            (Op::Int(IntOp::Mul { .. }), _) if let Some([a, b]) = values.widening_product(value) => {
                self.add_total(to, Total::Product(a, b), weight)
            }
            (Op::Int(IntOp::MulHigh { ty: B32, signed: false }), &[a, b]) if spare >= bits => {
                self.add_above(to, Total::Product(a, b), bits, weight)
            }
            (Op::Bit(BitOp::High { half: ty }) | Op::Int(IntOp::Carry { ty }), terms)
                if spare >= ty.bits() =>
            {
                self.add_above(to, Total::Sum(terms), ty.bits(), weight)
            }
            _ => self.add_closed(to, [value, ONE[0]], weight),
        }
    }

    /// The most that a polynomial of the first degree can be, with its coefficients taken as unsigned.
    fn bound(&self, polynomial: &Polynomial) -> Option<u128> {
        polynomial.0.iter().try_fold(0u128, |bound, (&[first, second], &weight)| {
            let most = match self.unknowns[second] {
                _ if first != 0 => return None,
                Unknown::Value(value) => value.constant().unwrap_or(self.values.body.type_of(value).mask()),
                Unknown::Kept(bits, _) => u64::MAX >> (64 - bits),
            };
            bound.checked_add((weight as u128).checked_mul(most.into())?)
        })
    }
}

/// The weight of bit 0 of a number whose bits from `from` on are `words`.
fn unit(words: &[Operand], from: u32) -> i128 {
    1 << (128 - from - 32 * words.len() as u32)
}

impl Values {
    /// Whether `words` always hold the bits, from bit `from` on, of the sum of `terms`.
    pub(super) fn are_bits_of(&self, words: &[Operand], from: u32, terms: &[Term]) -> bool {
        let given = terms.iter().flat_map(|&(_, a, b)| a.iter().chain(b)).copied().collect();
        let (mut proof, mut below, unit) =
            (Proof::new(self, given), Polynomial::default(), unit(words, from));
        for &(scale, a, b) in terms {
            for (i, &a) in (0..).zip(a) {
                for (j, &b) in (0..).zip(b) {
                    proof.add_closed(&mut below, [a, b], scale.wrapping_mul(unit) << (32 * (i + j)));
                }
            }
        }
        proof.add_words(&mut below, words, -(unit << from));
        proof.bound(&below).is_some_and(|bound| bound < (unit << from) as u128)
    }

    /// Pairs of numbers, in both orders, whose product may be a term of what [`Self::are_bits_of`] would take.
    pub(super) fn likely_factors(&self, words: &[Operand], from: u32) -> Vec<[Number; 2]> {
        let (mut proof, mut sum, unit) = (
            Proof { guessing: true, ..Proof::new(self, Vec::new()) },
            Polynomial::default(),
            unit(words, from),
        );
        proof.add_words(&mut sum, words, unit << from);
        let products = |size: i128| {
            let sized =
                sum.0.iter().filter(move |(key, weight)| key[0] != 0 && weight.wrapping_abs() == size);
            let pairs = sized.filter_map(|(key, _)| match key.map(|index| &proof.unknowns[index]) {
                [&Unknown::Value(a), &Unknown::Value(b)] => Some([[a, b], [b, a]]),
                _ => None,
            });
            pairs.flatten()
        };
        // The high word of one number is multiplied by the low word of the other.
        let numbers = |low: Operand, other: Operand| -> Vec<Number> {
            let highs = products(unit << 32).filter(|pair| pair[1] == other).map(|pair| pair[0]);
            highs.chain([B32.imm(0)]).map(|high| [low, high][..words.len()].into()).take(4).collect()
        };
        let mut found = Vec::new();
        for [a, b] in products(unit).take(8) {
            for first in numbers(a, b) {
                found.extend(numbers(b, a).into_iter().map(|second| [first.clone(), second]));
            }
        }
        found
    }
}
