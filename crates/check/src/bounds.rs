//! The `memory` checker: which object each access falls in, and whether that is the one that was meant.
//!
//! A checked run leaves gaps between allocations, variables and heap blocks, and holds freed memory back, so a
//! stray access lands in no object. One that jumps the gap is still caught if its address was made from a
//! parameter. Not seen: overruns among the shared variables of machine code, among the arrays that a compiler has
//! merged into one frame, and within the frames of called functions.

use std::ops::Range;

use smallvec::SmallVec;
use softwarp_ir::address::{RANK_SHIFT, Space};
use softwarp_ir::{Lanes, Placed, WARP, with_widest_vectors};
use softwarp_machine::Span;

use crate::code::Touch;
use crate::regions::{Memory, Owner, Region, Regions, Shadows, distance};
use crate::report::Kind;
use crate::turn::Turn;
use crate::{first_lane, lanes_where};
use softwarp_source::names::variable_name;

/// Further than this from everything, an address is not said to have missed anything.
const NEAR: u64 = 4 << 20;

/// What some lanes of a warp do to memory.
pub struct Access<'a> {
    pub site: u32,
    pub touch: Touch,
    pub warp: usize,
    pub mask: u32,
    pub addresses: &'a Lanes,
    pub span: Span,
    /// For a bulk copy, the lane that does all of this.
    pub issuer: Option<usize>,
    /// Whether it goes on after the instruction.
    pub is_pending: bool,
}

impl<'a> Access<'a> {
    #[inline]
    pub fn new(site: u32, touch: Touch, warp: usize, mask: u32, addresses: &'a Lanes) -> Self {
        let span = with_widest_vectors(
            #[inline(always)]
            move || Span::of(addresses, mask),
        );
        Access { site, touch, warp, mask, addresses, span, issuer: None, is_pending: false }
    }

    #[inline]
    pub fn thread_of(&self, lane: usize) -> usize {
        self.issuer.unwrap_or(lane)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// With the start of its region.
    Global(u64),
    /// With the block's rank.
    Shared(usize),
    Local,
    ReadOnly,
}

impl Area {
    pub fn shadows<'a>(self, regions: &'a mut Regions, shared: &'a mut [Shadows]) -> Option<&'a mut Shadows> {
        match self {
            Area::Global(start) => Some(&mut regions.holding_mut(start)?.shadows),
            Area::Shared(rank) => shared.get_mut(rank),
            Area::Local | Area::ReadOnly => None,
        }
    }
}

/// The lanes of an access that lie in one object.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub area: Area,
    pub lanes: u32,
    /// The address that the area's shadows count from.
    pub base: u64,
}

/// The object that a site last reached.
#[derive(Clone, Copy, Default)]
pub struct Hit {
    /// With the generation of the regions.
    found: Option<(u64, Space, Area)>,
    base: u64,
    start: u64,
    length: u64,
}

/// An object, in the addresses that the access uses.
struct Object {
    area: Area,
    base: u64,
    bytes: Range<u64>,
}

fn holding(variables: &[Placed], offset: u64) -> Option<&Placed> {
    variables[..variables.partition_point(|it| it.bytes.start <= offset)]
        .last()
        .filter(|it| offset < it.bytes.end)
}

/// Such as "4 bytes past the end of".
fn miss(bytes: &Range<u64>, address: u64, size: u64) -> String {
    let count = |count| if count == 1 { "1 byte".into() } else { format!("{count} bytes") };
    match address.checked_sub(bytes.end) {
        Some(0) => "just past the end of".into(),
        Some(past) => format!("{} past the end of", count(past)),
        None if address < bytes.start => format!("{} before the start of", count(bytes.start - address)),
        None => format!("{} over the end of", count(address + size - bytes.end)),
    }
}

