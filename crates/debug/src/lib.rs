//! The debugger. Internal to Softwarp: no promise of stability.
//!
//! ```text
//! console, adapter --> session --> values --> replay --> program
//! ```
//!
//! A launch runs on the interpreter, on one thread, by a fixed schedule. *Time* counts the statements that warps have
//! started, so going back to a time is restoring an earlier snapshot and running up to it.

mod adapter;
mod console;
mod program;
mod replay;
mod session;
mod thread;
mod values;

pub use adapter::serve;
pub use console::{Console, Reply};
pub use session::{Session, Target};
