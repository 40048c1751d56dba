//! What both variants of a kernel agree on: the body, its sites, and where parked values go.

use softwarp_ir::{BlockId, Body, Kernel, Location, Reg, Table, Type, WARP};
use softwarp_machine::{Footprint, Launch, Site};
use softwarp_opt::{Analysis, Class, Geometry, Stop};

use crate::Error;
use crate::request::SLOTS;

/// Bytes that each space has in any launch, so that an access proved to lie within them needs no check.
pub(crate) struct KnownSizes {
    pub params: u64,
    pub shared: u64,
    pub local: u64,
    pub constants: u64,
}

pub(crate) struct Plan {
    pub geometry: Geometry,
    pub known: KnownSizes,
    pub footprint: Footprint,
    pub sites: Vec<Site>,
    /// Whether the full variant resumes at each site. Lanes that park for their members are seldom all.
    pub resumes_full: Vec<bool>,
    pub(super) body: Body,
    pub(super) analysis: Analysis,
    pub(super) site_of: Table<BlockId, u32>,
    /// Each varying register's offset in a warp's register file, if it is ever parked.
    pub(super) file_offsets: Table<Reg, Option<u64>>,
    /// Whether a register is read outside the block that writes it.
    pub(super) lasting: Table<Reg, bool>,
    pub(super) reads: Table<Reg, u32>,
    pub(super) in_loop: Table<BlockId, bool>,
}

/// How many scalars or vectors hold a value.
pub(super) fn part_count(class: Class, row: usize) -> usize {
    class.affine().map_or(1, |affine| {
        (if affine.per_row { WARP / row } else { 1 }) << usize::from(affine.wrap.is_some())
    })
}

/// A loop's blocks run from its header to its latch.
fn in_loops(body: &Body) -> Table<BlockId, bool> {
    let (mut inside, mut header) = (Table::filled(body.blocks.len(), false), BlockId(u32::MAX));
    for (id, block) in body.blocks.entries().rev() {
        header = block.end.successors().iter().copied().fold(header, BlockId::min);
        inside[id] = header <= id;
    }
    inside
}

/// Vectors that a variant's sites may save and load, beyond one for each instruction.
const PARKING_ALLOWANCE: usize = 500;

impl Plan {
    pub fn instruction_count(&self) -> usize {
        self.body.insts().count()
    }

    /// Whether a variant should keep the vectors that are ever parked in the register file all the time.
    /// That is slower to run, but many sites with many live vectors would make quadratic code.
    pub(super) fn writes_through(&self, full: bool) -> bool {
        let moves = self.body.blocks.ids().filter_map(|id| {
            let (stop, parking) = self.analysis.stop(id)?;
            let parks = stop != Stop::Always
                && !(full && stop == Stop::ForMembers && self.analysis.has_all_lanes(id));
            parks.then_some(parking.changed.len() + parking.vectors.len())
        });
        moves.sum::<usize>() > PARKING_ALLOWANCE + self.instruction_count()
    }

    pub fn new(kernel: &Kernel, geometry: Geometry) -> Result<Self, Error> {
        let body = softwarp_opt::rewrite(kernel, geometry);
        softwarp_ir::verify_body(&body).map_err(|problem| Error::Bug(problem.to_string()))?;
        if let Some(inst) = body.insts().find(|inst| inst.srcs.len().max(inst.dsts.len()) > SLOTS) {
            return Err(Error::Bug(format!("{} has more operands than a request holds", inst.op)));
        }
        let analysis = Analysis::new(kernel, &body, geometry);

        let (mut sites, mut resumes_full) = (vec![Site::passing(Location::default())], vec![true]);
        let mut site_of = Table::filled(body.blocks.len(), Site::START);
        let (mut file_offsets, mut file_size) = (Table::filled(body.regs.len(), None), 0);
        let mut lasting = Table::filled(body.regs.len(), false);
        for (id, block) in body.blocks.entries() {
            analysis.live_in(id).iter().for_each(|reg| lasting[reg] = true);
            let Some((stop, parking)) = analysis.stop(id) else { continue };
            let site = match (stop, block.insts.last()) {
                (Stop::Always | Stop::ForMembers, Some(inst)) => Site::waiting(inst),
                _ => Site::passing(block.end_at),
            };
            let parts =
                parking.scalars.iter().map(|&reg| part_count(analysis.class(reg.into()), geometry.row()));
            site_of[id] = sites.len() as u32;
            sites.push(Site { scalars: parts.sum::<usize>() + parking.carried.len(), ..site });
            resumes_full.push(stop != Stop::ForMembers);
            for &reg in &parking.vectors {
                file_offsets[reg].get_or_insert_with(|| {
                    let size = u64::from(body.regs[reg].max(Type::B16).bytes()) * WARP as u64;
                    file_size += size;
                    file_size - size
                });
            }
        }

        let known = KnownSizes {
            params: kernel.entry.declared_size(),
            shared: kernel.static_shared,
            local: kernel.local_size.min(Launch::LOCAL_LIMIT),
            constants: kernel.const_size,
        };
        let scalars = sites.iter().map(|site| site.scalars).max().unwrap_or(0);
        let footprint = Footprint { register_bytes_per_warp: file_size as usize, scalars };
        Ok(Self {
            reads: body.read_counts(),
            in_loop: in_loops(&body),
            geometry,
            known,
            footprint,
            sites,
            resumes_full,
            body,
            analysis,
            site_of,
            file_offsets,
            lasting,
        })
    }
}

/// The body, with what the analysis found as comments.
impl std::fmt::Display for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        for (id, block) in self.body.blocks.entries() {
            writeln!(f, "{id}: // waiting {:?}", self.analysis.waiting(id))?;
            for inst in &block.insts {
                let class = inst.dsts.first().map(|&dst| format!(" // {}", self.analysis.class(dst.into())));
                writeln!(f, "  {inst}{}", class.unwrap_or_default())?;
            }
            let parking = self.analysis.stop(id).map(|(_, parking)| format!(" // {parking:?}"));
            writeln!(f, "  {}{}", block.end, parking.unwrap_or_default())?;
        }
        Ok(())
    }
}
