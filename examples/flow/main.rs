//! Lattice-Boltzmann flow past a cylinder. It draws the vortices in `flow.gif`.
//!
//! `cargo run --release --example flow [SAMPLE]`, where SAMPLE is the PTX 1.4 program with the same physics.

use std::error::Error;
use std::time::Instant;

use softwarp::{Arg, Buffer, Gpu, Launch, Module};

const WIDTH: usize = 300;
const HEIGHT: usize = 200;
const CELLS: usize = WIDTH * HEIGHT;

const OMEGA: f64 = 1.85;
const DENSITY: f64 = 0.1;
/// What keeps the fluid moving, at the left edge.
const PUSH: f64 = DENSITY * 0.005;

const DIRECTIONS: [[isize; 2]; 9] =
    [[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]];
const OPPOSITE: [usize; 9] = [0, 3, 4, 1, 2, 7, 8, 5, 6];

const CHECKED_STEPS: usize = 20;
const STEPS_BEFORE_FILM: usize = 8000;
const FRAMES: usize = 20;
const STEPS_PER_FRAME: usize = 100;

type Cell = [f64; 9];
type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// The cylinder is off the middle, which starts the shedding.
fn is_solid(cell: usize) -> bool {
    let (x, y) = (cell % WIDTH, cell / WIDTH);
    y == 0 || y == HEIGHT - 1 || x.abs_diff(60).pow(2) + y.abs_diff(94).pow(2) < 18 * 18
}

fn weight(k: usize) -> f64 {
    [4.0 / 9.0, 1.0 / 9.0, 1.0 / 36.0][k.div_ceil(4)]
}

fn velocity(cell: &Cell) -> [f64; 2] {
    [0, 1].map(|axis| {
        (0..9).map(|k| cell[k] * DIRECTIONS[k][axis] as f64).sum::<f64>() / cell.iter().sum::<f64>()
    })
}

fn settled(density: f64, [ux, uy]: [f64; 2]) -> Cell {
    std::array::from_fn(|k| {
        let along = DIRECTIONS[k][0] as f64 * ux + DIRECTIONS[k][1] as f64 * uy;
        weight(k) * density * (1.0 + 3.0 * along + 4.5 * along * along - 1.5 * (ux * ux + uy * uy))
    })
}

fn neighbour(cell: usize, [dx, dy]: [isize; 2]) -> usize {
    (cell / WIDTH + HEIGHT).strict_add_signed(dy) % HEIGHT * WIDTH
        + (cell % WIDTH + WIDTH).strict_add_signed(dx) % WIDTH
}

fn step_on_host(now: &[Cell]) -> Vec<Cell> {
    let mut next = now.to_vec();
    for (index, cell) in now.iter().enumerate() {
        let push = if index.is_multiple_of(WIDTH) && !is_solid(index) { PUSH } else { 0.0 };
        let cell: Cell = std::array::from_fn(|k| cell[k] + push * weight(k) * DIRECTIONS[k][0] as f64);
        let goal = settled(cell.iter().sum(), velocity(&cell));
        for k in 0..9 {
            next[neighbour(index, DIRECTIONS[k])][k] =
                if is_solid(index) { cell[OPPOSITE[k]] } else { cell[k] + OMEGA * (goal[k] - cell[k]) };
        }
    }
    next
}

struct Flow {
    module: Module,
    is_sample: bool,
    now: Buffer<f32>,
    next: Buffer<f32>,
    solid: Buffer<u8>,
    /// The sample adds up velocities here.
    sums: Buffer<f32>,
}

impl Flow {
    fn new(sample: Option<Vec<u8>>, cells: &[Cell]) -> Outcome<Flow> {
        let (gpu, mut values) = (Gpu::new()?, vec![0.0; 9 * CELLS]);
        let flow = Flow {
            is_sample: sample.is_some(),
            module: gpu.load(sample.as_deref().unwrap_or(include_bytes!("flow.ptx")))?,
            now: gpu.buffer(&values)?,
            next: gpu.buffer(&values)?,
            solid: gpu.buffer(&Vec::from_iter((0..CELLS).map(|cell| u8::from(is_solid(cell)))))?,
            sums: gpu.buffer(&values)?,
        };
        (0..9 * CELLS)
            .for_each(|index| values[flow.place(index / 9, index % 9)] = cells[index / 9][index % 9] as f32);
        flow.now.write(&values)?;
        Ok(flow)
    }

