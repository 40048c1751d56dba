//! Collects findings while launches run, and folds their repeats into counts.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use softwarp_ir::{Location, WARP};
use softwarp_machine::{Shape, coordinates};

use super::{Finding, Kind, Moment, Side};
use crate::Code;
use crate::init::State;

/// A thread at an instruction.
#[derive(Clone)]
pub struct Place {
    code: Arc<Code>,
    pub at: Location,
    pub block: [u32; 3],
    thread: [u32; 3],
    warp: usize,
}

/// A kernel, and the line or the offset that a report would show.
type Shown = (u32, u32, u32);

impl Place {
    pub fn new(code: &Arc<Code>, at: Location, block: [u32; 3], thread: usize, shape: &Shape) -> Place {
        Place {
            code: code.clone(),
            at,
            block,
            thread: coordinates(thread as u64, shape.block),
            warp: thread / WARP,
        }
    }

    fn shown(&self) -> Shown {
        match self.at.source {
            Some(source) => (self.code.id, u32::MAX - 1 - u32::from(source.file), source.line),
            None => (self.code.id, self.at.line, self.at.offset.unwrap_or(0)),
        }
    }

    pub fn side(&self, action: &str) -> Side {
        let (Place { code, at, block, thread, .. }, known) =
            (self, |number: u32| Some(number).filter(|&number| number != 0));
        let source = at.source.and_then(|source| Some((code.origin.sources.get(&source.file)?, source)));
        let (file, line, column) = match source {
            Some((path, source)) => (Some(path.clone()), known(source.line), known(source.column.into())),
            None => (code.origin.file.clone(), known(at.line), None),
        };
        let (kernel, symbol, action) = (code.name.clone(), code.kernel.name.clone(), action.into());
        Side {
            kernel,
            symbol,
            file,
            line,
            column,
            offset: at.offset,
            thread: Some([*block, *thread]),
            action,
        }
    }
}

type Key = (Kind, SmallVec<[Shown; 2]>);

fn key<'a>(kind: Kind, places: impl Iterator<Item = &'a Place>) -> Key {
    let mut shown: SmallVec<_> = places.map(Place::shown).collect();
    shown.sort_unstable();
    (kind, shown)
}

#[derive(Default)]
pub struct Ledger {
    /// Those that have yet to be reported.
    news: Vec<Finding>,
    /// For each finding so far, how many came before it.
    numbers: FxHashMap<Key, usize>,
    reported: usize,
    /// The loads that have found unwritten bytes, each with what to say if the value is used.
    origins: Vec<(Place, String)>,
    origin_numbers: FxHashMap<Shown, u16>,
    /// How many statements each warp has started, in a kernel that marks them.
    statements: FxHashMap<([u32; 3], usize), u64>,
}

impl Ledger {
    /// Counts one more of a finding, and says whether it was known.
    pub fn repeats(&mut self, kind: Kind, places: &[&Place]) -> bool {
        let Some(number) = self.numbers.get(&key(kind, places.iter().copied())) else { return false };
        if let Some(index) = number.checked_sub(self.reported) {
            self.news[index].count += 1;
        }
        true
    }

    pub fn count_statement(&mut self, block: [u32; 3], warp: usize) {
        *self.statements.entry((block, warp)).or_default() += 1;
    }

    /// Each place comes with what its thread did there.
    pub fn add(&mut self, kind: Kind, message: String, sides: &[(&Place, &str)], help: &'static str) {
        self.numbers.insert(key(kind, sides.iter().map(|side| side.0)), self.reported + self.news.len());
        let own = sides.first().map(|(place, _)| (place.block, place.warp));
        let moment = own.and_then(|own @ (block, warp)| {
            Some(Moment { block, warp, before: self.statements.get(&own)? - 1 })
        });
        let sides = sides.iter().map(|(place, action)| place.side(action)).collect();
        self.news.push(Finding { kind, message, sides, help, count: 1, seed: 0, moment });
    }

    pub fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

    pub fn take(&mut self) -> Vec<Finding> {
        self.reported += self.news.len();
        std::mem::take(&mut self.news)
    }

    /// Loads beyond the last number share it.
    pub fn origin(&self, load: &Place) -> Option<u16> {
        let last = (self.origins.len() == State::ORIGINS).then_some(State::ORIGINS as u16 - 1);
        self.origin_numbers.get(&load.shown()).copied().or(last)
    }

    pub fn add_origin(&mut self, load: &Place, message: String) -> u16 {
        self.origins.push((load.clone(), message));
        *self.origin_numbers.entry(load.shown()).or_insert(self.origins.len() as u16 - 1)
    }

    pub fn report_origin(&mut self, origin: u16, purpose: &str) {
        let load = self.origins[usize::from(origin)].0.clone();
        if !self.repeats(Kind::Uninitialized, &[&load]) {
            let message = format!("{}, and {purpose}", self.origins[usize::from(origin)].1);
            let help = "write it first: new memory holds whatever was there before";
            self.add(Kind::Uninitialized, message, &[(&load, "read")], help);
        }
    }
}
