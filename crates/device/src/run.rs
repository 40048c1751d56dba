//! A launch as threads see it: how to run a share of its clusters.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use softwarp_check::Watched;
use softwarp_machine::{Engine, Halt, Launch, Progress, Resident};

use crate::capture::Pending;
use crate::engines::{Engines, Executable, Variant};
use crate::memory::Allocation;
use crate::{Error, ErrorKind, FaultCause, Function, Result, lock, profiling};

/// How long a thread should go between visits to the scheduler.
pub const TURN: Duration = Duration::from_micros(250);

/// The most clusters that a thread runs without looking at the clock.
const BETWEEN_LOOKS: u64 = 64;

pub struct Run {
    pub launch: Arc<Launch>,
    pub clusters: u64,
    /// The most clusters that may have started and not ended.
    pub resident_limit: usize,
    pub needs_seats: bool,
    pub function: Function,
    pub executable: Arc<Executable>,
    pub variant: Arc<Variant>,
    /// The engine, if a checker is on.
    pub watched: Option<Arc<Watched>>,
    pub capture: Option<Arc<Pending>>,
    /// Where the kernel's profile is to be kept.
    pub profiles: Option<Arc<Path>>,
    pub engines: Arc<Engines>,
    pub _workspace: Option<Allocation>,
    /// Residents that are prepared for this launch.
    pub spares: Mutex<Vec<Spare>>,
    pub stock: Arc<Stock>,
}

/// The device's idle residents. Reusing their pages keeps a small launch cheap.
pub struct Stock {
    idle: Mutex<Vec<Spare>>,
    capacity: usize,
}

impl Stock {
    pub fn new(threads: usize) -> Arc<Self> {
        Arc::new(Self { idle: Mutex::default(), capacity: threads + 1 })
    }
}

#[derive(Default)]
pub struct Spare {
    resident: Box<Resident>,
    /// What it is prepared to run on.
    engine: Option<Arc<dyn Engine>>,
    /// The thread in whose caches its memory is.
    user: usize,
}

/// A cluster that has started.
pub struct Cluster {
    pub index: u64,
    seat: u32,
    spare: Spare,
}

pub enum Share {
    /// Run these one after another, on one seat.
    Start {
        clusters: Range<u64>,
        seat: u32,
    },
    Resume(Cluster),
}

/// What became of a share.
#[derive(Default)]
pub struct Turn {
    pub finished: u64,
    pub spinning: Option<Cluster>,
    pub unstarted: Range<u64>,
    pub seat: u32,
    pub time: Duration,
}

/// A number that no other living thread has.
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

/// Prefers one that this thread used last.
fn take_spare(spares: &Mutex<Vec<Spare>>) -> Option<Spare> {
    let (mut spares, user) = (lock(spares), this_thread());
    let index = spares.iter().rposition(|spare| spare.user == user).or(spares.len().checked_sub(1))?;
    Some(spares.swap_remove(index))
}

impl Run {
    pub fn stop(&self) {
        self.launch.stop.store(true, Relaxed);
    }

    pub fn expected_pace(&self) -> Option<Duration> {
        self.variant.pace()
    }

    pub fn take_turn(&self, share: Share) -> Result<Turn> {
        let (mut cluster, end) = match share {
            Share::Resume(cluster) => {
                let end = cluster.index + 1;
                (cluster, end)
            }
            Share::Start { clusters, seat } => {
                let mut spare = self.prepare(self.clusters - clusters.start)?;
                spare.resident.start(clusters.start..clusters.start + 1, seat);
                (Cluster { index: clusters.start, seat, spare }, clusters.end)
            }
        };
        let (began, first, seat, resident) =
            (Instant::now(), cluster.index, cluster.seat, &mut cluster.spare.resident);
        let progress = loop {
            let progress = match resident.run() {
                Ok(progress) => progress,
                Err(halt) => return self.explain(halt).map_or(Ok(Turn::default()), Err),
            };
            // Clusters may be far slower than those that the chunk's size was chosen by.
            let next = resident.current();
            if progress == Progress::Spinning || next == end || began.elapsed() > 2 * TURN {
                break progress;
            }
            resident.start(next..end.min(next + (next - first).min(BETWEEN_LOOKS)), seat);
        };
        resident.drop_unstarted();
        cluster.index = resident.current();
        let (finished, unstarted) =
            (cluster.index - first, cluster.index + u64::from(progress == Progress::Spinning)..end);
        let time = began.elapsed();
        self.variant.account(finished, time);
        let spinning = match progress {
            Progress::Spinning => Some(cluster),
            Progress::Done => {
                lock(&self.spares).push(Spare { user: this_thread(), ..cluster.spare });
                None
            }
        };
        Ok(Turn { finished, spinning, unstarted, seat, time })
    }

    fn prepare(&self, clusters_left: u64) -> Result<Spare> {
        let watched = self.watched.clone().map(|watched| watched as Arc<dyn Engine>);
        let engine = match &watched {
            Some(watched) => watched,
            None => {
                self.engines.choose(&self.executable, &self.variant, &self.launch.shape, clusters_left)?
            }
        };
        let mut spare = take_spare(&self.spares).or_else(|| take_spare(&self.stock.idle)).unwrap_or_default();
        if !spare.engine.as_ref().is_some_and(|prepared| Arc::ptr_eq(prepared, engine)) {
            if let Some(error) =
                spare.resident.prepare(&self.launch, engine).err().and_then(|e| self.explain(e))
            {
                return Err(error);
            }
            spare.engine = Some(engine.clone());
        }
        Ok(spare)
    }

    pub fn timed_out(&self, timeout: Duration, finished: u64) -> Error {
        let per_cluster = u64::from(self.launch.shape.blocks_per_cluster());
        let [done, all] = [finished, self.clusters].map(|clusters| clusters * per_cluster);
        let seconds = timeout.as_secs_f64();
        let message = format!("the launch timed out after {seconds} s, with {done} of {all} blocks done");
        self.fault(FaultCause::Timeout, message)
    }

    /// Whether the checker has found that it only repeats itself.
    pub fn is_stuck(&self) -> bool {
        self.watched.as_ref().is_some_and(|watched| watched.is_stuck())
    }

    /// For when it is stuck, and so is all else.
    pub fn deadlocked(&self) -> Error {
        self.watched.as_ref().inspect(|watched| watched.report_stuck());
        self.fault(FaultCause::Deadlock, "threads spin on memory that nothing is left to change")
    }

    fn fault(&self, cause: FaultCause, message: impl Into<String>) -> Error {
        self.capture.as_ref().inspect(|capture| capture.write());
        self.function.error(ErrorKind::Fault(cause), message)
    }

    fn explain(&self, halt: Halt) -> Option<Error> {
        self.capture.as_ref().filter(|_| matches!(halt, Halt::Fault(_))).inspect(|capture| capture.write());
        self.function.explain(&self.launch, halt)
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.watched.as_ref().inspect(|watched| watched.finish());
        let mut stock = lock(&self.stock.idle);
        let room = self.stock.capacity.saturating_sub(stock.len());
        stock.extend(lock(&self.spares).drain(..).take(room).map(|mut spare| {
            spare.resident.release();
            Spare { engine: None, ..spare }
        }));
        drop(stock);
        // The residents have handed in their counts by now.
        if let Some((profiler, folder)) = self.executable.profiler.as_ref().zip(self.profiles.as_ref())
            && let Err(error) = profiling::publish(profiler, folder, self.executable.id)
        {
            self.engines.console.notice(&format!("cannot keep a profile in {}: {error}", folder.display()));
        }
    }
}
