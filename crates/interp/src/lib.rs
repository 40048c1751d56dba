//! The plain engine: an instruction at a time for a warp. Internal to Softwarp: no promise of stability.
//!
//! It adds no meaning of its own. Pure and warp operations are the IR's, and the rest are the machine's.
//! Of a strand's lanes, those at the lowest position always run next, which makes them reconverge.

mod observer;
mod program;
mod routines;
mod stepping;
mod warp;

use softwarp_ir::{Kernel, Lanes};
use softwarp_machine::{Context, Engine, Footprint, Halt, Site, Strand, Strands};

pub use observer::{Event, Observer};
pub use program::Source;
pub use stepping::Paths;

use crate::program::Program;
use crate::warp::Warp;

/// It runs its kernel in any shape.
pub struct Interpreter {
    program: Program,
}

impl Interpreter {
    pub fn new(kernel: &Kernel) -> Self {
        Self { program: Program::new(kernel, std::iter::empty()) }
    }

    /// As [`Engine::run`], with the strands in the order given.
    pub fn run_observed(
        &self,
        observer: &mut impl Observer,
        context: &mut Context,
        registers: &mut [u8],
        ready: impl Iterator<Item = Strand>,
        parked: &mut Strands,
    ) -> Result<(), Halt> {
        let (mut pending, mut results) = (Vec::new(), Vec::new());
        for strand in ready {
            let (slots, positions) = self.rows(registers, strand.warp);
            let (program, number, pending, results) =
                (&self.program, strand.warp, &mut pending, &mut results);
            let mut warp =
                Warp { program, observer, context, number, slots, positions, pending, results, parked };
            warp.resume(strand);
            warp.run()?;
        }
        Ok(())
    }

    /// A warp's slots, and where its parked lanes go on.
    #[inline]
    fn rows<'a>(&self, registers: &'a mut [u8], warp: usize) -> (&'a mut [Lanes], &'a mut Lanes) {
        let bytes = self.footprint().register_bytes_per_warp;
        let rows: &mut [Lanes] = bytemuck::cast_slice_mut(&mut registers[warp * bytes..][..bytes]);
        let (slots, positions) = rows.split_at_mut(self.program.slots);
        (slots, &mut positions[0])
    }
}

impl Engine for Interpreter {
    /// A warp's slots, and one more for where its parked lanes go on.
    fn footprint(&self) -> Footprint {
        Footprint { register_bytes_per_warp: (self.program.slots + 1) * size_of::<Lanes>(), scalars: 0 }
    }

    fn sites(&self) -> &[Site] {
        &self.program.sites
    }

    fn run(
        &self,
        context: &mut Context,
        registers: &mut [u8],
        ready: &mut Strands,
        parked: &mut Strands,
        _alone: bool,
    ) -> Result<(), Halt> {
        self.run_observed(&mut (), context, registers, ready.iter(), parked)
    }
}
