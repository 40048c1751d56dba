use serde_json::{Value, json};

use crate::{Scratch, assert_in_order, root, softwarp, with_input};

/// `tests/captures/make.py` says what it holds.
const VERSION_1: &str = "tests/captures/version-1.capture";

#[test]
fn version_1_replays_whole() {
    for words in ["run --engine=interpreter", "run --engine=jit", "check"] {
        let ran = softwarp(&format!("{words} {VERSION_1} --json"));
        assert_eq!(ran.status, 0, "{}", ran.err);
        let buffers = serde_json::from_str::<Value>(&ran.out).unwrap()["buffers"].take();
        assert_eq!(
            (&buffers[0]["argument"], &buffers[0]["values"]),
            (&json!(0), &json!([6, 40, 50, 60, 1, 0, 0, 0]))
        );
    }
}

#[test]
fn every_tool_takes_a_capture_and_no_other_words_for_its_launch() {
    assert_in_order(&softwarp(&format!("profile {VERSION_1}")).out, &["kernel `gather`", "global memory"]);
    assert_in_order(&softwarp(&format!("inspect {VERSION_1}")).out, &["gather"]);
    let debugged = with_input(&format!("debug {VERSION_1}"), b"run\nlast-write $arg0[1]");
    assert_in_order(&debugged.out, &["$arg0[1] = 40 was written", "st.global.u8 [out + 1]"]);
    let refused = softwarp(&format!("run {VERSION_1} --grid 2"));
    assert!(refused.status == 2 && refused.err.contains("takes no --grid"), "{}", refused.err);
}

#[test]
fn a_replay_changes_the_same_bytes_and_a_second_capture_overwrites_nothing() {
    let scratch = Scratch::new();
    let launch = "examples/saxpy.ptx --grid 4 --block 256 1000 2.0 f32x1000=iota f32x1000=random";
    for _ in 0..2 {
        softwarp(&format!(
            "run {launch} --capture {} --save 3={}",
            scratch.path("."),
            scratch.path("first.npy")
        ));
    }
    assert_eq!(
        softwarp(&format!(
            "run {} --save 3={}",
            scratch.path("saxpy-1.2.capture"),
            scratch.path("again.npy")
        ))
        .status,
        0
    );
    let [first, again] =
        ["first.npy", "again.npy"].map(|name| std::fs::read(scratch.0.path().join(name)).unwrap());
    assert_eq!(first[first.len() - 4000..], again[again.len() - 4000..]);
    assert_eq!(std::fs::read_dir(scratch.0.path()).unwrap().count(), 4);
}

#[test]
fn only_a_launch_that_faults_is_kept_when_that_is_asked() {
    let scratch = Scratch::new();
    let asked = format!("examples/mistakes.ptx --capture {} --capture-launch fault", scratch.path("."));
    assert_eq!(softwarp(&format!("run {asked} --kernel scale f32x4 3")).status, 0);
    let first = softwarp(&format!("run {asked} --kernel swap_pair i32x4"));
    let again = softwarp(&format!("run {}", scratch.path("swap_pair-1.capture")));
    let fault = |err: &str| err.lines().find(|line| line.contains("misaligned")).map(String::from).unwrap();
    assert_eq!((again.status, fault(&again.err)), (1, fault(&first.err)));
    assert_eq!(std::fs::read_dir(scratch.0.path()).unwrap().count(), 1);
}

#[test]
fn a_cut_or_damaged_capture_is_refused_or_gives_the_right_result() {
    let (scratch, whole, right) = (
        Scratch::new(),
        std::fs::read(root().join(VERSION_1)).unwrap(),
        softwarp(&format!("run {VERSION_1}")).out,
    );
    for length in [4, 100, whole.len() / 2, whole.len() - 1] {
        let ran = softwarp(&format!("run {}", scratch.write("cut", &whole[..length])));
        assert!(ran.status == 2 && ran.err.contains("cut short or damaged"), "{length}: {}", ran.err);
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let (mut bytes, at) = (whole.clone(), random.usize(4..whole.len()));
        bytes[at] ^= random.u8(1..);
        let ran = softwarp(&format!("run {}", scratch.write("damaged", bytes)));
        assert!(
            ran.status == 0 && ran.out == right || ran.status == 2 && ran.err.contains("damaged"),
            "{at}: {}",
            ran.err
        );
    }
}
