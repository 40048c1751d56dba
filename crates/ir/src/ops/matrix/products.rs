//! `D = A × B + C` on fragments.

use std::array::from_fn;

use softwarp_float::tensor::{COLUMNS, Generation, MAX_DEPTH, MAX_ROWS, Product};

use crate::ops::attributes;
use crate::{Format, Lanes, Mode, Round};

/// The lanes that share a row of A, a column of B or a row of C.
const QUAD: usize = 4;

attributes! {
    /// The rows of A and C, and how many registers deep A and B are. B and C have 8 columns.
    ///
    /// Each register is a tile of eight rows of A or C, or of eight columns of B. Four adjacent lanes hold
    /// one of those, in order. Where there are 16 rows, registers of A alternate between the upper eight
    /// and the lower eight. A lane holds two adjacent elements of C in each of its rows.
    pub enum Shape { M8 = "m8", M16 = "m16", M16x2 = "m16x2", M16x4 = "m16x4" }
}

impl Shape {
    /// That of `m` x 8 x `k`, where each element of A and B takes `bits`.
    pub fn of(m: u32, k: u32, bits: u32) -> Option<Shape> {
        let row_bits = |shape: Shape| (shape.depth() * QUAD) as u64 * u64::from(bits.max(32));
        let fits =
            |&shape: &Shape| shape.rows() == m as usize && row_bits(shape) == u64::from(k) * u64::from(bits);
        Shape::ALL.iter().copied().find(fits)
    }

    pub fn rows(self) -> usize {
        if self == Shape::M8 { 8 } else { 16 }
    }

    /// The registers of B.
    pub fn depth(self) -> usize {
        match self {
            Shape::M8 | Shape::M16 => 1,
            Shape::M16x2 => 2,
            Shape::M16x4 => 4,
        }
    }

    /// The registers of A.
    pub fn a_registers(self) -> usize {
        self.depth() * self.rows() / 8
    }

    /// The registers of A and B.
    pub(super) fn factors(self) -> usize {
        self.a_registers() + self.depth()
    }

    /// The elements of C in each lane.
    pub fn sums(self) -> usize {
        self.rows() / 4
    }

    /// How many registers' worth a row of A or a column of B has, over all of its lanes.
    fn steps(self) -> usize {
        self.depth() * QUAD
    }

    #[inline(always)]
    fn a(self, srcs: &[Lanes], row: usize, step: usize) -> u64 {
        srcs[step / QUAD * (self.rows() / 8) + row / 8][row % 8 * QUAD + step % QUAD]
    }

    #[inline(always)]
    fn b(self, srcs: &[Lanes], column: usize, step: usize) -> u64 {
        srcs[self.a_registers() + step / QUAD][column * QUAD + step % QUAD]
    }

    /// Gives each element of D the result of `dot` on its row, its column and its element of C.
    #[inline(always)]
    fn each_sum(self, srcs: &[Lanes], dsts: &mut [Lanes], dot: impl Fn(usize, usize, u64) -> u64) {
        for (element, (d, c)) in dsts.iter_mut().zip(&srcs[self.factors()..]).enumerate() {
            *d = from_fn(|lane| {
                let (row, column) = sum_place(lane, element);
                dot(row, column, c[lane])
            });
        }
    }
}

/// The row and column of one of a lane's elements of C or D.
#[inline(always)]
fn sum_place(lane: usize, element: usize) -> (usize, usize) {
    (lane / QUAD + element / 2 * 8, lane % QUAD * 2 + element % 2)
}

/// The `N` equal parts of a 32-bit register, lowest first.
#[inline(always)]
fn parts<const N: usize>(word: u64) -> [u32; N] {
    from_fn(|part| (word as u32) >> (part * 32 / N) & u32::MAX >> (32 - 32 / N))
}

/// One of a lane's elements of `F16` or `F32`.
#[inline(always)]
fn element(format: Format, registers: &[Lanes], lane: usize, index: usize) -> u32 {
    match format {
        Format::F16 => parts::<2>(registers[index / 2][lane])[index % 2],
        _ => registers[index][lane] as u32,
    }
}

