//! Finds a result in `OUT_DIR` or in the shared cache, and keeps a new one in both.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cuda_link_core::base::files::Identity;
use cuda_link_core::base::lock::Lease;
use cuda_link_core::base::{Finding, Result, digest, files};
use cuda_link_core::context::{Context, Journal, Machine};

use super::digests::Digests;
use super::location::FORMAT;
use super::receipt::{Cost, Notes, Receipt};
use super::scope::Scope;
use super::store::{Busy, Store};
use super::view::{self, Trust, View};
use super::watchlist::Watchlist;
use crate::kernels::places::Places;

/// The most sets of headers that are remembered for one command on one text of its source.
const MAX_DESCRIPTIONS: usize = 8;

/// One output that is asked for.
pub struct Slot {
    /// As the compiler gets it.
    pub source: PathBuf,
    /// The digest of the compiler's arguments, with portable paths.
    pub arguments: String,
    pub object: PathBuf,
}

pub enum Lookup {
    /// The object is in place.
    Hit(Notes),
    /// It is not, for this reason.
    Miss(String),
}

pub enum Begun {
    /// Another build has made it meanwhile.
    Done(Notes),
    /// Another build is making it.
    Busy,
    Compile(Attempt),
}

/// A compile that is under way.
pub struct Attempt {
    before: View,
    foreseen: Vec<PathBuf>,
    command_key: String,
    _lease: Option<Lease>,
}

impl Attempt {
    /// Does some of the work of [`Cache::finish`] while the compiler runs.
    pub fn work_ahead(&self) {
        self.before.scan_installed();
    }
}

pub enum Kept {
    ForGood,
    /// It serves this build, and is compiled again at the script's next run, for this reason.
    ForNow(String),
    /// An input changed under the compiler, as this says.
    Outdated(String),
}

pub struct Cache {
    scope: Rc<Scope>,
    store: Option<Store>,
    /// The digest of the compilers.
    compiler: String,
    /// The digest of the include path, and of the names of the files that flags bring in.
    paths: String,
    /// The compilers' parts as they were when it was taken.
    identities: Vec<Option<Identity>>,
    /// What the digests of installed files are kept under in the store.
    install_key: String,
    dir: PathBuf,
    watchlist: Watchlist,
    hits: u64,
    misses: u64,
}

impl Cache {
    /// `dir` is the output's folder in `OUT_DIR`.
    pub fn open(context: &Context, scope: Rc<Scope>, dir: &Path) -> Result<Cache> {
        let store = Store::open(&context.env, &context.machine, &context.journal)?;
        fs::create_dir_all(dir).map_err(|error| Finding::unwritable(dir, &error))?;
        let install_key = digest::of(&scope.footprint.parts);
        let local = |name| files::read_text(&dir.join(name)).unwrap_or_default();
        let installed = store.as_ref().map_or_else(
            || local("installed.digests"),
            |own| own.read_text(&install_key, "digests"),
        );
        scope.installed_digests.replace(Digests::parse(&installed));
        scope
            .own_digests
            .replace(Digests::parse(&local("own.digests")));

        let (identities, mut parts) = (scope.identities_of_parts(), Vec::new());
        for part in &scope.footprint.parts {
            context.journal.watch(part);
            let digest =
                files::identity(part).and_then(|identity| scope.digest(part, identity, true));
            // A program that may be run but not read is known by its identity.
            parts.push(digest.or_else(|| files::stamp(part)));
        }
        let compiler = digest::of(&(FORMAT, parts, &scope.footprint.settings));
        let paths = scope.search.iter().chain(&scope.footprint.named_files);
        let paths = digest::of(&Vec::from_iter(
            paths.map(|path| scope.places.portable(path)),
        ));
        let (watchlist, dir) = (Watchlist::default(), dir.to_owned());
        Ok(Cache {
            scope,
            store,
            compiler,
            paths,
            identities,
            install_key,
            dir,
            watchlist,
            hits: 0,
            misses: 0,
        })
    }

    fn arguments(&self, slot: &Slot) -> String {
        digest::of(&(
            &slot.arguments,
            self.scope.places.portable(&slot.source),
            &self.paths,
        ))
    }

