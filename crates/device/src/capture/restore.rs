//! Reads a capture, and puts its memory back at the same addresses.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use softwarp_check::Owner;
use softwarp_ir::address::PARAM_LIMIT;
use softwarp_sass::cubin::MAX_BYTES;
use zip::ZipArchive;

use super::format::{CODE, MANIFEST, Manifest, PARAMS, Region, VERSION, memory_entry};
use crate::function::Knobs;
use crate::memory::{Allocation, HeapState, Memory, PlacedPages};
use crate::{
    Context, Error, ErrorKind, Image, KernelCall, Knob, LaunchShape, Limit, MemoryKind, Module, Profile,
    Result, Rights, Settings, lock,
};

const MANIFEST_LIMIT: usize = 256 << 20;
const PIECE: usize = 1 << 20;

type Archive = ZipArchive<BufReader<File>>;

pub struct Capture {
    archive: Mutex<Archive>,
    manifest: Manifest,
}

/// A launch that is ready to run again. Its memory lasts as long as this does.
pub struct Replay {
    pub call: KernelCall,
    allocations: Vec<Allocation>,
    _pages: PlacedPages,
}

fn damaged(cause: impl Display) -> Error {
    Error::new(ErrorKind::InvalidImage, format!("the capture is cut short or damaged: {cause}"))
}

fn read_entry(archive: &mut Archive, name: &str, limit: usize) -> Result<Vec<u8>> {
    let (entry, mut bytes) =
        (archive.by_name(name).map_err(|error| damaged(format!("`{name}`: {error}")))?, Vec::new());
    entry
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| damaged(format!("`{name}`: {error}")))?;
    if bytes.len() > limit { Err(damaged(format!("`{name}` has over {limit} bytes"))) } else { Ok(bytes) }
}

impl Capture {
    /// Whether a file starts as a capture does.
    pub fn is_start(bytes: &[u8]) -> bool {
        bytes.starts_with(b"PK\x03\x04")
    }

    pub fn open(path: &Path) -> Result<Capture> {
        let mut archive =
            ZipArchive::new(BufReader::new(File::open(path).map_err(damaged)?)).map_err(damaged)?;
        if archive.index_for_name(MANIFEST).is_none() {
            let error = Error::new(
                ErrorKind::InvalidImage,
                format!("this is a ZIP archive with no `{MANIFEST}`, so it is no capture or a damaged one"),
            );
            return Err(error.with_help("if it holds code or arrays, unpack it first"));
        }
        let manifest: serde_json::Value =
            serde_json::from_slice(&read_entry(&mut archive, MANIFEST, MANIFEST_LIMIT)?).map_err(damaged)?;
        if let Some(version) = manifest["version"].as_u64().filter(|&version| version > VERSION.into()) {
            let message =
                format!("the capture has version {version}, and this Softwarp reads up to {VERSION}");
            return Err(Error::new(ErrorKind::Unsupported, message).with_help("update Softwarp"));
        }
        Ok(Capture {
            manifest: serde_json::from_value(manifest).map_err(damaged)?,
            archive: Mutex::new(archive),
        })
    }

    pub fn code(&self) -> Result<Vec<u8>> {
        read_entry(&mut lock(&self.archive), CODE, MAX_BYTES)
    }

    /// Makes the settings those of a device that can replay it.
    pub fn adapt(&self, settings: &mut Settings) -> Result<()> {
        let Manifest { device, arena, .. } = &self.manifest;
        settings.profile =
            Profile::named(device).ok_or_else(|| damaged(format!("`{device}` is no device")))?;
        (settings.arena_base, settings.strict) = (Some(arena.start), false);
        Ok(())
    }

