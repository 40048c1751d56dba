//! Where single-precision NaNs must be made canonical.
//!
//! The CPU's arithmetic gives NaNs of any payload, and a GPU's gives one. Mending each result would double
//! the work, so a register may stay *loose* until something reads it that can tell the difference.

use softwarp_ir::ops::{Approximation, BitOp, ConvertOp, FloatOp};
use softwarp_ir::{Body, Format, Inst, Op, Operand, Reg, Table, Type};

pub(super) struct Nans {
    /// Any NaN in the register stands for the canonical one.
    pub loose: Table<Reg, bool>,
    /// Something can tell which NaN the register holds.
    observed: Table<Reg, bool>,
}

/// Whether the operation is single-precision arithmetic: its NaN results are canonical, whatever the
/// payloads of its sources.
fn is_arithmetic(op: Op) -> bool {
    use FloatOp::*;
    match op {
        Op::Float(
            Add { mode } | Sub { mode } | Mul { mode } | Div { mode } | Fma { mode } | Sqrt { mode },
        )
        | Op::Float(RoundToIntegral { mode }) => mode.format == Format::F32,
        Op::Float(Neg { format } | Abs { format } | Min { format, .. } | Max { format, .. }) => {
            format == Format::F32
        }
        Op::Float(Approximate { function }) => function == Approximation::Ex2,
        _ => false,
    }
}

/// Whether arithmetic gives no NaN because its sources are finite, as those of a range reduction are.
fn gives_a_number(inst: &Inst, saturated: &Table<Reg, bool>) -> bool {
    let is_finite = |&src: &Operand| match src {
        Operand::Reg(reg) => saturated[reg],
        Operand::Imm(_, bits) => f32::from_bits(bits as u32).is_finite(),
    };
    matches!(inst.op, Op::Float(FloatOp::Add { .. } | FloatOp::Mul { .. } | FloatOp::Fma { .. }))
        && inst.srcs.iter().all(is_finite)
}

fn ignores_payloads(op: Op) -> bool {
    is_arithmetic(op)
        || matches!(
            op,
            Op::Float(
                FloatOp::Compare { format: Format::F32, .. }
                    | FloatOp::Saturate { format: Format::F32 }
                    | FloatOp::Approximate { .. }
            ) | Op::Convert(ConvertOp::FloatToInt { .. })
        )
}

/// The sources whose NaNs an instruction hands on as they are.
fn passed(inst: &Inst) -> &[Operand] {
    match inst.op {
        Op::Bit(BitOp::Copy { ty: Type::B32 }) | Op::Float(FloatOp::Flush { format: Format::F32 }) => {
            &inst.srcs
        }
        Op::Bit(BitOp::Select { ty: Type::B32 }) => &inst.srcs[1..],
        _ => &[],
    }
}

impl Nans {
    pub fn new(body: &Body) -> Self {
        // `exact` registers may hold a NaN whose payload counts, or an integer that looks like one.
        let mut exact = Table::filled(body.regs.len(), false);
        let [mut computed, mut observed, mut saturated] = [(); 3].map(|()| exact.clone());
        let mut passed_to: Table<Reg, Vec<Reg>> = Table::filled(body.regs.len(), Vec::new());
        let mut passed_from = passed_to.clone();
        for inst in body.insts() {
            for &src in passed(inst) {
                match src {
                    Operand::Reg(reg) => {
                        passed_to[reg].push(inst.dsts[0]);
                        passed_from[inst.dsts[0]].push(reg);
                    }
                    Operand::Imm(_, bits) => {
                        exact[inst.dsts[0]] |=
                            Format::F32.is_nan(bits) && bits != Format::F32.canonical_nan();
                    }
                }
            }
            if passed(inst).is_empty() {
                for &dst in &inst.dsts {
                    saturated[dst] = inst.op == FloatOp::Saturate { format: Format::F32 }.into();
                    exact[dst] = !is_arithmetic(inst.op);
                    computed[dst] = !exact[dst] && !gives_a_number(inst, &saturated);
                }
                inst.srcs
                    .iter()
                    .filter_map(|src| src.reg())
                    .for_each(|reg| observed[reg] |= !ignores_payloads(inst.op));
            }
        }
        spread(&mut exact, &passed_to);
        spread(&mut computed, &passed_to);
        spread(&mut observed, &passed_from);
        Self { loose: body.regs.ids().map(|reg| computed[reg] && !exact[reg]).collect(), observed }
    }

    /// Whether the instruction needs its loose sources mended.
    pub fn needs_exact(&self, inst: &Inst) -> bool {
        if passed(inst).is_empty() {
            !ignores_payloads(inst.op)
        } else {
            self.observed[inst.dsts[0]] && !self.loose[inst.dsts[0]]
        }
    }
}

fn spread(marked: &mut Table<Reg, bool>, edges: &Table<Reg, Vec<Reg>>) {
    let mut pending: Vec<Reg> = marked.ids().filter(|&reg| marked[reg]).collect();
    while let Some(reg) = pending.pop() {
        pending.extend(edges[reg].iter().filter(|&&next| !std::mem::replace(&mut marked[next], true)));
    }
}
