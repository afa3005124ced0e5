//! Brings a set of objects up to date.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use super::cache::{Begun, Cache, Kept, Lookup, Notes, Slot};
use super::courier::Courier;
use super::job::{Job, Step, Workshop};
use super::schedule::{self, Pool};
use super::scratch::Scratch;
use super::toolchain::{COMPILE_TIMEOUT, Compiler, Unit, is_sccache};
use crate::base::{Faults, Finding, Result};
use crate::context::Context;

/// How often, and for how long, to ask whether another build has finished an object. It may have been suspended.
const POLL: Duration = Duration::from_millis(100);
const WAIT_FOR_OTHERS: Duration = Duration::from_secs(1800);
/// How often a file is compiled while its inputs keep changing.
const MAX_TRIES: u32 = 3;

/// Fills each unit's slot. `dir` is where they are.
pub(super) fn all(
    context: &Context,
    compiler: &Compiler,
    cache: &mut Cache,
    work: &[(Unit, Slot)],
    dir: &Path,
) -> Result<(), Faults> {
    let mut batch = Batch { context, compiler, cache, work, queue: VecDeque::new(), tries: HashMap::new() };
    let mut missed = Vec::new();
    for (index, lookup) in batch.cache.look_up(work.iter().map(|(_, slot)| slot)).into_iter().enumerate() {
        let (unit, slot) = &work[index];
        match lookup {
            Lookup::Hit(notes) => batch.replay(index, &notes),
            Lookup::Miss { why, took_before } => {
                context.journal.note(format!("cache: {} missed: {why}", slot.source.display()));
                missed.push((Reverse((took_before, fs::metadata(&unit.source).map_or(0, |file| file.len()))), index));
            }
        }
    }
    context.journal.note(format!("kernels: {} of {} to compile", missed.len(), work.len()));
    // The slowest file goes first, so that it does not run alone at the end.
    missed.sort();
    batch.queue = missed.into_iter().map(|(_, index)| index).collect();
    if batch.queue.is_empty() { Ok(()) } else { batch.run(dir) }
}

struct Batch<'a> {
    context: &'a Context,
    compiler: &'a Compiler,
    cache: &'a mut Cache,
    work: &'a [(Unit, Slot)],
    /// The positions of the units that are yet to start.
    queue: VecDeque<usize>,
    tries: HashMap<usize, u32>,
}

impl<'a> Batch<'a> {
    fn replay(&self, index: usize, notes: &Notes) {
        let warnings = self.cache.places().reveal(&notes.warnings);
        self.compiler.warn(&self.context.journal, &self.work[index].0.source, &warnings);
    }

    fn run(&mut self, dir: &Path) -> Result<(), Faults> {
        let Context { env, machine, tools, journal } = self.context;
        let (limit, count) = (env.cargo("NUM_JOBS").parse().unwrap_or(1_usize), self.queue.len());
        // With fewer files than cores, the spare cores compile one file's architectures side by side.
        let useful = self.queue.iter().map(|&index| self.work[index].0.threads).min().unwrap_or(1).min(limit / count);
        let (spare, _tokens) = schedule::spare_threads(useful.saturating_sub(1) * count);
        let (compiler, package, scratch) = (self.compiler, &machine.package_dir, Scratch::new(machine, dir)?);
        let sccache = self.work.iter().find_map(|(unit, _)| unit.launcher.as_deref()).filter(|own| is_sccache(own));
        let courier = sccache.and_then(|sccache| Courier::new(sccache, dir));
        let package_map = courier.as_ref().and_then(|_| self.cache.places().package_map());
        let threads = 1 + spare / count;
        let mut shop = Workshop {
            tools,
            journal,
            compiler,
            package,
            scratch,
            threads,
            launcher_works: true,
            courier,
            package_map,
        };
        let mut pool = Pool::new(limit.min(count), tools.timeout(COMPILE_TIMEOUT));
        let (mut running, mut faults, mut last_progress) = (HashMap::new(), Vec::<Finding>::new(), Instant::now());
        while !pool.is_idle() || (!self.queue.is_empty() && faults.is_empty()) {
            let may_wait = last_progress.elapsed() < tools.timeout(WAIT_FOR_OTHERS);
            let mut next = if faults.is_empty() && pool.has_room() { self.next_job(&shop, may_wait) } else { None };
            if next.is_none() && (!pool.is_idle() || !self.queue.is_empty()) {
                let Some((index, outcome)) = pool.wait(self.queue.len(), POLL) else { continue };
                last_progress = Instant::now();
                match running.remove(&index).map(|job: Job<'_>| job.advance(&mut shop, self.cache, outcome)) {
                    Some(Ok(Step::Continue(job))) => next = Some(*job),
                    Some(Ok(Step::Compiled(kept, notes))) => self.settle(index, kept, &notes, dir),
                    Some(Err(fault)) => faults.push(fault),
                    None => {}
                }
            }
            if let Some(job) = next {
                faults.extend(job.command(&shop).map(|command| pool.start(job.index, command)).err());
                running.insert(job.index, job);
            }
        }
        journal.admit(faults)
    }

    /// The first in the queue that is ours to compile. What another build is compiling goes to the back.
    fn next_job(&mut self, shop: &Workshop<'_>, may_wait: bool) -> Option<Job<'a>> {
        for _ in 0..self.queue.len() {
            let index = self.queue.pop_front()?;
            let (unit, slot) = &self.work[index];
            match self.cache.begin(slot, may_wait) {
                Begun::Done(notes) => self.replay(index, &notes),
                Begun::Busy => self.queue.push_back(index),
                Begun::Compile(attempt) => return Some(Job::new(shop, index, unit, slot, attempt)),
            }
        }
        None
    }

    fn settle(&mut self, index: usize, kept: Kept, notes: &Notes, dir: &Path) {
        let (journal, source) = (&self.context.journal, self.work[index].1.source.display());
        let is_outdated = matches!(kept, Kept::Outdated(_)) || self.cache.is_compiler_replaced();
        match kept {
            Kept::ForGood => {}
            Kept::ForNow(why) => journal.note(format!("cache: {source} is not kept: {why}")),
            Kept::Outdated(how) => {
                journal.note(format!("cache: {source} is not kept: {how} during the compile"));
                let tries = self.tries.entry(index).or_insert(0);
                *tries += 1;
                if *tries < MAX_TRIES {
                    return self.queue.push_back(index);
                }
            }
        }
        if is_outdated {
            // Cargo reruns a script that watches a file which is not there.
            journal.watch(dir.join("inputs-changed"));
        }
        self.replay(index, notes);
    }
}
