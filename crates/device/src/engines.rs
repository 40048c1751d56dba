//! Which engine runs a launch.
//!
//! `auto` compiles a kernel once interpreting it has cost, or is about to cost, as much as compiling. So it
//! loses at most about the time of one compilation, unless a single block turns out to run for long.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::Duration;

use rustc_hash::FxHashMap;
use softwarp_check::Code;
use softwarp_interp::Interpreter;
use softwarp_ir::Kernel;
use softwarp_jit::{Cache, Compiler, Options, Specialization};
use softwarp_machine::{Engine, Shape};
use softwarp_profile::Profiler;

use crate::forecast::forecast;
use crate::schedule::sheltered;
use crate::{Console, EngineChoice, Error, ErrorKind, Id, Result, Settings, lock};

// Costs in nanoseconds.
const INTERPRETED_INSTRUCTION: u64 = 50;
const COMPILED_INSTRUCTION: u64 = 100_000;
const COMPILED_KERNEL: u64 = 5_000_000;
const LOADED_LLVM: u64 = 10_000_000;

/// A block cannot change engines. So when a grid is too small to change between blocks, a kernel whose time
/// cannot be foreseen is compiled just in case, if it has at most this many instructions.
const CHEAP_TO_COMPILE: u64 = 300;

/// The shapes of block for which a kernel gets code of their own. Further ones share looser code.
const EXACT_SHAPES: usize = 4;

/// A linked kernel, and the engines that have been made for it.
pub struct Executable {
    pub id: Id,
    pub kernel: Arc<Kernel>,
    /// There if a checker is on, and then no other engine is used.
    pub checked: Option<Arc<Code>>,
    /// There if the kernel has probes.
    pub profiler: Option<Arc<Profiler>>,
    instructions: u64,
    interpreter: OnceLock<Arc<dyn Engine>>,
    variants: Mutex<FxHashMap<Specialization, Arc<Variant>>>,
}

/// A kernel in one shape of block, or one kind of shape.
pub struct Variant {
    specialization: Specialization,
    compiled: OnceLock<Result<Arc<dyn Engine>>>,
    /// Nanoseconds that it has spent in the interpreter.
    interpreted: AtomicU64,
    /// Nanoseconds that a cluster last took; 0 until one has run.
    pace: AtomicU64,
    /// Nanoseconds that a cluster of the latest launch should take to interpret, and whether that is a guess.
    foreseen: AtomicU64,
    guessed: AtomicBool,
}

impl Executable {
    pub fn new(
        kernel: Arc<Kernel>,
        checked: Option<Arc<Code>>,
        profiler: Option<Arc<Profiler>>,
    ) -> Arc<Self> {
        let (instructions, interpreter, variants) =
            (kernel.instruction_count() as u64, OnceLock::new(), Mutex::default());
        Arc::new(Self { id: Id::fresh(), kernel, checked, profiler, instructions, interpreter, variants })
    }

    pub fn variant(&self, shape: &Shape) -> Arc<Variant> {
        let (mut variants, exact) = (lock(&self.variants), Specialization::exact(shape));
        let fits = variants.len() < EXACT_SHAPES || variants.contains_key(&exact);
        let specialization = if fits { exact } else { Specialization::loose(shape) };
        let new = || {
            let (compiled, interpreted, pace, foreseen, guessed) = Default::default();
            Arc::new(Variant { specialization, compiled, interpreted, pace, foreseen, guessed })
        };
        variants.entry(specialization).or_insert_with(new).clone()
    }

    pub fn interpreter(&self) -> &Arc<dyn Engine> {
        self.interpreter.get_or_init(|| Arc::new(Interpreter::new(&self.kernel)))
    }
}

impl Variant {
    pub fn pace(&self) -> Option<Duration> {
        Some(Duration::from_nanos(self.pace.load(Relaxed))).filter(|pace| !pace.is_zero())
    }

    /// Notes a turn that finished `clusters` in `time`.
    pub fn account(&self, clusters: u64, time: Duration) {
        let time = time.as_nanos() as u64;
        if self.compiled.get().is_none() {
            self.interpreted.fetch_add(time, Relaxed);
        }
        if let Some(pace) = time.checked_div(clusters) {
            self.pace.store(pace.max(1), Relaxed);
        }
    }
}

/// What kernels are compiled with.
pub struct CompilerFacts {
    pub llvm: Option<PathBuf>,
    pub vector_units: &'static str,
    pub cache: Option<PathBuf>,
}

