//! What kind of instruction a statement is, judged by the operations that it became.

use softwarp_ir::address::Space;
use softwarp_ir::notes::Flow;
use softwarp_ir::ops::{BitOp, FloatOp, MatrixOp, MemoryOp, SystemOp};
use softwarp_ir::{Format, Op, Type};

use crate::metrics::{FLOPS, Metrics};

/// A statement is of the first class that any of its operations is.
const CLASSES: [&str; 12] = [
    "tensor",
    "memory",
    "barrier",
    "warp",
    "conversion",
    "fp64",
    "fp32",
    "fp16",
    "integer",
    "constant",
    "move",
    "other",
];

pub fn class(flow: Flow, ops: impl Iterator<Item = Op>) -> &'static str {
    let rank = |op| CLASSES.iter().position(|&class| class == class_of(op));
    match flow {
        Flow::Next => ops.filter_map(rank).min().map_or("other", |rank| CLASSES[rank]),
        _ => "control",
    }
}

fn class_of(op: Op) -> &'static str {
    let widest = || op.signature().srcs.into_iter().max();
    match op {
        Op::Matrix(op) if tensor_flops(op).is_some() => "tensor",
        Op::Memory(MemoryOp::Load { space: Space::Const | Space::Param, .. }) => "constant",
        Op::Memory(_) => "memory",
        Op::Sync(_) => "barrier",
        Op::Warp(_) | Op::Matrix(_) => "warp",
        Op::Convert(_) => "conversion",
        Op::Float(_) if widest() == Some(Type::B64) => "fp64",
        Op::Float(_) if widest() == Some(Type::B32) => "fp32",
        Op::Float(_) => "fp16",
        Op::Bit(BitOp::Copy { .. }) | Op::System(SystemOp::Read { .. }) => "move",
        // A guard is made of these too.
        Op::Int(_) | Op::Bit(_) if widest() == Some(Type::B1) => "other",
        Op::Int(_) | Op::Bit(_) => "integer",
        Op::System(_) | Op::Link(_) => "other",
    }
}

/// For a whole warp. Products of integers have none.
fn tensor_flops(op: MatrixOp) -> Option<u64> {
    let (rows, depth) = match op {
        MatrixOp::MultiplyFloats { shape, a, .. } => {
            (shape.rows(), shape.depth() * 128 / Type::of(a).bits() as usize)
        }
        MatrixOp::MultiplyDoubles { shape, .. } => (shape.rows(), shape.depth() * 4),
        MatrixOp::MultiplyQuads { .. } => (4 * 8, 4),
        MatrixOp::MultiplyIntegers { .. } | MatrixOp::MultiplyBits { .. } => (0, 0),
        _ => return None,
    };
    Some((2 * rows * 8 * depth) as u64)
}

/// Each operation comes with the lanes that ran it. The steps of a division or a transcendental do not count.
pub fn count_flops(metrics: &mut Metrics, ops: &[(Op, u64)]) {
    let is_compound = |op| {
        matches!(
            op,
            Op::Convert(_)
                | Op::Float(FloatOp::Div { .. } | FloatOp::Sqrt { .. } | FloatOp::Approximate { .. })
        )
    };
    for &(op, lanes) in ops {
        let (mode, name, flops) = match op {
            Op::Matrix(op) => {
                tensor_flops(op).inspect(|flops| metrics.add(FLOPS[3], flops * lanes.div_ceil(32)));
                continue;
            }
            _ if ops.iter().any(|&(op, _)| is_compound(op)) => continue,
            Op::Float(FloatOp::Add { mode } | FloatOp::Sub { mode }) => (mode, "add", 1),
            Op::Float(FloatOp::Mul { mode }) => (mode, "mul", 1),
            Op::Float(FloatOp::Fma { mode }) => (mode, "fma", 2),
            _ => continue,
        };
        let (total, letter) = match mode.format {
            Format::F64 => (FLOPS[2], Some('d')),
            Format::F32 => (FLOPS[1], Some('f')),
            _ => (FLOPS[0], None),
        };
        metrics.add(total, flops * lanes);
        letter.inspect(|letter| {
            metrics.add(format!("smsp__sass_thread_inst_executed_op_{letter}{name}_pred_on.sum"), lanes)
        });
    }
}
