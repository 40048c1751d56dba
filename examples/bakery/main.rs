//! Blocks add to one total under a bakery lock. Then the lock is taken out, and the checker says what is wrong.
//!
//! `cargo run --release --example bakery [SAMPLE]`, where SAMPLE is the PTX 1.0 program with the same lock.

use std::error::Error;

use softwarp::{Arg, Finding, Gpu, Launch};

const BLOCKS: u32 = 200;

/// The sample's labels where it starts to take the lock, and where it has it.
const LOCKING: &str = "$L0123D8B8:";
const LOCKED: &str = "$L01245D40:";

fn tally(
    sample: Option<&str>,
    settings: &[(&str, &str)],
    is_locked: bool,
) -> Result<(u32, Vec<Finding>), Box<dyn Error>> {
    let gpu = Gpu::with_settings(settings)?;
    let (module, kernel) = match sample {
        None => (gpu.load(include_str!("bakery.ptx"))?, "tally"),
        Some(text) if is_locked => (gpu.load(text)?, "e011e760c_tester"),
        Some(text) => {
            let skip = format!(
                "{LOCKING} mov.s32 $r17,$r16; cvt.u32.u16 $r59,%ctaid.x; bra.uni {};",
                LOCKED.trim_end_matches(':')
            );
            (gpu.load(text.replace(LOCKING, &skip))?, "e011e760c_tester")
        }
    };
    let (words, total) = (gpu.buffer(&[0u32; 2 * BLOCKS as usize])?, gpu.buffer(&[0u32])?);
    let args = [Arg::buffer(&words), Arg::buffer(&total), Arg::value(u32::from(!is_locked))];
    module.run(kernel, Launch::new([BLOCKS, 1, 1], [32, 1, 1]), &args)?;
    Ok((total.read()?[0], gpu.findings()))
}

fn main() -> Result<(), Box<dyn Error>> {
    let sample = std::env::args_os().nth(1).map(std::fs::read_to_string).transpose()?;
    let (sample, right) = (sample.as_deref(), BLOCKS * (BLOCKS + 1) / 2);
    let has_race = |findings: &[Finding]| findings.iter().any(|finding| finding.kind() == "race");
    assert_eq!(tally(sample, &[], true)?.0, right);
    let (total, findings) = tally(sample, &[("check", "race")], true)?;
    assert!(total == right && !has_race(&findings), "the lock does not hold");
    println!("With the lock, {BLOCKS} blocks make {total}, and the checker finds no race. Without it:\n");
    assert!(has_race(&tally(sample, &[("check", "race")], false)?.1), "the checker has missed the race");
    println!("PASS: the checker finds the race, even in a run whose total comes out right");
    Ok(())
}
