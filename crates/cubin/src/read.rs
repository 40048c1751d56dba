//! Reads a cubin's ELF file, of either ABI version.

use std::collections::{BTreeMap, HashMap, HashSet};

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, Rel, Rela, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, SymbolIndex};

use crate::attributes::{self, MIN_STACK_SIZE, REGISTER_COUNT};
use crate::{Bank, Constant, Cubin, Damaged, Data, Function, Global, Kernel, Label};
use crate::{Relocation, RelocationKind, damaged, dwarf, lines, number};

pub const MACHINE: u16 = 190;
/// Bits of a symbol's `st_other`.
pub const IS_KERNEL: u8 = 0x10;
pub const IS_MANAGED: u8 = 0x04;

const BANK_BYTES: usize = 1 << 16;
/// What is copied out of a file may be this many times its size, which overlapping parts could exceed.
const MAX_GROWTH: usize = 8;

/// Whether the bytes start like an ELF file for a GPU.
pub fn is_cubin(bytes: &[u8]) -> bool {
    bytes.starts_with(&elf::ELFMAG) && number::<2>(bytes, 18) == Some(MACHINE.into())
}

/// The end of the header, then of its two tables, then of the sections.
pub fn known_length(start: &[u8]) -> usize {
    let Ok(header) = FileHeader64::<LE>::parse(start) else { return size_of::<FileHeader64<LE>>() };
    let table =
        |offset: u64, count: u16, size: u16| offset.saturating_add(u64::from(count) * u64::from(size));
    let tables = [
        size_of_val(header) as u64,
        table(header.e_shoff(LE), header.e_shnum(LE), header.e_shentsize(LE)),
        table(header.e_phoff(LE), header.e_phnum(LE), header.e_phentsize(LE)),
    ];
    let sections = header.section_headers(LE, start).unwrap_or_default().iter();
    let is_stored = |section: &&elf::SectionHeader64<LE>| {
        section.sh_flags(LE) & u64::from(elf::SHF_WRITE) == 0 || section.sh_type(LE) == elf::SHT_PROGBITS
    };
    let ends = sections.filter(is_stored).filter_map(|section| section.file_range(LE));
    ends.map(|(offset, size)| offset.saturating_add(size)).chain(tables).max().unwrap_or(0) as usize
}

impl Cubin {
    pub fn read(bytes: &[u8]) -> Result<Cubin, Damaged> {
        if bytes.starts_with(&elf::ELFMAG) && bytes.get(4) == Some(&elf::ELFCLASS32) {
            return damaged("32-bit cubins are not supported");
        }
        let header = FileHeader64::<LE>::parse(bytes)?;
        if !is_cubin(bytes) {
            return damaged("the ELF file is not for an NVIDIA GPU");
        }
        let sm = match header.e_ident.abi_version {
            ..=7 => header.e_flags(LE) & 0xff,
            8 => header.e_flags(LE) >> 8 & 0xff,
            version => return damaged(format!("the cubin has the unknown ELF ABI version {version}")),
        };
        header.program_headers(LE, bytes)?;
        let table = header.sections(LE, bytes)?;
        let mut reader = Reader { budget: MAX_GROWTH * bytes.len(), ..Reader::default() };
        reader.cubin.sm = sm;
        reader.sections(&table, bytes)?;
        reader.symbols(&table, bytes)?;
        reader.attributes()?;
        reader.relocations(&table, bytes)?;
        let cubin = &mut reader.cubin;
        lines::read(&cubin.dwarf.sections.remove(".debug_line").unwrap_or_default(), cubin);
        cubin.dwarf.homes = dwarf::read_homes(reader.register_map, &cubin.functions).unwrap_or_default();
        Ok(reader.cubin)
    }
}

/// What a section is for.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// An index into the cubin's functions.
    Code(usize),
    Bank {
        function: Option<usize>,
        index: usize,
    },
    Globals,
    Shared,
    Dwarf(&'static str),
    Attributes {
        function: Option<usize>,
    },
    Other,
}

struct Section<'a> {
    role: Role,
    bytes: &'a [u8],
    size: u64,
    align: u64,
    /// The index of each global in it, by offset.
    globals: BTreeMap<u64, usize>,
}