pub struct Engines {
    choice: EngineChoice,
    threads: u64,
    options: Options,
    compiler: OnceLock<Result<Arc<Compiler>>>,
    pub console: Arc<dyn Console>,
    fell_back: Once,
}

impl Engines {
    /// Loads LLVM now if a setting asks something of it, so that a bad value is an error from the start.
    pub fn new(settings: &Settings, threads: usize, console: Arc<dyn Console>) -> Result<Self> {
        let Settings { engine: choice, llvm, cpu, dump, .. } = settings.clone();
        let asks = llvm.is_some() || cpu.is_some() || dump.is_some();
        let options = Options { llvm, cpu, dump, cache: Cache::from_environment() };
        let (compiler, fell_back) = (OnceLock::new(), Once::new());
        let engines = Self { choice, threads: threads as u64, options, compiler, console, fell_back };
        if choice != EngineChoice::Interpreter && asks {
            engines.compiler()?;
        }
        Ok(engines)
    }

    pub fn facts(&self) -> Result<CompilerFacts> {
        let (compiler, cache) =
            (self.compiler()?, self.options.cache.as_ref().map(|cache| cache.folder().into()));
        Ok(CompilerFacts { llvm: compiler.llvm_file(), vector_units: compiler.vector_units(), cache })
    }

    /// Looks at a launch's arguments, before the first [`choose`](Self::choose) for it.
    pub fn foresee(&self, executable: &Executable, variant: &Variant, shape: &Shape, params: &[u8]) {
        if self.choice != EngineChoice::Auto || variant.compiled.get().is_some() {
            return;
        }
        let warps = shape.warps_per_block() as u64 * u64::from(shape.blocks_per_cluster());
        let per_instruction = warps * INTERPRETED_INSTRUCTION;
        let enough =
            self.compile_time(executable) / per_instruction / shape.clusters().div_ceil(self.threads);
        let found = forecast(&executable.kernel, shape, params, enough);
        variant.foreseen.store(found.instructions * per_instruction, Relaxed);
        variant.guessed.store(!found.certain, Relaxed);
    }

