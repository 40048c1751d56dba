//! Writes the text of an LLVM function. It knows nothing of GPUs.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Element {
    Int(u32),
    Float(u32),
    Pointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Ty {
    pub element: Element,
    /// 0 for a scalar.
    pub lanes: usize,
}

pub(super) const I1: Ty = Ty::int(1);
pub(super) const I8: Ty = Ty::int(8);
pub(super) const I32: Ty = Ty::int(32);
pub(super) const I64: Ty = Ty::int(64);
pub(super) const PTR: Ty = Ty { element: Element::Pointer, lanes: 0 };

impl Ty {
    pub const fn int(bits: u32) -> Ty {
        Ty { element: Element::Int(bits), lanes: 0 }
    }

    pub fn bits(self) -> u32 {
        match self.element {
            Element::Int(bits) | Element::Float(bits) => bits,
            Element::Pointer => 64,
        }
    }

    pub fn times(self, lanes: usize) -> Ty {
        Ty { lanes, ..self }
    }

    pub fn scalar(self) -> Ty {
        self.times(0)
    }

    /// As many integers of another width.
    pub fn ints(self, bits: u32) -> Ty {
        Ty { element: Element::Int(bits), ..self }
    }

    pub fn floats(self, bits: u32) -> Ty {
        Ty { element: Element::Float(bits), ..self }
    }

    /// An integer, in every lane.
    pub fn constant(self, bits: u64) -> Value {
        Value { name: Name::Constant(bits & u64::MAX >> (64 - self.bits())), ty: self }
    }

    /// As the names of intrinsics spell it.
    pub fn mangled(self) -> String {
        let element = match self.element {
            Element::Int(bits) => format!("i{bits}"),
            Element::Float(bits) => format!("f{bits}"),
            Element::Pointer => "p0".into(),
        };
        if self.lanes == 0 { element } else { format!("v{}{element}", self.lanes) }
    }
}

impl Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.lanes, self.element) {
            (1.., _) => write!(f, "<{} x {}>", self.lanes, self.scalar()),
            (_, Element::Int(bits)) => write!(f, "i{bits}"),
            (_, Element::Float(16)) => f.write_str("half"),
            (_, Element::Float(32)) => f.write_str("float"),
            (_, Element::Float(_)) => f.write_str("double"),
            (_, Element::Pointer) => f.write_str("ptr"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Numbered(u32),
    Constant(u64),
}

/// It prints with its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Value {
    name: Name,
    pub ty: Ty,
}

/// A value that prints without its type.
struct Bare(Value);

impl Value {
    /// The function's argument.
    pub const ARGUMENT: Value = Value { name: Name::Numbered(0), ty: PTR };

    pub fn bare(self) -> impl Display {
        Bare(self)
    }

    pub fn known(self) -> Option<u64> {
        if let Name::Constant(bits) = self.name { Some(bits) } else { None }
    }
}

impl Display for Bare {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Value { name, ty } = self.0;
        match name {
            Name::Numbered(number) => write!(f, "%v{number}"),
            Name::Constant(bits) if ty.lanes == 0 => write!(f, "{bits}"),
            Name::Constant(0) => f.write_str("zeroinitializer"),
            Name::Constant(bits) => {
                let element = format!("{} {bits}", ty.scalar());
                write!(f, "<{}{element}>", format!("{element},").repeat(ty.lanes - 1))
            }
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.ty, Bare(*self))
    }
}

/// A value, or a number that takes the type of the value beside it.
pub(super) trait Like {
    fn like(self, ty: Ty) -> Value;
}

impl Like for Value {
    fn like(self, _: Ty) -> Value {
        self
    }
}

impl Like for u64 {
    fn like(self, ty: Ty) -> Value {
        ty.constant(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Label(u32);

impl Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "%b{}", self.0)
    }
}

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut text = String::new();
    for item in items {
        _ = write!(text, "{}{item}", if text.is_empty() { "" } else { "," });
    }
    text
}

pub(super) struct Function {
    allocas: String,
    body: String,
    declarations: BTreeMap<String, String>,
    names: u32,
    current: Label,
    has_avx512: bool,
}

impl Function {
    pub fn new(has_avx512: bool) -> Self {
        Self {
            allocas: String::new(),
            body: String::new(),
            declarations: BTreeMap::new(),
            names: 0,
            current: Label(0),
            has_avx512,
        }
    }

