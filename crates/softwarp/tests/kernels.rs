//! Runs every file under `tests/kernels` through the command, on both engines.
//!
//! A file starts with directives in comments. It may hold several runs, each followed by what it expects:
//!
//! ```text
//! // run: --kernel k --grid 2 --block 32 u32x64 i32:5    the words of `softwarp run` after FILE
//! // expect 0: 1 2 0x10 -3 7*60    every element of argument 0 afterwards; V*N repeats; floats compare by bits
//! // prints: text                  a line of `printf` output
//! // fails 1: misaligned           the exit status, and text that the message holds
//! ```

#[allow(dead_code)]
#[path = "../src/bin/softwarp/element.rs"]
mod element;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed, Trial};
use serde_json::Value;

use crate::element::Element;

/// So that a kernel that hangs fails. A run's own `--timeout` comes later and wins.
const TIMEOUT: &str = "120";

const ENGINES: [(&str, &[&str]); 3] = [
    ("interpreter", &["--engine=interpreter"]),
    ("jit", &["--engine=jit"]),
    ("avx2", &["--engine=jit", "--cpu=x86-64-v3"]),
];

#[derive(Default)]
struct Run {
    words: String,
    buffers: BTreeMap<usize, Vec<String>>,
    prints: Vec<String>,
    fails: Option<(i32, String)>,
}

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/kernels");
    let mut files = Vec::new();
    find_kernels(&root, &mut files);
    files.sort();
    let trials = files.iter().flat_map(|file| {
        // A processor with AVX-512 would otherwise never take the paths that are written for AVX2.
        let has_two_paths =
            is_x86_feature_detected!("avx512f") && file.starts_with(root.join("vector_paths"));
        ENGINES[..2 + usize::from(has_two_paths)].iter().map(|&(engine, flags)| {
            let name = format!("{engine}::{}", file.strip_prefix(&root).unwrap().display());
            let (file, scratch) = (file.clone(), name.replace(['/', ':'], "-"));
            Trial::test(name, move || check_file(&file, flags, &scratch))
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn find_kernels(folder: &Path, files: &mut Vec<PathBuf>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            find_kernels(&path, files);
        } else if path.extension().is_some_and(|extension| extension == "ptx" || extension == "sass") {
            files.push(path);
        }
    }
}

fn check_file(file: &Path, engine: &[&str], scratch: &str) -> Result<(), Failed> {
    let runs = directives(&String::from_utf8_lossy(&fs::read(file)?))?;
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{scratch}-{}", std::process::id()));
    fs::create_dir_all(&scratch)?;
    let outcome = runs.iter().try_for_each(|run| {
        let failed =
            |failure: Failed| format!("run: {}\n{}", run.words, failure.message().unwrap_or_default());
        run.check(file, engine, &scratch).map_err(failed)
    });
    fs::remove_dir_all(&scratch)?;
    Ok(outcome?)
}

fn directives(text: &str) -> Result<Vec<Run>, Failed> {
    let mut runs: Vec<Run> = Vec::new();
    for (head, rest) in text.lines().filter_map(|line| line.strip_prefix("// ")?.split_once(':')) {
        let rest = rest.strip_prefix(' ').unwrap_or(rest);
        let is_number = |word: &str| word.parse::<u32>().is_ok();
        let last = runs.last_mut().ok_or_else(|| format!("`{head}` comes before any `run`"));
        match head.split_once(' ').unwrap_or((head, "")) {
            ("run", "") => runs.push(Run { words: rest.into(), ..Run::default() }),
            ("prints", "") => last?.prints.push(rest.into()),
            ("fails", status) if is_number(status) => {
                last?.fails = Some((status.parse()?, rest.trim().into()))
            }
            ("expect", index) if is_number(index) => {
                let values = last?.buffers.entry(index.parse()?).or_default();
                for word in rest.split_whitespace() {
                    let (value, count) = word.split_once('*').unwrap_or((word, "1"));
                    values.extend(std::iter::repeat_n(value.to_owned(), count.parse()?));
                }
            }
            _ => {}
        }
    }
    let is_idle = |run: &Run| run.buffers.is_empty() && run.prints.is_empty() && run.fails.is_none();
    if runs.is_empty() || runs.iter().any(is_idle) {
        return Err("a file needs a `run`, and each `run` needs an `expect`, `prints` or `fails`".into());
    }
    Ok(runs)
}

impl Run {
    fn check(&self, file: &Path, engine: &[&str], scratch: &Path) -> Result<(), Failed> {
        let saved = |index: usize| scratch.join(format!("{index}.npy"));
        let mut command = Command::new(env!("CARGO_BIN_EXE_softwarp"));
        command.arg("run").arg(file).args(engine).args(["--json", "--timeout", TIMEOUT]);
        command.args(shlex::split(&self.words).ok_or("a quote is not closed")?);
        command.args(self.buffers.keys().map(|&index| format!("--save={index}={}", saved(index).display())));
        let output = command.env_remove("SOFTWARP_DEVICE").current_dir(file.parent().unwrap()).output()?;

        let errors = String::from_utf8_lossy(&output.stderr);
        let (status, words) = self.fails.clone().unwrap_or_default();
        if output.status.code() != Some(status) {
            return Err(format!("expected status {status}, got {}\n{errors}", output.status).into());
        }
        let report: Value = serde_json::from_slice(&output.stdout)?;
        // The quoted source line and the file's name must not stand in for the message.
        let message = ["message", "kernel"].map(|field| report["error"][field].as_str().unwrap_or_default());
        if !message.join(" ").contains(&words) {
            return Err(format!("expected a message with `{words}`, got\n{errors}").into());
        }
        let printed: Vec<_> = report["output"].as_str().ok_or("no output field")?.lines().collect();
        if printed != self.prints {
            return Err(format!("expected the output {:#?}, got {printed:#?}", self.prints).into());
        }
        self.buffers
            .iter()
            .try_for_each(|(&index, expected)| compare(index, &report, &saved(index), expected))
    }
}

fn compare(index: usize, report: &Value, saved: &Path, expected: &[String]) -> Result<(), Failed> {
    let file = fs::read(saved)?;
    let mut bytes = &file[..];
    let npyz::DType::Plain(dtype) = npyz::NpyHeader::from_reader(&mut bytes)?.dtype() else {
        return Err("the buffer has no plain type".into());
    };
    // The report knows bfloat16, but lists only buffers that changed.
    let listed =
        report["buffers"].as_array().and_then(|all| all.iter().find(|buffer| buffer["argument"] == index));
    let element = listed.and_then(|buffer| Element::named(buffer["type"].as_str()?));
    let stored = || Element::sized(dtype.type_char().to_str().chars().next()?, dtype.size_field() as usize);
    let element = element.or_else(stored).ok_or("the buffer has an unknown type")?;

    let found: Vec<u64> = element.split(bytes).collect();
    if found.len() != expected.len() {
        return Err(format!("argument {index} has {} elements, not {}", found.len(), expected.len()).into());
    }
    let mut wrong = Vec::new();
    for (at, (&found, text)) in found.iter().zip(expected).enumerate() {
        let wanted = element.parse(text)?;
        if found != wanted {
            wrong.push(format!(
                "[{at}]: expected {text} ({wanted:#x}), got {} ({found:#x})",
                element.show(found)
            ));
        }
    }
    match wrong.len() {
        0 => Ok(()),
        count => {
            Err(format!("argument {index}, {count} wrong:\n{}", wrong[..count.min(12)].join("\n")).into())
        }
    }
}
