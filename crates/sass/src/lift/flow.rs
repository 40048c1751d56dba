//! Walks the code that a kernel can reach, and lifts each instruction once for each context that it runs in.
//!
//! A context is a stack of frames known while lifting: inlined calls, and on Kepler the entries of the
//! reconvergence stack. So a return, `BRK` or `.S` becomes a plain jump. A subroutine that is not inlined
//! has one context for all its callers, and returns by comparing the address that they left in a register.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use softwarp_ir::Type::B64;
use softwarp_ir::{BlockId, Location, Missing, Operand as Bits, Reg, Terminator, Trap};

use super::calls::{Calls, Point};
use super::notes::Notebook;
use super::{Code, Lifted, Lifter, Refusal, control, refuse};
use crate::code::Statement;
use crate::instruction::{Instruction, Operand};

/// How many instructions one kernel may come to, counting each copy.
const MAX_INSTRUCTIONS: usize = 2_000_000;
/// Deeper than any nest of Kepler's stack entries that is not a recursion.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    /// The target is where to return to.
    Call,
    /// The target is the subroutine's entry.
    Subroutine,
    Sync,
    Break,
    Continue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub kind: FrameKind,
    pub target: Point,
    pub below: Context,
}

/// The top frame, as an index; `None` in the kernel itself.
pub type Context = Option<usize>;

/// How a subroutine that is not inlined returns.
pub struct Returns {
    pub block: BlockId,
    pub address: Reg,
    pub sites: Vec<(u64, BlockId)>,
}

/// What comes after an instruction.
#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    Next,
    /// The next one, with a frame pushed.
    NextIn(Context),
    Nothing,
}

pub struct Walk<'a> {
    code: &'a Code<'a>,
    pub lifter: Lifter<'a>,
    pub calls: Calls<'a>,
    pub frames: Vec<Frame>,
    contexts: FxHashMap<Frame, usize>,
    blocks: FxHashMap<(Context, Point), BlockId>,
    pending: VecDeque<(Context, Point, BlockId)>,
    returns: FxHashMap<Point, Returns>,
    reached: FxHashSet<Point>,
    budget: usize,
    missing: Vec<Missing>,
    pub notebook: Option<Notebook>,
    /// The guard of the instructions now being lifted, and the block where its two sides join.
    guard: Option<(&'a Operand, Option<BlockId>)>,
}

