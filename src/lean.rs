//! Stand-ins for the parts of std that cost the most to compile. Every clean build of a user's crate compiles this
//! one, and std's sort, channel and `collect` are compiled anew, at length, for each type that they are used with.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

pub(crate) trait Gather: Iterator + Sized {
    /// `collect` into a `Vec`, without the size hints and special cases.
    fn gather(self) -> Vec<Self::Item> {
        let mut items = Vec::new();
        for item in self {
            items.push(item);
        }
        items
    }
}

impl<I: Iterator> Gather for I {}

/// A stable sort by key, which works each key out once.
pub(crate) fn sorted_by<T, K: Ord>(items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
    let (mut keys, mut slots, mut sorted) = (Vec::new(), Vec::new(), Vec::new());
    for item in items {
        keys.push(key(&item));
        slots.push(Some(item));
    }
    for position in order(keys.len(), &|a, b| keys[a].cmp(&keys[b])) {
        if let Some(item) = slots[position].take() {
            sorted.push(item);
        }
    }
    sorted
}

pub(crate) fn sorted(names: Vec<String>) -> Vec<String> {
    sorted_by(names, String::clone)
}

fn order(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut positions: Vec<_> = (0..count).collect();
    positions.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
    positions
}

/// Starts a thread that nobody waits for.
pub(crate) fn spawn(work: Box<dyn FnOnce() + Send>) {
    std::thread::spawn(work);
}

/// A queue between threads.
pub(crate) struct Mailbox<T> {
    queue: Mutex<VecDeque<T>>,
    posted: Condvar,
}

impl<T> Mailbox<T> {
    pub fn new() -> Arc<Mailbox<T>> {
        Arc::new(Mailbox { queue: Mutex::default(), posted: Condvar::new() })
    }

    pub fn post(&self, message: T) {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner).push_back(message);
        self.posted.notify_one();
    }

    /// The oldest message, if one comes in time.
    pub fn take(&self, timeout: Duration) -> Option<T> {
        let queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.posted.wait_timeout_while(queue, timeout, |queue| queue.is_empty());
        waited.unwrap_or_else(PoisonError::into_inner).0.pop_front()
    }
}
