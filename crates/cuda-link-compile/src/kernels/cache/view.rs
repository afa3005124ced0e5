//! The files as they are at one moment, and descriptions of results in those terms.
//!
//! A description has a line for each subject: its state, a space, and the subject.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use cuda_link_core::base::digest;
use cuda_link_core::base::files::{self, Identity};

use super::includes::{Form, Scan};
use super::scope::Scope;

/// A file that was read. Its state is its digest.
const FILE: &str = "file ";
/// A name that was sought on the include path. Its state is the positions of the folders that have it.
const NAME: &str = "name ";
/// A place beside a source where a header was sought. Its state is whether one is there.
const BESIDE: &str = "beside ";
/// The package's own place, for a result that depends on it.
const PACKAGE: &str = "package";
const ABSENT: &str = "-";

/// How far a file server's clock may be from ours.
const CLOCK_SKEW: Duration = Duration::from_secs(3600);

/// A file that was looked at.
pub(super) struct Seen {
    identity: Option<Identity>,
    /// If it was read.
    pub digest: Option<String>,
    pub is_installed: bool,
}

impl Seen {
    pub fn is_absent(&self) -> bool {
        self.identity.is_none()
    }
}

/// Whether a compile saw the files that its description lists.
pub(super) enum Trust {
    Settled,
    /// This changed while the compiler ran.
    Changed(String),
    /// This was not foreseen, and is too new for its time to prove anything.
    Unsure(PathBuf),
}

/// In an unoptimised script, hashing a key or comparing a `Path` is several times slower than comparing text.
pub(super) struct View {
    scope: Rc<Scope>,
    taken: SystemTime,
    states: BTreeMap<String, String>,
    seen: BTreeMap<OsString, Seen>,
    listing: Option<Listing>,
    /// The first parts of the names that were sought on the include path, in lower case.
    first_parts: BTreeSet<String>,
}

/// What the folders on the include path hold. It rules out most folders for a name without a look at the disk.
#[derive(Default)]
struct Listing {
    /// The positions of the folders that have an entry of this name, in lower case.
    by_entry: BTreeMap<String, Vec<usize>>,
    /// Those that cannot be listed, and so may have anything.
    unlisted: Vec<usize>,
}

impl Listing {
    fn read(scope: &Scope) -> Listing {
        let mut listing = Listing::default();
        for (position, dir) in scope.search.iter().enumerate() {
            match fs::read_dir(scope.places.package.join(dir)) {
                Ok(entries) => {
                    for entry in entries.flatten() {
                        listing
                            .by_entry
                            .entry(entry.file_name().to_string_lossy().to_lowercase())
                            .or_default()
                            .push(position);
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(_) => listing.unlisted.push(position),
            }
        }
        listing
    }
}

pub(super) fn subjects(description: &str) -> impl Iterator<Item = &str> {
    description
        .lines()
        .filter_map(|line| Some(line.split_once(' ')?.1))
}

/// What a subject is, in words for a person.
pub(super) fn explain(subject: &str) -> String {
    match (
        subject.strip_prefix(FILE),
        subject.strip_prefix(NAME).or(subject.strip_prefix(BESIDE)),
    ) {
        (Some(file), _) => format!("{} changed", file.trim_start_matches("./")),
        (_, Some(name)) => format!("{name} came or went where headers are sought"),
        _ => format!("the {subject} changed"),
    }
}

impl View {
    pub fn new(scope: &Rc<Scope>) -> View {
        let (states, seen, listing, first_parts) = Default::default();
        View {
            scope: scope.clone(),
            taken: SystemTime::now(),
            states,
            seen,
            listing,
            first_parts,
        }
    }

    /// Every file that has been looked at.
    pub fn seen(&self) -> impl Iterator<Item = (&Path, &Seen)> {
        self.seen.iter().map(|(path, seen)| (Path::new(path), seen))
    }

    pub fn first_parts(&self) -> impl Iterator<Item = &String> {
        self.first_parts.iter()
    }

    fn look(&mut self, path: PathBuf) -> &mut Seen {
        let scope = &self.scope;
        let new = |path: &OsString| Seen {
            identity: files::identity(path.as_ref()),
            digest: None,
            is_installed: scope.is_installed(path.as_ref()),
        };
        self.seen.entry(path.into()).or_insert_with_key(new)
    }

    fn digest(&mut self, path: &Path) -> Option<String> {
        let scope = self.scope.clone();
        let seen = self.look(path.to_owned());
        if seen.digest.is_none() {
            seen.digest = scope.digest(path, seen.identity?, seen.is_installed);
        }
        seen.digest.clone()
    }

    fn scan(&mut self, path: &Path) -> Option<Rc<Scan>> {
        self.digest(path)
            .map(|digest| self.scope.scan(path, &digest))
    }

    /// Scans the installed headers that have been met so far, which [`View::describe`] is likely to need.
    pub fn scan_installed(&self) {
        for (path, seen) in self.seen().filter(|(_, seen)| seen.is_installed) {
            seen.digest
                .iter()
                .for_each(|digest| drop(self.scope.scan(path, digest)));
        }
    }

    /// The positions of the folders on the include path that have `name`.
    fn folders_with(&mut self, name: &str) -> Vec<usize> {
        let scope = self.scope.clone();
        let first = name
            .split(std::path::is_separator)
            .next()
            .unwrap_or(name)
            .to_lowercase();
        let mut positions = if first == "." || first == ".." {
            (0..scope.search.len()).collect()
        } else {
            let Listing { by_entry, unlisted } =
                self.listing.get_or_insert_with(|| Listing::read(&scope));
            Vec::from_iter(
                by_entry
                    .get(&first)
                    .into_iter()
                    .flatten()
                    .chain(&*unlisted)
                    .copied(),
            )
        };
        self.first_parts.insert(first);
        positions.sort_unstable();
        positions.dedup();
        positions.retain(|&position| {
            !self
                .look(
                    scope
                        .places
                        .package
                        .join(&scope.search[position])
                        .join(name),
                )
                .is_absent()
        });
        positions
    }

    fn state(&mut self, subject: &str) -> String {
        if let Some(state) = self.states.get(subject) {
            return state.clone();
        }
        let state = if let Some(file) = subject.strip_prefix(FILE) {
            self.digest(&self.scope.places.resolve(file))
        } else if let Some(name) = subject.strip_prefix(NAME) {
            Some(
                self.folders_with(name)
                    .iter()
                    .map(|position| format!("+{position}"))
                    .collect(),
            )
        } else if let Some(place) = subject.strip_prefix(BESIDE) {
            (!self.look(self.scope.places.resolve(place)).is_absent()).then(|| "+".to_owned())
        } else {
            Some(digest::short(&self.scope.places.package))
        };
        let state = state
            .filter(|state| !state.is_empty())
            .unwrap_or(ABSENT.to_owned());
        self.states.insert(subject.to_owned(), state.clone());
        state
    }

    /// `path` is as the compiler gets it.
    pub fn state_of_file(&mut self, path: &Path) -> String {
        self.state(&format!("{FILE}{}", self.scope.places.portable(path)))
    }

    /// The first subject of which `description` is no longer true. All of them are looked at.
    pub fn outdated<'a>(&mut self, description: &'a str) -> Option<&'a str> {
        let mut first = None;
        for (state, subject) in description.lines().filter_map(|line| line.split_once(' ')) {
            if self.state(subject) != state {
                first.get_or_insert(subject);
            }
        }
        first
    }

