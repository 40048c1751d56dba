//! A kernel of a module. It is linked when it is first needed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use softwarp_ir::ops::Special;
use softwarp_ir::{Entry, FunctionId, Kernel};

use crate::engines::Executable;
use crate::schedule::sheltered;
use crate::{Error, Image, Module, Profile, Result};

#[derive(Clone)]
pub struct Function {
    pub(crate) module: Arc<Module>,
    pub(crate) index: usize,
    /// Whether it stands for a library's kernel, whose settings every context's function inherits.
    pub(crate) for_all_contexts: bool,
}

/// What a program can set on a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Knob {
    MaxDynamicShared,
    /// Whether clusters may be larger than every GPU allows.
    LargeClusters,
    ClusterWidth,
    ClusterHeight,
    ClusterDepth,
    /// This and the next are hints, which are only remembered.
    Carveout,
    ClusterPolicy,
}

/// Each is one more than its value, or 0 until it is set.
#[derive(Default)]
pub struct Knobs([AtomicU64; Knob::ClusterPolicy as usize + 1]);

impl Knobs {
    pub fn for_each_kernel(image: &Image) -> Arc<[Knobs]> {
        image.kernel_names().map(|_| Knobs::default()).collect()
    }

    fn get(&self, knob: Knob) -> Option<u32> {
        self.0[knob as usize].load(Relaxed).checked_sub(1).map(|value| value as u32)
    }
}

pub struct FunctionState {
    id: FunctionId,
    linked: OnceLock<Result<Arc<Executable>>>,
    knobs: Knobs,
}

impl FunctionState {
    pub fn new(id: FunctionId) -> Self {
        Self { id, linked: OnceLock::new(), knobs: Knobs::default() }
    }

    pub fn reset(&self) {
        self.knobs.0.iter().for_each(|knob| knob.store(0, Relaxed));
    }
}

/// Bytes of each kind of memory that a kernel needs, and its size.
#[derive(Clone, Copy, Debug)]
pub struct Resources {
    pub shared: u64,
    pub local: u64,
    pub constant: u64,
    /// Whether recursion or `alloca` may need more local memory.
    pub open_stack: bool,
}

impl Resources {
    pub(crate) fn of(kernel: &Kernel) -> Self {
        let Kernel { local_size: local, const_size: constant, open_stack, .. } = *kernel;
        let shared = kernel.static_shared.saturating_sub(kernel.entry.reserved_shared.into());
        Self { shared, local, constant, open_stack }
    }
}

impl Function {
    fn state(&self) -> &FunctionState {
        &self.module.functions[self.index]
    }

    fn code(&self) -> &softwarp_ir::Function {
        &self.module.image.code.functions[self.state().id]
    }

    pub fn module(&self) -> &Arc<Module> {
        &self.module
    }

    /// Its place among the module's kernels.
    pub fn index(&self) -> usize {
        self.index
    }

    pub fn is_linked(&self) -> bool {
        self.state().linked.get().is_some()
    }

    pub fn name(&self) -> &str {
        &self.code().name
    }

    pub fn entry(&self) -> &Entry {
        self.code().entry.as_ref().expect("a module lists only entries")
    }

    /// The bytes that the declared parameters take.
    pub fn params_size(&self) -> Option<usize> {
        self.entry().params.is_some().then(|| self.entry().declared_size() as usize)
    }

    pub(crate) fn executable(&self) -> Result<&Arc<Executable>> {
        let state = self.state();
        state.linked.get_or_init(|| sheltered(|| self.module.link(state.id))).as_ref().map_err(Error::clone)
    }

    pub fn resources(&self) -> Result<Resources> {
        Ok(Resources::of(&self.executable()?.kernel))
    }

    /// The most threads that a block may have.
    pub fn max_threads(&self) -> u32 {
        let entry = self.entry();
        let required = entry.block_shape.map(|shape| shape.into_iter().fold(1, u32::saturating_mul));
        let declared = [entry.max_threads, required].into_iter().flatten();
        let most = declared.fold(Profile::MAX_THREADS_PER_BLOCK, u32::min);
        let mut sizes = std::iter::successors(Some(most), |threads| Some(threads.checked_sub(1)? / 32 * 32));
        sizes.find(|&threads| self.module.profile.occupancy(threads, 0, entry.registers) > 0).unwrap_or(0)
    }

    /// The most dynamic shared memory that the kernel can opt in to.
    pub fn largest_dynamic_shared(&self) -> Result<u32> {
        self.left_of(self.module.profile.max_shared_per_block)
    }