    /// The engine for the next of the `clusters_left` clusters of a launch. It may compile.
    pub fn choose<'a>(
        &self,
        executable: &'a Executable,
        variant: &'a Variant,
        shape: &Shape,
        clusters_left: u64,
    ) -> Result<&'a Arc<dyn Engine>> {
        let wanted = match self.choice {
            EngineChoice::Interpreter => false,
            EngineChoice::Jit => true,
            EngineChoice::Auto => {
                variant.compiled.get().is_some() || self.repays(executable, variant, shape, clusters_left)
            }
        };
        if wanted {
            match variant.compiled.get_or_init(|| self.compile(&executable.kernel, variant, shape)) {
                Ok(engine) => return Ok(engine),
                Err(error) if self.choice == EngineChoice::Jit => return Err(error.clone()),
                Err(error) => self.fell_back.call_once(|| {
                    self.console
                        .notice(&format!("interpreting, which is much slower than compiling: {error}"))
                }),
            }
        }
        Ok(executable.interpreter())
    }

    fn repays(&self, executable: &Executable, variant: &Variant, shape: &Shape, clusters_left: u64) -> bool {
        let cheap = executable.instructions <= CHEAP_TO_COMPILE;
        if cheap && variant.guessed.load(Relaxed) && shape.clusters() <= self.threads {
            return true;
        }
        let pace = variant.pace.load(Relaxed).max(variant.foreseen.load(Relaxed));
        let ahead = pace.saturating_mul(clusters_left.div_ceil(self.threads));
        variant.interpreted.load(Relaxed).saturating_add(ahead) > self.compile_time(executable)
    }

    fn compile_time(&self, executable: &Executable) -> u64 {
        let loading = if self.compiler.get().is_none() { LOADED_LLVM } else { 0 };
        loading + COMPILED_KERNEL + executable.instructions * COMPILED_INSTRUCTION
    }

    fn compiler(&self) -> Result<&Arc<Compiler>> {
        let load = || Compiler::load(&self.options).map_err(|error| self.error(error));
        self.compiler.get_or_init(|| sheltered(load)).as_ref().map_err(Error::clone)
    }

    fn compile(&self, kernel: &Kernel, variant: &Variant, shape: &Shape) -> Result<Arc<dyn Engine>> {
        let compiler = self.compiler()?;
        let compiled = sheltered(|| compiler.compile(kernel, variant.specialization, shape));
        Ok(Arc::new(compiled.map_err(|error| self.error(error))?))
    }

    fn error(&self, error: softwarp_jit::Error) -> Error {
        let kind = match error {
            softwarp_jit::Error::NoLlvm(_) if self.options.llvm.is_none() => ErrorKind::Unsupported,
            softwarp_jit::Error::NoLlvm(_) | softwarp_jit::Error::BadOption(_) => ErrorKind::Setting,
            softwarp_jit::Error::Bug(_) => ErrorKind::Bug,
        };
        Error::new(kind, error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Image, Selection};

    impl Console for Mutex<Vec<String>> {
        fn print(&self, _: &[u8]) {}

        fn notice(&self, text: &str) {
            lock(self).push(text.into());
        }
    }

    fn executable(body: &str) -> Arc<Executable> {
        let text =
            format!(".version 7.0\n.target sm_80\n.address_size 64\n.entry k(.param .u32 n) {{ {body} }}");
        let selection = Selection::default();
        let image = Image::read(text.as_bytes(), &selection).unwrap();
        Executable::new(Arc::new(image.link(image.code.entries().next().unwrap().0).unwrap()), None, None)
    }

    fn shape(blocks: u32) -> Shape {
        Shape { grid: [blocks, 1, 1], block: [32, 1, 1], cluster: None, dynamic_shared: 0 }
    }

    fn compiles(engines: &Engines, executable: &Executable, blocks: u32) -> Result<bool> {
        compiles_with(engines, executable, blocks, 0)
    }

    fn compiles_with(engines: &Engines, executable: &Executable, blocks: u32, n: u32) -> Result<bool> {
        let variant = executable.variant(&shape(blocks));
        engines.foresee(executable, &variant, &shape(blocks), &n.to_le_bytes());
        let engine = engines.choose(executable, &variant, &shape(blocks), blocks.into())?;
        Ok(!Arc::ptr_eq(engine, executable.interpreter()))
    }

    #[test]
    fn auto_compiles_once_that_repays() {
        let engines = Engines::new(&Settings::default(), 1, Arc::new(Mutex::default())).unwrap();
        let polling = ".reg .u32 a; .reg .pred p; L: ld.global.u32 a, [0]; setp.eq.u32 p, a, 0; @p bra L;";
        let [growing, repeated, looping] = ["ret;", "ret;", polling].map(executable);
        assert_eq!([1, 1 << 30, 1].map(|n| compiles(&engines, &growing, n).unwrap()), [false, true, true]);
        assert_eq!([10, 1].map(|n| compiles(&engines, &looping, n).unwrap()), [false, true]);
        let first_compiled = (0..10_000).position(|_| {
            repeated.variant(&shape(1)).account(1, Duration::from_micros(10));
            compiles(&engines, &repeated, 1).unwrap()
        });
        assert!(matches!(first_compiled, Some(100..)));
    }

    #[test]
    fn auto_sees_a_long_loop_in_the_arguments() {
        let engines = Engines::new(&Settings::default(), 1, Arc::new(Mutex::default())).unwrap();
        let counting = executable(
            ".reg .u32 a; .reg .pred p; ld.param.u32 a, [n]; L: sub.u32 a, a, 1; setp.ne.u32 p, a, 0; @p bra L;",
        );
        let launches = [(1, 100), (10, 100), (10, 1 << 20)];
        let compiled = launches.map(|(blocks, n)| compiles_with(&engines, &counting, blocks, n).unwrap());
        assert_eq!(compiled, [false, false, true]);
    }

    #[test]
    fn many_shapes_share_few_variants() {
        let executable = executable("ret;");
        for block in (1..=64).flat_map(|x| [[x, 1, 1], [x, 2, 1], [x, 3, 2]]) {
            executable.variant(&Shape { block, ..shape(1) });
        }
        assert_eq!(lock(&executable.variants).len(), EXACT_SHAPES + 5);
    }

    #[test]
    fn without_llvm_auto_says_so_once_and_jit_fails() {
        for (engine, expected) in [(EngineChoice::Auto, (Some(false), 1)), (EngineChoice::Jit, (None, 0))] {
            let notices = Arc::new(Mutex::default());
            let engines =
                Engines::new(&Settings { engine, ..Settings::default() }, 1, notices.clone()).unwrap();
            engines.compiler.get_or_init(|| Err(Error::new(ErrorKind::Unsupported, "no LLVM")));
            let [_, second] = [(); 2].map(|()| compiles(&engines, &executable("ret;"), 1 << 30).ok());
            assert_eq!((second, lock(&notices).len()), expected);
        }
    }
}
