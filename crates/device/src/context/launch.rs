//! From a kernel and its arguments to work for the scheduler.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use softwarp_ir::address::PARAM_LIMIT;
use softwarp_ir::ops::Special;
use softwarp_machine::{Launch, Probes, Shape};

use crate::memory::Allocation;
use crate::run::Run;
use crate::{
    Context, Error, ErrorKind, Function, KernelCall, LaunchShape, MemoryKind, Operation, Profile, Result,
    Stream, checking,
};

/// See [`Special::GridWorkspace`].
const GRID_WORKSPACE: u64 = 256;

pub struct Staged {
    pub launch: Launch,
    /// The most clusters that may have started and not ended.
    pub resident_limit: usize,
    /// It must outlast the launch.
    pub workspace: Option<Allocation>,
}

impl Context {
    /// Queues a kernel. `params` is the whole of its parameter space.
    pub fn launch(
        &self,
        stream: &Stream,
        function: &Function,
        shape: LaunchShape,
        params: Vec<u8>,
    ) -> Result<()> {
        self.submit(stream, Operation::Launch(KernelCall { function: function.clone(), shape, params }))
    }

    pub(crate) fn number_next_launch(&self, number: u64) {
        self.launches.store(number.wrapping_sub(1), Relaxed);
    }

    /// Checks a launch and gets it ready, for a caller that runs it.
    pub fn stage(&self, function: &Function, shape: LaunchShape, params: Vec<u8>) -> Result<Staged> {
        let (device, kernel) = (&self.device, function.executable()?.kernel.clone());
        let (LaunchShape { grid, block, dynamic_shared, cluster, cooperative }, resident_limit) =
            shape.resolve(function)?;
        self.check_arguments(function, params.len())?;
        let workspace = cooperative.then(|| device.memory.allocate(GRID_WORKSPACE, 1, MemoryKind::Runtime));
        let workspace = workspace.transpose()?.inspect(Allocation::clear);
        let launch = Launch {
            shuffle: device.checker.as_ref().and_then(|it| checking::shuffle(it, &kernel, resident_limit)),
            kernel,
            shape: Shape { grid, block, cluster, dynamic_shared },
            params,
            module_base: function.module.data.address(),
            stack_limit: self.stack_limit.load(Relaxed),
            number: self.launches.fetch_add(1, Relaxed).wrapping_add(1),
            multiprocessors: Profile::MULTIPROCESSORS,
            warps_per_multiprocessor: device.profile.warps_per_multiprocessor(),
            grid_workspace: workspace.as_ref().map_or(0, Allocation::address),
            arena: device.memory.arena.clone(),
            host: self.services.clone(),
            probes: function.executable()?.profiler.clone().map(|profiler| profiler as Arc<dyn Probes>),
            stop: AtomicBool::new(false),
        };
        Ok(Staged { launch, resident_limit, workspace })
    }

    pub(super) fn queue_launch(&self, stream: &Stream, call: KernelCall) -> Result<()> {
        let KernelCall { function, shape, params } = call;
        let Staged { launch, resident_limit, workspace } = self.stage(&function, shape, params)?;
        let (device, executable, shape) = (&self.device, function.executable()?.clone(), launch.shape);
        let (variant, clusters) = (executable.variant(&shape), shape.clusters());
        let watched = executable.checked.clone().and_then(|code| {
            self.with_precedence(stream, |checker, after| {
                Arc::new(checker.launch(code, shape, stream.id().0, after))
            })
        });
        if let Some(profiler) = &executable.profiler {
            profiler.note_launch(function.facts(&shape)?);
        }
        if watched.is_none() {
            device.engines.foresee(&executable, &variant, &shape, &launch.params);
            // Compiling here keeps its errors from being sticky, and its time out of the time-out.
            device.engines.choose(&executable, &variant, &shape, clusters)?;
        }
        let run = Run {
            capture: device.captures.as_ref().and_then(|it| it.prepare(self, stream, &function, &launch)),
            profiles: device.profiles.clone(),
            launch: Arc::new(launch),
            clusters,
            resident_limit,
            needs_seats: executable.kernel.reads(Special::Seat),
            function,
            executable,
            variant,
            watched,
            engines: device.engines.clone(),
            _workspace: workspace,
            spares: Mutex::default(),
            stock: device.stock.clone(),
        };
        device.scheduler.launch(stream, run);
        Ok(())
    }

    fn check_arguments(&self, function: &Function, size: usize) -> Result<()> {
        let (name, needed) = (function.name(), function.params_size().unwrap_or(0));
        if size < needed {
            return Err(Error::invalid(format!(
                "kernel `{name}` takes {needed} bytes of arguments, not {size}"
            )));
        }
        if size > PARAM_LIMIT as usize {
            return Err(Error::invalid(format!(
                "{size} bytes of arguments is over the limit of {PARAM_LIMIT}"
            )));
        }
        if function.executable()?.kernel.reads(Special::DeviceBase) && !self.device.memory.is_narrow() {
            let message =
                format!("kernel `{name}` has 32-bit addresses, and an allocation lies beyond 4 GiB");
            return Err(
                Error::new(ErrorKind::Unsupported, message).with_help("free some device memory first")
            );
        }
        Ok(())
    }
}
