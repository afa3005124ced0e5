//! The one owner of cargo's job tokens and of the memory budget.

use std::io;
use std::process::Command;
use std::time::Duration;

use cuda_link_core::base::Encoding;
use cuda_link_core::base::process::Finished;
use jobserver::Acquired;

use super::budget::Budget;
use super::limits::Limits;
use super::pool::{self, Pool};

/// What a compile needs of the machine's memory.
#[derive(Clone, Copy)]
pub enum Demand {
    /// For each of its threads.
    Bytes(u64),
    /// No other compile may run beside it.
    Alone,
}

pub struct Scheduler {
    pool: Pool,
    budget: Budget,
    /// How many threads each compile may use, and the tokens that cover them.
    threads: usize,
    _spare: Vec<Acquired>,
}

impl Scheduler {
    /// For `count` compiles, each of which has use for `useful_threads`.
    pub fn new(
        limits: Limits,
        count: usize,
        useful_threads: usize,
        timeout: Duration,
    ) -> Scheduler {
        // With fewer files than cores, the spare cores work on one file side by side.
        let (spare, tokens) =
            pool::spare_threads(useful_threads.min(limits.jobs / count).saturating_sub(1) * count);
        let (pool, budget) = (
            Pool::new(limits.jobs.min(count), timeout),
            Budget::new(limits.memory),
        );
        Scheduler {
            pool,
            budget,
            threads: 1 + spare / count,
            _spare: tokens,
        }
    }

    /// Takes a token and memory for the compile `id`, until `release`. Returns how many threads it may use.
    pub fn admit(&mut self, id: usize, demand: Demand) -> Option<usize> {
        match demand {
            _ if !self.pool.has_room() => None,
            Demand::Bytes(each) => self.budget.reserve(id, each, self.threads),
            Demand::Alone => self.budget.reserve(id, u64::MAX, 1),
        }
    }

    pub fn release(&mut self, id: usize) {
        self.budget.release(id);
    }

    pub fn memory_at_hand(&self) -> Option<u64> {
        self.budget.at_hand()
    }

    /// Runs one of an admitted compile's commands.
    pub fn start(&mut self, id: usize, command: Command, encoding: Encoding) {
        self.pool.start(id, command, encoding);
    }

    /// Waits, for at most `patience`, until a command ends or there is more room. `queued` more would like to start.
    pub fn wait(
        &mut self,
        queued: usize,
        patience: Duration,
    ) -> Option<(usize, io::Result<Finished>)> {
        self.pool.wait(queued, patience)
    }
}