impl Turn<'_> {
    /// The space that an address lies in, its address there, and what to add to that to get the first again.
    fn resolve(&self, space: Space, address: u64) -> (Space, u64, u64) {
        let (space, inner) = match space {
            Space::Generic => Space::resolve(address),
            Space::Const if !self.code.origin.is_machine_code => {
                (Space::Global, self.launch.module_base + address)
            }
            _ => (space, address),
        };
        (space, inner, address.wrapping_sub(inner))
    }

    fn unnamed_shared(&self) -> Range<u64> {
        self.code.unnamed_shared(self.launch.shared_size().into(), self.launch.shape.dynamic_shared.into())
    }

    /// Local memory beyond the entry function's frame.
    fn stack(&self) -> Range<u64> {
        let start = if self.code.origin.is_machine_code { 0 } else { self.code.kernel.frame_end };
        start..self.launch.local_size().into()
    }

    #[inline]
    fn object_at(&self, space: Space, address: u64) -> Option<Object> {
        let (resolved, inner, shift) = self.resolve(space, address);
        let among = |variables, rest: Range<u64>, offset| {
            holding(variables, offset).map_or(rest, |it| it.bytes.clone())
        };
        let (area, base, bytes) = match resolved {
            Space::Global | Space::Generic => {
                let region = self.world.regions.holding(inner).filter(|region| !region.is_freed)?;
                let area =
                    if space == Space::Const { Area::ReadOnly } else { Area::Global(region.bytes.start) };
                (area, region.base(), region.bytes.start - region.base()..region.bytes.end - region.base())
            }
            Space::Shared => {
                let rank =
                    Some((inner >> RANK_SHIFT) as usize).filter(|&rank| rank < self.cluster.blocks.len())?;
                let base = (rank as u64) << RANK_SHIFT;
                (Area::Shared(rank), base, among(&self.code.shared, self.unnamed_shared(), inner - base))
            }
            Space::Local => (Area::Local, 0, among(&self.code.local, self.stack(), inner)),
            Space::Param => (Area::ReadOnly, 0, 0..self.launch.params.len() as u64),
            Space::Const => (Area::ReadOnly, 0, 0..self.code.kernel.const_size),
        };
        Some(Object { area, base: base.wrapping_add(shift), bytes })
    }

    /// The allocation that a site's address was made from, if its parameters leave no doubt.
    fn meant(&self, site: u32) -> Option<&Region> {
        let value = |&offset: &u32| {
            Some(u64::from_le_bytes(*self.launch.params.get(offset as usize..)?.first_chunk()?))
        };
        let is_pointer =
            |&value: &u64| self.launch.arena.spans(value) || self.world.regions.holding(value).is_some();
        let mut pointers = self.code.sites[site as usize].roots.iter().filter_map(value).filter(is_pointer);
        let region = self.world.regions.holding(pointers.next()?)?;
        (pointers.all(|other| region.bytes.contains(&other)) && !region.is(Memory::Mapped)).then_some(region)
    }

    /// If all lanes reach the object that their site last did.
    #[inline]
    pub(crate) fn locate_as_before(&self, access: &Access) -> Option<Part> {
        let Hit { found, base, start, length } = self.hits[access.site as usize];
        let (generation, space, area) = found?;
        let is_valid = generation == self.world.regions.generation() && space == access.touch.space;
        (is_valid && access.span.fits(access.touch.size, start, length)).then_some(Part {
            area,
            lanes: access.mask,
            base,
        })
    }

    /// Sorts the lanes by the object that they reach, and reports those that reach none or the wrong one.
    pub(crate) fn locate(&mut self, access: &Access) -> SmallVec<[Part; 2]> {
        let (Touch { space, size, .. }, addresses, mut parts) =
            (access.touch, access.addresses, SmallVec::new());
        let mut rest = access.mask;
        let misaligned = lanes_where(rest, |lane| addresses[lane] & (size - 1) != 0);
        if misaligned != 0 {
            self.report_misalignment(access, misaligned);
            rest &= !misaligned;
        }
        while rest != 0 {
            let first = first_lane(rest);
            let part = self.object_at(space, addresses[first]).and_then(|Object { area, base, bytes }| {
                let (start, last) =
                    (base.wrapping_add(bytes.start), bytes.end.checked_sub(bytes.start + size)?);
                let lanes = lanes_where(rest, |lane| addresses[lane].wrapping_sub(start) <= last);
                let is_meant =
                    || self.meant(access.site).is_none_or(|meant| area == Area::Global(meant.bytes.start));
                let may_stray = self.checks.memory && matches!(area, Area::Global(_));
                (lanes >> first & 1 != 0 && (!may_stray || is_meant())).then(|| {
                    let found = Some((self.world.regions.generation(), space, area));
                    self.hits[access.site as usize] = Hit { found, base, start, length: last + size };
                    Part { area, lanes, base }
                })
            });
            rest &= !part.map_or(1 << first, |part| part.lanes);
            match part {
                Some(part) => parts.push(part),
                None if self.checks.memory => self.report_stray(access, first),
                None => {}
            }
        }
        parts
    }

    #[cold]
    fn report_misalignment(&mut self, access: &Access, lanes: u32) {
        let (lane, size) = (first_lane(lanes), access.touch.size);
        let place = self.place(self.code.sites[access.site as usize].at, access.warp, access.thread_of(lane));
        if !self.checks.memory || self.world.ledger.repeats(Kind::Misaligned, &[&place]) {
            return;
        }
        let address = access.addresses[lane];
        let what = match self.object_at(access.touch.space, address) {
            Some(Object { area, base, .. }) => self.describe_byte(Part { area, lanes, base }, address),
            None => format!("address {address:#x}"),
        };
        let (noun, verb) = words(access.touch);
        let message =
            format!("{size}-byte {noun} of {what}, which is {} past a multiple of {size}", address % size);
        let help = "an access must be aligned to its whole size; check casts to wider or vector types";
        self.world.ledger.add(Kind::Misaligned, message, &[(&place, verb)], help);
    }

    /// For a global address, the region that it probably should have been in.
    fn missed(&self, site: u32, space: Space, address: u64) -> Option<Option<&Region>> {
        (space == Space::Global).then(|| self.meant(site).or_else(|| self.world.regions.nearest(address)))
    }

    #[cold]
    fn report_stray(&mut self, access: &Access, lane: usize) {
        let (Touch { size, .. }, (noun, verb)) = (access.touch, words(access.touch));
        let (space, address, _) = self.resolve(access.touch.space, access.addresses[lane]);
        let is_freed = |region: &&Region| region.is_freed && region.bytes.contains(&address);
        let was_freed = self.missed(access.site, space, address).flatten().filter(is_freed).is_some();
        let kind = if was_freed { Kind::UseAfterFree } else { Kind::OutOfBounds };
        let place = self.place(self.code.sites[access.site as usize].at, access.warp, access.thread_of(lane));
        if self.world.ledger.repeats(kind, &[&place]) {
            return;
        }
        let region = self.missed(access.site, space, address);
        let freed = region.flatten().filter(is_freed);
        let offset = if space == Space::Shared { address % (1 << RANK_SHIFT) } else { address };
        // An index just below zero has wrapped, so that it lies before everything.
        let below = (space != Space::Global)
            .then(|| (1u64 << 32).saturating_sub(address))
            .filter(|&below| below < NEAR);
        let objects = match region {
            Some(region) => {
                Vec::from_iter(region.map(|region| (region.bytes.clone(), self.describe_region(region))))
            }
            None => self.objects(space),
        };
        let nearest = objects
            .into_iter()
            .min_by_key(|(bytes, _)| distance(bytes, if below.is_some() { 0 } else { offset }));
        let is_meant = space == Space::Global && self.meant(access.site).is_some();
        let (message, help) = match (freed, nearest, below) {
            (Some(region), Some((_, name)), _) => (
                format!(
                    "{size}-byte {noun} of byte {} of {name}, which has been freed",
                    address - region.bytes.start
                ),
                "free it only after the last kernel that uses it",
            ),
            (_, Some((bytes, name)), Some(below)) => (
                format!("{size}-byte {noun} {} {name}", miss(&(bytes.start + below..u64::MAX), 0, size)),
                "check the index",
            ),
            (_, Some((bytes, name)), _) if is_meant || distance(&bytes, offset) < NEAR => {
                let is_dynamic = space == Space::Shared && bytes == self.unnamed_shared();
                let help = match is_dynamic && self.launch.shape.dynamic_shared > 0 || bytes.is_empty() {
                    true => "check the index, and that the launch gives the size of shared memory in bytes",
                    false => "check the index, and the test that guards it",
                };
                (format!("{size}-byte {noun} {} {name}", miss(&bytes, offset, size)), help)
            }
            _ => (
                format!(
                    "{size}-byte {noun} of {space} address {address:#x}, which is near nothing that the kernel owns"
                ),
                "check that the pointer is not null, unset, or one of the host's",
            ),
        };
        self.world.ledger.add(kind, message, &[(&place, verb)], help);
    }

    /// All that a space other than global memory holds, with a description of each.
    fn objects(&self, space: Space) -> Vec<(Range<u64>, String)> {
        let (variables, rest, name): (&[Placed], _, _) = match space {
            Space::Shared if self.code.origin.is_machine_code => {
                (&[], self.unnamed_shared(), "shared memory")
            }
            Space::Shared => (&self.code.shared, self.unnamed_shared(), "dynamic shared memory"),
            Space::Local => (&self.code.local, self.stack(), "the thread's stack"),
            Space::Param => (&[], 0..self.launch.params.len() as u64, "the arguments"),
            _ => (&[], 0..self.code.kernel.const_size, "constant memory"),
        };
        let sized = |bytes: &Range<u64>, name: &str| {
            (bytes.clone(), format!("{name} ({} bytes)", bytes.end - bytes.start))
        };
        let named = variables.iter().map(|it| match variable_name(&it.name) {
            name if name.starts_with("__local_depot") => sized(&it.bytes, "the thread's local arrays"),
            name => sized(&it.bytes, &format!("{space} `{name}`")),
        });
        let has_rest = !rest.is_empty()
            || variables.is_empty()
            || space == Space::Shared && self.code.kernel.shared_gaps != 0;
        named.chain(has_rest.then(|| sized(&rest, name))).collect()
    }

    fn describe_region(&self, region: &Region) -> String {
        let points_here = |param: &softwarp_ir::Param| {
            let value = self.launch.params.get(param.offset as usize..).and_then(|rest| rest.first_chunk());
            param.size == 8 && value.is_some_and(|&value| region.bytes.contains(&u64::from_le_bytes(value)))
        };
        let argument = self.code.kernel.entry.params.iter().flatten().position(points_here);
        let name = match (&region.owner, argument) {
            (Owner::Variable(name), _) => format!("`{}`", variable_name(name)),
            (_, Some(index)) => format!("argument {index}'s buffer"),
            (Owner::Heap(call), _) => format!("the block from `malloc` at {}", call.position()),
            _ => format!("the allocation at {:#x}", region.bytes.start),
        };
        format!("{name} ({} bytes)", region.size())
    }

    /// Such as "byte 128 of shared `tile` (1024 bytes)".
    pub(crate) fn describe_byte(&self, part: Part, address: u64) -> String {
        let (offset, regions) = (address.wrapping_sub(part.base), &self.world.regions);
        let within = |space| self.objects(space).into_iter().find(|(bytes, _)| bytes.contains(&offset));
        let found = match part.area {
            Area::Global(start) => {
                regions.holding(start).map(|region| (address - start, self.describe_region(region)))
            }
            Area::Shared(_) => within(Space::Shared).map(|(bytes, name)| (offset - bytes.start, name)),
            Area::Local => within(Space::Local).map(|(bytes, name)| (offset - bytes.start, name)),
            Area::ReadOnly => None,
        };
        found.map_or(format!("address {address:#x}"), |(byte, name)| format!("byte {byte} of {name}"))
    }

    /// Local memory is shadowed as the machine lays it out, a word of each lane in turn.
    pub(crate) fn local_offset(&self, warp: usize, lane: usize, address: u64) -> u64 {
        (warp as u64 * u64::from(self.launch.local_size()) + address / 4 * 4) * WARP as u64
            + lane as u64 * 4
            + address % 4
    }
}

fn words(touch: Touch) -> (&'static str, &'static str) {
    match (touch.reads, touch.writes) {
        (true, true) => ("update", "updated"),
        (_, true) => ("write", "written"),
        _ => ("read", "read"),
    }
}
