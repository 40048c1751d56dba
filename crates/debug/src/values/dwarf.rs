//! Source variables and their types, from the DWARF of a `-G` build.
//!
//! As PTX's interoperability guide has it, a register's number is its name in ASCII, and `DW_AT_address_class` names a
//! state space.

// The constants have the names that DWARF gives them.
#![allow(non_upper_case_globals)]

use std::ops::Range;

use gimli::constants::*;
use gimli::{AttributeValue, EndianSlice, LittleEndian, RawLocListEntry, Reader};
use rustc_hash::FxHashMap;
use softwarp_ir::Format;
use softwarp_ir::address::Space;
use softwarp_ir::notes::DebugInfo;

use super::Type;
use super::types::Member;

/// How deep entries may nest, and how many names may stand between a type and its meaning.
const DEPTH_LIMIT: usize = 64;

const EVERYWHERE: Range<u64> = 0..u64::MAX;

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a, 'b> = gimli::DebuggingInformationEntry<'b, 'b, Slice<'a>>;

#[derive(Default)]
pub struct Symbols {
    /// Those of inner scopes come later.
    pub variables: Vec<Variable>,
    types: FxHashMap<usize, Type>,
}

pub struct Variable {
    pub name: String,
    pub ty: Type,
    pub is_parameter: bool,
    /// The code that can see it, unless all can.
    pub scope: Option<Range<u64>>,
    /// By the code for which each holds.
    pub locations: Vec<(Range<u64>, Location)>,
}

#[derive(Clone, Debug)]
pub enum Location {
    /// By its name in PTX.
    Register(String),
    /// At an offset from the address in a register.
    Behind(String, i64, Space),
    Address(u64, Space),
    /// From the stack pointer as it was when the function was called.
    Frame(i64),
    Constant(u64),
}

impl Symbols {
    /// Variables only add to what the debugger can show, so damaged DWARF gives what comes before the damage.
    pub fn read(info: &DebugInfo) -> Symbols {
        let mut symbols = Symbols::default();
        _ = symbols.read_units(info);
        symbols
    }

    fn read_units(&mut self, info: &DebugInfo) -> gimli::Result<()> {
        let section = |id: gimli::SectionId| {
            Ok::<_, gimli::Error>(Slice::new(info.sections.get(id.name()).map_or(&[], |it| it), LittleEndian))
        };
        let dwarf = gimli::Dwarf::load(section)?;
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            let unit = Unit { dwarf: &dwarf, abbreviations: dwarf.abbreviations(&header)?, header };
            let mut tree = unit.header.entries_tree(&unit.abbreviations, None)?;
            self.read_entry(&unit, tree.root()?, None, 0)?;
        }
        Ok(())
    }

    /// Gives what it adds to the struct or the array that it is in.
    fn read_entry(
        &mut self,
        unit: &Unit,
        node: gimli::EntriesTreeNode<Slice>,
        mut scope: Option<Range<u64>>,
        depth: usize,
    ) -> gimli::Result<Option<Part>> {
        let entry = node.entry().clone();
        if matches!(entry.tag(), DW_TAG_subprogram | DW_TAG_lexical_block | DW_TAG_inlined_subroutine) {
            // A function with no code is only the pattern of its inlined copies.
            scope = unit.code(&entry).or(if entry.tag() == DW_TAG_subprogram { Some(0..0) } else { scope });
        }
        if let (DW_TAG_variable | DW_TAG_formal_parameter, Some(name)) = (entry.tag(), unit.name(&entry)) {
            let (ty, is_parameter) = (unit.type_of(&entry), entry.tag() == DW_TAG_formal_parameter);
            self.variables.push(Variable {
                name,
                ty,
                is_parameter,
                scope: scope.clone(),
                locations: unit.locations(&entry).unwrap_or_default(),
            });
        }
        let (mut children, mut parts) = (node.children(), Vec::new());
        while let Some(child) = children.next()?.filter(|_| depth < DEPTH_LIMIT) {
            parts.extend(self.read_entry(unit, child, scope.clone(), depth + 1)?);
        }
        self.types.extend(unit.described(&entry, parts).map(|ty| (unit.start() + entry.offset().0, ty)));
        Ok(unit.part(&entry))
    }

    /// The result is not [`Type::Described`], though its parts may be.
    pub fn resolve(&self, ty: &Type) -> Type {
        let next = |ty: &&Type| if let Type::Described(offset) = ty { self.types.get(offset) } else { None };
        let mut meanings = std::iter::successors(Some(ty), next).take(DEPTH_LIMIT);
        meanings.find(|ty| !matches!(ty, Type::Described(_))).cloned().unwrap_or(Type::Void)
    }

    /// A type, then what it has elements of or points to, and so on.
    fn layers(&self, ty: &Type) -> impl Iterator<Item = Type> {
        let inner = |ty: &Type| {
            if let Type::Array(inner, _) | Type::Pointer(inner, _) = ty {
                Some(self.resolve(inner))
            } else {
                None
            }
        };
        std::iter::successors(Some(self.resolve(ty)), inner).take(DEPTH_LIMIT)
    }

    pub fn size(&self, ty: &Type) -> u64 {
        let mut count: u64 = 1;
        for layer in self.layers(ty) {
            return count.saturating_mul(match layer {
                Type::Array(_, elements) => {
                    count = count.saturating_mul(elements);
                    continue;
                }
                Type::Integer { size, .. } | Type::Record { size, .. } => size,
                Type::Float(format) => (format.bits() / 8).into(),
                Type::Pointer(..) => 8,
                Type::Bool => 1,
                Type::Void | Type::Described(_) => 0,
            });
        }
        0
    }

    pub fn spell(&self, ty: &Type) -> String {
        self.layers(ty).fold(String::new(), |outer, layer| match layer {
            Type::Array(_, count) => format!("{outer}[{count}]"),
            Type::Pointer(_, Space::Generic | Space::Global) => format!(" *{outer}"),
            Type::Pointer(_, space) => format!(" * @{space}{outer}"),
            Type::Integer { size, signed } => {
                format!("{}{}{outer}", if signed { 'i' } else { 'u' }, 8 * size)
            }
            Type::Float(format) => {
                format!("{}{}{outer}", if format == Format::Bf16 { "bf" } else { "f" }, format.bits())
            }
            Type::Record { name, .. } => format!("{name}{outer}"),
            Type::Bool => format!("bool{outer}"),
            Type::Void | Type::Described(_) => format!("void{outer}"),
        })
    }
}

