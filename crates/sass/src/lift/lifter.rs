//! The machine's state, and the reading of one instruction's modifiers and operands.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use softwarp_ir::Type::{self, B1, B32, B64};
use softwarp_ir::notes::Named;
use softwarp_ir::{Builder, Operand as Bits, ParamKind, Reg};

use super::{STACK_POINTER, banks};
use crate::code::Statement;
use crate::instruction::{File, Instruction, Operand, Part, Register, Value};
use crate::program::Program;

/// Why an instruction cannot be lifted: words to follow its mnemonic, if that alone does not say.
#[derive(Clone, Debug, Default)]
pub struct Refusal(pub String);

pub type Lifted<T = ()> = Result<T, Refusal>;

pub fn refuse<T>(reason: impl Into<String>) -> Lifted<T> {
    Err(Refusal(reason.into()))
}

impl Refusal {
    pub fn of(operand: &Operand) -> Refusal {
        Refusal(format!("with the operand {operand}"))
    }
}

/// Something that an instruction leaves for later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Register(Register),
    /// Kepler's condition code.
    Carry,
    Zero,
    Sign,
    Overflow,
    /// What Kepler's `LDSLK` last read.
    Locked(u8),
    /// What `BAR.RED` leaves for `B2R`.
    BarrierCount,
    BarrierVote,
    /// The halves of `Rpc`, which compiled code uses as spare registers.
    ReturnPointer(bool),
}

impl Place {
    fn ty(self) -> Type {
        match self {
            Place::Register(register) if register.file.holds_predicates() => B1,
            Place::Carry | Place::Zero | Place::Sign | Place::Overflow | Place::BarrierVote => B1,
            _ => B32,
        }
    }
}

/// A source of a sum. A negated one is its complement and a carry in, which shows in the carry out.
#[derive(Clone, Copy)]
pub struct Term {
    pub value: Bits,
    pub negated: bool,
}

pub struct Lifter<'a> {
    pub code: Builder,
    pub program: &'a Program,
    pub sm: u32,
    /// The kernel, and the function that the current instruction is in.
    pub kernel: usize,
    pub function: usize,
    /// Where the kernel's parameters lie in bank 0.
    pub parameters_start: i64,
    pub reads_stack_pointer: bool,
    /// Whether the code asks about the shared memory that belongs to the driver.
    pub reserves_shared: bool,
    /// Whether generic addresses may point into 32-bit windows, as on Kepler.
    pub narrow_windows: bool,
    /// Whether the current instruction is in a loop that may be waiting for another warp.
    pub may_poll: bool,
    /// The mask of the last `WARPSYNC`, until control moves on.
    pub members: Option<Bits>,
    places: FxHashMap<Place, Reg>,
    /// The places that hold a constant, as far as straight-line code shows.
    known: FxHashMap<Place, Bits>,
    /// The current instruction's results. They land together, after it has read all its sources.
    writes: Vec<(Place, Bits)>,
    modifiers: SmallVec<[&'a str; 8]>,
    operands: &'a [Operand],
}

