//! A launch in a file, with the memory that it started from. `docs/capture.md` describes the format.

mod choice;
mod format;
mod restore;
mod take;

pub use choice::Launches;
pub use restore::{Capture, Replay};
pub(crate) use take::{Captures, Pending};
