//! What a cubin holds.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cubin {
    /// The architecture, such as 86.
    pub sm: u32,
    pub functions: Vec<Function>,
    /// The constant banks that all functions see.
    pub banks: Vec<Bank>,
    pub constants: Vec<Constant>,
    pub globals: Vec<Global>,
    /// Where shared variables lie. Only code that is relocated refers to them by name.
    pub shared: Vec<Label>,
    /// The paths that [`Line::file`] counts.
    pub files: Vec<String>,
    pub dwarf: crate::Dwarf,
}

/// A section of code: a function, and the subroutines that were placed behind it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    pub code: Data,
    pub kernel: Option<Kernel>,
    /// Constant banks of its own, for literals and tables of code offsets.
    pub banks: Vec<Bank>,
    pub subroutines: Vec<Label>,
    pub jump_tables: Vec<JumpTable>,
    /// In order of their offsets.
    pub lines: Vec<Line>,
}

/// The line of the program that the code from `offset` on was compiled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub offset: u32,
    pub file: u16,
    pub line: u32,
    pub column: u16,
    /// For code that was inlined, the index of its call among the function's lines. It is lower than this one's.
    pub caller: Option<u32>,
}

/// How a kernel is launched.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Kernel {
    /// `None` for one that was assembled from a listing, which does not declare them.
    pub parameters: Option<Vec<Parameter>>,
    /// Bytes of static shared memory.
    pub shared: u32,
    /// Bytes of stack, which is too few under recursion.
    pub stack: u32,
    pub registers: Option<u32>,
    pub max_threads: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    pub cluster: Option<[u32; 3]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// From the first parameter.
    pub offset: u32,
    pub size: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Data {
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u32,
    pub kind: RelocationKind,
    pub symbol: String,
    pub addend: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocationKind {
    /// 64 bits of data: the address in the symbol's own space.
    Address,
    /// 64 bits of data: the generic address.
    Generic,
    /// One byte of either, counted from the lowest.
    Byte {
        generic: bool,
        index: u8,
    },
    /// An instruction's immediate: a half of the address.
    Low,
    High,
    /// The target of an absolute call.
    Call,
    /// An ELF relocation type that we cannot apply.
    Unknown(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bank {
    pub number: u8,
    pub data: Data,
}

/// A named part of a bank: a `__constant__` variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constant {
    pub name: String,
    pub bank: u8,
    pub offset: u32,
    pub size: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Global {
    pub name: String,
    pub size: u64,
    pub align: u32,
    pub managed: bool,
    /// Its first bytes. The rest are zero.
    pub initial: Data,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub name: String,
    pub offset: u32,
}

/// Where the indirect jump at `offset` may go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JumpTable {
    pub offset: u32,
    pub targets: Vec<u32>,
}

impl RelocationKind {
    /// For a kind that belongs in data: whether the address is generic, and which of its bytes are stored.
    pub fn in_data(self) -> Option<(bool, std::ops::Range<u8>)> {
        match self {
            RelocationKind::Address => Some((false, 0..8)),
            RelocationKind::Generic => Some((true, 0..8)),
            RelocationKind::Byte { generic, index } => Some((generic, index..index + 1)),
            _ => None,
        }
    }

    pub(crate) fn to_elf(self, sm: u32) -> u32 {
        match self {
            RelocationKind::Address => 2,
            RelocationKind::Generic => 4,
            RelocationKind::Byte { generic, index } => u32::from(if generic { 0x54 } else { 0x4c } + index),
            RelocationKind::Low => 0x38,
            RelocationKind::High => 0x39,
            RelocationKind::Call if sm < 90 => 0x3a,
            RelocationKind::Call => 0x4b,
            RelocationKind::Unknown(number) => number,
        }
    }

    pub(crate) fn from_elf(number: u32) -> RelocationKind {
        match number {
            2 => RelocationKind::Address,
            4 => RelocationKind::Generic,
            0x4c..=0x5b => RelocationKind::Byte { generic: number >= 0x54, index: (number - 0x4c) as u8 % 8 },
            0x38 => RelocationKind::Low,
            0x39 => RelocationKind::High,
            0x3a | 0x4b => RelocationKind::Call,
            _ => RelocationKind::Unknown(number),
        }
    }
}
