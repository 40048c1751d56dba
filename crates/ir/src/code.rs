//! Registers, instructions and basic blocks.

use smallvec::SmallVec;

use crate::ops::attributes;
use crate::{Format, Op, Table, index};

index!(
    /// A register of one [`Body`].
    pub Reg, "%"
);
index!(
    /// A basic block of one [`Body`].
    pub BlockId, "block"
);

attributes! {
    /// The width of a value. `B1` is a predicate. 128-bit values travel as two `B64`s.
    pub enum Type { B1 = "b1", B8 = "b8", B16 = "b16", B32 = "b32", B64 = "b64" }

    /// Why a thread ends its launch with a fault.
    pub enum Trap {
        /// PTX `trap`.
        Explicit = "explicit",
        /// PTX `brkpt` with no debugger attached.
        Breakpoint = "breakpoint",
        /// An indirect jump or call to no valid target, or running off the end of the code.
        BadTarget = "bad_target",
        StackOverflow = "stack_overflow",
        /// A generic address outside the one space that its instruction allows.
        WrongSpace = "wrong_space",
        /// An operand outside the range that its instruction allows.
        BadOperand = "bad_operand",
    }
}

impl Type {
    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Type::B1 => 1,
            Type::B8 => 8,
            Type::B16 => 16,
            Type::B32 => 32,
            Type::B64 => 64,
        }
    }

    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn with_bits(bits: u32) -> Option<Type> {
        Type::ALL.iter().copied().find(|ty| ty.bits() == bits)
    }

    /// The register type that holds a float. Formats under 8 bits sit in the low bits of a `B8`.
    #[inline]
    pub fn of(format: Format) -> Type {
        match format.bits() {
            ..=8 => Type::B8,
            9..=16 => Type::B16,
            17..=32 => Type::B32,
            _ => Type::B64,
        }
    }

    /// The type twice as wide; `B64` and `B1` have none and stay as they are.
    #[inline]
    pub const fn doubled(self) -> Type {
        match self {
            Type::B1 => Type::B1,
            Type::B8 => Type::B16,
            Type::B16 => Type::B32,
            Type::B32 | Type::B64 => Type::B64,
        }
    }

    /// All ones.
    #[inline]
    pub const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// The value of `bits` read as two's complement.
    #[inline]
    pub const fn signed(self, bits: u64) -> i64 {
        let unused = 64 - self.bits();
        (bits << unused) as i64 >> unused
    }

    /// The value of `bits`, read either way.
    #[inline]
    pub const fn value(self, bits: u64, signed: bool) -> i128 {
        if signed { self.signed(bits) as i128 } else { bits as i128 }
    }

    /// A constant of this type, from the low bits of `bits`.
    #[inline]
    pub const fn imm(self, bits: u64) -> Operand {
        Operand::Imm(self, bits & self.mask())
    }
}

/// What an instruction reads. Make constants with [`Type::imm`], which clears the unused bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Reg(Reg),
    Imm(Type, u64),
}

impl Operand {
    pub const TRUE: Operand = Type::B1.imm(1);
    pub const FALSE: Operand = Type::B1.imm(0);

    pub fn reg(self) -> Option<Reg> {
        match self {
            Operand::Reg(reg) => Some(reg),
            Operand::Imm(..) => None,
        }
    }

    pub fn reg_mut(&mut self) -> Option<&mut Reg> {
        match self {
            Operand::Reg(reg) => Some(reg),
            Operand::Imm(..) => None,
        }
    }

    pub fn constant(self) -> Option<u64> {
        match self {
            Operand::Reg(_) => None,
            Operand::Imm(_, bits) => Some(bits),
        }
    }
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Operand::Reg(reg)
    }
}

/// Where an instruction came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// The line of the file as it was saved, from 1; 0 in a binary.
    pub line: u32,
    /// The byte offset of a machine instruction in its kernel.
    pub offset: Option<u32>,
    /// The line of the program that was compiled, where the module says.
    pub source: Option<SourceLine>,
}

impl Location {
    pub fn line(line: u32) -> Self {
        Self { line, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    /// A key of [`Module::files`](crate::Module::files).
    pub file: u16,
    pub line: u32,
    pub column: u16,
}

/// Whether a source file is one of the toolkit's headers or the system's. Code that was inlined from there is
/// located at its call, which is the line that its user wrote.
pub fn is_library_source(path: &str) -> bool {
    let Some((root, name)) = path.rsplit_once("/include/") else { return path.contains("/triton/language/") };
    let root = root.trim_end_matches('/');
    let folder = root.rsplit('/').next().unwrap_or_default();
    let is_numbered =
        |stem| folder.strip_prefix(stem).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    root.ends_with("bin/..")
        || name.starts_with("__clang_cuda")
        || matches!(folder, "usr" | "cuda" | "x86_64-linux" | "cuda_runtime" | "cuda_cccl")
        || ["cuda-", "cu"].into_iter().any(is_numbered)
}

/// All sources are read before any destination is written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    pub op: Op,
    pub dsts: SmallVec<[Reg; 4]>,
    pub srcs: SmallVec<[Operand; 2]>,
    pub at: Location,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Terminator {
    Jump(BlockId),
    /// To `targets[0]` if the predicate holds, else to `targets[1]`.
    Branch {
        condition: Operand,
        targets: [BlockId; 2],
    },
    /// Back to the caller. From the kernel's entry, it ends the thread.
    Return(Vec<Operand>),
    /// Ends the thread.
    Exit,
    Trap(Trap),
}

impl Terminator {
    pub fn successors(&self) -> &[BlockId] {
        match self {
            Terminator::Jump(target) => std::slice::from_ref(target),
            Terminator::Branch { targets, .. } => targets,
            _ => &[],
        }
    }

    pub fn successors_mut(&mut self) -> &mut [BlockId] {
        match self {
            Terminator::Jump(target) => std::slice::from_mut(target),
            Terminator::Branch { targets, .. } => targets,
            _ => &mut [],
        }
    }

    pub fn operands(&self) -> &[Operand] {
        match self {
            Terminator::Branch { condition, .. } => std::slice::from_ref(condition),
            Terminator::Return(values) => values,
            _ => &[],
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Operand] {
        match self {
            Terminator::Branch { condition, .. } => std::slice::from_mut(condition),
            Terminator::Return(values) => values,
            _ => &mut [],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Block {
    pub insts: Vec<Inst>,
    pub end: Terminator,
    pub end_at: Location,
}

impl Block {
    pub fn new(end: Terminator, end_at: Location) -> Self {
        Self { insts: Vec::new(), end, end_at }
    }

    /// Every register that the block reads, once for each time that it does.
    pub fn reads(&self) -> impl Iterator<Item = Reg> {
        let sources = self.insts.iter().flat_map(|inst| &inst.srcs);
        sources.chain(self.end.operands()).filter_map(|operand| operand.reg())
    }
}

/// A control-flow graph and its registers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Body {
    pub regs: Table<Reg, Type>,
    pub blocks: Table<BlockId, Block>,
}

impl Body {
    pub const ENTRY: BlockId = BlockId(0);

    pub fn type_of(&self, operand: Operand) -> Type {
        match operand {
            Operand::Reg(reg) => self.regs[reg],
            Operand::Imm(ty, _) => ty,
        }
    }

    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.blocks.iter().flat_map(|block| &block.insts)
    }

    /// How many times each register is read.
    pub fn read_counts(&self) -> Table<Reg, u32> {
        let mut counts = Table::filled(self.regs.len(), 0);
        for reg in self.blocks.iter().flat_map(Block::reads) {
            counts[reg] += 1;
        }
        counts
    }
}