struct Symbol {
    name: String,
    section: usize,
    value: u64,
    is_section: bool,
}

#[derive(Default)]
struct Reader<'a> {
    cubin: Cubin,
    sections: Vec<Section<'a>>,
    symbols: Vec<Symbol>,
    /// The static shared memory of each function that has some.
    shared: HashMap<usize, u32>,
    register_map: &'a [u8],
    budget: usize,
}

fn small(value: u64, what: &str) -> Result<u32, Damaged> {
    u32::try_from(value).or_else(|_| damaged(format!("{what} is out of range")))
}

impl<'a> Reader<'a> {
    fn copy(&mut self, bytes: &[u8]) -> Result<Vec<u8>, Damaged> {
        let Some(left) = self.budget.checked_sub(bytes.len()) else {
            return damaged("parts of the cubin overlap");
        };
        self.budget = left;
        Ok(bytes.to_vec())
    }

    fn name(&mut self, bytes: &[u8]) -> Result<String, Damaged> {
        String::from_utf8(self.copy(bytes)?).or_else(|_| damaged("a name in the cubin is not UTF-8"))
    }

    fn sections(
        &mut self,
        table: &SectionTable<'a, FileHeader64<LE>>,
        file: &'a [u8],
    ) -> Result<(), Damaged> {
        let mut names = Vec::new();
        let mut functions = HashMap::new();
        for header in table.iter() {
            let name = self.name(table.section_name(LE, header)?)?;
            let occupies_file = !name.starts_with(".nv.shared") && name != ".nv.global";
            let bytes = if occupies_file { header.data(LE, file)? } else { &[] };
            let mut role = Role::Other;
            if let Some(function) = name.strip_prefix(".text.") {
                small(header.sh_size(LE), "the size of a function")?;
                role = Role::Code(self.cubin.functions.len());
                functions.insert(function.to_owned(), self.cubin.functions.len());
                let code = Data { bytes: self.copy(bytes)?, relocations: Vec::new() };
                self.cubin.functions.push(Function { name: function.into(), code, ..Function::default() });
            }
            if let Some(&known) = dwarf::SECTIONS.iter().find(|&&known| known == name) {
                let contents = self.copy(bytes)?;
                self.cubin.dwarf.sections.insert(name.clone(), contents);
                role = Role::Dwarf(known);
            } else if name == dwarf::REGISTER_MAP {
                self.register_map = bytes;
            }
            let (size, align) = (header.sh_size(LE), header.sh_addralign(LE));
            self.sections.push(Section { role, bytes, size, align, globals: BTreeMap::new() });
            names.push(name);
        }
        for (index, name) in names.iter().enumerate() {
            let Some(name) = name.strip_prefix(".nv.") else { continue };
            let (kind, owner) = name.split_once('.').unwrap_or((name, ""));
            let function = functions.get(owner).copied();
            let Section { bytes, size, .. } = self.sections[index];
            self.sections[index].role = match (kind, kind.strip_prefix("constant").map(str::parse::<u8>)) {
                ("global", _) => Role::Globals,
                ("info", _) if owner.is_empty() || function.is_some() => Role::Attributes { function },
                ("shared", _) => {
                    self.shared.extend(function.zip(Some(small(size, "the size of shared memory")?)));
                    Role::Shared
                }
                // Bank 0 is filled by the launch.
                (_, Some(Ok(number @ 1..))) if owner.is_empty() || function.is_some() => {
                    if bytes.len() > BANK_BYTES {
                        return damaged(format!("constant bank {number} is larger than 64 KiB"));
                    }
                    let data = Data { bytes: self.copy(bytes)?, relocations: Vec::new() };
                    let banks = self.banks(function);
                    banks.push(Bank { number, data });
                    Role::Bank { function, index: banks.len() - 1 }
                }
                _ => Role::Other,
            };
        }
        Ok(())
    }

    fn banks(&mut self, function: Option<usize>) -> &mut Vec<Bank> {
        match function {
            Some(function) => &mut self.cubin.functions[function].banks,
            None => &mut self.cubin.banks,
        }
    }

