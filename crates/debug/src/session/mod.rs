//! One launch being debugged: its focus and its breakpoints. Both the console and the adapter work through this.

mod backwards;
mod forwards;
mod points;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use softwarp_check::Finding;
use softwarp_device::{Context, Error, ErrorKind, Function, KernelCall, Result};
use softwarp_ir::address::Space;
use softwarp_ir::notes::Mark;
use softwarp_machine::{Halt, Shape};

pub use self::points::{Condition, Point, Trigger};
use crate::program::Program;
use crate::replay::{Here, Hit, Replay};
use crate::thread::Thread;
use crate::values::{Expression, Frame, Names, Scope, Symbols, Type, Value};

/// A launch that has yet to run. Its image was read to be debugged.
pub struct Target {
    pub call: KernelCall,
    /// The arguments that point to buffers: each one's number, its address, and the type of its elements.
    pub buffers: Vec<(usize, u64, &'static str)>,
    /// What the checkers found in another run of it.
    pub findings: Vec<Finding>,
    /// For each command.
    pub timeout: Option<Duration>,
    /// It owns the memory of a captured launch.
    pub replay: Option<softwarp_device::Replay>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Continue,
    /// These two go `over` calls, or else into them.
    Instruction {
        over: bool,
    },
    Line {
        over: bool,
    },
    /// Out of the function.
    Out,
}

/// Why a motion ended.
#[derive(Clone, Debug)]
pub enum Stop {
    Step,
    Breakpoint(u32),
    /// The number is the watchpoint's, if it is one. Going backwards, the access has yet to be made.
    Access(Option<u32>, Hit),
    /// Its place among the findings.
    Finding(usize),
    Fault(Error),
    Start,
    End,
    Interrupted,
}

pub struct Session {
    pub(crate) replay: Replay,
    pub(crate) program: Arc<Program>,
    pub(crate) focus: Thread,
    /// Of the focus, counting outwards.
    pub(crate) frame: usize,
    pub(crate) points: Vec<Point>,
    pub(crate) findings: Vec<Finding>,
    names: Names,
    points_made: u32,
    /// Where a breakpoint or a finding last stopped us. A switch can bring the same statement up again.
    reported: Option<Here>,
    has_failed: bool,
    interrupt: Arc<AtomicBool>,
    timeout: Option<Duration>,
    began: Instant,
    function: Function,
    _owners: (Option<softwarp_device::Replay>, Context),
}

impl Session {
    /// It stands before the first statement. While `interrupt` is set, motions end soon.
    pub fn new(context: Context, target: Target, interrupt: Arc<AtomicBool>) -> Result<Session> {
        let Target { call: KernelCall { function, shape, params }, buffers, findings, timeout, replay } =
            target;
        let (staged, module) = (context.stage(&function, shape, params)?, function.module().clone());
        let program = Arc::new(Program::new(staged.launch.kernel.clone(), module.image()));
        let params = function.entry().params.iter().flatten();
        let declared = params
            .map(|it| Value::at(Type::declared(it.kind, it.size.into()), Space::Param, it.offset.into()));
        let pointer = |(number, address, element)| {
            Some((number, Value::of_bits(Type::named(element)?.pointer(), address)))
        };
        let arguments = declared.enumerate().chain(buffers.into_iter().filter_map(pointer)).collect();
        Ok(Session {
            replay: Replay::new(program.clone(), staged, context.heap()),
            program,
            focus: Thread::default(),
            frame: 0,
            points: Vec::new(),
            has_failed: findings.iter().any(|finding| !finding.kind.is_note()),
            findings,
            names: Names { symbols: Symbols::read(module.image().debug_info()), module, arguments },
            points_made: 0,
            reported: None,
            interrupt,
            timeout,
            began: Instant::now(),
            function,
            _owners: (replay, context),
        })
    }

    /// Whether the kernel has been seen to fault, or a checker found something.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// Whether it stands at the end of a launch that did not fault.
    pub fn has_finished(&self) -> bool {
        self.replay.machine.end == Some(Ok(()))
    }

    pub(crate) fn shape(&self) -> Shape {
        self.replay.machine.launch.shape
    }

    pub(crate) fn frames(&mut self, thread: Thread) -> Vec<Frame> {
        Frame::all(&mut self.replay.machine, thread)
    }

    pub(crate) fn scope_of(&mut self, thread: Thread, frame: usize) -> Scope<'_> {
        let frame = self.frames(thread).get(frame).copied();
        Scope { names: &self.names, machine: &mut self.replay.machine, thread, frame }
    }

    pub(crate) fn scope(&mut self) -> Scope<'_> {
        self.scope_of(self.focus, self.frame)
    }

    pub(crate) fn evaluate(&mut self, text: &str) -> Result<Value> {
        self.scope().evaluate(&Expression::parse(text)?)
    }

    pub(crate) fn go(&mut self, motion: Motion, backwards: bool) -> Result<Stop> {
        let origin = self.begin(motion)?;
        if backwards { self.backwards(motion, origin) } else { self.forwards(motion, origin) }
    }

    /// Goes back to time 0.
    pub(crate) fn restart(&mut self) -> Result<Stop> {
        self.seek(0)?;
        (self.focus, self.frame, self.reported) = (Thread::default(), 0, None);
        self.follow();
        Ok(Stop::Start)
    }

    fn begin(&mut self, motion: Motion) -> Result<Origin> {
        let frames = self.frames(self.focus);
        if motion == Motion::Out && frames.len() <= self.frame + 1 {
            return Err(Error::invalid("the thread is in no function that it could leave"));
        }
        let frame = std::mem::take(&mut self.frame);
        self.began = Instant::now();
        Ok(Origin {
            mark: frames.get(frame).map(|frame| frame.mark),
            depth: frames.len().saturating_sub(frame + 1),
        })
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.load(Relaxed) || self.timeout.is_some_and(|timeout| self.began.elapsed() > timeout)
    }

    fn seek(&mut self, time: u64) -> Result<()> {
        self.replay.seek(time).map_err(|halt| self.explain(halt))
    }

    fn explain(&self, halt: Halt) -> Error {
        let error = self.function.explain(&self.replay.machine.launch, halt);
        error.unwrap_or_else(|| Error::new(ErrorKind::Bug, "the launch stopped for no reason"))
    }

    /// Moves the focus to the lanes that run next.
    fn follow(&mut self) {
        if let Some(here) = self.replay.machine.here() {
            self.focus = here.warp.nearest(self.focus.lane, here.mask);
        }
    }

    /// How many calls deep the lanes are, by the one nearest to the focus.
    fn depth(&mut self, here: Here) -> usize {
        self.replay.machine.callers(here.warp.nearest(self.focus.lane, here.mask), here.mark).len()
    }
}

/// Where the focus was when a motion began.
#[derive(Clone, Copy)]
struct Origin {
    mark: Option<Mark>,
    depth: usize,
}
