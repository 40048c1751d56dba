//! The commands in the manual's `console` blocks print what the manual shows.

use std::fs;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;

/// Addresses differ from run to run.
fn steady(text: &str) -> String {
    let is_address = |word: &&str| word.starts_with("0x") && word.len() > 12;
    text.trim_end().split_inclusive([' ', '\n']).filter(|word| !is_address(word)).collect()
}

/// What a transcript shows after the debugger's prompts.
fn typed(shown: &str) -> fs::File {
    let mut file = tempfile::tempfile().unwrap();
    for line in shown.lines().filter_map(|line| line.strip_prefix("(softwarp) ")) {
        writeln!(file, "{line}").unwrap();
    }
    file.rewind().unwrap();
    file
}

#[test]
fn the_manual_shows_what_its_commands_print() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut count = 0;
    for page in pages.filter(|path| path.extension() == Some("md".as_ref())).chain([root.join("README.md")]) {
        for block in fs::read_to_string(&page).unwrap().split("```console\n$ softwarp ").skip(1) {
            let (line, shown) = block.split_once("```").unwrap().0.split_once('\n').unwrap();
            let mut command = Command::new(env!("CARGO_BIN_EXE_softwarp"));
            command.env_clear().args(shlex::split(line).unwrap()).current_dir(&root);
            let output = command.stdin(typed(shown)).output().unwrap();
            let printed = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
            assert_eq!(steady(&printed), steady(shown), "{}: {line}", page.display());
            assert_eq!(output.status.code(), Some(i32::from(shown.starts_with("error"))), "{line}");
            count += 1;
        }
    }
    assert!(count >= 10);
}
