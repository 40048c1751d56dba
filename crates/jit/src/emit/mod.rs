//! Writes a kernel as one LLVM function, which runs a list of strands and appends those that park to another.
//!
//! Values are kept as integers, and cast where an operation wants floats. No lane, active or not, is ever
//! poison or divides by zero, because masks are computed from whole vectors.

mod access;
mod approximations;
mod atomics;
mod control;
mod convert;
mod copies;
mod directed;
mod division;
mod doubles;
mod floats;
mod guesses;
mod held;
mod integers;
mod lanes;
mod local;
mod masks;
mod matrix;
mod memory;
mod minifloats;
mod parking;
mod plan;
mod prefetch;
mod requests;
mod rounding;
mod strands;
mod strided;
mod text;
mod warp;

use std::mem::offset_of;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use softwarp_ir::ops::{Effects, IntOp, MemoryOp, Special, SystemOp};
use softwarp_ir::{BlockId, Body, Inst, Op, Operand, Reg, Table, WARP};
use softwarp_machine::Frame;
use softwarp_opt::{Analysis, Class};

pub(crate) use plan::Plan;

use self::held::Held;
use self::strands::Lists;
use self::text::{Function, I32, Label, PTR, Ty, Value, Variable};
use crate::cpu::Cpu;
use crate::request::{Request, Task};
use crate::runtime::Call;

type Results = SmallVec<[Held; 2]>;

struct Emitter<'a> {
    plan: &'a Plan,
    body: &'a Body,
    analysis: &'a Analysis,
    cpu: Cpu,
    /// Whether this is the variant for strands of 32 lanes.
    full: bool,
    /// See [`Plan::writes_through`].
    writes_through: bool,
    row: usize,
    f: Function,
    requests: &'a mut Vec<Request>,
    frame: Value,
    lists: Lists,
    labels: Table<BlockId, Label>,
    /// The lanes pending at each block.
    pending: Table<BlockId, Variable>,
    variables: FxHashMap<Reg, SmallVec<[Variable; 2]>>,
    /// The block being written, its lanes as an `i32`, and the registers that it has read or written.
    block: BlockId,
    mask: Value,
    current: FxHashMap<Reg, Held>,
    /// The masks of this block's predicate vectors, where scalar code gives them more cheaply.
    known_masks: FxHashMap<Value, Value>,
    run: doubles::Run,
}

/// The text of a module with one function. The requests that it makes are added to `requests`.
pub(crate) fn module(plan: &Plan, cpu: Cpu, full: bool, requests: &mut Vec<Request>) -> String {
    let mut f = Function::new(cpu.avx512);
    let frame = f.offset(Value::ARGUMENT, offset_of!(Call, frame) as u64);
    let frame = f.load_invariant(PTR, frame);
    let lists = Lists::begin(&mut f, plan, frame, full);
    let mut emitter = Emitter {
        plan,
        body: &plan.body,
        analysis: &plan.analysis,
        cpu,
        full,
        writes_through: plan.writes_through(full),
        row: plan.geometry.row(),
        requests,
        frame,
        labels: plan.body.blocks.iter().map(|_| f.label()).collect(),
        pending: plan.body.blocks.iter().map(|_| f.variable(I32)).collect(),
        variables: FxHashMap::default(),
        block: Body::ENTRY,
        mask: lists.strand_mask,
        current: FxHashMap::default(),
        known_masks: FxHashMap::default(),
        run: doubles::Run::default(),
        lists,
        f,
    };
    emitter.kernel();
    emitter.f.finish()
}

fn special_offset(special: Special) -> usize {
    offset_of!(Frame, specials) + 8 * special as usize
}

