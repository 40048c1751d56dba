//! A 2-opt search for a short round trip. It draws the trip before and after in `tour.svg`.
//!
//! `cargo run --release --example tour [SAMPLE]`, where SAMPLE is the PTX 8.7 program for the same search.

use std::error::Error;

use softwarp::{Arg, Buffer, Gpu, Launch, Module};

const CITIES: usize = 200;
/// The route leaves out city 0, where the trip starts and ends.
const STOPS: usize = CITIES - 1;
const BLOCK: usize = 256;

type Point = [f32; 2];
type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn distance(a: Point, b: Point) -> f32 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}

fn trip(cities: &[Point], route: &[u32]) -> Vec<Point> {
    [&[0], route, &[0]].concat().into_iter().map(|city| cities[city as usize]).collect()
}

fn length(trip: &[Point]) -> f32 {
    trip.windows(2).map(|leg| distance(leg[0], leg[1])).sum()
}

/// Both give the best reversal as `first * STOPS + last`, or all ones if none gains.
fn ask_ours(gpu: &Gpu, module: &Module, cities: &Buffer<Point>, route: &Buffer<u32>) -> Outcome<u32> {
    let best = gpu.buffer(&[u64::MAX])?;
    let args = [Arg::buffer(&best), Arg::buffer(cities), Arg::buffer(route), Arg::value(STOPS as u32)];
    module.run(
        "best_reversal",
        Launch::new([STOPS.div_ceil(BLOCK) as u32, STOPS as u32, 1], [BLOCK as u32, 1, 1]),
        &args,
    )?;
    Ok(best.read()?[0] as u32)
}

/// The sample takes each array with its length. It works out every change in length, and reduces those in passes.
fn ask_sample(gpu: &Gpu, module: &Module, distances: &Buffer<f32>, route: &Buffer<u32>) -> Outcome<u32> {
    let size = |count: usize| Arg::value(count as u64);
    let launch = |count: usize| Launch::new([count.div_ceil(BLOCK) as u32, 1, 1], [BLOCK as u32, 1, 1]);
    let (mut count, mut side) = (STOPS * STOPS, STOPS as u32);
    let (mut changes, mut places) = (gpu.buffer(&vec![0f32; count])?, gpu.buffer(&vec![0u32; count])?);
    let inputs = [
        Arg::buffer(distances),
        size(CITIES * CITIES),
        Arg::buffer(route),
        size(STOPS),
        Arg::value(CITIES as u32),
    ];
    module.run(
        "two_opt_deltas",
        launch(count),
        &Vec::from_iter(inputs.into_iter().chain([Arg::buffer(&changes), size(count)])),
    )?;
    while count > 1 {
        let blocks = count.div_ceil(BLOCK);
        let (best, best_places) = (gpu.buffer(&vec![0f32; blocks])?, gpu.buffer(&vec![0u32; blocks])?);
        let inputs =
            [Arg::buffer(&changes), size(count), Arg::buffer(&places), size(count), Arg::value(side)];
        let outputs = [Arg::buffer(&best), size(blocks), Arg::buffer(&best_places), size(blocks)];
        module.run(
            "reduce_two_opt_candidates",
            launch(count),
            &Vec::from_iter(inputs.into_iter().chain(outputs)),
        )?;
        (changes, places, count, side) = (best, best_places, blocks, 0);
    }
    Ok(places.read()?[0])
}

fn draw(trips: [(&str, &[Point]); 2]) -> String {
    let panel = |(index, (title, trip)): (usize, (&str, &[Point]))| {
        let points: String = trip
            .iter()
            .map(|[x, y]| {
                format!("{:.0},{:.0} ", 10.0 + 330.0 * (index as f32) + 310.0 * x, 30.0 + 310.0 * y)
            })
            .collect();
        let caption =
            format!(r#"<text x="{}" y="18">{title}: {:.1} long</text>"#, 10 + 330 * index, length(trip));
        format!(
            r##"{caption}<polyline points="{points}" fill="none" stroke="#2f6fde" stroke-linejoin="round"/>"##
        )
    };
    let panels: String = trips.into_iter().enumerate().map(panel).collect();
    let size = r#"width="660" height="350""#;
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif"><rect {size} fill="white"/>{panels}</svg>"#
    )
}

fn main() -> Outcome {
    let (gpu, mut random) = (Gpu::new()?, fastrand::Rng::with_seed(1));
    let sample = std::env::args_os().nth(1).map(std::fs::read).transpose()?;
    let module = gpu.load(sample.as_deref().unwrap_or(include_bytes!("tour.ptx")))?;
    let cities: Vec<Point> = (0..CITIES).map(|_| [random.f32(), random.f32()]).collect();
    let distances: Vec<f32> =
        cities.iter().flat_map(|&a| cities.iter().map(move |&b| distance(a, b))).collect();
    let (on_gpu, distances) = (gpu.buffer(&cities)?, gpu.buffer(&distances)?);

    let (mut route, mut moves) = (Vec::from_iter(1..CITIES as u32), 0);
    let before = trip(&cities, &route);
    loop {
        let current = gpu.buffer(&route)?;
        let best = match sample {
            None => ask_ours(&gpu, &module, &on_gpu, &current)?,
            Some(_) => ask_sample(&gpu, &module, &distances, &current)?,
        };
        if best == u32::MAX {
            break;
        }
        route[best as usize / STOPS..=best as usize % STOPS].reverse();
        moves += 1;
        assert!(moves < STOPS * STOPS, "the search does not end");
    }

    let after = trip(&cities, &route);
    let legs = || after.windows(2).enumerate();
    let gain = |a: &[Point], b: &[Point]| length(a) + length(b) - distance(a[0], b[0]) - distance(a[1], b[1]);
    assert!(
        legs().all(|(index, a)| legs().skip(index + 2).all(|(_, b)| gain(a, b) < 1e-5)),
        "a reversal still gains"
    );
    std::fs::write("tour.svg", draw([("Before", &before), ("After", &after)]))?;
    println!(
        "PASS: {moves} reversals took the trip from {:.1} to {:.1}; it is in tour.svg",
        length(&before),
        length(&after)
    );
    Ok(())
}