    /// The module. The red zone is off because rare paths make calls that LLVM does not see. The stack is
    /// aligned because LLVM would otherwise spill vectors across cache lines.
    pub fn finish(self) -> String {
        let Self { allocas, body, declarations, .. } = self;
        let declarations: String = declarations.into_values().collect();
        format!(
            "target datalayout = \"e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128\"\n\
             target triple = \"x86_64-unknown-linux-gnu\"\n\
             define i32 @kernel({}) #0 {{\nb0:\n{allocas}{body}}}\n{declarations}\
             attributes #0 = {{ nounwind noredzone alignstack=64 \"probe-stack\"=\"inline-asm\" \
             \"min-legal-vector-width\"=\"2048\" \"prefer-vector-width\"=\"512\" }}\n\
             !0 = !{{}}\n!1 = !{{!\"branch_weights\", i32 1000000, i32 1}}\n",
            Value::ARGUMENT
        )
    }

    pub fn line(&mut self, text: fmt::Arguments) {
        _ = writeln!(self.body, "{text}");
    }

    fn fresh(&mut self, ty: Ty) -> Value {
        self.names += 1;
        Value { name: Name::Numbered(self.names), ty }
    }

    pub fn define(&mut self, ty: Ty, text: fmt::Arguments) -> Value {
        let value = self.fresh(ty);
        self.line(format_args!("{} = {text}", Bare(value)));
        value
    }

    /// A variable, which LLVM turns into SSA values.
    pub fn variable(&mut self, ty: Ty) -> Variable {
        let pointer = self.fresh(PTR);
        _ = writeln!(self.allocas, "{} = alloca {ty}", Bare(pointer));
        Variable { pointer, ty }
    }

    /// Memory on the stack.
    pub fn array(&mut self, element: Ty, count: u32) -> Value {
        let pointer = self.fresh(PTR);
        _ = writeln!(self.allocas, "{} = alloca [{count} x {element}]", Bare(pointer));
        pointer
    }

    pub fn get(&mut self, Variable { pointer, ty }: Variable) -> Value {
        self.define(ty, format_args!("load {ty}, {pointer}"))
    }

    pub fn set(&mut self, variable: Variable, value: impl Like) {
        self.line(format_args!("store {}, {}", value.like(variable.ty), variable.pointer));
    }

    pub fn label(&mut self) -> Label {
        self.names += 1;
        Label(self.names)
    }

    pub fn current(&self) -> Label {
        self.current
    }

    pub fn begin(&mut self, label: Label) {
        self.current = label;
        self.line(format_args!("b{}:", label.0));
    }

    pub fn jump(&mut self, to: Label) {
        self.line(format_args!("br label {to}"));
    }

    pub fn branch(&mut self, condition: Value, then: Label, otherwise: Label) {
        self.line(format_args!("br {condition}, label {then}, label {otherwise}"));
    }

    pub fn branch_likely(&mut self, condition: Value, then: Label, otherwise: Label) {
        self.line(format_args!("br {condition}, label {then}, label {otherwise}, !prof !1"));
    }

    pub fn switch(&mut self, value: Value, default: Label, cases: &[(u32, Label)]) {
        let cases: String = cases.iter().map(|(case, label)| format!("i32 {case}, label {label} ")).collect();
        self.line(format_args!("switch {value}, label {default} [{cases}]"));
    }

    pub fn phi(&mut self, inputs: &[(Value, Label)]) -> Value {
        let (ty, inputs) =
            (inputs[0].0.ty, list(inputs.iter().map(|&(value, from)| format!("[{},{from}]", Bare(value)))));
        self.define(ty, format_args!("phi {ty} {inputs}"))
    }

    pub fn binary(&mut self, op: &str, a: Value, b: impl Like) -> Value {
        let b = b.like(a.ty);
        match (op, a.known(), b.known()) {
            ("add" | "sub" | "or" | "xor" | "shl" | "lshr", _, Some(0)) | ("mul", _, Some(1)) => a,
            ("and", _, _) if b == a.ty.constant(u64::MAX) => a,
            ("and", _, _) if a == a.ty.constant(u64::MAX) => b,
            // LLVM 22.1 takes a lane of a quotient for zero if it finds that both operands are. The fence hides one.
            ("fdiv", _, _) if a.ty.lanes != 0 => {
                let hidden = self.intrinsic("arithmetic.fence", &[a]);
                self.define(a.ty, format_args!("{op} {hidden}, {}", Bare(b)))
            }
            _ => self.define(a.ty, format_args!("{op} {a}, {}", Bare(b))),
        }
    }

