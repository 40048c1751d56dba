//! `softwarp inspect`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

use clap::ArgMatches;
use softwarp_device::{
    Blame, Error, ErrorKind, Image, ImageFormat, KernelSummary, Resources, Result, Selection, fatbins,
};
use softwarp_ir::Missing;
use softwarp_ir::address::Space;
use softwarp_sass::cubin::{Content, Fatbin, Member};

use crate::argument::declared_type;
use crate::command;
use crate::source::Source;
use crate::terminal::output;

/// If a file's images come to more, only those that the device takes are decoded. A library such as
/// PyTorch's has gigabytes of code, most of it for other devices.
const MAX_BYTES_TO_DECODE_ALL: u64 = 64 << 20;
/// As much as the main thread has, for linking.
const STACK_BYTES: usize = 8 << 20;

pub fn inspect(words: &ArgMatches, source: &Source) -> Result<()> {
    let settings = command::settings(words)?;
    let selection = settings.selection();
    let Some(fatbins) = fatbins(&source.bytes)? else {
        let image = source.read(&selection)?;
        let kernels: Vec<_> = image.summaries().collect::<Result<_>>()?;
        return output(|out| describe_image(out, &source.name, &image, &kernels));
    };
    let sizes = fatbins.iter().flat_map(|fatbin| &fatbin.members).map(Member::size);
    let decodes_all = sizes.fold(0, u64::saturating_add) <= MAX_BYTES_TO_DECODE_ALL;
    let report = |index: usize| {
        let number = if fatbins.len() == 1 { String::new() } else { format!(", module {}", index + 1) };
        report_fatbin(&format!("{}{number}", source.name), &fatbins[index], &selection, decodes_all)
    };
    let threads = settings.threads.or(thread::available_parallelism().ok()).map_or(1, usize::from);
    let mut total = Tally::default();
    in_order(fatbins.len(), threads, report, |index, report| {
        let ((text, tally), mut has_reader) = (report?, false);
        total.merge(tally);
        output(|out| {
            write!(out, "{}{}", if index == 0 { "" } else { "\n" }, String::from_utf8_lossy(&text))?;
            out.flush().map(|()| has_reader = true)
        })?;
        Ok(has_reader)
    })?;
    let title = format!("\n{}: all {} modules on {}", source.name, fatbins.len(), selection.profile);
    if fatbins.len() > 1 { output(|out| total.describe(out, &title)) } else { Ok(()) }
}

/// Does `count` jobs on several threads, and hands their results to `take` in order while it wants more.
fn in_order<T: Send>(
    count: usize,
    threads: usize,
    job: impl Fn(usize) -> T + Sync,
    mut take: impl FnMut(usize, T) -> Result<bool>,
) -> Result<()> {
    let (next, job) = (&AtomicUsize::new(0), &job);
    thread::scope(|scope| {
        let (sender, finished) = mpsc::channel();
        for sender in std::iter::repeat_n(sender, threads.min(count)) {
            let work = move || {
                let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                indices
                    .take_while(|&index| index < count)
                    .all(|index| sender.send((index, job(index))).is_ok())
            };
            let started = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
            started.map_err(|error| Error::invalid(format!("cannot start a thread: {error}")))?;
        }
        let (mut early, mut due) = (BTreeMap::new(), 0);
        for (index, result) in finished {
            early.insert(index, result);
            while let Some(result) = early.remove(&due) {
                if !take(due, result)? {
                    return Ok(());
                }
                due += 1;
            }
        }
        Ok(())
    })
}

/// How many kernels can run, and how many each missing instruction holds back.
#[derive(Default)]
struct Tally {
    all: usize,
    runnable: usize,
    lacking: BTreeMap<String, usize>,
}

impl Tally {
    fn of(kernels: &[KernelSummary]) -> Tally {
        let mut tally = Tally { all: kernels.len(), ..Tally::default() };
        for kernel in kernels {
            tally.runnable += usize::from(kernel.resources.is_ok());
            let missing = kernel.resources.as_ref().err().into_iter().flatten();
            // What follows in parentheses is the bytes of one occurrence.
            let names: BTreeSet<&str> =
                missing.filter_map(|missing| missing.name.split(" (").next()).collect();
            names.into_iter().for_each(|name| *tally.lacking.entry(name.into()).or_default() += 1);
        }
        tally
    }

    fn merge(&mut self, other: Tally) {
        (self.all, self.runnable) = (self.all + other.all, self.runnable + other.runnable);
        other.lacking.into_iter().for_each(|(name, count)| *self.lacking.entry(name).or_default() += count);
    }

    fn describe(&self, out: &mut dyn Write, title: &str) -> io::Result<()> {
        let Tally { all, runnable, .. } = *self;
        writeln!(out, "{title}: {}, {runnable} can run, {} cannot", counted(all, "kernel"), all - runnable)?;
        let mut lacking: Vec<_> = self.lacking.iter().collect();
        lacking.sort_by_key(|&(_, &count)| Reverse(count));
        lacking
            .into_iter()
            .try_for_each(|(name, &count)| writeln!(out, "    {name}: {}", counted(count, "kernel")))
    }
}

