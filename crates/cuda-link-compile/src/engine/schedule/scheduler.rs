//! Lets the threads of one engine wait, in turn, for a token and for memory.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use super::budget::Budget;
use super::estimates::Estimates;
use super::tokens::{Token, Tokens};
use crate::engine::outcome::Cost;
use crate::engine::policy::Policy;
use crate::sync::lock;

/// How often to look whether another process has given memory back.
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
pub enum Demand {
    /// The estimated memory for each of up to this many threads.
    Threads(usize),
    /// No other compile may run beside it.
    Alone,
}

struct State {
    budget: Budget,
    estimates: Estimates,
    /// When each running compile was admitted.
    running: HashMap<usize, Instant>,
    is_cancelled: bool,
}

/// Compiles are known by the number of their request.
pub struct Scheduler {
    /// The thread that is next holds this lock while it waits, so that no other can pass it.
    queue: Mutex<Tokens>,
    state: Mutex<State>,
    released: Condvar,
}

/// The right to run one compile, until it is dropped.
pub struct Admission<'a> {
    /// How many threads the compile may use.
    pub threads: usize,
    id: usize,
    scheduler: &'a Scheduler,
    _token: Token,
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.scheduler.state);
        state.budget.release(self.id);
        state.running.remove(&self.id);
        self.scheduler.released.notify_all();
    }
}

impl Scheduler {
    pub fn new(policy: &Policy) -> Scheduler {
        let state = State {
            budget: Budget::new(policy.memory, policy.max_running),
            estimates: Estimates::default(),
            running: HashMap::new(),
            is_cancelled: false,
        };
        Scheduler {
            queue: Mutex::new(Tokens::new(policy.uses_jobserver)),
            state: Mutex::new(state),
            released: Condvar::new(),
        }
    }

    /// Waits until the compile may start. Returns `None` after [`Scheduler::cancel`].
    pub fn admit(&self, id: usize, demand: Demand) -> Option<Admission<'_>> {
        let tokens = lock(&self.queue);
        loop {
            let token = tokens.acquire(POLL);
            let mut state = lock(&self.state);
            if state.is_cancelled {
                return None;
            }
            let Some(token) = token else { continue };
            let (bytes, threads) = match demand {
                Demand::Threads(threads) => (state.estimates.memory(id), threads),
                Demand::Alone => (u64::MAX, 1),
            };
            if let Some(threads) = state.budget.reserve(id, bytes, threads) {
                state.running.insert(id, Instant::now());
                return Some(Admission {
                    threads,
                    id,
                    scheduler: self,
                    _token: token,
                });
            }
            // Other jobs can use the token while we wait for memory.
            drop(token);
            drop(self.released.wait_timeout(state, POLL));
        }
    }

    pub fn limit_wait_for_core(&self) {
        lock(&self.state).budget.limit_wait_for_core();
    }

    pub fn cancel(&self) {
        lock(&self.state).is_cancelled = true;
    }

    pub fn learn(&self, id: usize, cost: Cost) {
        lock(&self.state).estimates.learn(id, cost);
    }

    pub fn learn_of_kill(&self, peak_memory: Option<u64>) {
        lock(&self.state).estimates.learn_of_kill(peak_memory);
    }

    /// Returns `None` for a source that has never been compiled.
    pub fn time_left(&self, id: usize) -> Option<Duration> {
        let state = lock(&self.state);
        let spent = state
            .running
            .get(&id)
            .map(Instant::elapsed)
            .unwrap_or_default();
        Some(state.estimates.time(id)?.saturating_sub(spent))
    }

    pub fn running(&self) -> usize {
        lock(&self.state).running.len()
    }

    /// Whether nothing of ours runs, because other processes have the memory.
    pub fn is_waiting_for_others(&self) -> bool {
        lock(&self.state).budget.is_waiting()
    }

    pub fn available_memory(&self) -> Option<u64> {
        lock(&self.state).budget.available()
    }
}
