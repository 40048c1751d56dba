//! The contents of a buffer on the host, and `.npy` files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::Path;

use npyz::{DType, Endianness, Field, NpyHeader, Order, WriteOptions, WriterBuilder};

use crate::element::{Element, Kind};

/// NumPy refuses longer headers too.
const HEADER_LIMIT: u64 = 10_000;

pub struct Array {
    /// How the bytes are shown.
    pub element: Element,
    /// What they are saved as, which for a file is what they were read as, but little-endian.
    dtype: DType,
    shape: Vec<u64>,
    pub bytes: Vec<u8>,
}

fn plain(descriptor: &str) -> DType {
    DType::Plain(descriptor.parse().expect("the descriptor is one of NumPy's"))
}

/// Makes each of the items in `bytes` little-endian, and gives their type as it then is.
fn to_little_endian(dtype: &DType, bytes: &mut [u8], item: usize, offset: usize) -> DType {
    match dtype {
        DType::Plain(scalar) if scalar.endianness() == Endianness::Big => {
            let size = scalar.num_bytes().unwrap_or(0);
            let unit = match scalar.type_char().to_str() {
                "c" => size / 2,
                "U" => 4,
                "S" | "V" => 1,
                _ => size,
            };
            let own = bytes.chunks_exact_mut(item).map(|item| &mut item[offset..offset + size]);
            own.flat_map(|own| own.chunks_exact_mut(unit.max(1))).for_each(<[u8]>::reverse);
            plain(&scalar.to_string().replacen('>', "<", 1))
        }
        DType::Plain(_) => dtype.clone(),
        DType::Array(count, inner) => {
            let size = inner.num_bytes().unwrap_or(0);
            for own in bytes.chunks_exact_mut(item).filter(|_| size != 0) {
                to_little_endian(inner, &mut own[offset..][..size * *count as usize], size, 0);
            }
            DType::Array(*count, to_little_endian(inner, &mut [], 1, 0).into())
        }
        DType::Record(fields) => {
            let mut next = offset;
            let field = |field: &Field| {
                let start = next;
                next += field.dtype.num_bytes().unwrap_or(0);
                Field { name: field.name.clone(), dtype: to_little_endian(&field.dtype, bytes, item, start) }
            };
            DType::Record(fields.iter().map(field).collect())
        }
    }
}

/// From Fortran's order, in which the first axis varies fastest.
fn to_row_major(bytes: &[u8], shape: &[u64], item: usize) -> Vec<u8> {
    let axes: Vec<usize> = shape.iter().map(|&size| size as usize).filter(|&size| size > 1).collect();
    let place = |index| {
        axes.iter().rfold((0, index), |(place, rest), size| (place * size + rest % size, rest / size)).0
    };
    (0..bytes.len() / item).flat_map(|index| &bytes[place(index) * item..][..item]).copied().collect()
}

/// Whether a header nests or counts beyond what the parser, which has no limits of its own, can take.
fn is_absurd(start: &[u8]) -> bool {
    const DEPTH_LIMIT: i32 = 12;
    let header = start.iter().skip(10).take_while(|&&byte| byte != b'\n').map(|&byte| char::from(byte));
    let header: String = header.collect();
    let mut depths = header.chars().scan(0, |depth, c| {
        *depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        Some(*depth)
    });
    let shape = header.rsplit_once("shape").and_then(|(_, rest)| rest.split(')').next()).unwrap_or_default();
    let mut sizes = shape.split(|c: char| !c.is_ascii_digit()).filter_map(|size| size.parse::<u64>().ok());
    let overflows = sizes.try_fold(1u64, |all, size| all.checked_mul(size.max(1))).is_none();
    start.starts_with(b"\x93NUMPY") && (overflows || depths.any(|depth| depth > DEPTH_LIMIT))
}

/// Complex numbers are shown as their parts, and whatever else is no number as bytes.
fn element_of(dtype: &DType) -> Element {
    let DType::Plain(scalar) = dtype else { return Element::BYTE };
    let size = scalar.size_field() as usize;
    let element = match scalar.type_char().to_str() {
        "c" => Element::sized('f', size / 2),
        letter => letter.chars().next().and_then(|letter| Element::sized(letter, size)),
    };
    element.unwrap_or(Element::BYTE)
}

impl Array {
    pub fn new(element: Element, bytes: Vec<u8>) -> Self {
        // NumPy has no bfloat16, so that is saved as its bits.
        let letter = match element.kind {
            Kind::Signed => 'i',
            Kind::Float(_) if element.name != "bf16" => 'f',
            _ => 'u',
        };
        let order = if element.size == 1 { '|' } else { '<' };
        let (dtype, len) = (plain(&format!("{order}{letter}{}", element.size)), bytes.len() / element.size);
        Self { element, dtype, shape: vec![len as u64], bytes }
    }

    pub fn read(path: &Path) -> io::Result<Self> {
        let refuse = |problem: &str| Err(io::Error::other(problem));
        let mut file = BufReader::with_capacity(HEADER_LIMIT as usize, File::open(path)?);
        if is_absurd(file.fill_buf()?) {
            return refuse("its header describes no array that could exist");
        }
        let header = NpyHeader::from_reader((&mut file).take(HEADER_LIMIT))
            .map_err(|error| io::Error::other(format!("it is not an array from numpy.save ({error})")))?;
        let (dtype, shape) = (header.dtype(), header.shape().to_vec());
        if header.uses_pickled_array() {
            return refuse("it holds Python objects, not numbers");
        }
        let size =
            shape.iter().fold(dtype.num_bytes().unwrap_or(0) as u64, |size, &n| size.saturating_mul(n));
        let mut bytes = Vec::new();
        if (file.take(size).read_to_end(&mut bytes)? as u64) < size {
            return refuse(&format!(
                "it is cut short: its shape needs {size} bytes, and it has {}",
                bytes.len()
            ));
        }
        // A kernel gets the same bytes however the array was laid out.
        let item = dtype.num_bytes().unwrap_or(0).max(1);
        let dtype = to_little_endian(&dtype, &mut bytes, item, 0);
        if header.order() == Order::Fortran {
            bytes = to_row_major(&bytes, &shape, item);
        }
        Ok(Self { element: element_of(&dtype), dtype, shape, bytes })
    }

    pub fn save(&self, path: &Path) -> io::Result<()> {
        let options = WriteOptions::new_header_only().dtype(self.dtype.clone()).shape(&self.shape);
        let mut file = options.writer(BufWriter::new(File::create(path)?)).write_header_only()?;
        file.write_all(&self.bytes)?;
        file.flush()
    }

    /// In elements as they are shown, so with one more axis where an item of the file holds several.
    pub fn shape(&self) -> Vec<u64> {
        let parts = self.dtype.num_bytes().unwrap_or(0) / self.element.size;
        self.shape.iter().copied().chain(Some(parts as u64).filter(|&parts| parts != 1)).collect()
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = u64> {
        self.element.split(&self.bytes)
    }
}
