//! What each compile is expected to take, from its earlier runs and from those of the others.

use std::collections::HashMap;
use std::time::Duration;

use crate::engine::outcome::Cost;

/// For a source of which nothing is known. Most take under 1 GiB, and attention kernels several.
const UNKNOWN: u64 = 3 << 30;
/// A new source may need this much more than one and a half times the largest known one.
const MARGIN: u64 = 256 << 20;

#[derive(Default)]
pub(super) struct Estimates {
    costs: HashMap<usize, Cost>,
    largest_peak: Option<u64>,
}

impl Estimates {
    pub fn learn(&mut self, id: usize, cost: Cost) {
        self.largest_peak = self.largest_peak.max(cost.peak_memory);
        self.costs.insert(id, cost);
    }

    /// A compile that was killed needs more than it had, and the sources beside it may too.
    pub fn learn_of_kill(&mut self, peak: Option<u64>) {
        self.largest_peak = self
            .largest_peak
            .max(peak.map(|peak| peak.saturating_mul(2)));
        for cost in self.costs.values_mut() {
            cost.peak_memory = None;
        }
    }

    pub fn time(&self, id: usize) -> Option<Duration> {
        self.costs.get(&id).map(|cost| cost.time)
    }

    /// The bytes to reserve.
    pub fn memory(&self, id: usize) -> u64 {
        // One light source says little about the others, so this falls slowly as more are known.
        let floor = UNKNOWN / self.costs.len().max(1) as u64;
        match (
            self.costs.get(&id).and_then(|cost| cost.peak_memory),
            self.largest_peak,
        ) {
            (Some(peak), _) => peak.saturating_add(peak / 4),
            (None, Some(largest)) => largest.saturating_add(largest / 2 + MARGIN).max(floor),
            (None, None) => floor.max(UNKNOWN / 3),
        }
    }
}
