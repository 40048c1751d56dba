//! The profiler. Internal to Softwarp: no promise of stability.
//!
//! A [`Profiler`] puts probes into a kernel, which then runs on either engine. Their counts become a [`Profile`],
//! which is plain data and can cross from a program's process to the command's. [`text`], [`json`] and [`page`]
//! show profiles. Nothing here models time or caches.

mod classes;
mod counting;
mod hints;
mod metrics;
mod probes;
mod profile;
mod requests;
mod show;

pub use counting::Profiler;
pub use profile::{Facts, Occupancy, Profile};
pub use show::{json, page, text};