    pub fn not(&mut self, a: Value) -> Value {
        self.binary("xor", a, u64::MAX)
    }

    pub fn icmp(&mut self, how: &str, a: Value, b: impl Like) -> Value {
        self.define(a.ty.ints(1), format_args!("icmp {how} {a}, {}", Bare(b.like(a.ty))))
    }

    pub fn fcmp(&mut self, how: &str, a: Value, b: Value) -> Value {
        self.define(a.ty.ints(1), format_args!("fcmp {how} {a}, {}", Bare(b)))
    }

    pub fn select(&mut self, condition: Value, a: Value, b: impl Like) -> Value {
        if condition.known() == Some(1) {
            return a;
        }
        let [a, b] = [a, b.like(a.ty)].map(|arm| self.keep_apart(arm));
        self.define(a.ty, format_args!("select {condition}, {a}, {b}"))
    }

    /// Stops LLVM from folding a select into the operation that made `arm`. The fence costs no instruction.
    ///
    /// LLVM 22.1.2 and earlier give a masked `vpternlog` with a memory operand the wrong truth table
    /// (llvm/llvm-project#157929), and any run of logic on 32- or 64-bit lanes may become one.
    fn keep_apart(&mut self, arm: Value) -> Value {
        if !self.has_avx512 || arm.ty.lanes == 0 || arm.ty.bits() < 32 || arm.known().is_some() {
            return arm;
        }
        let float = self.as_float(arm);
        let fenced = self.intrinsic("arithmetic.fence", &[float]);
        self.bitcast(fenced, arm.ty)
    }

    pub fn cast(&mut self, op: &str, value: Value, to: Ty) -> Value {
        if value.ty == to { value } else { self.define(to, format_args!("{op} {value} to {to}")) }
    }

    pub fn bitcast(&mut self, value: Value, to: Ty) -> Value {
        self.cast("bitcast", value, to)
    }

    pub fn as_float(&mut self, value: Value) -> Value {
        self.bitcast(value, value.ty.floats(value.ty.bits()))
    }

    pub fn as_int(&mut self, value: Value) -> Value {
        self.bitcast(value, value.ty.ints(value.ty.bits()))
    }

    /// Extends or truncates integers.
    pub fn resize(&mut self, value: Value, bits: u32, signed: bool) -> Value {
        match value.known() {
            Some(known) if !signed => value.ty.ints(bits).constant(known),
            _ if bits < value.ty.bits() => self.cast("trunc", value, value.ty.ints(bits)),
            _ => self.cast(if signed { "sext" } else { "zext" }, value, value.ty.ints(bits)),
        }
    }

    /// Calls `@llvm.{name}`, giving no result if `result` is `None`.
    pub fn call(&mut self, name: &str, result: Option<Ty>, arguments: &[Value]) -> Value {
        let returns = result.map_or("void".into(), |ty| ty.to_string());
        if !self.declarations.contains_key(name) {
            let types = list(arguments.iter().map(|argument| argument.ty));
            self.declarations.insert(name.into(), format!("declare {returns} @llvm.{name}({types})\n"));
        }
        let call = format!("call {returns} @llvm.{name}({})", list(arguments));
        match result {
            Some(ty) => self.define(ty, format_args!("{call}")),
            None => {
                self.line(format_args!("{call}"));
                I1.constant(0)
            }
        }
    }

    /// An intrinsic that is named for the type of its first argument, and gives that type.
    pub fn intrinsic(&mut self, name: &str, arguments: &[Value]) -> Value {
        let ty = arguments[0].ty;
        self.call(&format!("{name}.{}", ty.mangled()), Some(ty), arguments)
    }

    /// Adds bytes to a pointer. Narrow offsets are signed.
    pub fn offset(&mut self, pointer: Value, bytes: impl Like) -> Value {
        let bytes = bytes.like(I64);
        let ty = PTR.times(pointer.ty.lanes.max(bytes.ty.lanes));
        if bytes.known() == Some(0) && ty == pointer.ty {
            return pointer;
        }
        self.define(ty, format_args!("getelementptr i8, {pointer}, {bytes}"))
    }

    /// Accesses claim only the alignment of one element.
    pub fn load(&mut self, ty: Ty, pointer: Value) -> Value {
        self.define(ty, format_args!("load {ty}, {pointer}, align {}", ty.bits().div_ceil(8)))
    }

