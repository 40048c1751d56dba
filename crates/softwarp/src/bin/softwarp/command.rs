//! The commands and their flags.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use clap_complete::Shell;
use softwarp_check::Checks;
use softwarp_device::{Error, Result, SETTINGS, Settings};

use crate::terminal::output;

const ARGUMENT_HELP: &str = "\
Each ARG is one of:
  42  u64:42  f32:1.5      a scalar; a bare number takes the declared type
  a.npy                    a buffer from a file
  f32x1024                 a zeroed buffer; add =iota, =random, =1.5 or =1,2,3 to fill it
  '{i32:4 f32:1.5 a.npy}'  a struct by value, its fields at natural alignment";

const ANY_CODE: &str =
    "PTX or a SASS listing as it was saved, a cubin, a fatbin, a host binary, or a capture";

/// Ends the process on a mistake, `--help` or `--version`.
pub fn parse() -> ArgMatches {
    // Those words are the program's, and must stay as they are.
    if std::env::args_os().nth(1).is_some_and(|name| name == "exec") {
        return definition().get_matches_from(join_checks(std::env::args_os().collect()));
    }
    definition().get_matches_from(std::env::args_os().map(guard_negative))
}

/// The words that follow `softwarp debug`.
pub fn parse_debug(words: Vec<String>) -> Result<ArgMatches> {
    let all =
        ["softwarp".into(), "debug".into()].into_iter().chain(words).map(|word| guard_negative(word.into()));
    let mut matches =
        definition().try_get_matches_from(all).map_err(|error| Error::invalid(error.to_string()))?;
    Ok(matches.remove_subcommand().expect("the command was given").1)
}

/// A space keeps a negative number in any spelling from being taken for a flag, and is trimmed later.
fn guard_negative(word: OsString) -> OsString {
    match word.as_encoded_bytes() {
        [b'-', b'0'..=b'9' | b'.', ..] | b"-inf" => [" ".into(), word].into_iter().collect(),
        _ => word,
    }
}

pub fn completions(words: &ArgMatches) -> Result<()> {
    let (shell, mut script) = (*words.get_one::<Shell>("shell").expect("the shell is required"), Vec::new());
    clap_complete::generate(shell, &mut definition(), "softwarp", &mut script);
    output(|out| out.write_all(&script))
}

/// For `exec`, `--check` may have a list after it, or the program.
fn join_checks(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_list = |word: &OsString| word.to_string_lossy().parse::<Checks>().is_ok();
    let own = words.iter().position(|word| word == "--").unwrap_or(0);
    if let Some(at) = words[..own].windows(2).position(|pair| pair[0] == "--check" && is_list(&pair[1])) {
        let list = words.remove(at + 1);
        words[at].extend(["=".into(), list]);
    }
    words
}

fn option(name: &'static str, placeholder: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(placeholder).help(help)
}

fn path(name: &'static str, placeholder: &'static str, help: &'static str) -> Arg {
    option(name, placeholder, help).value_parser(value_parser!(PathBuf))
}

fn flag(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue).help(help)
}

fn file(help: &'static str) -> Arg {
    Arg::new("file").value_name("FILE").required(true).value_parser(value_parser!(PathBuf)).help(help)
}

fn command(name: &'static str, about: &'static str, example: &str) -> Command {
    Command::new(name).about(about).after_help(format!("Example:\n  softwarp {name} {example}"))
}

fn setting_flags() -> impl Iterator<Item = Arg> {
    SETTINGS.iter().map(|setting| {
        let flag = option(setting.name, setting.placeholder, setting.help);
        flag.value_parser(value_parser!(OsString))
            .help_heading("Settings (each is also a SOFTWARP_* variable)")
    })
}

/// A command that takes the words of one launch.
fn launching(name: &'static str, about: &'static str, example: &str) -> Command {
    let arguments = Arg::new("arguments").value_name("ARG").num_args(0..).action(ArgAction::Append);
    let own = [
        file(ANY_CODE).index(1),
        arguments.index(2).help("The kernel's arguments, in order"),
        option("kernel", "NAME", "Which kernel, if the file has several"),
        option("grid", "X[,Y,Z]", "Blocks in the grid; 1 by default").value_parser(size),
        option("block", "X[,Y,Z]", "Threads in a block; 1 by default").value_parser(size),
        option("shared", "BYTES", "Dynamic shared memory for each block").value_parser(value_parser!(u32)),
        option("save", "N=OUT.npy", "Save argument N, counting from 0")
            .action(ArgAction::Append)
            .value_parser(save),
    ];
    Command::new(name)
        .about(about)
        .args(own)
        .after_help(format!("{ARGUMENT_HELP}\n\nExample:\n  softwarp {name} {example}"))
}

