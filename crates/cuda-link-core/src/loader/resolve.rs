//! Resolves a binary's dependencies as the target's loader would.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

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
    /// For each folder, its entries by their lower-case names. Windows ignores letter case.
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

    /// Loads the `roots` and all that they need, breadth first.
    pub fn resolve(&self, roots: &[Binary]) -> Closure {
        let mut closure = Closure::default();
        for root in roots {
            closure.add(self.system, root.clone(), root.name(), Route::Root, None);
        }
        let mut index = 0;
        while let Some(library) = closure.loaded.get(index) {
            if closure.loaded.len() > MAX_LIBRARIES {
                let reason =
                    format!("it leads to more than the limit of {MAX_LIBRARIES} libraries");
                let root = closure.binary(0).path.clone();
                closure.damaged.push((root, io::Error::other(reason)));
                break;
            }
            // What Windows' system DLLs and the driver need comes with them.
            let is_of_windows = library.route == Route::System && library.binary.os == Os::Windows;
            if !is_of_windows && library.provider != Provider::Driver {
                let binary = library.binary.clone();
                for name in &binary.needed {
                    if let Some(missing) = self.load(&mut closure, index, name) {
                        closure.add_missing(missing);
                    }
                }
                for name in &binary.optional {
                    self.load(&mut closure, index, name);
                }
            }
            index += 1;
        }
        closure
    }

    /// Like [`Loader::resolve`], but adds the libraries that are opened on first use. What only
    /// those lack is not reported as missing, since the program starts without it.
    pub fn resolve_with_parts(&self, roots: &[Binary]) -> Closure {
        let mut roots = roots.to_vec();
        let mut closure = self.resolve(&roots);
        let missing_at_start =
            Vec::from_iter(closure.missing.iter().map(|missing| missing.name.clone()));
        let mut tried = Vec::new();
        loop {
            let mut parts = first_use::parts(&closure);
            parts.retain(|part| !tried.contains(part));
            if parts.is_empty() {
                break;
            }
            for part in parts {
                roots.extend(binary::read(&part, self.system.target.cpu).ok());
                tried.push(part);
            }
            closure = self.resolve(&roots);
        }
        let blocks_start = |missing: &Missing| missing_at_start.contains(&missing.name);
        closure.missing.retain(blocks_start);
        closure
    }

    /// Finds the library that the one at index `needed_by` records as `recorded`, and adds it to
    /// the closure as loaded or as damaged. Returns where it was sought if there is no such file.
    fn load(&self, closure: &mut Closure, needed_by: usize, recorded: &str) -> Option<Missing> {
        let target = &self.system.target;
        // These are not files: Windows maps API sets itself, and macOS keeps its libraries in one
        // cache.
        if target.os != Os::Linux && Provider::by_name(target.os, recorded) == Provider::Os {
            return None;
        }
        let name = order::expand_name(closure, needed_by, recorded);
        if let Some(index) = closure.position(&name) {
            self.reuse(closure, index, needed_by, name);
            return None;
        }
        let search = &self.search;
        let (mut sought, mut foreign) = (Vec::new(), Vec::new());
        for (path, mut route) in search.candidates(self.system, closure, needed_by, &name) {
            sought.push(files::parent(&path).to_owned());
            let Some(path) = self.existing(path) else {
                continue;
            };
            match binary::read(&path, target.cpu) {
                Ok(binary) if (binary.os, binary.cpu) != (target.os, target.cpu) => {
                    foreign.push(binary);
                }
                Ok(binary) => {
                    let dir = files::parent(&path);
                    if route != Route::FullPath && self.system.is_default_folder(dir) {
                        route = Route::System;
                    }
                    closure.add(self.system, binary, name, route, Some(needed_by));
                    return None;
                }
                Err(error) => {
                    if closure.damaged.iter().all(|(known, _)| *known != path) {
                        closure.damaged.push((path, error));
                    }
                    return None;
                }
            }
        }
        Some(Missing {
            name,
            recorded: recorded.to_owned(),
            needed_by,
            sought: files::unique(sought),
            foreign,
        })
    }

    /// Records that the library at `index`, which is loaded already, is also needed as `name`.
    fn reuse(&self, closure: &mut Closure, index: usize, needed_by: usize, name: String) {
        let library = &closure.loaded[index];
        if !library.is_redirectable && library.provider == Provider::Install {
            let is_in_rpath = order::rpath_has(closure.binary(needed_by), &name);
            closure.loaded[index].is_redirectable = !is_in_rpath;
        }
        // The loader matches a SONAME only once the file is loaded. Another program may load the
        // libraries in another order, and must then find a file of this name.
        let library = &mut closure.loaded[index];
        let is_new_name = library.name != name && !library.aliases.contains(&name);
        if self.system.target.os == Os::Linux && is_new_name {
            library.aliases.push(name);
        }
    }

    /// Returns the file at `path`, if it exists. Ignores letter case for a Windows target.
    pub fn existing(&self, path: PathBuf) -> Option<PathBuf> {
        if self.system.target.os != Os::Windows {
            return path.exists().then_some(path);
        }
        let key = |path: &Path| files::name(path).to_ascii_lowercase();
        let mut listings = self.listings.borrow_mut();
        let dir = files::parent(&path).to_owned();
        let listing = listings.entry(dir).or_insert_with_key(|dir| {
            let entries = files::list(dir).into_iter();
            entries.map(|entry| (key(&entry), entry)).collect()
        });
        listing.get(&key(&path)).cloned()
    }
}