    /// Of memory that does not change while the function runs.
    pub fn load_invariant(&mut self, ty: Ty, pointer: Value) -> Value {
        self.define(
            ty,
            format_args!("load {ty}, {pointer}, align {}, !invariant.load !0", ty.bits().div_ceil(8)),
        )
    }

    pub fn store(&mut self, pointer: Value, value: Value) {
        self.line(format_args!("store {value}, {pointer}, align {}", value.ty.bits().div_ceil(8)));
    }

    /// Gathers if `pointer` is a vector. Lanes outside the mask are zero.
    pub fn load_masked(&mut self, ty: Ty, pointer: Value, mask: Value) -> Value {
        if pointer.ty.lanes == 0 && mask.known() == Some(1) {
            return self.load(ty, pointer);
        }
        let kind = if pointer.ty.lanes == 0 { "load" } else { "gather" };
        let name = format!("masked.{kind}.{}.{}", ty.mangled(), pointer.ty.mangled());
        self.call(&name, Some(ty), &[pointer, I32.constant((ty.bits() / 8).into()), mask, ty.constant(0)])
    }

    /// Scatters, lowest lane first, if `pointer` is a vector.
    pub fn store_masked(&mut self, pointer: Value, value: Value, mask: Value) {
        if pointer.ty.lanes == 0 && mask.known() == Some(1) {
            return self.store(pointer, value);
        }
        let kind = if pointer.ty.lanes == 0 { "store" } else { "scatter" };
        let name = format!("masked.{kind}.{}.{}", value.ty.mangled(), pointer.ty.mangled());
        self.call(&name, None, &[value, pointer, I32.constant((value.ty.bits() / 8).into()), mask]);
    }

    pub fn constants(&mut self, element: Ty, values: impl IntoIterator<Item = u64>) -> Value {
        let values: Vec<Value> = values.into_iter().map(|bits| element.constant(bits)).collect();
        let ty = element.times(values.len());
        if values.iter().all(|&value| value == values[0]) {
            return Value { ty, ..values[0] };
        }
        self.define(ty, format_args!("bitcast {ty} <{}> to {ty}", list(values)))
    }

    /// Lane `n` of the result is lane `picks[n]` of `a` followed by `b`.
    pub fn shuffle(&mut self, a: Value, b: Value, picks: impl IntoIterator<Item = usize>) -> Value {
        let picks: Vec<usize> = picks.into_iter().collect();
        let (ty, indices) = (a.ty.times(picks.len()), I32.times(picks.len()));
        if a == b && a.known().is_some() || picks.iter().copied().eq(0..a.ty.lanes) {
            return Value { ty, ..a };
        }
        if picks.iter().all(|&pick| pick == 0) {
            return self.define(ty, format_args!("shufflevector {a}, {b}, {}", indices.constant(0)));
        }
        let picks = list(picks.iter().map(|&pick| I32.constant(pick as u64)));
        self.define(ty, format_args!("shufflevector {a}, {b}, {indices} <{picks}>"))
    }

    pub fn splat(&mut self, scalar: Value, lanes: usize) -> Value {
        let ty = scalar.ty.times(lanes);
        if scalar.known().is_some() || lanes == scalar.ty.lanes {
            return Value { ty, ..scalar };
        }
        let first = self.define(ty, format_args!("insertelement {ty} poison, {scalar}, i32 0"));
        self.shuffle(first, first, std::iter::repeat_n(0, lanes))
    }

    /// Joins vectors of one type, whose number is a power of two.
    pub fn concat(&mut self, parts: &[Value]) -> Value {
        let [only] = parts else {
            let (low, high) = parts.split_at(parts.len() / 2);
            let (low, high) = (self.concat(low), self.concat(high));
            return self.shuffle(low, high, 0..2 * low.ty.lanes);
        };
        *only
    }

    pub fn slice(&mut self, vector: Value, from: usize, lanes: usize) -> Value {
        self.shuffle(vector, vector, from..from + lanes)
    }

    pub fn insert(&mut self, vector: Value, scalar: Value, lane: usize) -> Value {
        self.define(vector.ty, format_args!("insertelement {vector}, {scalar}, i32 {lane}"))
    }

    pub fn extract(&mut self, vector: Value, lane: Value) -> Value {
        self.define(vector.ty.scalar(), format_args!("extractelement {vector}, {lane}"))
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Variable {
    pointer: Value,
    ty: Ty,
}
