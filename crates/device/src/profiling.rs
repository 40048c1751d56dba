//! How the device changes when kernels are profiled.

use std::io;
use std::path::Path;
use std::sync::Arc;

use softwarp_ir::WARP;
use softwarp_machine::Shape;
use softwarp_profile::{Facts, Occupancy, Profiler};
use softwarp_source::names::demangled;

use crate::{Function, Result};

/// `softwarp exec` names a folder here, in which each kernel's profile is kept up to date. It is no setting.
pub const PROFILES_VARIABLE: &str = "SOFTWARP_INTERNAL_PROFILES";

impl Function {
    /// Of its launches so far, if it was read to be profiled.
    pub fn profile(&self) -> Option<softwarp_profile::Profile> {
        self.executable().ok()?.profiler.as_ref()?.profile()
    }

    pub(crate) fn facts(&self, shape: &Shape) -> Result<Facts> {
        let (device, image, threads) = (self.module.profile, &self.module.image, shape.threads_per_block());
        let shared = self.resources()?.shared + u64::from(shape.dynamic_shared);
        let limits = device.occupancy_limits(threads, shared as u32, self.entry().registers);
        let blocks = device.occupancy(threads, shared, self.entry().registers);
        let occupancy = Occupancy {
            blocks,
            warps: blocks * threads.div_ceil(WARP as u32),
            max_warps: device.warps_per_multiprocessor(),
            limits: limits.map(|(name, blocks)| (name.into(), blocks)).collect(),
        };
        Ok(Facts {
            kernel: demangled(self.name()),
            symbol: self.name().into(),
            file: image.file.clone(),
            sources: image.code.files.clone(),
            device: device.to_string(),
            grid: shape.grid,
            block: shape.block,
            occupancy,
        })
    }
}

/// A program can end in ways that run none of our code, so this follows every launch.
pub fn publish(profiler: &Arc<Profiler>, folder: &Path, id: crate::Id) -> io::Result<()> {
    let path = folder.join(format!("{}-{}", std::process::id(), id.0));
    let draft = path.with_extension("draft");
    std::fs::write(&draft, serde_json::to_vec(&profiler.profile())?)?;
    std::fs::rename(draft, path.with_extension("json"))
}
