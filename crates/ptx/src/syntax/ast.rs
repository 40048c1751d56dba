//! What the parser hands out.

use super::Constant;
use crate::error::Line;
use crate::types::Type;

/// The directives that open a module.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub version: (u32, u32),
    /// 86 for `sm_86`.
    pub sm: u32,
    pub map_f64_to_f32: bool,
    pub address_size: Option<u32>,
}

#[derive(Debug)]
pub enum Item<'a> {
    Variable(Variable<'a>),
    /// With a body, the parser now stands at its first statement.
    Function {
        head: FunctionHead<'a>,
        has_body: bool,
    },
    Alias {
        alias: Name<'a>,
        target: Name<'a>,
    },
    File {
        index: u32,
        path: &'a str,
    },
}

#[derive(Debug)]
pub enum Statement<'a> {
    Open,
    Close,
    Label(Name<'a>),
    Variable(Variable<'a>),
    /// Its parts are in the buffer that was lent to the parser.
    Instruction,
    /// Each place is a file, a line and a column.
    Loc {
        place: [u32; 3],
        inlined_at: Option<[u32; 3]>,
    },
    BranchTargets {
        name: Name<'a>,
        labels: Vec<(Name<'a>, Option<u64>)>,
    },
    CallTargets {
        name: Name<'a>,
        functions: Vec<Name<'a>>,
    },
    Prototype {
        name: Name<'a>,
        signature: Signature<'a>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Name<'a> {
    pub text: &'a str,
    pub at: Line,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Linkage {
    #[default]
    Internal,
    Visible,
    Weak,
    Common,
    Extern,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Reg,
    Param,
    Local,
    Shared,
    Global,
    Const,
}

#[derive(Clone, Debug)]
pub struct Variable<'a> {
    pub name: Name<'a>,
    pub linkage: Linkage,
    pub space: StateSpace,
    pub ty: Type,
    /// 1 for a scalar.
    pub lanes: u32,
    pub align: u32,
    pub is_array: bool,
    /// In bytes; 0 for an array of unknown length.
    pub size: u64,
    /// The `N` of `name<N>`.
    pub range: Option<u64>,
    pub managed: bool,
    pub initializer: Option<Initializer<'a>>,
}

#[derive(Clone, Debug, Default)]
pub struct Initializer<'a> {
    /// What lies beyond these is zero.
    pub bytes: Vec<u8>,
    pub addresses: Vec<InitialAddress<'a>>,
}

/// An address in an initialiser, or one byte of it.
#[derive(Clone, Debug)]
pub struct InitialAddress<'a> {
    pub offset: u64,
    pub symbol: Name<'a>,
    pub addend: i64,
    pub generic: bool,
    pub first_byte: u8,
    pub bytes: u8,
}

#[derive(Clone, Debug, Default)]
pub struct Signature<'a> {
    pub results: Vec<Variable<'a>>,
    pub parameters: Vec<Variable<'a>>,
}

#[derive(Debug)]
pub struct FunctionHead<'a> {
    pub name: Name<'a>,
    pub is_kernel: bool,
    pub linkage: Linkage,
    pub signature: Signature<'a>,
    pub tuning: Tuning,
}

/// The directives between a kernel's parameters and its body that bind its launches.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tuning {
    pub max_threads: Option<[u32; 3]>,
    pub required_threads: Option<[u32; 3]>,
    pub required_cluster: Option<[u32; 3]>,
    pub explicit_cluster: bool,
    pub blocks_are_clusters: bool,
}

#[derive(Debug, Default)]
pub struct Instruction<'a> {
    pub at: Line,
    pub guard: Option<Term<'a>>,
    pub opcode: &'a str,
    /// Without their dots.
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
}

#[derive(Clone, Debug)]
pub enum Operand<'a> {
    Term(Term<'a>),
    /// `a|b`
    Pair(Term<'a>, Term<'a>),
    /// `{a, b}`
    Vector(Vec<Term<'a>>),
    /// `(a, b)`, in a call.
    List(Vec<Term<'a>>),
    /// `[a + 4]`
    Address(Term<'a>),
    /// `array[i + 1]`
    Element(Name<'a>, Term<'a>),
    /// A form that only textures, surfaces and tensor maps have: `[a, {x, y}]` or `{a, b}|p`.
    Compound,
}

#[derive(Clone, Copy, Debug)]
pub enum Term<'a> {
    Symbol(Symbol<'a>),
    Constant(Constant),
    /// `_`
    Sink,
}

/// A name with what may surround it: `!p`, `-a.h0`, `%tid.x`, `table + 8`.
#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    pub name: Name<'a>,
    pub selector: Option<&'a str>,
    pub offset: i64,
    pub not: bool,
    pub minus: bool,
}

impl Variable<'_> {
    /// The bytes by which an index counts, which for vectors are those of one component.
    pub fn element_size(&self) -> u32 {
        self.ty.bytes()
    }
}

impl Instruction<'_> {
    /// The opcode with its modifiers, as written.
    pub fn mnemonic(&self) -> String {
        self.modifiers.iter().fold(self.opcode.to_owned(), |text, modifier| text + "." + modifier)
    }
}

/// A part of a `.section`.
#[derive(Clone, Debug)]
pub enum Datum<'a> {
    Label(&'a str),
    /// A number, plus the addresses of labels, variables and sections. Each name says whether it is subtracted.
    Sum {
        bytes: usize,
        number: u64,
        names: Vec<(bool, &'a str)>,
    },
}
