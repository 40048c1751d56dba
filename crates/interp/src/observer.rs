//! How checkers and other tools watch a kernel run.

use softwarp_ir::notes::Mark;
use softwarp_ir::{Lanes, Op};
use softwarp_machine::{Context, Halt};

use crate::Source;

/// An operation that some lanes of a warp carry out.
pub struct Event<'a> {
    pub op: Op,
    /// Its place in the kernel, counting the instructions and the end of each block in order.
    pub step: usize,
    pub warp: usize,
    pub mask: u32,
    /// As the operation's signature orders them, so an access has its addresses first.
    pub srcs: &'a [&'a Lanes],
    /// Where the values come from, and the slots that the results go to.
    pub sources: &'a [Source],
    pub dsts: &'a [u32],
}

/// Watches one turn of one block.
pub trait Observer {
    /// These lanes start on a basic block together.
    #[inline]
    fn enter(&mut self, _: &Context, _warp: usize, _mask: u32) {}

    /// These lanes start on a statement. After an error, they [start on it again](crate::Interpreter::proceed).
    #[inline]
    fn mark(&mut self, _: &Context, _: Mark, _warp: usize, _mask: u32, _slots: &[Lanes]) -> Result<(), Halt> {
        Ok(())
    }

    /// Whether it is to see this warp's pure operations and branches, and not only what has effects.
    #[inline]
    fn follows_values(&self, _warp: usize) -> bool {
        false
    }

    /// Says whether the operation is to run now. One without results may be kept to run later.
    #[inline]
    fn before(&mut self, _: &mut Context, _: &Event) -> Result<bool, Halt> {
        Ok(true)
    }

    /// For a memory or system operation that has run, before its results are written.
    #[inline]
    fn after(&mut self, _: &mut Context, _: &Event, _results: &mut [Lanes]) {}

    #[inline]
    fn branch(&mut self, _warp: usize, _mask: u32, _condition: Source) {}
}

/// Watches nothing, and costs nothing.
impl Observer for () {}