    fn symbols(&mut self, table: &SectionTable<'a, FileHeader64<LE>>, file: &'a [u8]) -> Result<(), Damaged> {
        let symbols = table.symbols(LE, file, elf::SHT_SYMTAB)?;
        if symbols.is_empty() {
            return damaged("the cubin has no symbols: it is cut short or damaged");
        }
        let mut taken = HashSet::new();
        for (index, symbol) in symbols.iter().enumerate() {
            let mut name = self.name(symbols.symbol_name(LE, symbol)?)?;
            let section =
                symbols.symbol_section(LE, symbol, SymbolIndex(index))?.map_or(0, |section| section.0);
            let Some(&Section { role, bytes, size: room, align, .. }) = self.sections.get(section) else {
                return damaged(format!("the symbol `{name}` is in no section"));
            };
            let (value, size, kind) = (symbol.st_value(LE), symbol.st_size(LE), symbol.st_type());
            let is_section = kind == elf::STT_SECTION;
            // Linking may bring together local variables of the same name.
            if role == Role::Globals && !is_section && !taken.insert(name.clone()) {
                name = format!("{name}${index}");
            }
            let is_inside = value.checked_add(size).is_some_and(|end| end <= room);
            match role {
                _ if is_section || name.is_empty() => {}
                Role::Code(_) | Role::Bank { .. } | Role::Globals if !is_inside => {
                    return damaged(format!("the symbol `{name}` lies outside its section"));
                }
                Role::Code(function) if kind == elf::STT_FUNC => {
                    let shared = self.shared.get(&function).copied().unwrap_or(0);
                    let function = &mut self.cubin.functions[function];
                    if symbol.st_other & IS_KERNEL != 0 && name == function.name {
                        function.kernel = Some(Kernel { shared, ..Kernel::default() });
                    } else if name != function.name {
                        function.subroutines.push(Label { name: name.clone(), offset: value as u32 });
                    }
                }
                Role::Bank { function: None, index } => {
                    let (bank, offset, size) = (self.cubin.banks[index].number, value as u32, size as u32);
                    self.cubin.constants.push(Constant { name: name.clone(), bank, offset, size });
                }
                Role::Globals => {
                    let initial = bytes.get(value as usize..(value + size) as usize).unwrap_or_default();
                    let initial = Data { bytes: self.copy(initial)?, relocations: Vec::new() };
                    let align = 1 << (align.max(1) | value).trailing_zeros().min(16);
                    let managed = symbol.st_other & IS_MANAGED != 0;
                    self.sections[section].globals.insert(value, self.cubin.globals.len());
                    self.cubin.globals.push(Global { name: name.clone(), size, align, managed, initial });
                }
                Role::Shared => {
                    let offset = small(value, "the address of a shared variable")?;
                    self.cubin.shared.push(Label { name: name.clone(), offset });
                }
                _ => {}
            }
            self.symbols.push(Symbol { name, section, value, is_section });
        }
        Ok(())
    }