impl<'a> Lifter<'a> {
    pub fn new(program: &'a Program, kernel: usize, statements: &[Statement]) -> Lifter<'a> {
        let sm = program.cubin.sm;
        Lifter {
            code: Builder::new(),
            program,
            sm,
            kernel,
            function: kernel,
            parameters_start: banks::parameters_start(program, kernel, statements),
            reads_stack_pointer: false,
            reserves_shared: false,
            narrow_windows: sm < 70 && banks::reads_narrow_window(sm, statements),
            may_poll: false,
            members: None,
            places: FxHashMap::default(),
            known: FxHashMap::default(),
            writes: Vec::new(),
            modifiers: SmallVec::new(),
            operands: &[],
        }
    }

    pub fn is_kepler(&self) -> bool {
        self.sm < 70
    }

    pub fn begin(&mut self, instruction: &'a Instruction) {
        (self.modifiers, self.operands) = (instruction.modifiers().collect(), &instruction.operands);
        self.writes.clear();
    }

    /// Checks that all of the instruction was understood.
    pub fn check_all_read(&self) -> Lifted {
        match self.operands.first() {
            _ if !self.modifiers.is_empty() => Err(Refusal::default()),
            Some(operand) => Err(Refusal::of(operand)),
            None => Ok(()),
        }
    }

    pub fn will_write(&self, register: Register) -> bool {
        self.writes.iter().any(|write| write.0 == Place::Register(register))
    }

    /// Lands the instruction's results. Under a guard, what they leave is no longer known.
    pub fn commit(&mut self, is_guarded: bool) {
        let writes = std::mem::take(&mut self.writes);
        let pairs: Vec<_> = writes.iter().map(|&(place, value)| (self.reg(place), value)).collect();
        self.code.assign_all(&pairs);
        for (place, value) in writes {
            match value.constant() {
                Some(_) if !is_guarded => self.known.insert(place, value),
                _ => self.known.remove(&place),
            };
        }
    }

    /// Drops what held only for the path so far, where others join it.
    pub fn forget(&mut self) {
        self.known.clear();
        self.members = None;
    }

    /// The machine registers that the code uses, in order.
    pub fn named(&self) -> Vec<Named> {
        let registers = self.places.iter().filter_map(|(place, &reg)| match place {
            Place::Register(register) => Some((register, reg)),
            _ => None,
        });
        let mut registers: Vec<_> = registers.collect();
        registers.sort_by_key(|(register, _)| (register.file as u8, register.number));
        let named = |(name, reg): (&Register, _)| Named {
            name: name.to_string(),
            reg,
            kind: ParamKind::Bits,
            from: 0,
            local_size: None,
        };
        registers.into_iter().map(named).collect()
    }

    fn reg(&mut self, place: Place) -> Reg {
        *self.places.entry(place).or_insert_with(|| self.code.reg(place.ty()))
    }

    pub fn get(&mut self, place: Place) -> Bits {
        self.reads_stack_pointer |= place == Place::Register(STACK_POINTER);
        match place {
            Place::Register(register) if register.is_fixed() => place.ty().imm((place.ty() == B1).into()),
            _ => self.known.get(&place).copied().unwrap_or_else(|| self.reg(place).into()),
        }
    }

    pub fn set(&mut self, place: Place, value: Bits) {
        if !matches!(place, Place::Register(register) if register.is_fixed()) {
            self.writes.push((place, value));
        }
    }

    /// `count` registers from `first` on.
    fn run(first: Register, count: usize) -> Lifted<impl Iterator<Item = Place>> {
        if !first.is_fixed() && usize::from(first.number) + count > first.file.count().into() {
            return refuse(format!("with registers past the last, from {first}"));
        }
        let nth = move |index| Register { number: first.number.saturating_add(index), ..first };
        Ok((0..count as u8).map(nth).map(Place::Register))
    }

    pub fn read_words(&mut self, first: Register, count: usize) -> Lifted<Vec<Bits>> {
        Ok(Self::run(first, count)?.map(|place| self.get(place)).collect())
    }

    /// A register, or a pair for `B64`.
    pub fn read(&mut self, first: Register, ty: Type) -> Lifted<Bits> {
        match self.read_words(first, if ty == B64 { 2 } else { 1 })?[..] {
            [low, high] => Ok(self.code.pack(low, high)),
            ref words => Ok(words[0]),
        }
    }

    /// Writes values to consecutive registers: a pair for each `B64`, and a narrow one extended with zeros.
    pub fn write_all(&mut self, first: Register, values: &[Bits]) -> Lifted {
        let mut words = Vec::new();
        for &value in values {
            match self.code.type_of(value) {
                B64 => words.extend(self.code.unpack(value)),
                _ if first.file.holds_predicates() => words.push(value),
                _ => words.push(self.code.resize(value, B32, false)),
            }
        }
        Self::run(first, words.len())?.zip(words).for_each(|(place, word)| self.set(place, word));
        Ok(())
    }

    pub fn write(&mut self, first: Register, value: Bits) -> Lifted {
        self.write_all(first, &[value])
    }

    /// Writes what `compute` gives, unless the register would drop it.
    pub fn write_with(
        &mut self,
        register: Option<Register>,
        compute: impl FnOnce(&mut Self) -> Bits,
    ) -> Lifted {
        let Some(register) = register.filter(|register| !register.is_fixed()) else { return Ok(()) };
        let value = compute(self);
        self.write(register, value)
    }

    /// Emits code that runs where the condition holds. It must write no machine register.
    pub fn only_if<T>(&mut self, condition: Bits, act: impl FnOnce(&mut Self) -> T) -> T {
        let after = self.code.begin_guard(condition);
        let result = act(self);
        self.code.end_guard(after);
        result
    }

    // Modifiers. Each is taken off the instruction as it is understood.

    pub fn flag(&mut self, name: &str) -> bool {
        self.pick(&[(name, ())]).is_some()
    }

    /// The meaning of the first modifier that is one of these.
    pub fn pick<T: Copy>(&mut self, meanings: &[(&str, T)]) -> Option<T> {
        let meaning =
            |modifier: &str| meanings.iter().find(|meaning| meaning.0 == modifier).map(|meaning| meaning.1);
        let index = self.modifiers.iter().position(|modifier| meaning(modifier).is_some())?;
        meaning(self.modifiers.remove(index))
    }

    pub fn require<T: Copy>(&mut self, meanings: &[(&str, T)]) -> Lifted<T> {
        self.pick(meanings).ok_or_else(Refusal::default)
    }

    pub fn require_flags(&mut self, names: &[&str]) -> Lifted {
        names.iter().try_for_each(|name| self.require(&[(name, ())]))
    }

    /// Takes modifiers that change only how fast the instruction is.
    pub fn hints(&mut self, names: &[&str]) {
        self.modifiers.retain(|modifier| !names.contains(modifier));
    }

    // Operands, likewise, from the left.

    pub fn remaining(&self) -> &'a [Operand] {
        self.operands
    }