/// The text about one fatbin, and the tally of the image that the device takes.
fn report_fatbin(
    name: &str,
    fatbin: &Fatbin,
    selection: &Selection,
    decodes_all: bool,
) -> Result<(Vec<u8>, Tally)> {
    const IN_MEMORY: &str = "writing to memory cannot fail";
    let (mut images, mut details, mut taken) = (Vec::new(), Vec::new(), Tally::default());
    let profile = &selection.profile;
    writeln!(images, "{name}: a fatbin with {}", counted(fatbin.members.len(), "image")).expect(IN_MEMORY);
    let chosen = selection.member(fatbin);
    for member in &fatbin.members {
        let is_taken = chosen.is_some_and(|chosen| std::ptr::eq(chosen, member));
        let title =
            format!("  {member}{}", if is_taken { format!(", taken on {profile}") } else { String::new() });
        if !is_taken && !decodes_all {
            writeln!(images, "{title}: not decoded in so large a file, unless --device takes it")
                .expect(IN_MEMORY);
            continue;
        }
        let image = match read_member(member, selection) {
            Err(error) if error.blame() == Blame::Unsupported || error.kind == ErrorKind::FutureVersion => {
                writeln!(images, "{title}: cannot be read ({})", error.message).expect(IN_MEMORY);
                continue;
            }
            image => image?,
        };
        let kernels: Vec<_> = image.summaries().collect::<Result<_>>()?;
        let tally = Tally::of(&kernels);
        tally.describe(&mut images, &title).expect(IN_MEMORY);
        if is_taken {
            describe_image(&mut details, &format!("\n{name}"), &image, &kernels).expect(IN_MEMORY);
            taken = tally;
        }
    }
    Ok(([images, details].concat(), taken))
}

fn read_member(member: &Member, selection: &Selection) -> Result<Image> {
    match member.content {
        Content::Other(_) => Err(Error::new(ErrorKind::Unsupported, "it is for a linker")),
        _ => Image::read_member(member, selection),
    }
}

fn counted(count: usize, what: &str) -> String {
    format!("{count} {what}{}", if count == 1 { "" } else { "s" })
}

fn describe_image(
    out: &mut dyn Write,
    name: &str,
    image: &Image,
    kernels: &[KernelSummary],
) -> io::Result<()> {
    let format = match image.format {
        ImageFormat::Ptx => "PTX",
        ImageFormat::Listing => "a SASS listing",
        ImageFormat::Cubin => "a cubin",
    };
    writeln!(out, "{name}: {format} for sm_{}, with {}", image.target(), counted(kernels.len(), "kernel"))?;
    kernels.iter().try_for_each(|kernel| describe_kernel(out, kernel))?;
    describe_variables(out, image)
}

fn describe_kernel(out: &mut dyn Write, kernel: &KernelSummary) -> io::Result<()> {
    let KernelSummary { name, entry, resources } = kernel;
    writeln!(out, "\nkernel {name}")?;
    let mut row = |label: &str, text: String| writeln!(out, "  {label:<13} {text}");
    match entry.params.as_deref() {
        None => row("parameters", "not declared; give each scalar a type".into())?,
        Some([]) => row("parameters", "none".into())?,
        Some(params) => params.iter().enumerate().try_for_each(|(index, param)| {
            row(&format!("parameter {index}"), format!("{} {}", declared_type(param), param.name))
        })?,
    }
    let shape = |[x, y, z]: [u32; 3]| format!("{x},{y},{z}");
    let limits = [
        ("block", entry.block_shape.map(shape)),
        ("block", entry.max_threads.map(|threads| format!("at most {threads} threads"))),
        ("cluster", entry.cluster_shape.map(shape).or(entry.needs_cluster.then(|| "given at launch".into()))),
        ("registers", entry.registers.map(|registers| format!("{registers} a thread"))),
    ];
    limits.into_iter().try_for_each(|(label, text)| text.map_or(Ok(()), |text| row(label, text)))?;
    match resources {
        Ok(_) if entry.params.is_none() => Ok(()),
        Ok(Resources { shared, local, constant, open_stack }) => {
            let stack = if *open_stack { ", and a stack" } else { "" };
            row("shared", format!("{shared} bytes a block"))?;
            row("local", format!("{local} bytes a thread{stack}"))?;
            row("constant", format!("{constant} bytes"))
        }
        Err(missing) => missing.iter().try_for_each(|Missing { name, at }| {
            let place = match (at.line, at.offset) {
                (0, None) => String::new(),
                (0, Some(offset)) => format!(", at offset {offset:#x}"),
                (line, _) => format!(", on line {line}"),
            };
            row("unsupported", format!("{name}{place}"))
        }),
    }
}

fn describe_variables(out: &mut dyn Write, image: &Image) -> io::Result<()> {
    let variables = image
        .variables()
        .iter()
        .filter(|each| matches!(each.space, Space::Global | Space::Const) && !each.name.starts_with(".nv."));
    variables.enumerate().try_for_each(|(index, variable)| {
        let gap = if index == 0 { "\n" } else { "" };
        writeln!(out, "{gap}{} variable {}: {} bytes", variable.space, variable.name, variable.size)
    })
}