fn definition() -> Command {
    let saxpy = "examples/saxpy.ptx --grid 4 --block 256 1000 2.0 f32x1000=iota f32x1000=0.5";
    let json = flag("json", "Print the result as one JSON object");
    let sarif = path("sarif", "OUT", "Write the findings here, for code review");
    let html = path("html", "OUT", "Write the profile here, as a page");
    let program = Arg::new("program").value_name("PROGRAM").value_parser(value_parser!(OsString));
    let with_settings = [
        launching("run", "Run one kernel, and print the buffers that it changed", saxpy).arg(json.clone()),
        launching("check", "Run one kernel, and find its races, bad addresses and deadlocks", saxpy).args([
            json.clone(),
            option("schedules", "N", "Try this many seeds, and compare their results")
                .value_parser(value_parser!(u64).range(1..)),
            sarif.clone(),
        ]),
        launching("debug", "Step through one kernel, forwards and backwards", saxpy)
            .args([
                path("script", "FILE", "Take the commands from this file, not from standard input")
                    .short('x'),
                flag("dap", "Speak the Debug Adapter Protocol on standard input and output")
                    .conflicts_with_all(["script", "file"]),
            ])
            .mut_arg("file", |file| file.required(false).required_unless_present("dap")),
        launching("profile", "Run one kernel, and count what each line would cost a GPU", saxpy)
            .args([json, html.clone()]),
        command(
            "exec",
            "Run a CUDA program, and the processes that it starts, on Softwarp",
            "-- pytest tests/gpu",
        )
        .args([
            program
                .clone()
                .required(true)
                .num_args(1..)
                .trailing_var_arg(true)
                .help("The program and its arguments"),
            sarif,
            flag("profile", "Profile every kernel, and show the result when the program ends"),
            html.requires("profile"),
            path("json", "OUT", "Write the profile as JSON, to standard output or with =OUT to a file")
                .requires("profile")
                .num_args(0..=1)
                .require_equals(true),
        ]),
        command(
            "doctor",
            "Show what Softwarp found on this machine, and why a program would not run",
            "./program",
        )
        .arg(program.help("A program or a shared library")),
        command(
            "inspect",
            "List a file's kernels, their needs, and what is unsupported",
            "examples/saxpy.ptx",
        )
        .arg(file(ANY_CODE)),
    ];
    let others = [
        command("disasm", "Print the machine code in a binary", "--lossless kernel.cubin > kernel.sass")
            .args([
                file("A cubin, a fatbin, or a host binary"),
                flag("lossless", "Keep all that `softwarp asm` needs to make the same code again"),
            ]),
        command("asm", "Turn SASS text into a cubin", "kernel.sass -o kernel.cubin")
            .args([
                file("The text of `softwarp disasm`, or a listing"),
                path("output", "OUT", "Where to write the cubin").short('o').required(true),
            ])
            .args(setting_flags().filter(|setting| setting.get_id() == "device")),
        Command::new("libs")
            .about("Print the folder that holds libcuda.so.1 and its siblings")
            .after_help("Example:\n  LD_LIBRARY_PATH=$(softwarp libs) ./program"),
        command(
            "completions",
            "Print a script that completes commands in a shell",
            "bash >> ~/.bash_completion",
        )
        .arg(Arg::new("shell").value_name("SHELL").required(true).value_parser(value_parser!(Shell))),
    ];
    Command::new("softwarp")
        .about("A software NVIDIA GPU: runs PTX and SASS on a CPU")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommand_required(true)
        .arg_required_else_help(true)
        .args_override_self(true)
        .subcommands(with_settings.map(|command| command.args(setting_flags())))
        .subcommands(others)
        .mut_subcommand("exec", |exec| {
            exec.mut_arg("check", |flag| {
                flag.num_args(0..=1).require_equals(true).default_missing_value("all")
            })
        })
        .after_help(format!("Examples:\n  softwarp run {saxpy}\n  softwarp exec --check -- ./program"))
}

pub fn settings(words: &ArgMatches) -> Result<Settings> {
    let given = |name| Some((name, words.try_get_one::<OsString>(name).ok()??.as_os_str()));
    Settings::new(&SETTINGS.iter().filter_map(|setting| given(setting.name)).collect::<Vec<_>>(), "--")
}

fn size(text: &str) -> Result<[u32; 3], &'static str> {
    const EXPECTED: &str = "expected one to three whole numbers with commas between them, such as 16,16";
    let mut size = [1; 3];
    for (axis, number) in text.split(',').enumerate() {
        *size.get_mut(axis).ok_or(EXPECTED)? = number.trim().parse().map_err(|_| EXPECTED)?;
    }
    Ok(size)
}

fn save(text: &str) -> Result<(usize, PathBuf), &'static str> {
    let parts = text.split_once('=').filter(|(_, path)| !path.is_empty());
    let parsed = parts.and_then(|(index, path)| Some((index.trim().parse().ok()?, path.into())));
    parsed.ok_or("expected an argument's number and a file, such as 2=out.npy")
}