    /// The sample keeps a cell's populations together.
    fn place(&self, cell: usize, k: usize) -> usize {
        if self.is_sample { 9 * cell + k } else { k * CELLS + cell }
    }

    fn advance(&mut self, steps: usize) -> Outcome<Vec<Cell>> {
        for _ in 0..steps {
            let (now, next, solid) =
                (|| Arg::buffer(&self.now), || Arg::buffer(&self.next), Arg::buffer(&self.solid));
            if self.is_sample {
                let (launch, sums) =
                    (Launch::new([CELLS as u32 / 32, 1, 1], [32, 1, 1]), Arg::buffer(&self.sums));
                self.module.run(
                    "_Z9collisionPK7t_speedPKcPS_Pfi",
                    launch,
                    &[now(), solid, next(), sums, Arg::value(0)],
                )?;
                self.module.run("_Z9propagateP7t_speedPKS_", launch, &[now(), next()])?;
            } else {
                let [width, height] = [WIDTH, HEIGHT].map(|size| Arg::value(size as u32));
                let args =
                    [next(), now(), solid, width, height, Arg::value(OMEGA as f32), Arg::value(PUSH as f32)];
                self.module.run(
                    "step",
                    Launch::new([1, HEIGHT as u32, 1], [WIDTH.next_multiple_of(32) as u32, 1, 1]),
                    &args,
                )?;
                std::mem::swap(&mut self.now, &mut self.next);
            }
        }
        let values = self.now.read()?;
        Ok((0..CELLS).map(|cell| std::array::from_fn(|k| values[self.place(cell, k)].into())).collect())
    }
}

/// Colours 0 to 30 run from blue through white to red, by how the fluid turns. 31 is solid.
fn draw(cells: &[Cell]) -> gif::Frame<'static> {
    let colour = |cell| {
        let [east, north, west, south] =
            [1, 2, 3, 4].map(|k| velocity(&cells[neighbour(cell, DIRECTIONS[k])]));
        let turning = (east[1] - west[1] - north[0] + south[0]) / 0.025;
        if is_solid(cell) { 31 } else { (15.5 + 15.0 * turning.clamp(-1.0, 1.0)) as u8 }
    };
    let pixels = Vec::from_iter((0..CELLS).map(colour));
    gif::Frame { delay: 8, ..gif::Frame::from_indexed_pixels(WIDTH as u16, HEIGHT as u16, pixels, None) }
}

fn palette() -> Vec<u8> {
    let fade =
        |to: [u8; 3], share: u8| to.map(|to| 255 - ((255 - u16::from(to)) * u16::from(share) / 15) as u8);
    let turning = (0..=30u8)
        .map(|index| fade(if index < 15 { [30, 80, 200] } else { [215, 60, 30] }, index.abs_diff(15)));
    turning.chain([[60; 3]]).flatten().collect()
}

fn main() -> Outcome {
    let start = vec![settled(DENSITY, [0.08, 0.0]); CELLS];
    let mut flow = Flow::new(std::env::args_os().nth(1).map(std::fs::read).transpose()?, &start)?;
    let expected = (0..CHECKED_STEPS).fold(start, |cells, _| step_on_host(&cells));
    let found = flow.advance(CHECKED_STEPS)?;
    let agrees = |(found, expected): (&f64, &f64)| (found / expected - 1.0).abs() < 1e-4;
    assert!(found.iter().flatten().zip(expected.iter().flatten()).all(agrees), "the host's flow differs");

    let began = Instant::now();
    flow.advance(STEPS_BEFORE_FILM)?;
    let rate = (STEPS_BEFORE_FILM * CELLS) as f64 / began.elapsed().as_secs_f64();
    let mut film =
        gif::Encoder::new(std::fs::File::create("flow.gif")?, WIDTH as u16, HEIGHT as u16, &palette())?;
    film.set_repeat(gif::Repeat::Infinite)?;
    for _ in 0..FRAMES {
        let cells = flow.advance(STEPS_PER_FRAME)?;
        let mass = cells.iter().flatten().sum::<f64>() / (DENSITY * CELLS as f64);
        assert!((mass - 1.0).abs() < 1e-2, "the fluid's mass has changed {mass} times");
        film.write_frame(&draw(&cells))?;
    }
    println!("PASS: {:.0} million cell updates a second; the wake is in flow.gif", rate / 1e6);
    Ok(())
}
