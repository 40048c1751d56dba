//! The buffers of a captured launch, which knows addresses but no types or lengths.

use std::collections::BTreeSet;

use softwarp_device::{Context, Replay, Result};

use crate::argument::Buffer;
use crate::array::Array;
use crate::element::Element;

const POINTER: usize = 8;

/// Each pointer among the arguments starts one, and so does each allocation. It runs to where the next starts, or to
/// its allocation's end.
pub fn buffers(context: &Context, replay: &Replay) -> Result<Vec<Buffer>> {
    let (params, regions) = (&replay.call.params, replay.regions());
    let region_of = |address| regions.iter().find(|region| region.contains(&address));
    let places: Vec<(usize, usize)> = match &replay.call.function.entry().params {
        Some(declared) => declared.iter().map(|param| (param.offset as usize, param.size as usize)).collect(),
        None => (0..params.len()).step_by(POINTER).map(|offset| (offset, POINTER)).collect(),
    };
    let mut starts = Vec::new();
    for (argument, (offset, size)) in places.into_iter().enumerate() {
        let words = params.get(offset..offset + size).unwrap_or_default().as_chunks::<POINTER>().0;
        let pointers =
            words.iter().map(|&word| u64::from_le_bytes(word)).filter(|&word| region_of(word).is_some());
        starts.extend(
            pointers
                .enumerate()
                .map(|(member, address)| (Some(argument), (size > POINTER).then_some(member), address)),
        );
    }
    let pointed_to: BTreeSet<u64> = starts.iter().map(|start| start.2).collect();
    starts.extend(
        regions
            .iter()
            .filter(|region| !pointed_to.contains(&region.start))
            .map(|region| (None, None, region.start)),
    );
    let buffer = |(argument, member, address): (_, _, u64)| {
        let limit = region_of(address).map_or(address, |region| region.end);
        let end = pointed_to.range(address + 1..).next().map_or(limit, |&next| next.min(limit));
        let mut bytes = vec![0; (end - address) as usize];
        context.read(context.default_stream(), address, &mut bytes)?;
        Ok(Buffer { argument, member, address, array: Array::new(Element::BYTE, bytes) })
    };
    starts.into_iter().map(buffer).collect()
}
