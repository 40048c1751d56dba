//! One launch, as the words of `softwarp run` describe it.

use std::path::PathBuf;
use std::sync::Arc;

use clap::ArgMatches;
use softwarp_device::{Context, Error, Function, KernelCall, LaunchShape, Module, Replay, Result, Selection};
use softwarp_source::names::demangled;

use crate::argument::{self, Buffer};
use crate::captured;
use crate::report::file_error;
use crate::source::Source;
use crate::terminal::Terminal;

/// The most kernel names that a message lists.
const LISTED_KERNELS: usize = 12;

/// What a launch left.
pub struct Outcome {
    pub kernel: String,
    /// Each with whether it changed.
    pub buffers: Vec<(Buffer, bool)>,
    /// The places among those of the buffers to be saved.
    saves: Vec<(usize, PathBuf)>,
}

impl Outcome {
    pub fn save(&self) -> Result<()> {
        self.saves.iter().try_for_each(|(index, path)| {
            self.buffers[*index].0.array.save(path).map_err(|error| file_error("write", path, error))
        })
    }

    pub fn changed(&self) -> Vec<&Buffer> {
        self.buffers.iter().filter_map(|(buffer, changed)| changed.then_some(buffer)).collect()
    }
}

/// A launch whose code and arguments are on the device.
pub struct Prepared {
    pub call: KernelCall,
    pub buffers: Vec<Buffer>,
    saves: Vec<(usize, PathBuf)>,
    /// It owns the memory of a captured launch.
    pub replay: Option<Replay>,
}

impl Prepared {
    pub fn new(words: &ArgMatches, source: &Source, context: &Context) -> Result<Prepared> {
        let kernel = words.get_one("kernel").map(String::as_str);
        let image = source.read(&Selection { kernel, ..context.device().selection() })?;
        let (call, buffers, replay) = match &source.capture {
            Some(capture) => {
                let replay = capture.restore(context, image)?;
                (replay.call.clone(), captured::buffers(context, &replay)?, Some(replay))
            }
            None => {
                let (call, buffers) =
                    call(words, context, choose_kernel(&context.load(image)?, words.get_one("kernel"))?)?;
                (call, buffers, None)
            }
        };
        let saves = words.get_many::<(usize, PathBuf)>("save").unwrap_or_default();
        let saves = saves
            .map(|(index, path)| Ok((buffer_of(&buffers, *index)?, path.clone())))
            .collect::<Result<_>>()?;
        Ok(Prepared { call, buffers, saves, replay })
    }

    pub fn run(self, context: &Context, terminal: &Terminal) -> Result<Outcome> {
        let Prepared { call: KernelCall { function, shape, params }, buffers, saves, replay } = self;
        context.launch(context.default_stream(), &function, shape, params)?;
        terminal.wait(context, function.name())?;
        let buffers: Vec<_> =
            buffers.into_iter().map(|buffer| fetch(context, buffer)).collect::<Result<_>>()?;
        // The leak checker would blame the kernel for them.
        buffers
            .iter()
            .filter(|_| replay.is_none())
            .try_for_each(|(buffer, _)| context.free(buffer.address))?;
        Ok(Outcome { kernel: function.name().into(), buffers, saves })
    }
}

fn call(words: &ArgMatches, context: &Context, function: Function) -> Result<(KernelCall, Vec<Buffer>)> {
    function.set_max_dynamic_shared(function.largest_dynamic_shared()?)?;
    let arguments: Vec<&str> = words.get_many("arguments").unwrap_or_default().map(String::as_str).collect();
    let (params, buffers) = argument::prepare(context, &function, &arguments)?;
    let size = |flag, declared: Option<[u32; 3]>| words.get_one(flag).copied().or(declared).unwrap_or([1; 3]);
    let (grid, block) =
        (size("grid", function.entry().cluster_shape), size("block", function.entry().block_shape));
    let shape = LaunchShape::new(grid, block, words.get_one("shared").copied().unwrap_or(0));
    Ok((KernelCall { function, shape, params }, buffers))
}

fn choose_kernel(module: &Arc<Module>, wanted: Option<&String>) -> Result<Function> {
    let names: Vec<&str> = module.image().kernel_names().collect();
    // A kernel is shown by its name in the source, where that is enough to choose it.
    let shown = |&symbol: &&str| {
        Some(demangled(symbol)).filter(|name| symbol_of(name, &names).is_some()).unwrap_or(symbol.into())
    };
    let list = |some: &[&str]| {
        let first = some.iter().take(LISTED_KERNELS).map(shown).collect::<Vec<_>>().join(", ");
        match some.len().saturating_sub(LISTED_KERNELS) {
            0 => first,
            rest => format!("{first} and {rest} more"),
        }
    };
    match (wanted, &names[..]) {
        (_, []) => Err(Error::invalid("the file has no kernel")
            .with_help("only an `.entry`, which is a `__global__` function in CUDA C++, can be launched")),
        (None, [only]) => module.function(only),
        (None, _) => {
            Err(Error::invalid(format!("the file has {} kernels; choose one with --kernel", names.len()))
                .with_help(format!("they are {}", list(&names))))
        }
        (Some(wanted), _) if let Some(symbol) = symbol_of(wanted, &names) => module.function(symbol),
        (Some(wanted), _) => module.function(wanted).map_err(|error| {
            // C++ names are mangled, so the name in the source is usually a part of the real one.
            let is_near = |name: &&str| name.to_lowercase().contains(&wanted.to_lowercase());
            match &names.iter().copied().filter(is_near).collect::<Vec<_>>()[..] {
                [] => error.with_help(format!("it has {}", list(&names))),
                near => error.with_help(format!("did you mean {}?", list(near))),
            }
        }),
    }
}

/// The one C++ kernel that has this name in its source, unless some symbol is just that.
fn symbol_of<'a>(name: &str, symbols: &[&'a str]) -> Option<&'a str> {
    if symbols.contains(&name) {
        return None;
    }
    let mut named = symbols.iter().copied().filter(|symbol| demangled(symbol) == name);
    named.next().filter(|_| named.next().is_none())
}

/// Which buffer `--save` means by an argument's number.
fn buffer_of(buffers: &[Buffer], argument: usize) -> Result<usize> {
    let mut found = (0..buffers.len()).filter(|&index| buffers[index].argument == Some(argument));
    let problem = match (found.next(), found.next()) {
        (Some(only), None) => return Ok(only),
        (Some(_), Some(_)) => Error::invalid("holds more than one buffer"),
        (None, _) => Error::invalid("is not a buffer").with_help("--save counts all arguments, from 0"),
    };
    Err(problem.after(format!("cannot save argument {argument}, which ")))
}

/// Copies a buffer back from the device, and says whether it changed.
fn fetch(context: &Context, mut buffer: Buffer) -> Result<(Buffer, bool)> {
    const PIECE: usize = 1 << 16;
    let (mut piece, mut changed) = (vec![0; PIECE], false);
    for (address, old) in (buffer.address..).step_by(PIECE).zip(buffer.array.bytes.chunks_mut(PIECE)) {
        let new = &mut piece[..old.len()];
        context.read(context.default_stream(), address, new)?;
        if new != old {
            old.copy_from_slice(new);
            changed = true;
        }
    }
    Ok((buffer, changed))
}
