//! Brings a set of objects up to date.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::fs;
use std::path::Path;
use std::time::Duration;

use cuda_link_core::base::watchdog::Watchdog;
use cuda_link_core::base::{Faults, Finding, Result, files};
use cuda_link_core::context::Context;
use cuda_link_core::plan::console;

use super::cache::{Begun, Cache, Kept, Lookup, Notes, Slot};
use super::job::{Job, Step, Workshop};
use super::schedule::{Demand, Estimates, Limits, Progress, Scheduler};
use super::toolchain::{COMPILE_TIMEOUT, Compiler, Unit};

/// How often to ask whether another build has finished a file.
const POLL: Duration = Duration::from_millis(100);
/// How often a file is compiled while its inputs keep changing.
const MAX_TRIES: u32 = 3;

/// Fills each unit's slot. `dir` is where they are.
pub(super) fn all(
    context: &Context,
    compiler: &Compiler,
    cache: &mut Cache,
    work: &[(Unit, Slot)],
    limits: Limits,
    dir: &Path,
) -> Result<(), Faults> {
    let Context { env, journal, .. } = context;
    let (mut estimates, mut missed) = (Estimates::new(work.len()), Vec::new());
    for (index, lookup) in cache
        .look_up(work.iter().map(|(_, slot)| slot))
        .into_iter()
        .enumerate()
    {
        match lookup {
            Lookup::Hit(notes) => {
                estimates.learn(index, notes.cost);
                report(context, compiler, cache, &work[index], &notes, None);
            }
            Lookup::Miss(why) => {
                journal.note(format!(
                    "cache: {} missed: {why}",
                    work[index].1.source.display()
                ));
                cache
                    .last_cost(&work[index].1)
                    .into_iter()
                    .for_each(|cost| estimates.learn(index, cost));
                missed.push(index);
            }
        }
    }
    journal.note(format!(
        "kernels: {} of {} to compile",
        missed.len(),
        work.len()
    ));
    let Some(useful_threads) = missed
        .iter()
        .map(|&index| work[index].0.threading.useful())
        .min()
    else {
        return Ok(());
    };
    // The slowest file goes first, so that it does not run alone at the end.
    let size = |index: usize| fs::metadata(&work[index].0.source).map_or(0, |file| file.len());
    missed.sort_by_cached_key(|&index| Reverse((estimates.time(index), size(index))));
    let batch = Batch {
        context,
        shop: Workshop::new(context, compiler, cache, work, dir)?,
        scheduler: Scheduler::new(limits, missed.len(), useful_threads, COMPILE_TIMEOUT),
        progress: Progress::new(
            env,
            files::name(dir).trim_end_matches(".embedded"),
            missed.len(),
        ),
        queue: missed.into(),
        running: HashMap::new(),
        tries: HashMap::new(),
        killed: HashSet::new(),
        faults: Vec::new(),
        cache,
        work,
        estimates,
    };
    journal.admit(batch.run())
}

/// Passes on what a file's compiler said. `how` tells of a compile that this call has waited for.
fn report(
    context: &Context,
    compiler: &Compiler,
    cache: &Cache,
    (unit, slot): &(Unit, Slot),
    notes: &Notes,
    how: Option<String>,
) {
    let said = cache.places().reveal(&notes.said);
    if how.is_some() || !said.is_empty() {
        let architecture = unit
            .architecture
            .as_ref()
            .map(|name| format!(" for {name}"))
            .unwrap_or_default();
        let how = how.unwrap_or("from the cache".to_owned());
        console::say(&format!(
            "{}{architecture}: {how}\n{said}",
            slot.source.display()
        ));
    }
    compiler.warn(&context.journal, &unit.source, &said);
}

struct Batch<'a> {
    context: &'a Context,
    cache: &'a mut Cache,
    work: &'a [(Unit, Slot)],
    shop: Workshop<'a>,
    scheduler: Scheduler,
    estimates: Estimates,
    progress: Progress,
    /// Units are known by their positions in `work`. These are yet to start.
    queue: VecDeque<usize>,
    running: HashMap<usize, Job<'a>>,
    tries: HashMap<usize, u32>,
    /// Those that have run out of memory once.
    killed: HashSet<usize>,
    faults: Vec<Finding>,
}

impl<'a> Batch<'a> {
    /// After a fault nothing more is started.
    fn run(mut self) -> Vec<Finding> {
        let _watchdog = Watchdog::start();
        let mut has_waited = false;
        loop {
            while let Some(job) = self.next_job() {
                self.start(job);
            }
            if self.running.is_empty() && (self.queue.is_empty() || !self.faults.is_empty()) {
                return self.faults;
            }
            if self.running.is_empty() && !std::mem::replace(&mut has_waited, true) {
                console::say(
                    "waiting for another build, which has the memory or is compiling the same file",
                );
            }
            if self.progress.is_due() {
                self.progress.show(self.running.len(), self.time_left());
            }
            let Some((index, outcome)) = self.scheduler.wait(self.queue.len(), POLL) else {
                continue;
            };
            let Some(job) = self.running.remove(&index) else {
                continue;
            };

            match job.advance(&mut self.shop, self.cache, outcome) {
                Ok(Step::Continue(job)) => {
                    self.start(*job);
                    continue;
                }
                Ok(Step::Compiled(kept, notes)) => self.settle(index, kept, &notes),
                Ok(Step::Killed(fault, peak)) => self.retry_alone(index, fault, peak),
                Err(fault) => self.faults.push(fault),
            }
            self.scheduler.release(index);
        }
    }