    pub fn next(&mut self) -> Lifted<&'a Operand> {
        let Some((first, rest)) = self.operands.split_first() else { return refuse("with too few operands") };
        self.operands = rest;
        Ok(first)
    }

    pub fn at_predicate(&self) -> bool {
        self.operands.first().is_some_and(Operand::is_predicate)
    }

    fn next_register(&mut self, files: &[File]) -> Lifted<Register> {
        let operand = self.next()?;
        let register =
            operand.register().filter(|register| operand.is_plain() && files.contains(&register.file));
        register.ok_or_else(|| Refusal::of(operand))
    }

    /// A general or uniform register, to write or to start a run of them.
    pub fn register(&mut self) -> Lifted<Register> {
        self.next_register(&[File::General, File::Uniform])
    }

    pub fn barrier_register(&mut self) -> Lifted<Register> {
        self.next_register(&[File::Barrier])
    }

    pub fn predicate_result(&mut self) -> Lifted<Register> {
        self.next_register(&[File::Predicate, File::UniformPredicate])
    }

    pub fn optional_predicate_result(&mut self) -> Lifted<Option<Register>> {
        self.at_predicate().then(|| self.predicate_result()).transpose()
    }

    pub fn condition(&mut self, operand: &Operand) -> Lifted<Bits> {
        let is_valid =
            operand.is_predicate() && !operand.negated && !operand.absolute && operand.suffix.is_empty();
        let register = operand.register().filter(|_| is_valid).ok_or_else(|| Refusal::of(operand))?;
        let value = self.get(Place::Register(register));
        Ok(if operand.inverted { self.code.not(value) } else { value })
    }

    pub fn predicate(&mut self) -> Lifted<Bits> {
        let operand = self.next()?;
        self.condition(operand)
    }

    pub fn predicate_or(&mut self, default: Bits) -> Lifted<Bits> {
        if self.at_predicate() { self.predicate() } else { Ok(default) }
    }

    /// A number that is part of the instruction, below `limit`.
    pub fn count(&mut self, limit: u64) -> Lifted<u64> {
        let operand = self.next()?;
        let value =
            self.bare(operand, B64).ok().filter(|_| operand.register().is_none() && operand.is_plain());
        value.and_then(Bits::constant).filter(|&value| value < limit).ok_or_else(|| Refusal::of(operand))
    }

    pub fn name(&mut self) -> Lifted<&'a str> {
        match self.next()? {
            operand @ Operand { value: Value::Name(name), .. } if operand.is_plain() => Ok(name),
            operand => Err(Refusal::of(operand)),
        }
    }

    /// The bits of an operand of type `B32` or `B64`, whatever its signs and suffix.
    pub fn bare(&mut self, operand: &Operand, ty: Type) -> Lifted<Bits> {
        let fits = |value: i128| (-(1 << (ty.bits() - 1))..1 << ty.bits()).contains(&value);
        match &operand.value {
            &Value::Register(register @ Register { file: File::General | File::Uniform, .. }) => {
                self.read(register, ty)
            }
            &Value::Integer(value) if fits(value) => Ok(ty.imm(value as u64)),
            // People type `4` where the disassemblers print `0x4`.
            &Value::Float(value) if value.fract() == 0.0 && value.abs() < 1e15 && fits(value as i128) => {
                Ok(ty.imm(value as i64 as u64))
            }
            &Value::Constant { bank, index: None, offset } => self.constant(bank, offset, ty),
            Value::Symbol { part: part @ (Part::Low | Part::High), name, addend } if ty == B32 => {
                let address = self.symbol(name, *addend)?;
                Ok(self.code.unpack(address)[usize::from(*part == Part::High)])
            }
            _ => Err(Refusal::of(operand)),
        }
    }

    /// An integer source with no sign or suffix.
    pub fn source(&mut self, ty: Type) -> Lifted<Bits> {
        let operand = self.next()?;
        if operand.is_plain() { self.bare(operand, ty) } else { Err(Refusal::of(operand)) }
    }

    pub fn word(&mut self) -> Lifted<Bits> {
        self.source(B32)
    }

    pub fn words<const N: usize>(&mut self) -> Lifted<[Bits; N]> {
        let mut words = [B32.imm(0); N];
        for word in &mut words {
            *word = self.word()?;
        }
        Ok(words)
    }

    /// An integer source that may have `-` or `~`.
    pub fn term(&mut self, ty: Type) -> Lifted<Term> {
        let operand = self.next()?;
        if operand.absolute || !operand.suffix.is_empty() {
            return Err(Refusal::of(operand));
        }
        let value = self.bare(operand, ty)?;
        Ok(Term {
            value: if operand.inverted { self.code.not(value) } else { value },
            negated: operand.negated,
        })
    }

    /// A word that may have `~`.
    pub fn invertible(&mut self) -> Lifted<Bits> {
        match self.term(B32)? {
            Term { value, negated: false } => Ok(value),
            _ => refuse("with a negated operand"),
        }
    }

    /// The byte or half of a word that a suffix such as `B2` or `H1` selects, as `ty`.
    pub fn selected(&mut self, operand: &Operand, ty: Type) -> Lifted<Bits> {
        let shift = match (operand.suffix.as_str(), ty.bits()) {
            ("", _) | ("B0", 8) | ("H0", 16) => 0,
            ("B1", 8) => 8,
            ("B2", 8) | ("H1", 16) => 16,
            ("B3", 8) => 24,
            _ => return Err(Refusal::of(operand)),
        };
        let value = self.bare(operand, ty.max(B32))?;
        let value = self.code.shr(false, value, shift);
        Ok(self.code.resize(value, ty, false))
    }
}
