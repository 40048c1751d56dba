//! Rejoins the pairs that carries link: 64-bit sums, differences and products.

use softwarp_ir::Operand::{self, Imm};
use softwarp_ir::Type::{self, B1, B32, B64};
use softwarp_ir::ops::{BitOp, IntOp};

use super::values::Values;

/// The most terms of a sum that are looked at.
const TERM_LIMIT: usize = 6;

impl Values {
    /// The terms of a sum, a few additions deep.
    fn terms(&self, ty: Type, sum: Operand) -> Vec<Operand> {
        let (mut terms, mut next) = (vec![sum], 0);
        while next < terms.len() && terms.len() < TERM_LIMIT {
            match self.sources_if(terms[next], IntOp::Add { ty }) {
                Some(srcs) => drop(terms.splice(next..=next, srcs)),
                None => next += 1,
            }
        }
        terms
    }

    /// The word that a 64-bit value is, with zeros above.
    pub(super) fn widened_word(&self, value: Operand) -> Option<Operand> {
        match value {
            Imm(_, bits) => (bits >> 32 == 0).then(|| B32.imm(bits)),
            _ => Some(self.sources_if(value, BitOp::Extend { from: B32, to: B64, signed: false })?[0]),
        }
    }

    /// The two words whose whole product this is.
    pub(super) fn widening_product(&self, value: Operand) -> Option<[Operand; 2]> {
        let factors = self.sources_if(value, IntOp::Mul { ty: B64 })?;
        Some([self.widened_word(factors[0])?, self.widened_word(factors[1])?])
    }

    /// A product of low words, and perhaps an addend, with the products of low and high words added on top.
    pub(super) fn rejoin_product(&mut self, low: Operand, high: Operand) -> Option<Operand> {
        let wide = self.sources_if(low, BitOp::Truncate { from: B64, to: B32 })?;
        let mut above = self.terms(B32, high);
        let own = |&term: &Operand| self.sources_if(term, BitOp::High { half: B32 }).as_ref() == Some(&wide);
        above.remove(above.iter().position(own)?);
        let mut terms = self.terms(B64, wide[0]);
        let (at, lows) =
            terms.iter().enumerate().find_map(|(at, &term)| Some((at, self.widening_product(term)?)))?;
        let factors = [0, 1].map(|side| {
            let found = above.iter().enumerate().find_map(|(at, &term)| {
                let factors = self.sources_if(term, IntOp::Mul { ty: B32 })?;
                let low = factors.iter().position(|&factor| self.are_equal(factor, lows[1 - side]))?;
                Some((at, factors[1 - low]))
            });
            let high = found.map_or(B32.imm(0), |(at, high)| {
                above.remove(at);
                high
            });
            self.pack(lows[side], high)
        });
        if !above.is_empty() {
            return None;
        }
        terms[at] = self.pure(IntOp::Mul { ty: B64 }, &factors);
        Some(self.sum(B64, &terms))
    }

    /// The terms of a 32-bit sum, opened until one is a carry.
    fn terms_and_carry(&self, sum: Operand) -> Option<(Vec<Operand>, Operand)> {
        let mut terms = vec![sum];
        loop {
            let carry = terms.iter().enumerate().find_map(|(at, &term)| {
                Some((at, self.sources_if(term, BitOp::Extend { from: B1, to: B32, signed: false })?[0]))
            });
            if let Some((at, carry)) = carry {
                terms.remove(at);
                return Some((terms, carry));
            }
            let add = IntOp::Add { ty: B32 };
            let (at, srcs) =
                terms.iter().enumerate().find_map(|(at, &term)| Some((at, self.sources_if(term, add)?)))?;
            terms.remove(at);
            terms.extend(srcs);
            if terms.len() > TERM_LIMIT {
                return None;
            }
        }
    }

    fn sum(&mut self, ty: Type, terms: &[Operand]) -> Operand {
        terms.iter().fold(ty.imm(0), |sum, &term| self.pure(IntOp::Add { ty }, &[sum, term]))
    }