    fn start(&mut self, job: Job<'a>) {
        match job.command(&self.shop) {
            Ok(command) => {
                self.scheduler
                    .start(job.index, command, self.shop.compiler.encoding);
                if self.queue.is_empty() {
                    job.attempt.work_ahead();
                }
                self.running.insert(job.index, job);
            }
            Err(fault) => self.faults.push(fault),
        }
    }

    /// The first in the queue that is ours to compile, if it may start. What another build is compiling goes to the back.
    fn next_job(&mut self) -> Option<Job<'a>> {
        for _ in 0..self.queue.len() {
            let index = *self.queue.front().filter(|_| self.faults.is_empty())?;
            let demand = if self.killed.contains(&index) {
                Demand::Alone
            } else {
                Demand::Bytes(self.estimates.memory(index))
            };
            let threads = self.scheduler.admit(index, demand)?;
            self.queue.pop_front();
            match self.cache.begin(&self.work[index].1) {
                Begun::Compile(attempt) => {
                    return Some(Job::new(
                        &self.shop,
                        index,
                        &self.work[index],
                        attempt,
                        threads,
                    ));
                }
                Begun::Done(notes) => {
                    self.finish(index, &notes, "made by another build".to_owned())
                }
                Begun::Busy => self.queue.push_back(index),
            }
            self.scheduler.release(index);
        }
        None
    }

    /// Nothing unless every file that is left has been compiled before.
    fn time_left(&self) -> Option<Duration> {
        let running = self
            .running
            .values()
            .map(|job| (job.index, job.started.elapsed()));
        let all = running.chain(self.queue.iter().map(|&index| (index, Duration::ZERO)));
        let left: Vec<_> = all
            .map(|(index, spent)| Some(self.estimates.time(index)?.saturating_sub(spent)))
            .collect::<Option<_>>()?;
        let spread = left
            .iter()
            .sum::<Duration>()
            .checked_div(self.running.len() as u32)?;
        left.into_iter().chain([spread]).max()
    }

    fn retry_alone(&mut self, index: usize, fault: Finding, peak: Option<u64>) {
        self.estimates.learn_of_kill(peak);
        if self.killed.insert(index) {
            let line = format!(
                "{} ran out of memory, and is compiled again alone",
                self.work[index].1.source.display()
            );
            console::say(&line);
            self.context.journal.note(format!("kernels: {line}"));
            return self.queue.push_front(index);
        }
        self.context.journal.rerun_next_build("out-of-memory");
        let amount = |bytes: u64| format!("{:.1} GB", bytes as f64 / 1e9);
        let had = peak
            .map(|peak| format!(", at {}", amount(peak)))
            .unwrap_or_default();
        let at_hand = self
            .scheduler
            .memory_at_hand()
            .map(|bytes| format!(" of {}", amount(bytes)))
            .unwrap_or_default();
        self.faults.push(fault.fix(format!(
            "it ran out of memory twice, the second time with no other kernel compiling{had}{at_hand}. Give the build more \
             memory or swap, lift any `ulimit -v`, run less beside it (`cargo build -j1`), or try CUDA_LINK_QUICK=1. \
             CUDA_LINK_MEMORY and CUDA_LINK_JOBS limit only how many files compile at once"
        )));
    }

    fn settle(&mut self, index: usize, kept: Kept, notes: &Notes) {
        let (journal, source) = (&self.context.journal, self.work[index].1.source.display());
        let is_outdated = matches!(kept, Kept::Outdated(_)) || self.cache.is_compiler_replaced();
        match kept {
            Kept::ForGood => {}
            Kept::ForNow(why) => journal.note(format!("cache: {source} is not kept: {why}")),
            Kept::Outdated(how) => {
                journal.note(format!(
                    "cache: {source} is not kept: {how} during the compile"
                ));
                let tries = self.tries.entry(index).or_insert(0);
                *tries += 1;
                if *tries < MAX_TRIES {
                    return self.queue.push_back(index);
                }
            }
        }
        if is_outdated {
            journal.rerun_next_build("inputs-changed");
        }
        let peak = notes
            .cost
            .peak
            .map(|peak| format!(" and {} MB", peak / 1_000_000))
            .unwrap_or_default();
        self.finish(
            index,
            notes,
            format!("compiled in {:.1} s{peak}", notes.cost.took.as_secs_f64()),
        );
    }

    fn finish(&mut self, index: usize, notes: &Notes, how: String) {
        self.estimates.learn(index, notes.cost);
        self.progress.done += 1;
        let how = format!("{how} ({} of {})", self.progress.done, self.progress.total);
        report(
            self.context,
            self.shop.compiler,
            self.cache,
            &self.work[index],
            notes,
            Some(how),
        );
    }
}