    /// What the descriptions of a command's results are kept under.
    fn command_key(&self, view: &mut View, slot: &Slot) -> String {
        digest::of(&(
            &self.compiler,
            self.arguments(slot),
            view.state_of_file(&slot.source),
        ))
    }

    fn receipt(&self, slot: &Slot, vouches: bool, notes: Notes, description: String) -> Receipt {
        Receipt {
            vouches,
            compiler: self.compiler.clone(),
            arguments: self.arguments(slot),
            notes,
            description,
        }
    }

    pub fn is_compiler_replaced(&self) -> bool {
        self.scope.identities_of_parts() != self.identities
    }

    pub fn places(&self) -> &Places {
        &self.scope.places
    }

    pub fn look_up<'a>(&mut self, slots: impl Iterator<Item = &'a Slot>) -> Vec<Lookup> {
        let mut view = View::new(&self.scope);
        let lookups = slots.map(|slot| self.find(&mut view, slot)).collect();
        self.watchlist.absorb(&view);
        lookups
    }

    fn find(&mut self, view: &mut View, slot: &Slot) -> Lookup {
        let receipt = Receipt::read(&slot.object);
        if let Some(why) = self.scope.footprint.unknowable.clone() {
            return Lookup::Miss(why);
        }
        let local = receipt.map(|receipt| match view.outdated(&receipt.description) {
            _ if receipt.compiler != self.compiler => {
                Err("the compiler or its variables changed".to_owned())
            }
            _ if receipt.arguments != self.arguments(slot) => {
                Err("the arguments changed".to_owned())
            }
            Some(subject) => Err(view::explain(subject)),
            None if !receipt.vouches => Err("its last object is not vouched for".to_owned()),
            None => Ok(receipt.notes),
        });
        match local {
            Some(Ok(notes)) => Lookup::Hit(notes),
            local => match self.fetch(view, slot) {
                Ok(notes) => Lookup::Hit(notes),
                Err(why) => Lookup::Miss(local.and_then(Result::err).unwrap_or(why)),
            },
        }
    }

    /// What the last compile of this file took, with whatever text it had. One with these arguments comes first.
    pub fn last_cost(&self, slot: &Slot) -> Option<Cost> {
        let shared = self
            .store
            .as_ref()
            .and_then(|store| Cost::parse(&store.read_text(&self.arguments(slot), "cost")));
        shared.or_else(|| Receipt::read(&slot.object).map(|receipt| receipt.notes.cost))
    }

    /// Brings the object from the shared cache, or says why it is not there.
    fn fetch(&mut self, view: &mut View, slot: &Slot) -> Result<Notes, String> {
        let store = self
            .store
            .as_ref()
            .ok_or("it has not been compiled in this target folder")?;
        let command_key = self.command_key(view, slot);
        let known = store.read_text(&command_key, "inputs");
        let copy = files::temporary(&slot.object);
        let mut why = None;
        for earlier in known.split("\n\n").filter(|earlier| !earlier.is_empty()) {
            let description = view.refresh(earlier);
            if let Some(notes) = store.fetch(&result_key(&command_key, &description), &copy) {
                let receipt = self.receipt(slot, true, notes, description);
                receipt
                    .install(&copy, &slot.object)
                    .map_err(|error| error.to_string())?;
                self.hits += 1;
                return Ok(receipt.notes);
            }
            why.get_or_insert(
                view.outdated(earlier)
                    .map_or("its entry is gone or damaged".to_owned(), view::explain),
            );
        }
        Err(why.unwrap_or(
            "this text of it has not been compiled with these arguments and this compiler"
                .to_owned(),
        ))
    }

    /// Starts on a slot that missed.
    pub fn begin(&mut self, slot: &Slot) -> Begun {
        let mut before = View::new(&self.scope);
        let command_key = self.command_key(&mut before, slot);
        let lease = match &self.store {
            Some(store) if self.scope.footprint.unknowable.is_none() => store.lease(&command_key),
            _ => Ok(None),
        };
        let lease = match lease {
            Ok(lease) => lease,
            Err(Busy) => return Begun::Busy,
        };
        // This also looks at all that earlier compiles read.
        if let Lookup::Hit(notes) = self.find(&mut before, slot) {
            self.watchlist.absorb(&before);
            return Begun::Done(notes);
        }
        let foreseen = before.foresee(&slot.source);
        self.watchlist.absorb(&before);
        self.misses += 1;
        Begun::Compile(Attempt {
            before,
            foreseen,
            command_key,
            _lease: lease,
        })
    }

    /// The key that a compile which reads these files will have, for a compiler cache.
    pub fn key_ahead(
        &self,
        attempt: &mut Attempt,
        slot: &Slot,
        read: &[PathBuf],
    ) -> Option<String> {
        let description = attempt
            .before
            .describe(&slot.source, read, &attempt.foreseen)
            .ok()?;
        self.scope
            .footprint
            .unknowable
            .is_none()
            .then(|| result_key(&attempt.command_key, &description))
    }

    /// Moves what a compile `made` into place. `read` are the files that the compiler reported.
    pub fn finish(
        &mut self,
        attempt: Attempt,
        slot: &Slot,
        made: &Path,
        mut read: Vec<PathBuf>,
        notes: Notes,
    ) -> io::Result<Kept> {
        if self.scope.footprint.omits_headers {
            read.extend(attempt.foreseen.iter().cloned());
        }
        let mut after = View::new(&self.scope);
        let described = after.describe(&slot.source, &read, &attempt.foreseen);
        // Describing may have stopped early.
        read.iter().for_each(|file| drop(after.state_of_file(file)));
        self.watchlist.absorb(&after);
        let kept = match (
            after.trust(&attempt.before),
            self.scope
                .footprint
                .unknowable
                .as_ref()
                .or(described.as_ref().err()),
        ) {
            (Trust::Changed(how), _) => Kept::Outdated(how),
            _ if self.is_compiler_replaced() => {
                Kept::ForNow("the compiler changed during the build".to_owned())
            }
            (_, Some(why)) => Kept::ForNow(why.clone()),
            (Trust::Unsure(file), _) => Kept::ForNow(format!(
                "{} is new, and no #include names it plainly",
                file.display()
            )),
            (Trust::Settled, None) => Kept::ForGood,
        };
        let receipt = self.receipt(
            slot,
            matches!(kept, Kept::ForGood),
            notes,
            described.unwrap_or_default(),
        );
        receipt.install(made, &slot.object)?;
        if let Some(store) = self
            .store
            .as_ref()
            .filter(|_| !receipt.description.is_empty())
        {
            if receipt.vouches {
                store.put(
                    &result_key(&attempt.command_key, &receipt.description),
                    &slot.object,
                    &receipt.notes,
                );
            }
            store.write_text(&receipt.arguments, "cost", &receipt.notes.cost.text());
            // Even without a result, this tells the next compile what to look at beforehand.
            remember(store, &attempt.command_key, &receipt.description);
        }
        Ok(kept)
    }

    pub fn close(self, machine: &Machine, journal: &Journal) {
        let (installed, own) = (
            self.scope.installed_digests.borrow().updated(),
            self.scope.own_digests.borrow().updated(),
        );
        // Without these the next run only hashes more.
        let keep = |name, text: String| drop(files::write(&self.dir.join(name), text.as_bytes()));
        own.into_iter().for_each(|text| keep("own.digests", text));
        match &self.store {
            Some(store) => {
                installed
                    .iter()
                    .for_each(|text| store.write_text(&self.install_key, "digests", text));
                store.count(self.hits, self.misses);
            }
            None => installed
                .into_iter()
                .for_each(|text| keep("installed.digests", text)),
        }
        self.watchlist
            .close(&self.scope, machine, journal, &self.dir);
    }
}

fn result_key(command_key: &str, description: &str) -> String {
    digest::of_text(&format!("{command_key}\n{description}"))
}

/// Puts a description first among a command's, in place of any that has the same subjects.
fn remember(store: &Store, command_key: &str, description: &str) {
    let known = store.read_text(command_key, "inputs");
    let differs = |earlier: &&str| {
        !earlier.is_empty() && !view::subjects(earlier).eq(view::subjects(description))
    };
    let all = [description.trim_end_matches('\n')]
        .into_iter()
        .chain(known.split("\n\n").filter(differs));
    store.write_text(
        command_key,
        "inputs",
        &Vec::from_iter(all.take(MAX_DESCRIPTIONS)).join("\n\n"),
    );
}
