//! What a line wastes, in plain words.

use crate::metrics::{
    ACTIVE_LANES, ATOMICS, BRANCHES, CONTENDED, DIVERGENT, IDEAL_SECTORS, IDEAL_WAVEFRONTS, INSTRUCTIONS,
    LOCAL_BYTES, SECTORS, WAVEFRONTS,
};
use crate::profile::{Access, Line};
use crate::requests::SECTOR;

/// There is always one.
pub fn hints(line: &Line) -> Vec<String> {
    let count = |name| line.metrics.get(name);
    // A tenth more than the ideal is not worth a word.
    let wastes = |taken, ideal| 10 * count(taken) > 11 * count(ideal);
    let access = |space: &str| line.access.filter(|access| access.space == space);
    let lanes = count(ACTIVE_LANES) as f64 / count(INSTRUCTIONS) as f64;
    let mut hints = Vec::new();
    if wastes(SECTORS, IDEAL_SECTORS) {
        let cause = access("global").map_or("its addresses are scattered".into(), scattering);
        hints.push(format!("{} sectors where {} would do: {cause}", count(SECTORS), count(IDEAL_SECTORS)));
    }
    if wastes(WAVEFRONTS, IDEAL_WAVEFRONTS) {
        let cause = match access("shared").and_then(|access| access.stride) {
            Some(stride) => format!(
                "lanes have a {stride}-byte stride, so several share a bank; pad each row by one element"
            ),
            None => "lanes need different words of one bank".into(),
        };
        hints.push(format!(
            "{} wavefronts where {} would do: {cause}",
            count(WAVEFRONTS),
            count(IDEAL_WAVEFRONTS)
        ));
    }
    let advice = "combine them in the warp or the block first";
    if count(ATOMICS) > 32 && line.access.is_some_and(|access| access.one_address) {
        hints.push(format!("all {} atomic updates go to one address; {advice}", count(ATOMICS)));
    } else if 4 * count(CONTENDED) > count(ATOMICS) {
        hints.push(format!(
            "{} of {} atomic updates wait for another lane's; {advice}",
            count(CONTENDED),
            count(ATOMICS)
        ));
    }
    if 10 * count(DIVERGENT) > count(BRANCHES) {
        hints.push(format!(
            "the warp diverges at {} of {} branches, and then runs both sides",
            count(DIVERGENT),
            count(BRANCHES)
        ));
    } else if lanes < 24.0 {
        hints.push(format!("only {lanes:.1} of 32 lanes are active; give the same work to adjacent threads"));
    }
    if count(LOCAL_BYTES) != 0 {
        hints.push(
            "it uses local memory: a spill, a call, or an array with an index that is not constant".into(),
        );
    }
    if hints.is_empty() {
        hints.push("nothing is wasted here; it can only run less often".into());
    }
    hints
}

fn scattering(access: &Access) -> String {
    let (size, first) =
        (access.size, access.offsets.iter().flatten().min().map_or(0, |first| first % SECTOR));
    match access.stride {
        Some(stride) if stride.unsigned_abs() > size.into() => format!(
            "lanes have a {stride}-byte stride and use {size} bytes each; let adjacent lanes touch adjacent elements, as in a struct of arrays"
        ),
        Some(_) if first != 0 => {
            format!("the warp's run of bytes starts {first} bytes into a sector; align it to 32")
        }
        _ => "its addresses are scattered; sort or tile the work so that a warp's lie together".into(),
    }
}
