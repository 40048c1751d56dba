//! Copies the memory just before a launch, and writes the file then or when the launch faults.

use std::fs::Permissions;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use softwarp_machine::Launch;
use softwarp_source::names::{demangled, is_like};
use zip::write::{SimpleFileOptions, ZipWriter};

use super::Launches;
use super::format::{self, CODE, MANIFEST, Manifest, ModuleData, PARAMS, VERSION, memory_entry};
use crate::{Console, Context, Function, Rights, Settings, Stream, lock};

const NAME_LIMIT: usize = 80;

/// What a device is to capture.
pub struct Captures {
    folder: PathBuf,
    kernel: Option<String>,
    launches: Launches,
    console: Arc<dyn Console>,
    /// Each kernel's launches so far.
    counts: Mutex<FxHashMap<String, u64>>,
}

/// A launch that is to be written if it faults.
pub struct Pending {
    captures: Arc<Captures>,
    /// There from the launch's start until it is written.
    contents: Mutex<Option<Contents>>,
}

struct Contents {
    stem: String,
    manifest: Manifest,
    code: Arc<[u8]>,
    params: Vec<u8>,
    memory: Vec<Vec<u8>>,
}

impl Captures {
    pub fn new(settings: &Settings, console: Arc<dyn Console>) -> Option<Arc<Self>> {
        let (kernel, launches) = (settings.capture_kernel.clone(), settings.capture_launches.clone());
        Some(Arc::new(Self {
            folder: settings.capture.clone()?,
            kernel,
            launches,
            console,
            counts: Mutex::default(),
        }))
    }

    /// Queues the copying of memory, if the launch that comes next in the stream is wanted.
    pub fn prepare(
        self: &Arc<Self>,
        context: &Context,
        stream: &Stream,
        function: &Function,
        launch: &Launch,
    ) -> Option<Arc<Pending>> {
        let (symbol, name, module) = (function.name(), demangled(function.name()), function.module());
        let names = [symbol, &name, name.split('<').next().unwrap_or(&name)];
        if self.kernel.as_ref().is_some_and(|pattern| !names.iter().any(|name| is_like(pattern, name))) {
            return None;
        }
        let number = *lock(&self.counts).entry(symbol.into()).and_modify(|count| *count += 1).or_insert(1);
        let is_chosen = self.launches.has(number);
        let code = module.image.bytes.clone().filter(|_| is_chosen || self.launches.faulting)?;
        let plain =
            names[2].chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).take(NAME_LIMIT);
        let stem = format!("{}-{number}", plain.collect::<String>());
        let mut manifest = Manifest {
            version: VERSION,
            device: module.profile.to_string(),
            kernel: symbol.into(),
            grid: launch.shape.grid,
            block: launch.shape.block,
            cluster: launch.shape.cluster,
            dynamic_shared: launch.shape.dynamic_shared,
            cooperative: launch.grid_workspace != 0,
            stack_limit: launch.stack_limit,
            number: launch.number,
            arena: 0..0,
            module: ModuleData {
                address: launch.module_base,
                spaced: module.is_spaced(),
                offsets: module.offsets(),
            },
            heap: format::Heap { size: 0, address: None, blocks: Vec::new() },
            memory: Vec::new(),
        };
        let pending = Arc::new(Pending { captures: self.clone(), contents: Mutex::default() });
        let (own, heap, params) = (pending.clone(), context.heap(), launch.params.clone());
        context.queue(stream, move |device| {
            let state = heap.state();
            manifest.heap = format::Heap { size: state.size, address: state.address, blocks: state.blocks };
            let mut memory = Vec::new();
            for region in device.regions().into_iter().filter(|region| region.rights != Rights::None) {
                let (address, size, mut bytes) = (region.address, region.size, vec![0; region.size as usize]);
                // It fails only if the program has just freed it.
                if device.arena.read(address, &mut bytes) {
                    let (kind, writable) = (region.kind.into(), region.rights == Rights::ReadWrite);
                    manifest.memory.push(format::Region { address, size, kind, writable });
                    memory.push(bytes);
                }
            }
            manifest.arena = device.arena.base()..device.arena.end();
            *lock(&own.contents) = Some(Contents { stem, manifest, code, params, memory });
            if is_chosen {
                own.write();
            }
        });
        Some(pending)
    }

    /// The file appears whole, under a name that no other has.
    fn write(&self, contents: &Contents) -> io::Result<PathBuf> {
        std::fs::create_dir_all(&self.folder)?;
        let mut draft =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(&self.folder)?;
        contents.archive(&mut draft)?;
        draft.as_file().sync_all()?;
        let mut path = self.folder.join(format!("{}.capture", contents.stem));
        for attempt in 2.. {
            match draft.persist_noclobber(&path) {
                Ok(_) => break,
                Err(taken) if taken.error.kind() == io::ErrorKind::AlreadyExists => draft = taken.file,
                Err(failure) => return Err(failure.error),
            }
            path = self.folder.join(format!("{}.{attempt}.capture", contents.stem));
        }
        Ok(path)
    }
}

impl Contents {
    fn archive(&self, file: impl Write + io::Seek) -> io::Result<()> {
        let (mut archive, manifest) =
            (ZipWriter::new(BufWriter::new(file)), serde_json::to_vec_pretty(&self.manifest)?);
        let fixed = [(MANIFEST, &manifest[..]), (CODE, &self.code), (PARAMS, &self.params)]
            .map(|(name, bytes)| (name.into(), bytes));
        let memory = self
            .manifest
            .memory
            .iter()
            .zip(&self.memory)
            .map(|(it, bytes)| (memory_entry(it.address), &bytes[..]));
        for (name, bytes) in fixed.into_iter().chain(memory) {
            let options =
                SimpleFileOptions::default().compression_level(Some(1)).large_file(bytes.len() > 1 << 31);
            archive.start_file(name, options)?;
            archive.write_all(bytes)?;
        }
        archive.finish()?.flush()
    }
}

impl Pending {
    /// Unless it has been written already.
    pub fn write(&self) {
        let Some(contents) = lock(&self.contents).take() else { return };
        self.captures.console.notice(&match self.captures.write(&contents) {
            Ok(path) => format!("captured a launch in {}", path.display()),
            Err(error) => format!("cannot write a capture in {}: {error}", self.captures.folder.display()),
        });
    }
}