    /// The most dynamic shared memory that a launch may have. A listing cannot opt in, so it need not.
    pub fn max_dynamic_shared(&self) -> Result<u32> {
        match self.knob(Knob::MaxDynamicShared) {
            None if self.entry().params.is_none() => self.largest_dynamic_shared(),
            None => self.left_of(Profile::SHARED_PER_BLOCK),
            Some(bytes) => Ok(bytes),
        }
    }

    fn left_of(&self, shared: u32) -> Result<u32> {
        Ok(u64::from(shared).saturating_sub(self.resources()?.shared) as u32)
    }

    pub fn set_max_dynamic_shared(&self, bytes: u32) -> Result<()> {
        let largest = self.largest_dynamic_shared()?;
        if bytes > largest {
            let (name, profile) = (self.name(), self.module.profile);
            let limit = format!("kernel `{name}` can have {largest} on {profile}");
            return Err(Error::invalid(format!(
                "{bytes} bytes of dynamic shared memory is too much: {limit}"
            )));
        }
        self.set_knob(Knob::MaxDynamicShared, bytes);
        Ok(())
    }

    fn knobs(&self) -> &Knobs {
        if self.for_all_contexts { &self.module.inherited[self.index] } else { &self.state().knobs }
    }

    pub fn knob(&self, knob: Knob) -> Option<u32> {
        self.knobs().get(knob).or_else(|| self.module.inherited[self.index].get(knob))
    }

    /// Any value is safe, because each launch is checked.
    pub fn set_knob(&self, knob: Knob, value: u32) {
        self.knobs().0[knob as usize].store(u64::from(value) + 1, Relaxed);
    }

    /// The most blocks that a cluster may have.
    pub fn max_cluster(&self) -> u32 {
        let large = self.knob(Knob::LargeClusters).is_some_and(|allowed| allowed != 0);
        if large { Profile::MAX_CLUSTER } else { Profile::PORTABLE_CLUSTER }
    }

    /// The only shape of cluster allowed, as the code or else the program says.
    pub fn required_cluster(&self) -> Option<[u32; 3]> {
        let sizes = [Knob::ClusterWidth, Knob::ClusterHeight, Knob::ClusterDepth];
        let set = || Some(sizes.map(|knob| self.knob(knob).unwrap_or(0))).filter(|&set| set != [0; 3]);
        self.entry().cluster_shape.or_else(set)
    }

    /// How many such blocks a multiprocessor holds at once. The scheduler keeps this promise.
    pub fn occupancy(&self, threads: u32, dynamic_shared: u64) -> Result<u32> {
        let kernel = &self.executable()?.kernel;
        let shared = Resources::of(kernel).shared.saturating_add(dynamic_shared);
        let blocks = self.module.profile.occupancy(threads, shared, kernel.entry.registers);
        let seated = kernel.reads(Special::Seat);
        Ok(if seated { blocks.min(Special::SEATS / Profile::MULTIPROCESSORS) } else { blocks })
    }

    /// The same, but 0 if a launch would be refused.
    pub fn launchable_blocks(&self, threads: u32, dynamic_shared: u64) -> Result<u32> {
        let fits = threads <= self.max_threads() && dynamic_shared <= self.max_dynamic_shared()?.into();
        if fits { self.occupancy(threads, dynamic_shared) } else { Ok(0) }
    }

    /// The largest block within `limit` that fills a multiprocessor best, and how many of it that holds.
    pub fn best_block(&self, limit: u32, dynamic_shared: impl Fn(u32) -> u64) -> Result<(u32, u32)> {
        let (limit, mut best) = (limit.min(self.max_threads()), (0, 0));
        for threads in (1..=limit.div_ceil(32)).rev().map(|warps| limit.min(32 * warps)) {
            let blocks = self.launchable_blocks(threads, dynamic_shared(threads))?;
            if threads * blocks > best.0 * best.1 {
                best = (threads, blocks);
            }
        }
        Ok(best)
    }

    /// The most dynamic shared memory with which a multiprocessor still holds `blocks`, if it ever does.
    pub fn shared_left(&self, blocks: u32, threads: u32) -> Result<Option<u64>> {
        let mut bytes = 0;
        for bit in (0..20).rev() {
            if self.launchable_blocks(threads, bytes | 1 << bit)? >= blocks {
                bytes |= 1 << bit;
            }
        }
        Ok((self.launchable_blocks(threads, bytes)? >= blocks).then_some(bytes))
    }
}