    /// The description with every state as it is now.
    pub fn refresh(&mut self, description: &str) -> String {
        subjects(description)
            .map(|subject| format!("{} {subject}\n", self.state(subject)))
            .collect()
    }

    fn beside(&self, file: &Path, name: &Path) -> String {
        format!(
            "{BESIDE}{}",
            self.scope.places.portable(&file.with_file_name(name))
        )
    }

    /// The subjects that say where a name is found, when `file` asks for it in a compile of `source`.
    fn subjects_for(
        &self,
        (form, name): &(Form, String),
        file: &Path,
        source: &Path,
    ) -> Vec<String> {
        let beside = |file| self.beside(file, name.as_ref());
        match form {
            Form::Label => Vec::new(),
            // It may as well be a log or a device, so it is read only if the compiler reports it.
            Form::InMacro if Path::new(name).has_root() => Vec::new(),
            // The compiler's report cannot tell this from a path below a root.
            _ if Path::new(name).has_root() => vec![format!("{FILE}{name}")],
            Form::Angled => vec![format!("{NAME}{name}")],
            Form::Quoted => vec![format!("{NAME}{name}"), beside(file)],
            Form::Forced => {
                vec![
                    format!("{NAME}{name}"),
                    format!("{BESIDE}{}", self.scope.places.portable(name.as_ref())),
                ]
            }
            Form::InMacro => vec![format!("{NAME}{name}"), beside(file), beside(source)],
        }
    }

    /// Looks, before a compile, at all of the user's files that it may read, and returns them.
    pub fn foresee(&mut self, source: &Path) -> Vec<PathBuf> {
        let scope = self.scope.clone();
        let mut pending = [&[source.to_owned()], scope.footprint.named_files.as_slice()].concat();
        let (mut reached, mut visited) = (Vec::new(), HashSet::new());
        let (mut in_macros, mut computes_name) = (Vec::new(), false);
        while let Some(file) = pending
            .pop()
            .or_else(|| in_macros.pop_if(|_| computes_name))
        {
            let path = scope.places.package.join(&file);
            if scope.is_installed(&path)
                || self.state_of_file(&file) == ABSENT
                || !visited.insert(files::real(&path))
            {
                continue;
            }
            let scan = self.scan(&path).unwrap_or_default();
            for mention in scan
                .names
                .iter()
                .chain(scope.named.iter().filter(|_| file == source))
            {
                let (form, name) = mention;
                self.subjects_for(mention, &file, source)
                    .iter()
                    .for_each(|subject| drop(self.state(subject)));
                let list = match form {
                    Form::Label => continue,
                    Form::InMacro if Path::new(name).has_root() => continue,
                    Form::InMacro => &mut in_macros,
                    Form::Angled | Form::Quoted | Form::Forced => &mut pending,
                };
                list.extend(
                    self.folders_with(name)
                        .iter()
                        .map(|&position| scope.search[position].join(name)),
                );
                match form {
                    Form::Angled => {}
                    Form::Forced => list.push(name.into()),
                    _ => list.push(file.with_file_name(name)),
                }
            }
            computes_name |= scan.computes_name;
            reached.push(file);
        }
        reached
    }

