//! Reading operands.

use smallvec::SmallVec;
use softwarp_ir::{Operand as Value, Reg};

use super::Context;
use crate::error::{Error, Result};
use crate::program::{Binding, Declared};
use crate::syntax::{Constant, Name, Operand, Symbol, Term};
use crate::types::{Class, Type};

/// The elements of a vector operand.
pub type Elements<T> = SmallVec<[T; 8]>;

/// How closely a register must match an instruction's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fit {
    Exact,
    /// It may be wider, as in `ld`, `st` and `cvt`.
    Wider,
}

const SELECTORS: [[&str; 2]; 4] = [["x", "r"], ["y", "g"], ["z", "b"], ["w", "a"]];

impl<'c, 'a> Context<'c, 'a> {
    pub fn src(&mut self, index: usize, ty: Type) -> Result<Value> {
        let term = self.term(index)?;
        self.value(term, ty, Fit::Exact)
    }

    /// The `N` operands after the destination.
    pub fn srcs<const N: usize>(&mut self, ty: Type) -> Result<[Value; N]> {
        let mut values = [Value::FALSE; N];
        for (index, value) in values.iter_mut().enumerate() {
            *value = self.src(index + 1, ty)?;
        }
        Ok(values)
    }

    pub fn optional_src(&mut self, index: usize, ty: Type) -> Result<Option<Value>> {
        self.has_operand(index).then(|| self.src(index, ty)).transpose()
    }

    /// A vector of `count` elements, or a scalar if that is 1. A 128-bit element gives two values.
    pub fn src_vector(&mut self, index: usize, ty: Type, count: usize, fit: Fit) -> Result<Elements<Value>> {
        let mut values = Elements::new();
        for term in self.elements(index, count)? {
            if ty.parts() == 1 {
                values.push(self.value(term, self.element_type(term, ty, count), fit)?);
            } else {
                let (low, _) = self.register(self.plain(term)?, ty, fit)?;
                values.extend([low.into(), Reg(low.0 + 1).into()]);
            }
        }
        Ok(values)
    }

    /// An integer that must be a constant.
    pub fn immediate(&mut self, index: usize) -> Result<u64> {
        let value =
            if let Term::Constant(constant) = self.term(index)? { constant.as_integer() } else { None };
        value.ok_or_else(|| self.invalid(&format!("needs a constant integer as operand {}", index + 1)))
    }

