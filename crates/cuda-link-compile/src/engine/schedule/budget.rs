//! The memory and the cores that compiles may take together, shared by all of the user's builds on
//! this machine.

use std::collections::HashMap;

use super::memory;
use super::reservations::{self, Held, Reservation, Reservations};

/// For this many milliseconds, a compile is taken not to have used its memory yet.
const WARM_UP: u64 = 5000;
/// See [`Budget::limit_wait_for_core`]. In milliseconds.
const MAX_WAIT_FOR_CORE: u64 = 10_000;

/// The machine at one moment.
struct Situation {
    /// The limit that the user has stated.
    stated: Option<u64>,
    available: Option<u64>,
    /// The compiles of all builds.
    running: Vec<Reservation>,
    now: u64,
}

impl Situation {
    /// What the machine had before the running compiles took their part.
    fn total(&self) -> u64 {
        let earlier = self.running.iter().map(|reservation| reservation.total);
        earlier.fold(self.available.unwrap_or(u64::MAX), u64::max)
    }

    /// The bytes that one more compile may reserve.
    fn room(&self) -> u64 {
        let subtract =
            |left: u64, reservation: &Reservation| left.saturating_sub(reservation.bytes);
        let unreserved = self
            .running
            .iter()
            .fold(self.stated.unwrap_or(self.total()), subtract);
        let (None, Some(available)) = (self.stated, self.available) else {
            return unreserved;
        };
        // Other programs may have taken memory since.
        let is_starting =
            |reservation: &&Reservation| self.now < reservation.since.saturating_add(WARM_UP);
        unreserved.min(
            self.running
                .iter()
                .filter(is_starting)
                .fold(available, subtract),
        )
    }
}

pub(super) struct Budget {
    stated: Option<u64>,
    max_running: usize,
    limits_wait_for_core: bool,
    lacks_core_since: Option<u64>,
    reservations: Reservations,
    held: HashMap<usize, Held>,
    /// Our place in the queue of builds that wait for memory, and have nothing running.
    waiting: Option<Held>,
}

impl Budget {
    pub fn new(stated: Option<u64>, max_running: usize) -> Budget {
        Budget {
            stated,
            max_running,
            limits_wait_for_core: false,
            lacks_core_since: None,
            reservations: Reservations::open(),
            held: HashMap::new(),
            waiting: None,
        }
    }

    /// What there is for all compiles now, if that is known.
    pub fn available(&self) -> Option<u64> {
        self.stated.or_else(memory::of_machine)
    }

    /// Makes a compile that has the memory start after a while, even if every core is taken. Another
    /// build's compiles may take an hour each.
    pub fn limit_wait_for_core(&mut self) {
        self.limits_wait_for_core = true;
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting.is_some() || self.lacks_core_since.is_some()
    }

    /// Reserves `bytes` for each of as many `threads` as fit, and returns that number. One always
    /// fits while nothing else runs. A build that has waited longer goes first.
    pub fn reserve(&mut self, id: usize, bytes: u64, threads: usize) -> Option<usize> {
        let _lock = self.reservations.lock();
        let now = reservations::now();
        let ours = Vec::from_iter(self.held.values().chain(&self.waiting));
        let others = self.reservations.others(&ours).into_iter();
        let (waiting, mut running): (Vec<_>, Vec<_>) = others.partition(|other| other.bytes == 0);
        running.extend(self.held.values().map(|held| held.reservation));
        if running.len() >= self.max_running && !self.may_exceed_cores(now) {
            // A place in the queue would hold up builds that have another limit.
            self.waiting = None;
            return None;
        }
        let situation = Situation {
            stated: self.stated,
            available: memory::of_machine(),
            running,
            now,
        };

        let bytes = bytes.max(1);
        let at_least = u64::from(situation.running.is_empty());
        let fitting = (situation.room() / bytes).min(threads as u64).max(at_least);
        let our_place = self
            .waiting
            .as_ref()
            .map_or(u64::MAX, |held| held.reservation.since);
        if fitting == 0 || waiting.iter().any(|other| other.since < our_place) {
            if self.held.is_empty() && self.waiting.is_none() {
                self.waiting = Some(self.reservations.add(Reservation {
                    bytes: 0,
                    total: 0,
                    since: now,
                }));
            }
            return None;
        }
        let reservation = Reservation {
            bytes: bytes.saturating_mul(fitting),
            total: situation.total(),
            since: now,
        };
        self.held.insert(id, self.reservations.add(reservation));
        self.waiting = None;
        self.lacks_core_since = None;
        Some(fitting as usize)
    }

    /// To be called while every core is taken.
    fn may_exceed_cores(&mut self, now: u64) -> bool {
        let since = *self.lacks_core_since.get_or_insert(now);
        self.limits_wait_for_core && now > since + MAX_WAIT_FOR_CORE
    }

    pub fn release(&mut self, id: usize) {
        self.held.remove(&id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_room_is_what_is_neither_reserved_nor_taken_by_others() {
        let (old, new) = (
            Reservation {
                bytes: 3,
                total: 20,
                since: 0,
            },
            Reservation {
                bytes: 3,
                total: 20,
                since: 60_000,
            },
        );
        let room = |stated, available, running: &[Reservation]| {
            Situation {
                stated,
                available,
                running: running.to_vec(),
                now: 60_001,
            }
            .room()
        };
        assert_eq!(
            room(None, Some(18), &[old, old]),
            14,
            "they have used less than they reserved"
        );
        assert_eq!(
            room(None, Some(4), &[old]),
            4,
            "another program has taken the rest"
        );
        assert_eq!(
            room(None, Some(4), &[old, new]),
            1,
            "one has only just started"
        );
        assert_eq!(
            room(Some(10), Some(4), &[old, new]),
            4,
            "the user knows better"
        );
        assert_eq!(room(None, None, &[]), u64::MAX);
    }
}