    fn attributes(&mut self) -> Result<(), Damaged> {
        for section in &self.sections {
            match section.role {
                Role::Attributes { function: Some(function) } => {
                    attributes::describe(&mut self.cubin.functions[function], section.bytes)?;
                }
                Role::Attributes { function: None } => {
                    for (attribute, words) in attributes::records(section.bytes)? {
                        let &[symbol, value] = &words[..] else { continue };
                        let Some(symbol) = self.symbols.get(symbol as usize) else { continue };
                        let Role::Code(function) = self.sections[symbol.section].role else { continue };
                        let function = &mut self.cubin.functions[function];
                        match (attribute, function.kernel.as_mut().filter(|_| symbol.name == function.name)) {
                            (REGISTER_COUNT, Some(kernel)) => kernel.registers = Some(value),
                            // All ones stands for a size that the compiler could not bound.
                            (MIN_STACK_SIZE, Some(kernel)) if value != u32::MAX => kernel.stack = value,
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn relocations(
        &mut self,
        table: &SectionTable<'a, FileHeader64<LE>>,
        file: &'a [u8],
    ) -> Result<(), Damaged> {
        for header in table.iter() {
            let target = header.sh_info(LE) as usize;
            for entry in header.rel(LE, file)?.map_or(&[][..], |entries| entries.0) {
                self.relocate(target, entry.r_offset(LE), entry.r_type(LE), entry.r_sym(LE), None)?;
            }
            for entry in header.rela(LE, file)?.map_or(&[][..], |entries| entries.0) {
                let (kind, symbol) = (entry.r_type(LE, false), entry.r_sym(LE, false));
                self.relocate(
                    target,
                    Rela::r_offset(entry, LE),
                    kind,
                    symbol,
                    Some(Rela::r_addend(entry, LE)),
                )?;
            }
        }
        Ok(())
    }

    /// The global that holds `offset` of a section, and the offset in it.
    fn global_at(&self, section: usize, offset: u64) -> Result<(usize, u64), Damaged> {
        match self.sections[section].globals.range(..=offset).next_back() {
            Some((start, &global)) => Ok((global, offset - start)),
            None => damaged("a relocation refers to no variable"),
        }
    }

    fn relocate_dwarf(
        &mut self,
        section: &str,
        offset: usize,
        symbol: u32,
        addend: Option<i64>,
    ) -> Result<(), Damaged> {
        let bytes = self.cubin.dwarf.sections.get_mut(section);
        let field = bytes.and_then(|bytes| bytes.get_mut(offset..)?.first_chunk_mut());
        let (Some(symbol), Some(field)) = (self.symbols.get(symbol as usize), field) else { return Ok(()) };
        let addend = addend.map_or(u64::from_le_bytes(*field), |addend| addend as u64);
        match self.sections[symbol.section].role {
            Role::Code(function) => {
                *field = lines::address(function, symbol.value.wrapping_add(addend)).to_le_bytes()
            }
            Role::Shared => *field = symbol.value.wrapping_add(addend).to_le_bytes(),
            Role::Globals | Role::Bank { .. } => {
                let name = self.name(symbol.name.clone().as_bytes())?;
                self.cubin.dwarf.references.push((section.into(), offset, name, addend));
            }
            _ => {}
        }
        Ok(())
    }

    fn relocate(
        &mut self,
        section: usize,
        offset: u64,
        kind: u32,
        symbol: u32,
        addend: Option<i64>,
    ) -> Result<(), Damaged> {
        if let Some(&Section { role: Role::Dwarf(name), .. }) = self.sections.get(section) {
            return self.relocate_dwarf(name, offset as usize, symbol, addend);
        }
        let Some(&Section {
            role: role @ (Role::Code(_) | Role::Bank { .. } | Role::Globals), bytes, ..
        }) = self.sections.get(section)
        else {
            return Ok(());
        };
        let kind = RelocationKind::from_elf(kind);
        let in_place = match kind {
            RelocationKind::Address | RelocationKind::Generic => number::<8>(bytes, offset as usize),
            RelocationKind::Low | RelocationKind::High => {
                number::<8>(bytes, offset as usize).map(|word| word >> 32)
            }
            _ => number::<1>(bytes, offset as usize).map(|_| 0),
        };
        let (Some(in_place), Some(symbol)) = (in_place, self.symbols.get(symbol as usize)) else {
            return damaged("a relocation lies outside its section or has no symbol");
        };
        let addend = addend.unwrap_or(in_place as i64);
        let (name, addend) = match self.sections[symbol.section].role {
            Role::Code(function) if symbol.is_section => (&self.cubin.functions[function].name, addend),
            Role::Globals if symbol.is_section => {
                let (global, offset) = self.global_at(symbol.section, addend as u64)?;
                (&self.cubin.globals[global].name, offset as i64)
            }
            _ => (&symbol.name, addend),
        };
        let symbol = self.name(name.clone().as_bytes())?;
        let (data, offset) = match role {
            Role::Code(function) => (&mut self.cubin.functions[function].code, offset),
            Role::Bank { function, index } => (&mut self.banks(function)[index].data, offset),
            _ => {
                let (global, offset) = self.global_at(section, offset)?;
                (&mut self.cubin.globals[global].initial, offset)
            }
        };
        if offset >= data.bytes.len() as u64 {
            return damaged("a relocation lies outside its variable");
        }
        data.relocations.push(Relocation { offset: offset as u32, kind, symbol, addend });
        Ok(())
    }
}