impl Emitter<'_> {
    /// An instruction that does not park here.
    fn instruction(&mut self, inst: &Inst) {
        if self.extend_run(inst) {
            return;
        }
        let results = self.compute(inst);
        inst.dsts.iter().zip(results).for_each(|(&dst, result)| self.write(dst, result));
    }

    fn compute(&mut self, inst: &Inst) -> Results {
        let srcs = self.sources(inst);
        let inline = match inst.op {
            Op::System(SystemOp::Read { special }) => {
                Some([self.special(inst, special)].into_iter().collect())
            }
            Op::System(SystemOp::ActiveMask) => Some([Held::uniform(self.mask)].into_iter().collect()),
            Op::Memory(MemoryOp::AsyncCopy { bytes }) => Some(self.async_copy(inst, bytes.into(), &srcs)),
            Op::Memory(op) => self.memory(inst, op, &srcs),
            Op::Warp(op) => self.warp_operation(inst, op, &srcs),
            Op::Matrix(op) => self.matrix(op, &srcs),
            Op::Sync(_) if inst.op.effects() == Effects::Polls => Some(Results::new()),
            op if op.is_scalar() => self.pure(inst, &srcs),
            _ => None,
        };
        inline.unwrap_or_else(|| self.ask(Task::Execute(inst.op), inst, &srcs))
    }

    fn pure(&mut self, inst: &Inst, srcs: &[Held]) -> Option<Results> {
        let class = self.analysis.result_class(inst, 0);
        let result = match class {
            Class::Varying => {
                let result =
                    self.floored_scaling(inst, srcs).or_else(|| self.vector_operation(inst.op, srcs))?;
                self.note_mask(inst, srcs, result);
                Held::varying(result)
            }
            Class::Affine(affine) => {
                let rows = 0..self.base_count(affine);
                let mut parts = SmallVec::new();
                for row in rows.clone() {
                    let bases: SmallVec<[Value; 4]> = srcs.iter().map(|src| src.base(row)).collect();
                    parts.push(
                        self.small_sum(inst, &bases).or_else(|| self.scalar_operation(inst.op, &bases))?,
                    );
                }
                if affine.wrap.is_some() {
                    // The wrap is a source's, or else this operation widens its first source.
                    parts.extend(rows.map(|row| {
                        srcs.iter().find_map(|src| src.narrow_base(row)).unwrap_or(srcs[0].base(row))
                    }));
                }
                Held { class, parts }
            }
        };
        Some(self.recheck_floats(inst, srcs, result))
    }

    fn vector_operation(&mut self, op: Op, srcs: &[Held]) -> Option<Value> {
        if let Op::Int(division @ (IntOp::Div { signed, .. } | IntOp::Rem { signed, .. })) = op
            && let Some(divisor) = srcs[1].scalar()
        {
            let remainder = matches!(division, IntOp::Rem { .. });
            return self.divide_row(remainder, signed, &srcs[0], divisor).or_else(|| {
                let dividend = self.vector(&srcs[0]);
                Some(self.divide(remainder, signed, dividend, divisor))
            });
        }
        let vectors: SmallVec<[Value; 4]> = srcs.iter().map(|src| self.vector(src)).collect();
        self.scalar_operation(op, &vectors)
    }

    /// Tells LLVM of a sum that cannot overflow, so that its constant can become part of an address.
    fn small_sum(&mut self, inst: &Inst, srcs: &[Value]) -> Option<Value> {
        let Op::Int(IntOp::Add { ty }) = inst.op else { return None };
        let small = |&src: &Operand| self.analysis.facts(src).max < ty.mask() / 4;
        inst.srcs.iter().all(small).then(|| self.f.binary("add nuw nsw", srcs[0], srcs[1]))
    }

    /// The same code serves scalars and vectors. `None` leaves the operation to the runtime.
    fn scalar_operation(&mut self, op: Op, srcs: &[Value]) -> Option<Value> {
        match op {
            Op::Int(op) => self.integer(op, srcs),
            Op::Bit(op) => self.bits(op, srcs),
            Op::Float(op) => self.float(op, srcs),
            Op::Convert(op) => self.convert(op, srcs),
            _ => None,
        }
    }

    fn special(&mut self, inst: &Inst, special: Special) -> Held {
        match special {
            Special::Lane => {
                let parts = (0..WARP as u64).step_by(self.row).map(|lane| I32.constant(lane)).collect();
                Held { class: self.analysis.result_class(inst, 0), parts }
            }
            Special::BlockX => {
                let pointer = self.f.offset(self.frame, special_offset(special) as u64);
                Held::uniform(self.f.load(I32, pointer))
            }
            Special::Warp => Held::uniform(self.lists.warp),
            _ => Held::uniform(self.launch_special(special)),
        }
    }

    fn launch_special(&mut self, special: Special) -> Value {
        self.frame_field(Ty::int(special.ty().bits()), special_offset(special))
    }

    /// A field that stays the same while the code runs, or the low half of one.
    fn frame_field(&mut self, ty: Ty, offset: usize) -> Value {
        let pointer = self.f.offset(self.frame, offset as u64);
        self.f.load_invariant(ty, pointer)
    }

    fn call_field(&mut self, offset: usize) -> Value {
        self.f.offset(Value::ARGUMENT, offset as u64)
    }
}