    /// An operand that is one name or constant.
    pub fn term(&mut self, index: usize) -> Result<Term<'a>> {
        match self.operand(index)? {
            Operand::Term(term) => Ok(*term),
            Operand::Vector(terms) if terms.len() == 1 => Ok(terms[0]),
            _ => Err(self.invalid(&format!("needs one register or constant as operand {}", index + 1))),
        }
    }

    /// The number of elements that an operand has, as a list in braces or as a vector register.
    pub fn element_count(&mut self, index: usize) -> Result<usize> {
        Ok(match self.operand(index)? {
            Operand::Vector(terms) => terms.len(),
            Operand::Term(Term::Symbol(Symbol { name, selector: None, .. })) => {
                match self.program.names.lookup(name.text) {
                    Some(Declared { binding: Binding::Register { lanes, .. }, .. }) => lanes as usize,
                    None if super::special::is_vector(name.text) => SELECTORS.len(),
                    _ => 1,
                }
            }
            _ => 1,
        })
    }

    pub(super) fn elements(&mut self, index: usize, count: usize) -> Result<Elements<Term<'a>>> {
        match self.operand(index)? {
            Operand::Vector(terms) if terms.len() == count => Ok(terms.iter().copied().collect()),
            _ if count == 1 => Ok(smallvec::smallvec![self.term(index)?]),
            &Operand::Term(Term::Symbol(symbol))
                if count <= SELECTORS.len() && self.element_count(index)? == count =>
            {
                let select = |[selector, _]: &[&'a str; 2]| {
                    Term::Symbol(Symbol { selector: Some(selector), ..symbol })
                };
                Ok(SELECTORS[..count].iter().map(select).collect())
            }
            Operand::Term(Term::Symbol(symbol)) if self.program.names.lookup(symbol.name.text).is_none() => {
                Err(self.program.names.undeclared(symbol.name))
            }
            _ => Err(self.invalid(&format!("needs a vector of {count} as operand {}", index + 1))),
        }
    }

    /// The registers of a vector are told apart by their size alone.
    pub(super) fn element_type(&self, term: Term, ty: Type, count: usize) -> Type {
        let is_register = count > 1 && matches!(term, Term::Symbol(_));
        Type::of_bits(ty.bits()).filter(|_| is_register).unwrap_or(ty)
    }

    pub fn value(&mut self, term: Term<'a>, ty: Type, fit: Fit) -> Result<Value> {
        let symbol = match term {
            Term::Symbol(symbol) => symbol,
            Term::Constant(constant) => return self.constant(constant, ty),
            Term::Sink => return Err(self.bad_operand("_", "cannot be read")),
        };
        let Symbol { name, not, minus, offset, .. } = symbol;
        if minus || (not && ty != Type::Pred) {
            return Err(self.bad_operand(name.text, "cannot be negated"));
        }
        let is_number = matches!(ty.class(), Class::Bits | Class::Signed | Class::Unsigned);
        if offset != 0 && !is_number {
            return Err(self.bad_operand(name.text, "cannot take an offset"));
        }
        let value = match self.program.names.lookup(name.text) {
            Some(declared @ Declared { binding: Binding::Register { .. }, .. }) => {
                self.declared_register(symbol, declared, ty, fit)?.0.into()
            }
            Some(declared) if is_number && symbol.selector.is_none() => self.address_of(name, declared)?.1,
            Some(_) => return Err(self.bad_operand(name.text, "is not a register")),
            None => self.special_register(symbol, ty, fit)?,
        };
        let value = self.b.resize(value, ty.width(), false);
        Ok(if not { self.b.not(value) } else { self.b.add(value, offset as u64) })
    }

    fn constant(&self, constant: Constant, ty: Type) -> Result<Value> {
        let bits = constant.bits_as(ty.demoted_if(self.program.header.map_f64_to_f32));
        let bits = bits.ok_or_else(|| self.invalid(&format!("cannot take this constant as a {ty} value")))?;
        Ok(ty.width().imm(bits))
    }

    /// A name with nothing but a selector around it.
    pub fn plain(&self, term: Term<'a>) -> Result<Symbol<'a>> {
        match term {
            Term::Symbol(symbol @ Symbol { not: false, minus: false, offset: 0, .. }) => Ok(symbol),
            Term::Symbol(symbol) => Err(self.bad_operand(symbol.name.text, "must stand alone")),
            _ => Err(self.invalid("needs a name, not a constant or `_`")),
        }
    }

    /// An operand that is a bare name, such as a label.
    pub fn name(&mut self, index: usize) -> Result<Name<'a>> {
        let term = self.term(index)?;
        let symbol = self.plain(term)?;
        symbol
            .selector
            .map_or(Ok(symbol.name), |_| Err(self.bad_operand(symbol.name.text, "must stand alone")))
    }

    /// The IR register, or the low one of two, and the type that it was declared with.
    pub(super) fn register(&mut self, symbol: Symbol, ty: Type, fit: Fit) -> Result<(Reg, Type)> {
        match self.program.names.lookup(symbol.name.text) {
            Some(declared) => self.declared_register(symbol, declared, ty, fit),
            None if super::special::exists(symbol.name.text) => {
                Err(self.bad_operand(symbol.name.text, "is read-only"))
            }
            None => Err(self.program.names.undeclared(symbol.name)),
        }
    }

    pub(super) fn declared_register(
        &mut self,
        symbol: Symbol,
        declared: Declared,
        wanted: Type,
        fit: Fit,
    ) -> Result<(Reg, Type)> {
        let name = symbol.name;
        let (first, ty, lanes) = self.whole_register(name, declared)?;
        let lane = match symbol.selector {
            None if lanes == 1 => 0,
            None => return Err(self.bad_operand(name.text, "is a vector where a scalar is needed")),
            Some(selector) => {
                let lane = SELECTORS.iter().take(lanes as usize).position(|names| names.contains(&selector));
                let lane = lane.filter(|_| lanes > 1);
                lane.ok_or_else(|| self.bad_operand(name.text, &format!("has no element `.{selector}`")))?
                    as u32
            }
        };
        if !if fit == Fit::Exact { wanted.accepts(ty) } else { wanted.accepts_wider(ty) } {
            return Err(self.bad_operand(name.text, &format!("is {ty} where {wanted} is needed")));
        }
        Ok((Reg(first.0 + lane * ty.parts()), ty))
    }

    /// The first IR register of a PTX register, its type and its number of elements.
    pub fn whole_register(&mut self, name: Name, declared: Declared) -> Result<(Reg, Type, u32)> {
        let Binding::Register { ty, lanes } = declared.binding else {
            return Err(self.bad_operand(name.text, "is not a register"));
        };
        self.check_not_shared_between_functions(name, declared)?;
        Ok((self.function.register(self.b, declared, ty, lanes, name)?, ty, lanes))
    }

    /// Before PTX 3.0, registers and local memory could be declared for the whole module. A kernel gets its own.
    pub(super) fn check_not_shared_between_functions(&self, name: Name, declared: Declared) -> Result<()> {
        if declared.at_module_scope && !self.function.is_kernel {
            let what = format!("the module-scope .reg or .local {} in a .func", name.text);
            return Err(Error::unsupported(name.at, what));
        }
        Ok(())
    }
}
