//! Which of a kernel's launches to capture.

use std::ops::RangeInclusive;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launches {
    /// Each kernel's launches count from 1.
    numbers: Vec<RangeInclusive<u64>>,
    pub faulting: bool,
}

impl Launches {
    pub fn has(&self, number: u64) -> bool {
        self.numbers.iter().any(|numbers| numbers.contains(&number))
    }
}

impl Default for Launches {
    fn default() -> Self {
        Self { numbers: vec![1..=1], faulting: true }
    }
}

impl FromStr for Launches {
    /// What was expected.
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "a list of numbers from 1, ranges such as 3-5, `all` and `fault`";
        let number = |text: &str| text.trim().parse().ok().filter(|&number| number != 0).ok_or(EXPECTED);
        let mut launches = Self { numbers: Vec::new(), faulting: false };
        for entry in list.split(',').map(str::trim) {
            match (entry, entry.split_once('-').unwrap_or((entry, entry))) {
                ("fault", _) => launches.faulting = true,
                ("all", _) => launches.numbers.push(1..=u64::MAX),
                (_, (first, last)) => launches.numbers.push(number(first)?..=number(last)?),
            }
        }
        if launches.numbers.iter().any(RangeInclusive::is_empty) { Err(EXPECTED) } else { Ok(launches) }
    }
}
