//! From a linked kernel to an equal body that is simpler to compile. Blocks keep their order.

mod branches;
mod carries;
mod divisions;
mod floats;
mod pairs;
mod parameters;
mod proofs;
mod simplify;
mod sites;
mod specialize;
mod ssa;
mod values;

use softwarp_ir::{Body, Kernel};

use crate::Geometry;
use parameters::Parameters;

/// In the result, a register is written once unless it is a phi, which only copies at the ends of blocks
/// write. An operation that can park ends its block, which jumps to the next.
pub fn rewrite(kernel: &Kernel, geometry: Geometry) -> Body {
    let mut body = kernel.body().clone();
    let parameters = Parameters { size: kernel.entry.declared_size() };
    branches::join_guards(&mut body);
    branches::convert_to_selects(&mut body, parameters);
    branches::merge_chains(&mut body);
    let mut body = ssa::simplify(&body, geometry, parameters);
    sites::hoist_above_barriers(&mut body);
    sites::split_blocks(&mut body);
    body
}

pub(crate) use sites::can_park;