impl<'a> Walk<'a> {
    pub fn new(code: &'a Code<'a>, kernel: usize) -> Walk<'a> {
        Walk {
            code,
            lifter: Lifter::new(code.program, kernel, code.of(kernel)),
            calls: Calls::new(code),
            frames: Vec::new(),
            contexts: FxHashMap::default(),
            blocks: FxHashMap::default(),
            pending: VecDeque::new(),
            returns: FxHashMap::default(),
            reached: FxHashSet::default(),
            budget: MAX_INSTRUCTIONS,
            missing: Vec::new(),
            notebook: code.program.takes_notes.then(Notebook::default),
            guard: None,
        }
    }

    pub fn run(mut self) -> (Lifter<'a>, Vec<Missing>, Option<Notebook>) {
        let entry = Point { function: self.lifter.kernel, index: 0 };
        let first = self.block(None, entry);
        self.lifter.code.end(Terminator::Jump(first));
        while let Some((context, point, block)) = self.pending.pop_front() {
            self.lifter.code.switch_to(block);
            self.run_block(context, point);
        }
        let mut returns: Vec<_> = std::mem::take(&mut self.returns).into_iter().collect();
        returns.sort_by_key(|(entry, _)| *entry);
        for (_, Returns { block, address, sites }) in returns {
            self.lifter.code.switch_to(block);
            self.lifter.code.jump_table(address.into(), sites);
        }
        let notebook = self.notebook.take();
        self.check_unreached(entry);
        self.missing
            .sort_by(|a, b| (a.at.line, a.at.offset, &a.name).cmp(&(b.at.line, b.at.offset, &b.name)));
        self.missing.dedup();
        (self.lifter, self.missing, notebook)
    }

    /// Code that nothing leads to cannot run, but what we do not understand in it might have led there.
    fn check_unreached(&mut self, mut point: Point) {
        let scratch = Lifter::new(self.code.program, point.function, self.code.of(point.function));
        let lifter = std::mem::replace(&mut self.lifter, scratch);
        while let Some(statement) = self.calls.statement(point).filter(|_| self.budget > 0) {
            let is_jump = statement.instruction.as_ref().is_ok_and(control::handles);
            if !is_jump && !self.reached.contains(&point) {
                self.lifter.forget();
                self.statement(statement, None, point);
            }
            point = point.next();
        }
        self.lifter = lifter;
    }

    /// The block that starts at `point`, which will be lifted if it has not been.
    pub fn block(&mut self, context: Context, point: Point) -> BlockId {
        *self.blocks.entry((context, point)).or_insert_with(|| {
            let block = self.lifter.code.block();
            self.pending.push_back((context, point, block));
            block
        })
    }

    pub fn push(&mut self, frame: Frame) -> Lifted<Context> {
        if self.stack(frame.below).nth(MAX_DEPTH).is_some() {
            return refuse("in a recursion, or with a stack that keeps growing");
        }
        Ok(Some(*self.contexts.entry(frame).or_insert_with(|| {
            self.frames.push(frame);
            self.frames.len() - 1
        })))
    }

    /// Each context from `top` down, with its frame.
    pub fn stack(&self, top: Context) -> impl Iterator<Item = (Context, Frame)> {
        std::iter::successors(top, |&index| self.frames[index].below)
            .map(|index| (Some(index), self.frames[index]))
    }

    pub fn returns(&mut self, entry: Point) -> &mut Returns {
        let code = &mut self.lifter.code;
        self.returns.entry(entry).or_insert_with(|| Returns {
            block: code.block(),
            address: code.reg(B64),
            sites: Vec::new(),
        })
    }

    fn run_block(&mut self, mut context: Context, mut point: Point) {
        self.lifter.forget();
        let next = loop {
            let Some(statement) = self.calls.statement(point).filter(|_| self.budget > 0) else {
                break Some(Terminator::Trap(Trap::BadTarget));
            };
            self.reached.insert(point);
            match self.statement(statement, context, point) {
                Then::Next => {}
                Then::NextIn(pushed) => context = pushed,
                Then::Nothing => break None,
            }
            point = point.next();
            let offset = self.calls.statement(point).map(|statement| u64::from(statement.offset));
            let is_label =
                offset.is_some_and(|offset| self.calls.survey(point.function).labels.contains(&offset));
            if is_label || self.blocks.contains_key(&(context, point)) {
                break Some(Terminator::Jump(self.block(context, point)));
            }
        };
        self.close_guard();
        if let Some(end) = next {
            self.lifter.code.end(end);
        }
    }

    fn statement(&mut self, statement: &'a Statement, context: Context, point: Point) -> Then {
        let source = self.source_line(context, point);
        let at = Location { line: statement.line, offset: Some(statement.offset), source };
        if self.notebook.is_some() {
            // A mark is for all of the warp's lanes that are here, whatever the guard.
            self.close_guard();
        }
        self.lifter.code.locate(at);
        self.mark(point);
        self.lifter.function = point.function;
        self.lifter.may_poll = self.calls.survey(point.function).waiting.contains(&statement.offset);
        self.budget -= 1;
        let name = match &statement.instruction {
            _ if self.budget == 0 => format!("more than {MAX_INSTRUCTIONS} instructions"),
            Err(undecodable) => undecodable.to_string(),
            Ok(instruction) => match self.instruction(instruction, context, point) {
                Ok(then) => return then,
                Err(Refusal(reason)) => format!("{} {reason}", instruction.mnemonic).trim_end().into(),
            },
        };
        self.missing.push(Missing { name, at });
        Then::Next
    }

    fn instruction(&mut self, instruction: &'a Instruction, context: Context, point: Point) -> Lifted<Then> {
        let (opcode, guard) = (instruction.opcode(), instruction.guard.as_ref());
        self.lifter.begin(instruction);
        let takes_guard = control::handles(instruction) || matches!(opcode, "R2UR" | "ELECT");
        let rejoins = self.lifter.is_kepler() && self.lifter.flag("S");
        if takes_guard || rejoins || self.guard.is_some_and(|(open, _)| Some(open) != guard) {
            self.close_guard();
        }
        let condition = match guard {
            Some(guard) if self.guard.is_none() => self.lifter.condition(guard)?,
            _ => Bits::TRUE,
        };
        if takes_guard {
            let then = match opcode {
                "R2UR" => self.lifter.make_uniform(condition).map(|()| Then::Next),
                "ELECT" => self.lifter.elect(condition).map(|()| Then::Next),
                _ if rejoins => Err(Refusal::default()),
                _ => self.control(instruction, condition, context, point),
            }?;
            self.lifter.check_all_read()?;
            self.lifter.commit(false);
            return Ok(then);
        }
        // One branch serves a run of instructions under the same guard.
        if let Some(guard) = guard.filter(|_| self.guard.is_none()) {
            self.guard = Some((guard, self.lifter.code.begin_guard(condition)));
        }
        let members = self.lifter.members.take_if(|_| guard.is_some());
        if self.lifter.is_kepler() { self.lifter.kepler(opcode) } else { self.lifter.volta(opcode) }?;
        self.lifter.check_all_read()?;
        if guard.is_some() {
            self.lifter.members = members.filter(|_| !matches!(opcode, "WARPSYNC" | "BAR"));
        }
        let changes_guard =
            guard.and_then(Operand::register).is_some_and(|guard| self.lifter.will_write(guard));
        self.lifter.commit(guard.is_some());
        let then = if rejoins { self.leave(FrameKind::Sync, Bits::TRUE, context)? } else { Then::Next };
        if changes_guard || rejoins {
            self.close_guard();
        }
        Ok(if guard.is_some() { Then::Next } else { then })
    }

    fn close_guard(&mut self) {
        if let Some((_, after)) = self.guard.take() {
            self.lifter.code.end_guard(after);
        }
    }
}
