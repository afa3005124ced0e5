//! What each unit of a call is expected to take, from its earlier compiles and from those of the others.

use std::time::Duration;

use crate::kernels::cache::Cost;

/// For a file of which nothing is known. Most take under 1 GiB, and attention kernels several.
const UNKNOWN: u64 = 3 << 30;
/// A file that has not been seen may need this much more than one and a half times the largest that has.
const MARGIN: u64 = 256 << 20;

pub struct Estimates {
    costs: Vec<Option<Cost>>,
    largest: Option<u64>,
    /// How many of the `costs` have been learnt.
    seen: u64,
}

impl Estimates {
    pub fn new(units: usize) -> Estimates {
        Estimates {
            costs: vec![None; units],
            largest: None,
            seen: 0,
        }
    }

    pub fn learn(&mut self, index: usize, cost: Cost) {
        self.largest = self.largest.max(cost.peak);
        self.seen += u64::from(self.costs[index].replace(cost).is_none());
    }

    /// A compile that was killed needs more than it had, and the files that are like it may too.
    pub fn learn_of_kill(&mut self, peak: Option<u64>) {
        self.largest = self.largest.max(peak.map(|peak| peak.saturating_mul(2)));
        self.costs
            .iter_mut()
            .flatten()
            .for_each(|cost| cost.peak = None);
    }

    pub fn time(&self, index: usize) -> Option<Duration> {
        self.costs[index].map(|cost| cost.took)
    }

    /// The bytes to reserve.
    pub fn memory(&self, index: usize) -> u64 {
        // One light file says little about the others, so caution wears off slowly.
        let caution = UNKNOWN / self.seen.max(1);
        match (self.costs[index].and_then(|cost| cost.peak), self.largest) {
            (Some(own), _) => own.saturating_add(own / 4),
            (None, Some(largest)) => largest.saturating_add(largest / 2 + MARGIN).max(caution),
            (None, None) => caution.max(UNKNOWN / 3),
        }
    }
}