/// Fills registers with the elements of `F16` or `F32` that `value` gives for each lane and index.
#[inline(always)]
fn fill(format: Format, registers: &mut [Lanes], value: impl Fn(usize, usize) -> u32) {
    for (index, register) in registers.iter_mut().enumerate() {
        *register = match format {
            Format::F16 => from_fn(|lane| (value(lane, 2 * index) | value(lane, 2 * index + 1) << 16).into()),
            _ => from_fn(|lane| value(lane, index).into()),
        };
    }
}

pub(super) fn floats(shape: Shape, product: Product, srcs: &[Lanes], dsts: &mut [Lanes]) {
    match (product.a.bits(), shape) {
        // The commonest form gets loops of known length.
        (16, Shape::M16x2) => packed_floats::<2>(Shape::M16x2, product, srcs, dsts),
        (16, _) => packed_floats::<2>(shape, product, srcs, dsts),
        (32, _) => packed_floats::<1>(shape, product, srcs, dsts),
        _ => packed_floats::<4>(shape, product, srcs, dsts),
    }
}

#[inline(always)]
fn packed_floats<const N: usize>(shape: Shape, product: Product, srcs: &[Lanes], dsts: &mut [Lanes]) {
    let (steps, depth) = (shape.steps(), shape.steps() * N);
    let [a_padding, b_padding] =
        [product.a, product.b].map(|format| if format == Format::E2m1 { 2 } else { 0 });
    let (mut a, mut b) = ([0; MAX_ROWS * MAX_DEPTH], [[0; COLUMNS]; MAX_DEPTH]);
    for step in 0..steps {
        for row in 0..shape.rows() {
            a.as_chunks_mut().0[row * steps + step] = parts::<N>(shape.a(srcs, row, step) >> a_padding);
        }
        let columns: [[u32; N]; COLUMNS] = from_fn(|column| parts(shape.b(srcs, column, step) >> b_padding));
        for part in 0..N {
            b[step * N + part] = columns.map(|column| column[part]);
        }
    }
    let mut sums = [[0; COLUMNS]; MAX_ROWS];
    for index in 0..shape.sums() {
        for lane in 0..crate::WARP {
            let (row, column) = sum_place(lane, index);
            sums[row][column] = element(product.sum, &srcs[shape.factors()..], lane, index);
        }
    }
    product.accumulate(&a[..shape.rows() * depth], &b[..depth], &mut sums[..shape.rows()]);
    fill(product.sum, dsts, |lane, index| {
        let (row, column) = sum_place(lane, index);
        sums[row][column]
    });
}

pub(super) fn doubles(shape: Shape, round: Round, srcs: &[Lanes], dsts: &mut [Lanes]) {
    let mode = Mode { format: Format::F64, round, ftz: false };
    shape.each_sum(srcs, dsts, |row, column, c| {
        (0..shape.steps())
            .fold(c, |sum, step| mode.fma(shape.a(srcs, row, step), shape.b(srcs, column, step), sum))
    });
}

pub(super) fn integers<const N: usize>(
    shape: Shape,
    [a_signed, b_signed]: [bool; 2],
    saturate: bool,
    srcs: &[Lanes],
    dsts: &mut [Lanes],
) {
    const LONGEST: usize = 64;
    let line = |signed: bool, word: &dyn Fn(usize) -> u64| {
        let sign = i16::from(signed) << (32 / N - 1);
        let mut values = [0; LONGEST];
        for (step, values) in values.as_chunks_mut().0.iter_mut().take(shape.steps()).enumerate() {
            *values = parts::<N>(word(step)).map(|bits| (bits as i16 ^ sign) - sign);
        }
        values
    };
    let a: [_; MAX_ROWS] = from_fn(|row| line(a_signed, &|step| shape.a(srcs, row % shape.rows(), step)));
    let b: [_; COLUMNS] = from_fn(|column| line(b_signed, &|step| shape.b(srcs, column, step)));
    shape.each_sum(srcs, dsts, |row, column, c| {
        let products = a[row].iter().zip(&b[column]).map(|(&a, &b)| i32::from(a) * i32::from(b));
        let (c, dot) = (c as i32, products.fold(0, i32::wrapping_add));
        (if saturate { c.saturating_add(dot) } else { c.wrapping_add(dot) } as u32).into()
    });
}