    /// Describes a compile of `source` that `read` these files, or says why that cannot be done.
    ///
    /// The `foreseen` files count too: gcc reports a system header with its links resolved, and not at all a copy of
    /// one that has `#pragma once`.
    pub fn describe(
        &mut self,
        source: &Path,
        read: &[PathBuf],
        foreseen: &[PathBuf],
    ) -> Result<String, String> {
        let scope = self.scope.clone();
        let mut subjects: BTreeSet<_> = scope
            .named
            .iter()
            .flat_map(|own| self.subjects_for(own, source, source))
            .collect();
        let (mut unreadable, mut labels, mut found_as, mut computing) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut in_macros = BTreeSet::from_iter(scope.named.iter().map(|(_, name)| name.clone()));
        for file in read.iter().map(PathBuf::as_path).chain([source]) {
            let portable = scope.places.portable(file);
            if file.has_root()
                && !portable.starts_with('{')
                && file.starts_with(&scope.places.package)
            {
                subjects.insert(PACKAGE.to_owned());
            }
            subjects.insert(format!("{FILE}{portable}"));
            found_as.extend(
                scope
                    .search
                    .iter()
                    .filter_map(|dir| file.strip_prefix(dir).ok()),
            );
            let Some(scan) = self.scan(&scope.places.package.join(file)) else {
                unreadable.push(file);
                continue;
            };
            if let Some(word) = scan.unknowable {
                return Err(format!("{} has {word}", file.display()));
            }
            subjects.extend(
                scan.names
                    .iter()
                    .flat_map(|mention| self.subjects_for(mention, file, source)),
            );
            in_macros.extend(
                scan.names
                    .iter()
                    .filter(|(form, _)| *form == Form::InMacro)
                    .map(|(_, name)| name.clone()),
            );
            computing.extend(scan.computes_name.then_some(file));
            labels.extend(
                scan.names
                    .iter()
                    .filter(|(form, _)| *form == Form::Label)
                    .map(|(_, name)| PathBuf::from(name)),
            );
        }
        // A name that a macro puts together shows only in what was read.
        for name in found_as {
            subjects.insert(format!("{NAME}{}", name.display()));
            subjects.extend(computing.iter().map(|file| self.beside(file, name)));
        }
        if let Some(file) = unreadable
            .iter()
            .find(|file| !labels.iter().any(|label| file.ends_with(label)))
        {
            return Err(format!("{} cannot be read", file.display()));
        }
        let others = foreseen.iter().chain(&scope.footprint.named_files);
        subjects.extend(others.map(|file| format!("{FILE}{}", scope.places.portable(file))));
        // A full path in a macro leads to the same file in every checkout, even if it lies below a root.
        for file in read
            .iter()
            .filter(|file| file.has_root() && in_macros.contains(&*file.to_string_lossy()))
        {
            subjects.insert(format!("{FILE}{}", file.display()));
        }
        subjects.extend(scope.places.is_pinned.then(|| PACKAGE.to_owned()));
        Ok(subjects
            .iter()
            .map(|subject| format!("{} {subject}\n", self.state(subject)))
            .collect())
    }

    /// Compares this view, from after a compile, with the one from `before` it. Only what that one lacks needs a clock.
    pub fn trust(&self, before: &View) -> Trust {
        if let Some((subject, _)) = self
            .states
            .iter()
            .find(|(own, now)| before.states.get(*own).is_some_and(|then| then != *now))
        {
            return Trust::Changed(explain(subject));
        }
        let foreseen: Vec<_> = before
            .seen
            .values()
            .filter_map(|seen| seen.identity)
            .collect();
        let mut trust = Trust::Settled;
        for (path, now) in self.seen() {
            let is_changed = match (before.seen.get(path.as_os_str()), now.identity) {
                (Some(then), _) => now.digest.is_some() && then.identity != now.identity,
                // One file can have several spellings.
                (None, Some(identity)) if foreseen.contains(&identity) => false,
                (None, Some(Identity { changed, .. })) => {
                    if now.digest.is_some()
                        && !now.is_installed
                        && changed + CLOCK_SKEW > before.taken
                    {
                        trust = Trust::Unsure(path.to_owned());
                    }
                    (before.taken..=SystemTime::now()).contains(&changed)
                }
                (None, None) => false,
            };
            if is_changed {
                return Trust::Changed(format!("{} changed", path.display()));
            }
        }
        trust
    }
}