    /// `a + b` below a sum that takes in its carry.
    pub(super) fn rejoin_sum(&mut self, low: Operand, high: Operand) -> Option<Operand> {
        let (mut terms, carry) = self.terms_and_carry(high)?;
        let &[a, b, carry_in] = &self.sources_if(carry, IntOp::Carry { ty: B32 })?[..] else { return None };
        if let Some(difference) = self.rejoin_difference(low, &terms, [a, b, carry_in]) {
            return Some(difference);
        }
        let one = self.resize(carry_in, B32, false);
        if self.linear_form(&[low]) != self.linear_form(&[a, b, one]) {
            return None;
        }
        let is_parameter =
            |&term: &Operand| [a, b].iter().any(|&low| self.parameter_pair(low, term).is_some());
        if let [only] = terms[..]
            && let Some(both) =
                self.sources_if(only, IntOp::Add { ty: B32 }).filter(|both| both.iter().any(is_parameter))
        {
            terms = both.to_vec();
        }
        // Any split of the high terms gives the right sum, but only one gives each operand its own half.
        let fits = |values: &Self, low, term| values.belong_together(low, term);
        let (mut above_a, mut above_b) = (Vec::new(), Vec::new());
        for &term in &terms {
            let to_a = fits(self, a, term)
                || !fits(self, b, term)
                    && above_a.is_empty()
                    && !terms.iter().any(|&other| fits(self, a, other))
                    && a.constant().is_none() == term.constant().is_none();
            if to_a { above_a.push(term) } else { above_b.push(term) }
        }
        let [above_a, above_b] = [above_a, above_b].map(|terms| self.sum(B32, &terms));
        let wide = [self.pack(a, above_a), self.pack(b, above_b), self.resize(carry_in, B64, false)];
        Some(self.sum(B64, &wide))
    }

    /// `a - b` below a sum of the complement of `b`'s high word, other terms, and the carry of `a + !b + 1`.
    fn rejoin_difference(
        &mut self,
        low: Operand,
        terms: &[Operand],
        carried: [Operand; 3],
    ) -> Option<Operand> {
        let &[a, b] = &self.sources_if(low, IntOp::Sub { ty: B32 })?[..] else { return None };
        if (carried[0], self.complemented(B32, carried[1])?, carried[2]) != (a, b, Operand::TRUE) {
            return None;
        }
        let mut terms = if let [only] = *terms { self.terms(B32, only) } else { terms.to_vec() };
        let (at, above_b) =
            terms.iter().enumerate().find_map(|(at, &term)| Some((at, self.complemented(B32, term)?)))?;
        terms.remove(at);
        let above_a = self.sum(B32, &terms);
        let wide = [self.pack(a, above_a), self.pack(b, above_b)];
        Some(self.pure(IntOp::Sub { ty: B64 }, &wide))
    }

    /// A 32-bit sum as its constant and its other terms, a few additions deep.
    fn linear_form(&self, terms: &[Operand]) -> (u32, Vec<u32>) {
        let (mut pending, mut constant, mut regs) = (terms.to_vec(), 0u32, Vec::new());
        while let Some(term) = pending.pop() {
            match (term, self.sources_if(term, IntOp::Add { ty: B32 })) {
                (Imm(_, bits), _) => constant = constant.wrapping_add(bits as u32),
                (_, Some(srcs)) if pending.len() + regs.len() < 4 * TERM_LIMIT => pending.extend(srcs),
                (Operand::Reg(reg), _) => regs.push(reg.0),
            }
        }
        regs.sort_unstable();
        (constant, regs)
    }

    /// Whether two values look like the halves of one. A wrong answer costs only speed.
    fn belong_together(&self, low: Operand, high: Operand) -> bool {
        if let (Some(low), Some(high)) = (self.phi_of(low), self.phi_of(high)) {
            return self.phis[low].block == self.phis[high].block;
        }
        if self.parameter_pair(low, high).is_some() {
            return true;
        }
        let Some((_, above)) = self.made_by(high) else { return false };
        let below = self.made_by(low).map(|(_, srcs)| srcs).unwrap_or_default();
        let near = |value: Operand| value.reg().is_some() && (value == low || below.contains(&value));
        let through = |value| self.made_by(value).is_some_and(|(_, srcs)| srcs.into_iter().any(near));
        above.iter().any(|&value| near(value) || through(value))
            || self
                .terms_and_carry(high)
                .and_then(|(_, carry)| self.made_by(carry))
                .is_some_and(|(_, srcs)| srcs.into_iter().any(near))
    }
}
