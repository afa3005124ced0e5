//! The memory that compiles may take together, shared by all of the user's builds on this machine.

use std::collections::HashMap;

use super::board::{self, Board, Claim, Posted};
use super::memory;

/// For this many milliseconds, a compile is taken not to have used its memory yet.
const WARM_UP: u64 = 5000;

/// The machine at one moment.
pub struct Situation {
    /// `CUDA_LINK_MEMORY`.
    pub stated: Option<u64>,
    pub available: Option<u64>,
    /// The compiles of all builds.
    pub running: Vec<Claim>,
    pub now: u64,
}

impl Situation {
    /// What the machine had before the running compiles took their part.
    fn total(&self) -> u64 {
        self.running
            .iter()
            .map(|claim| claim.total)
            .fold(self.available.unwrap_or(u64::MAX), u64::max)
    }

    /// The bytes that one more compile may reserve.
    pub fn room(&self) -> u64 {
        let less = |left: u64, claim: &Claim| left.saturating_sub(claim.bytes);
        let unreserved = self
            .running
            .iter()
            .fold(self.stated.unwrap_or(self.total()), less);
        // Other programs may have taken memory since.
        let starting = self
            .running
            .iter()
            .filter(|claim| self.now < claim.since.saturating_add(WARM_UP));
        match (self.stated, self.available) {
            (None, Some(available)) => unreserved.min(starting.fold(available, less)),
            _ => unreserved,
        }
    }
}

pub(super) struct Budget {
    stated: Option<u64>,
    board: Board,
    held: HashMap<usize, Posted>,
    /// Our place in the queue of builds that have nothing running.
    waiting: Option<Posted>,
}

impl Budget {
    pub fn new(stated: Option<u64>) -> Budget {
        Budget {
            stated,
            board: Board::open(),
            held: HashMap::new(),
            waiting: None,
        }
    }

    /// What there is for all compiles now, if that is known.
    pub fn at_hand(&self) -> Option<u64> {
        self.stated.or_else(memory::of_machine)
    }

    /// Reserves `each` bytes for as many of `threads` as fit, and returns that number. One always fits while nothing
    /// else runs. A build that has waited longer goes first.
    pub fn reserve(&mut self, id: usize, each: u64, threads: usize) -> Option<usize> {
        let (_turn, now) = (self.board.turn(), board::now());
        let others = self
            .board
            .others(&Vec::from_iter(self.held.values().chain(&self.waiting)));
        let (waiting, mut running): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|claim| claim.bytes == 0);
        running.extend(self.held.values().map(|own| own.claim));
        let situation = Situation {
            stated: self.stated,
            available: memory::of_machine(),
            running,
            now,
        };

        let fitting = usize::try_from(situation.room() / each.max(1))
            .unwrap_or(usize::MAX)
            .min(threads);
        let fitting = fitting.max(situation.running.is_empty().into());
        let our_place = self
            .waiting
            .as_ref()
            .map_or(u64::MAX, |own| own.claim.since);
        if fitting == 0 || waiting.iter().any(|other| other.since < our_place) {
            if self.held.is_empty() && self.waiting.is_none() {
                self.waiting = Some(self.board.post(
                    Claim {
                        bytes: 0,
                        total: 0,
                        since: now,
                    },
                    id,
                ));
            }
            return None;
        }
        let claim = Claim {
            bytes: each.max(1).saturating_mul(fitting as u64),
            total: situation.total(),
            since: now,
        };
        self.held.insert(id, self.board.post(claim, id));
        self.waiting = None;
        Some(fitting)
    }

    pub fn release(&mut self, id: usize) {
        self.held.remove(&id);
    }
}