    /// The context is new, on a device with [adapted](Self::adapt) settings, and `image` is of [the code](Self::code).
    pub fn restore(&self, context: &Context, image: Image) -> Result<Replay> {
        let (manifest, memory) = (&self.manifest, &context.device().memory);
        if !manifest
            .memory
            .windows(2)
            .all(|pair| pair[0].address.checked_add(pair[0].size).is_some_and(|end| end <= pair[1].address))
        {
            return Err(damaged("its regions of memory overlap"));
        }
        memory.arena.grow_to(manifest.arena.end).map_err(|error| {
            Error::new(ErrorKind::OutOfMemory, format!("the capture's memory does not fit: {error}"))
        })?;
        let mut replay = Replay {
            call: self.call(context, image)?,
            allocations: Vec::new(),
            _pages: PlacedPages::default(),
        };
        for &region @ Region { address, size, kind, writable } in &manifest.memory {
            if manifest.heap.address == Some(address) {
                self.restore_heap(context, memory.allocate_at(address, size, MemoryKind::Runtime)?)?;
            } else if !memory.arena.spans(address) {
                let rights = if writable { Rights::ReadWrite } else { Rights::Read };
                replay
                    .allocations
                    .push(replay._pages.place(memory, address, size, rights, || self.fill(memory, region))?);
                continue;
            } else if address != manifest.module.address {
                replay.allocations.push(memory.allocate_at(address, size, kind.into())?);
            }
            self.fill(memory, region)?;
        }
        Ok(replay)
    }

    /// Loads the module and sets the context's limits.
    fn call(&self, context: &Context, image: Image) -> Result<KernelCall> {
        let (Manifest { module: data, heap, .. }, device) = (&self.manifest, context.device());
        let Manifest { grid, block, cluster, dynamic_shared, cooperative, .. } = self.manifest;
        context.set_limit(Limit::Stack, self.manifest.stack_limit.into())?;
        context.set_limit(Limit::Heap, heap.size)?;
        context.number_next_launch(self.manifest.number);
        let (knobs, place) = (Knobs::for_each_kernel(&image), |size, _| {
            device.memory.allocate_at(data.address, size, MemoryKind::Module)
        });
        let module = Module::placed(Arc::new(image), knobs, device.profile, data.spaced, place)?;
        if module.offsets() != data.offsets {
            return Err(damaged("its variables are not where its code has them"));
        }
        let function = module.function(&self.manifest.kernel)?;
        function.set_max_dynamic_shared(function.largest_dynamic_shared()?)?;
        function.set_knob(Knob::LargeClusters, 1);
        let params = read_entry(&mut lock(&self.archive), PARAMS, PARAM_LIMIT as usize)?;
        Ok(KernelCall {
            function,
            shape: LaunchShape { grid, block, dynamic_shared, cluster, cooperative },
            params,
        })
    }

    fn restore_heap(&self, context: &Context, area: Allocation) -> Result<()> {
        let (heap, saved) = (context.heap(), &self.manifest.heap);
        heap.adopt(area);
        if !heap.restore(&HeapState {
            size: saved.size,
            address: saved.address,
            blocks: saved.blocks.clone(),
        }) {
            return Err(damaged("the blocks of its heap overlap"));
        }
        if let Some(checker) = &context.device().checker {
            let owner = || Owner::Allocation(softwarp_check::Memory::Mapped);
            saved.blocks.iter().for_each(|block| checker.allocated(block.clone(), owner(), None));
        }
        Ok(())
    }

    fn fill(&self, memory: &Memory, Region { address, size, .. }: Region) -> Result<()> {
        let (mut archive, name, mut piece) = (lock(&self.archive), memory_entry(address), Vec::new());
        let broken = |error: &dyn Display| damaged(format!("`{name}`: {error}"));
        let mut entry = archive.by_name(&name).map_err(|error| broken(&error))?;
        // The read that finds the end is the one that compares the checksum.
        let mut filled = 0;
        while entry.by_ref().take(PIECE as u64).read_to_end(&mut piece).map_err(|error| broken(&error))? != 0
        {
            if piece.len() as u64 > size - filled || !memory.arena.write(address + filled, &piece) {
                return Err(broken(&"it does not fit its place"));
            }
            filled += piece.drain(..).len() as u64;
        }
        memory.note_written(address, filled, None);
        if filled == size { Ok(()) } else { Err(broken(&format!("it has {filled} bytes of {size}"))) }
    }
}

impl Replay {
    /// The captured allocations, and the module's variables.
    pub fn regions(&self) -> Vec<Range<u64>> {
        let module = &self.call.function.module;
        let variables = module.offsets().into_keys().filter_map(|name| module.variable(&name).ok());
        let allocations =
            self.allocations.iter().map(|allocation| (allocation.address(), allocation.region.size));
        allocations.chain(variables).map(|(address, size)| address..address + size).collect()
    }
}
