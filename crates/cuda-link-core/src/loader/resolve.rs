//! Resolves a binary's dependencies as the target's loader would.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use super::closure::{Closure, Missing, Route};
use super::first_use;
use super::order::{self, Search};
use super::provider::Provider;
use super::system::System;
use crate::base::{Os, files};
use crate::binary::{self, Binary};

/// The most libraries in one closure, and so the deepest chain. conda's libtorch has under 100.
const MAX_LIBRARIES: usize = 2048;

pub struct Loader<'a> {
    pub system: &'a System,
    pub search: Search,
    /// Folder listings, for matching Windows names in any letter case.
    listings: RefCell<HashMap<PathBuf, HashMap<String, PathBuf>>>,
}

impl<'a> Loader<'a> {
    pub fn new(system: &'a System) -> Loader<'a> {
        Loader {
            system,
            search: Search::default(),
            listings: RefCell::default(),
        }
    }

    pub fn resolve(&self, roots: &[Binary]) -> Closure {
        let mut closure = Closure::default();
        for root in roots {
            closure.add(self.system, root.clone(), root.name(), Route::Root, None);
        }
        let mut index = 0;
        while let Some(library) = closure.loaded.get(index) {
            if closure.loaded.len() > MAX_LIBRARIES {
                let reason = io::Error::other(format!(
                    "it leads to more than the limit of {MAX_LIBRARIES} libraries"
                ));
                closure
                    .damaged
                    .push((closure.loaded[0].binary.path.clone(), reason));
                break;
            }
            // What Windows' own DLLs import is its own business.
            if library.route != Route::System || library.binary.os != Os::Windows {
                let (needed, optional) = (
                    library.binary.needed.clone(),
                    library.binary.optional.clone(),
                );
                needed
                    .iter()
                    .for_each(|name| self.load(&mut closure, index, name, true));
                optional
                    .iter()
                    .for_each(|name| self.load(&mut closure, index, name, false));
            }
            index += 1;
        }
        closure
    }

    /// Resolves the roots together with everything that they open on first use.
    /// What only such a part lacks is left out of `missing`: the program starts without it.
    pub fn resolve_with_parts(&self, roots: &[Binary]) -> Closure {
        let (mut roots, mut tried) = (roots.to_vec(), Vec::<PathBuf>::new());
        let mut closure = self.resolve(&roots);
        let at_start: Vec<_> = closure
            .missing
            .iter()
            .map(|missing| missing.name.clone())
            .collect();
        loop {
            let mut parts = first_use::parts(&closure);
            parts.retain(|part| !tried.contains(part));
            if parts.is_empty() {
                closure
                    .missing
                    .retain(|missing| at_start.contains(&missing.name));
                return closure;
            }
            roots.extend(
                parts
                    .iter()
                    .filter_map(|part| binary::read(part, self.system.target.cpu).ok()),
            );
            tried.extend(parts);
            closure = self.resolve(&roots);
        }
    }

    fn load(&self, closure: &mut Closure, asker: usize, name: &str, required: bool) {
        let os = self.system.target.os;
        // These are not files: Windows maps API sets itself, and macOS keeps its libraries in one cache.
        if os != Os::Linux && Provider::by_name(os, name) == Provider::Os {
            return;
        }
        let (recorded, name) = (name.to_owned(), &*order::settled(closure, asker, name));
        if let Some(index) = closure.position(name) {
            // The loader knows it by its SONAME only once it is loaded, and the order may differ elsewhere.
            let known = &mut closure.loaded[index];
            if os == Os::Linux
                && known.name != name
                && !known.aliases.iter().any(|alias| alias == name)
            {
                known.aliases.push(name.to_owned());
            }
            if !known.exposed && known.provider == Provider::Install {
                closure.loaded[index].exposed =
                    !order::rpath_has(&closure.loaded[asker].binary, name);
            }
            return;
        }
        let mut missing = Missing {
            name: name.to_owned(),
            recorded,
            needed_by: asker,
            sought: Vec::new(),
            foreign: Vec::new(),
        };
        for (path, route) in self.search.candidates(self.system, closure, asker, name) {
            missing.sought.push(files::parent(&path).to_owned());
            let Some(path) = self.existing(path) else {
                continue;
            };
            match binary::read(&path, self.system.target.cpu) {
                Ok(binary) if (binary.os, binary.cpu) != (os, self.system.target.cpu) => {
                    missing.foreign.push(binary)
                }
                Ok(binary) => {
                    let own = route == Route::FullPath
                        || !self.system.is_default_folder(files::parent(&path));
                    return closure.add(
                        self.system,
                        binary,
                        name.to_owned(),
                        if own { route } else { Route::System },
                        Some(asker),
                    );
                }
                Err(_) if closure.damaged.iter().any(|(known, _)| *known == path) => return,
                Err(error) => return closure.damaged.push((path, error)),
            }
        }
        if required
            && !closure
                .missing
                .iter()
                .any(|known| known.name.eq_ignore_ascii_case(name))
        {
            missing.sought = files::unique(missing.sought);
            closure.missing.push(missing);
        }
    }

    /// The file at `path`, in whatever letter case the target would accept.
    pub fn existing(&self, path: PathBuf) -> Option<PathBuf> {
        if self.system.target.os != Os::Windows {
            return path.exists().then_some(path);
        }
        let mut listings = self.listings.borrow_mut();
        let listing = listings
            .entry(files::parent(&path).to_owned())
            .or_insert_with_key(|dir| {
                files::list(dir)
                    .into_iter()
                    .map(|entry| (files::name(&entry).to_ascii_lowercase(), entry))
                    .collect()
            });
        listing
            .get(&files::name(&path).to_ascii_lowercase())
            .cloned()
    }
}
