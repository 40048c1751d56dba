//! What `-G` says of a program's variables. It only serves the debugger, so a damaged part is left out.

use std::collections::BTreeMap;

use gimli::{EndianSlice, LittleEndian, Reader};

use crate::Function;

/// The sections of DWARF that are kept.
pub const SECTIONS: [&str; 6] =
    [".debug_line", ".debug_info", ".debug_abbrev", ".debug_loc", ".debug_str", ".debug_ranges"];

pub const REGISTER_MAP: &str = ".nv_debug_info_reg_sass";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dwarf {
    /// Code has the addresses that the line table gives it, and shared variables have their own.
    pub sections: BTreeMap<String, Vec<u8>>,
    /// The addresses of other variables are left open: each as a section, an offset, a symbol and an addend.
    pub references: Vec<(String, usize, String, u64)>,
    pub homes: Vec<RegisterHome>,
}

/// Where one word of a PTX register is kept between two offsets of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisterHome {
    pub function: usize,
    pub name: String,
    pub word: u32,
    /// Its class is in the top byte.
    pub place: u32,
    pub start: u32,
    pub end: u32,
}

/// The map has each function's name, the number of its entries, and those.
pub fn read_homes(map: &[u8], functions: &[Function]) -> gimli::Result<Vec<RegisterHome>> {
    let numbers: BTreeMap<&[u8], usize> = functions.iter().map(|it| it.name.as_bytes()).zip(0..).collect();
    let (mut map, mut homes) = (EndianSlice::new(map, LittleEndian), Vec::new());
    while !map.is_empty() {
        let function = numbers.get(map.read_null_terminated_slice()?.slice()).copied();
        for _ in 0..map.read_u32()? {
            let (word, name) = (map.read_u32()?, map.read_null_terminated_slice()?.to_string_lossy().into());
            let (place, start, end) = (map.read_u32()?, map.read_u32()?, map.read_u32()?);
            homes.extend(function.map(|function| RegisterHome { function, name, word, place, start, end }));
        }
    }
    Ok(homes)
}