pub(super) fn bits(shape: Shape, xor: bool, srcs: &[Lanes], dsts: &mut [Lanes]) {
    shape.each_sum(srcs, dsts, |row, column, c| {
        let counts = (0..shape.steps()).map(|step| {
            let (a, b) = (shape.a(srcs, row, step), shape.b(srcs, column, step));
            if xor { a ^ b } else { a & b }.count_ones()
        });
        counts.fold(c as u32, u32::wrapping_add).into()
    });
}

/// Product `p` belongs to lanes `4p..4p + 4`, which hold its first four rows or columns, and to the lanes
/// 16 above those.
pub(super) fn quads(
    [a_columns, b_rows]: [bool; 2],
    [c, d]: [Format; 2],
    sm: u32,
    srcs: &[Lanes],
    dsts: &mut [Lanes],
) {
    let product_of = |lane: usize| lane / QUAD % 4;
    let place = |format: Format, lane: usize, index: usize| match format {
        Format::F16 => (lane / 16 * 4 + lane % 4, index),
        _ => (lane / 16 * 4 + (lane & 1) + (index & 2), (index & 5) + (lane & 2)),
    };
    let mut sums = [[[0; COLUMNS]; 8]; 4];
    for lane in 0..crate::WARP {
        for index in 0..8 {
            let ((row, column), bits) = (place(c, lane, index), element(c, &srcs[4..], lane, index));
            sums[product_of(lane)][row][column] = Mode::nearest(d).convert(c, bits.into(), false) as u32;
        }
    }
    for (p, sums) in sums.iter_mut().enumerate() {
        // Element `k` of a row of A or a column of B, which is in one lane unless it lies `across` them.
        let factor = |registers: &[Lanes], across: bool, line: usize, k: usize| {
            let (member, index) = if across { (k, line % 4) } else { (line % 4, k) };
            element(Format::F16, registers, line / 4 * 16 + QUAD * p + member, index)
        };
        let a: [u32; 32] = from_fn(|at| factor(srcs, a_columns, at / 4, at % 4));
        let b: [_; 4] = from_fn(|k| from_fn(|column| factor(&srcs[2..], b_rows, column, k)));
        if sm < 80 {
            let generation = Generation::of(sm);
            Product { generation, a: Format::F16, b: Format::F16, sum: d }.accumulate(&a, &b, sums);
            continue;
        }
        for (row, sums) in sums.iter_mut().enumerate() {
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum = dot_in_singles(from_fn(|k| [a[4 * row + k], b[k][column]]), d, *sum);
            }
        }
    }
    fill(d, dsts, |lane, index| {
        let (row, column) = place(d, lane, index);
        sums[product_of(lane)][row][column]
    });
}

/// From sm_80, `mma.m8n8k4` is ordinary single-precision code, whose order depends on the format of `c`.
fn dot_in_singles(factors: [[u32; 2]; 4], format: Format, c: u32) -> u32 {
    let single = |format: Format, bits: u32| format.to_f64(bits.into()) as f32;
    // These are exact, so it does not matter which of them the GPU fuses with an addition.
    let [p0, p1, p2, p3] = factors.map(|[a, b]| single(Format::F16, a) * single(Format::F16, b));
    let c = single(format, c);
    let total = if format == Format::F16 { c + (p0 + p1) + (p2 + p3) } else { 0.0 + p0 + p1 + p2 + p3 + c };
    Mode::nearest(format).convert(Format::F32, total.to_bits().into(), false) as u32
}