enum Part {
    Member(Member),
    Dimension(u64),
}

struct Unit<'a> {
    dwarf: &'a gimli::Dwarf<Slice<'a>>,
    header: gimli::UnitHeader<Slice<'a>>,
    abbreviations: std::sync::Arc<gimli::Abbreviations>,
}

fn number(entry: &Entry, name: DwAt) -> Option<u64> {
    let value = entry.attr_value(name).ok()??;
    value.udata_value().or(value.sdata_value().map(|signed| signed as u64))
}

impl<'a> Unit<'a> {
    fn start(&self) -> usize {
        self.header.offset().as_debug_info_offset().map_or(0, |offset| offset.0)
    }

    /// Its own, or else that of the entry that it is a copy of.
    fn attribute<'b>(&'b self, entry: &Entry<'b, '_>, name: DwAt) -> Option<AttributeValue<Slice<'b>>> {
        entry.attr_value(name).ok()?.or_else(|| {
            let origin = [DW_AT_abstract_origin, DW_AT_specification]
                .into_iter()
                .find_map(|it| entry.attr_value(it).ok()?)?;
            let offset = gimli::UnitOffset(self.reference(origin)?.checked_sub(self.start())?);
            self.header.entry(&self.abbreviations, offset).ok()?.attr_value(name).ok()?
        })
    }

    fn reference(&self, value: AttributeValue<Slice>) -> Option<usize> {
        match value {
            AttributeValue::UnitRef(offset) => self.start().checked_add(offset.0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            _ => None,
        }
    }

    fn name(&self, entry: &Entry) -> Option<String> {
        Some(self.attribute(entry, DW_AT_name)?.string_value(&self.dwarf.debug_str)?.to_string_lossy().into())
    }

    fn type_of(&self, entry: &Entry) -> Type {
        self.attribute(entry, DW_AT_type)
            .and_then(|value| self.reference(value))
            .map_or(Type::Void, Type::Described)
    }

    fn code(&self, entry: &Entry) -> Option<Range<u64>> {
        let AttributeValue::Addr(start) = entry.attr_value(DW_AT_low_pc).ok()?? else { return None };
        match entry.attr_value(DW_AT_high_pc).ok()?? {
            AttributeValue::Addr(end) => Some(start..end),
            size => Some(start..start.checked_add(size.udata_value()?)?),
        }
    }

    fn described(&self, entry: &Entry, parts: Vec<Part>) -> Option<Type> {
        let (size, inner) = (number(entry, DW_AT_byte_size).unwrap_or(0), self.type_of(entry));
        Some(match entry.tag() {
            DW_TAG_base_type => match (entry.attr_value(DW_AT_encoding).ok()??, size) {
                (AttributeValue::Encoding(DW_ATE_boolean), 1) => Type::Bool,
                (AttributeValue::Encoding(DW_ATE_float), _) => {
                    Type::declared(softwarp_ir::ParamKind::Float, size)
                }
                (_, 0 | 9..) => Type::Array(Type::BYTE.into(), size),
                (encoding, _) => Type::Integer {
                    size,
                    signed: matches!(encoding, AttributeValue::Encoding(DW_ATE_signed | DW_ATE_signed_char)),
                },
            },
            DW_TAG_enumeration_type => Type::declared(softwarp_ir::ParamKind::Signed, size),
            DW_TAG_pointer_type | DW_TAG_reference_type | DW_TAG_rvalue_reference_type => inner.pointer(),
            DW_TAG_typedef | DW_TAG_const_type | DW_TAG_volatile_type | DW_TAG_restrict_type => inner,
            DW_TAG_array_type => {
                parts.iter().take(DEPTH_LIMIT).rev().fold(inner, |inner, part| match *part {
                    Part::Dimension(count) => Type::Array(inner.into(), count),
                    Part::Member(_) => inner,
                })
            }
            DW_TAG_structure_type | DW_TAG_class_type | DW_TAG_union_type => {
                let members = parts
                    .into_iter()
                    .filter_map(|part| if let Part::Member(member) = part { Some(member) } else { None });
                Type::Record {
                    name: self.name(entry).unwrap_or("struct".into()).into(),
                    size,
                    members: members.collect(),
                }
            }
            _ => return None,
        })
    }

    fn part(&self, entry: &Entry) -> Option<Part> {
        match entry.tag() {
            DW_TAG_subrange_type => {
                let last = || number(entry, DW_AT_upper_bound)?.checked_add(1);
                Some(Part::Dimension(number(entry, DW_AT_count).or_else(last).unwrap_or(0)))
            }
            // A static member is declared here, and lies elsewhere.
            DW_TAG_member | DW_TAG_inheritance if entry.attr_value(DW_AT_declaration).ok()?.is_none() => {
                let offset = match entry.attr_value(DW_AT_data_member_location).ok()? {
                    Some(AttributeValue::Exprloc(gimli::Expression(mut bytes))) => bytes
                        .read_u8()
                        .ok()
                        .filter(|&op| op == DW_OP_plus_uconst.0)
                        .and(bytes.read_uleb128().ok())?,
                    other => other.map_or(Some(0), |offset| offset.udata_value())?,
                };
                let ty = number(entry, DW_AT_bit_size).is_none().then(|| self.type_of(entry));
                Some(Part::Member(Member { name: self.name(entry).unwrap_or_default(), offset, ty }))
            }
            _ => None,
        }
    }

    fn locations(&self, entry: &Entry) -> Option<Vec<(Range<u64>, Location)>> {
        let space = match entry.attr_value(DW_AT_address_class).ok()? {
            Some(AttributeValue::AddressClass(DwAddr(class @ 4..=8))) => {
                [Space::Const, Space::Global, Space::Local, Space::Param, Space::Shared][class as usize - 4]
            }
            _ => Space::Generic,
        };
        let offset = match entry.attr_value(DW_AT_location).ok()? {
            Some(AttributeValue::Exprloc(expression)) => {
                return Some(vec![(EVERYWHERE, location(expression.0, space)?)]);
            }
            Some(AttributeValue::LocationListsRef(offset)) => offset,
            _ => return Some(vec![(EVERYWHERE, Location::Constant(number(entry, DW_AT_const_value)?))]),
        };
        // Code has no base address here, so compilers write whole ones.
        let (mut list, mut found) =
            (self.dwarf.locations.raw_locations(offset, self.header.encoding()).ok()?, Vec::new());
        while let Some(RawLocListEntry::AddressOrOffsetPair { begin, end, data }) = list.next().ok()? {
            found.extend(location(data.0, space).map(|location| (begin..end, location)));
        }
        Some(found)
    }
}

