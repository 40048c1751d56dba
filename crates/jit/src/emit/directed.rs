//! Rounding towards zero or an infinity. An AVX-512 instruction carries its mode. With AVX2 the mode is changed
//! and restored within one piece of assembly, so that LLVM can move nothing in between.

use softwarp_ir::ops::FloatOp;
use softwarp_ir::{Format, Inst, Mode, Operand, Round};

use super::Emitter;
use super::held::Held;
use super::text::{I32, Value};

/// As x86 numbers it.
fn control(round: Round) -> u64 {
    [Round::Nearest, Round::Down, Round::Up].iter().position(|&each| each == round).unwrap_or(3) as u64
}

/// The operand of an AVX-512 instruction that sets its mode and raises no exception.
fn embedded(round: Round) -> Value {
    I32.constant(8 | control(round))
}

impl Emitter<'_> {
    /// `name` is `add`, `sub`, `mul`, `div`, `sqrt` or `fma`.
    pub(super) fn directed(&mut self, name: &str, round: Round, values: &[Value]) -> Option<Value> {
        let suffix = if values[0].ty.bits() == 32 { "ps" } else { "pd" };
        if self.cpu.avx512 {
            let name = format!("x86.avx512.{}.{suffix}.512", if name == "fma" { "vfmadd" } else { name });
            return Some(self.by_register(values, |this, operands| {
                this.f.call(&name, Some(operands[0].ty), &[operands, &[embedded(round)]].concat())
            }));
        }
        self.cpu.avx2.then(|| {
            // Four registers of each of three operands are as many as fit.
            self.in_pieces(values, 256, 4, |this, registers| this.in_mode(name, suffix, round, registers))
        })
    }

    /// The `fma.rm` in every `expf`, with no change of mode: a saturated value times a small whole number, plus a
    /// large constant. The nearest result is then so close to the constant that its error has an exact sign.
    pub(super) fn floored_scaling(&mut self, inst: &Inst, srcs: &[Held]) -> Option<Value> {
        let mode = Mode { round: Round::Down, ..Mode::nearest(Format::F32) };
        let &[Operand::Reg(fraction), Operand::Imm(_, scale), Operand::Imm(_, base)] = &inst.srcs[..] else {
            return None;
        };
        let [scale, base] = [scale, base].map(|bits| f32::from_bits(bits as u32));
        let fits = inst.op == FloatOp::Fma { mode }.into()
            && self.analysis.definition(self.body, fraction)?.op
                == FloatOp::Saturate { format: Format::F32 }.into()
            && scale.fract() == 0.0
            && (1.0..1e30).contains(&base)
            && scale.abs() <= base / 2.0;
        if !fits || self.cpu.avx512 || !self.cpu.avx2 {
            return None;
        }
        let [a, b, c] = [0, 1, 2].map(|index| {
            let bits = self.vector(&srcs[index]);
            self.f.as_float(bits)
        });
        let (zero, f) = (self.float_constant(a.ty, 0.0), &mut self.f);
        let nearest = f.intrinsic("fma", &[a, b, c]);
        let taken = f.binary("fsub", c, nearest);
        let error = f.intrinsic("fma", &[a, b, taken]);
        let beyond = f.fcmp("olt", error, zero);
        Some(self.cut(nearest, beyond))
    }

    /// A vector of 32-bit integers as `float`s.
    pub(super) fn directed_int_to_float(&mut self, a: Value, signed: bool, round: Round) -> Option<Value> {
        if self.cpu.avx512 {
            let name = format!("x86.avx512.{}itofp.round.v16f32.v16i32", if signed { 's' } else { 'u' });
            return Some(self.by_register(&[a], |this, a| {
                this.f.call(&name, Some(a[0].ty.floats(32)), &[a[0], embedded(round)])
            }));
        }
        // Each half is exact, so only their sum rounds.
        let halves =
            [self.f.binary(if signed { "ashr" } else { "lshr" }, a, 16), self.f.binary("and", a, 0xffff)];
        let [high, low] = halves.map(|half| self.f.cast("sitofp", half, a.ty.floats(32)));
        let scale = self.float_constant(high.ty, 65536.0);
        let high = self.f.binary("fmul", high, scale);
        self.directed("add", round, &[high, low])
    }

    /// Applies `each` to one AVX-512 register of every value at a time.
    pub(super) fn by_register(
        &mut self,
        values: &[Value],
        mut each: impl FnMut(&mut Self, &[Value]) -> Value,
    ) -> Value {
        self.in_pieces(values, 512, 1, |this, registers| vec![each(this, &registers[0])])
    }

    /// Cuts the values into registers of `bits`, and joins the results. `each` gets up to `batch` lists of
    /// operands. A scalar fills one register.
    fn in_pieces(
        &mut self,
        values: &[Value],
        bits: u32,
        batch: usize,
        mut each: impl FnMut(&mut Self, &[Vec<Value>]) -> Vec<Value>,
    ) -> Value {
        let (ty, lanes) = (values[0].ty, (bits / values[0].ty.bits()) as usize);
        if ty.lanes == 0 {
            let operands = values.iter().map(|&value| self.f.splat(value, lanes)).collect();
            let result = each(self, &[operands])[0];
            return self.f.extract(result, I32.constant(0));
        }
        let operands = |from| values.iter().map(|&value| self.f.slice(value, from, lanes)).collect();
        let registers: Vec<Vec<Value>> = (0..ty.lanes).step_by(lanes).map(operands).collect();
        let results: Vec<Value> = registers.chunks(batch).flat_map(|batch| each(self, batch)).collect();
        self.f.concat(&results)
    }

    /// One instruction for each list of operands, whose result replaces the first of them.
    fn in_mode(&mut self, name: &str, suffix: &str, round: Round, registers: &[Vec<Value>]) -> Vec<Value> {
        // The default state, with the inexact flag that any kernel soon sets, since setting it again is slow.
        const MXCSR: u64 = 0x1fa0;
        let (count, operands, ty) = (registers.len(), registers[0].len(), registers[0][0].ty);
        let mut code = format!("pushq $${}; ldmxcsr (%rsp); ", MXCSR | control(round) << 13);
        for result in 0..count {
            let [b, c] = [2, 3].map(|group| group * count + result);
            code += &match operands {
                1 => format!("v{name}{suffix} ${result}, ${result}; "),
                2 => format!("v{name}{suffix} ${b}, ${result}, ${result}; "),
                _ => format!("vfmadd213{suffix} ${c}, ${b}, ${result}; "),
            };
        }
        code += &format!("movl $${MXCSR}, (%rsp); ldmxcsr (%rsp); leaq 8(%rsp), %rsp");

        let mut constraints = vec!["=&x".to_string(); count];
        constraints.extend((0..count).map(|result| result.to_string()));
        constraints.resize((1 + operands) * count, "x".into());
        let arguments: Vec<String> = (0..operands)
            .flat_map(|operand| registers.iter().map(move |list| list[operand].to_string()))
            .collect();
        let all = vec![ty.to_string(); count].join(",");
        let returns = if count == 1 { all } else { format!("{{{all}}}") };
        let (constraints, arguments) = (constraints.join(","), arguments.join(","));
        let call =
            format_args!("call {returns} asm \"{code}\", \"{constraints}\"({arguments}) nounwind readnone");
        let results = self.f.define(ty, call);
        if count == 1 {
            return vec![results];
        }
        let part =
            |index| self.f.define(ty, format_args!("extractvalue {returns} {}, {index}", results.bare()));
        (0..count).map(part).collect()
    }
}