/// The forms that compilers for PTX write. `gimli` takes no register with so large a number.
fn location(mut bytes: Slice, space: Space) -> Option<Location> {
    let name =
        |number: u64| String::from_utf8_lossy(&number.to_be_bytes()).trim_start_matches('\0').to_owned();
    let mut location = match DwOp(bytes.read_u8().ok()?) {
        DW_OP_regx => Location::Register(name(bytes.read_uleb128().ok()?)),
        DW_OP_bregx => Location::Behind(name(bytes.read_uleb128().ok()?), bytes.read_sleb128().ok()?, space),
        DW_OP_addr => Location::Address(bytes.read_u64().ok()?, space),
        DW_OP_fbreg => Location::Frame(bytes.read_sleb128().ok()?),
        DW_OP_constu => Location::Constant(bytes.read_uleb128().ok()?),
        DW_OP_consts => Location::Constant(bytes.read_sleb128().ok()? as u64),
        _ => return None,
    };
    while let Ok(op) = bytes.read_u8() {
        match (DwOp(op), &mut location) {
            (DW_OP_nop, _) | (DW_OP_stack_value, Location::Constant(_)) => {}
            (DW_OP_stack_value, Location::Behind(register, 0, _)) => {
                location = Location::Register(std::mem::take(register))
            }
            (DW_OP_plus_uconst, Location::Address(address, _)) => {
                *address = address.wrapping_add(bytes.read_uleb128().ok()?)
            }
            (DW_OP_plus_uconst, Location::Frame(offset)) => {
                *offset = offset.wrapping_add_unsigned(bytes.read_uleb128().ok()?)
            }
            _ => return None,
        }
    }
    Some(location)
}
