//! Resolves a binary's dependencies as the target's loader would.

mod first_use;
mod order;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use super::Binary;
use super::system::{self, System};
use crate::files;
use crate::lean::Gather;
use crate::target::Os;

/// The most libraries in one closure, and so the deepest chain. conda's libtorch has under 100.
const MAX_LIBRARIES: usize = 2048;

/// How the loader came to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Root,
    FullPath,
    /// The asking library's own `DT_RPATH`, which no variable can come before.
    Rpath,
    InheritedRpath,
    Runpath,
    /// `LD_LIBRARY_PATH`, `PATH` or `DYLD_LIBRARY_PATH`.
    Variable,
    ProgramFolder,
    /// A folder that the real loader does not know, and that the link has to add.
    Added,
    System,
}

pub(crate) struct Loaded {
    pub binary: Binary,
    /// The name that it was first asked for by.
    pub name: String,
    /// Other names that lead to the same file, as conda's libblas and liblapack both lead to OpenBLAS.
    pub aliases: Vec<String>,
    pub route: Route,
    pub parent: Option<usize>,
    /// Some library asks for it in a way that may fail, or that a variable can redirect.
    pub exposed: bool,
}

pub(crate) struct Missing {
    pub name: String,
    pub needed_by: usize,
    pub sought: Vec<PathBuf>,
    /// Files of that name that are for another platform.
    pub foreign: Vec<Binary>,
}

/// Everything that loading the roots loads, in the loader's breadth-first order.
#[derive(Default)]
pub(crate) struct Closure {
    pub loaded: Vec<Loaded>,
    pub missing: Vec<Missing>,
    pub damaged: Vec<(PathBuf, io::Error)>,
    names: HashMap<String, usize>,
}

impl Closure {
    /// The library that answers a request for `name`.
    pub fn get(&self, name: &str) -> Option<&Loaded> {
        self.position(name).map(|index| &self.loaded[index])
    }

    /// The library called `name` in lower case, whatever version and extension its file has.
    pub fn by_short_name(&self, name: &str) -> Option<&Loaded> {
        self.loaded.iter().find(|library| super::short_name(&library.name) == name)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.names.get(&self.key(name)).copied()
    }

    fn key(&self, name: &str) -> String {
        let windows = self.loaded.first().is_some_and(|root| root.binary.os == Os::Windows);
        if windows { name.to_ascii_lowercase() } else { name.to_owned() }
    }

    /// The library at `index`, the one that asked for it, and so on up to a root.
    fn ancestry(&self, index: usize) -> impl Iterator<Item = &Loaded> {
        std::iter::successors(self.loaded.get(index), |library| self.loaded.get(library.parent?))
    }

    /// `program -> libtorch_cuda.so -> libnccl.so.2`
    pub fn chain(&self, index: usize) -> String {
        let mut names = self.ancestry(index).map(|library| files::name(&library.binary.path)).gather();
        names.reverse();
        names.join(" -> ")
    }

    fn add(&mut self, binary: Binary, name: String, route: Route, parent: Option<usize>) {
        let index = self.loaded.len();
        let real = files::real(&binary.path).to_string_lossy().into_owned();
        // One file under two names is loaded once.
        if let Some(same) = self.position(&real) {
            self.names.insert(self.key(&name), same);
            self.loaded[same].aliases.push(name);
            return;
        }
        let answers_to = [name.clone(), binary.name(), real];
        let exposed = !matches!(route, Route::Root | Route::Rpath | Route::FullPath);
        self.loaded.push(Loaded { binary, name, aliases: Vec::new(), route, parent, exposed });
        for name in answers_to {
            let key = self.key(&name);
            self.names.entry(key).or_insert(index);
        }
    }
}

pub(crate) struct Loader<'a> {
    pub system: &'a System,
    /// The folders in the loader's variable.
    pub variable: Vec<PathBuf>,
    /// On Windows, the folder of the program.
    pub program_folder: Option<PathBuf>,
    /// Folders to add, searched before the system's.
    pub preferred: Vec<PathBuf>,
    /// Folders to add, searched last.
    pub last_resort: Vec<PathBuf>,
    /// Folder listings, for matching Windows names in any letter case.
    listings: RefCell<HashMap<PathBuf, HashMap<String, PathBuf>>>,
}

impl<'a> Loader<'a> {
    pub fn new(system: &'a System) -> Loader<'a> {
        let (variable, program_folder, preferred, last_resort, listings) = Default::default();
        Loader { system, variable, program_folder, preferred, last_resort, listings }
    }

    pub fn resolve(&self, roots: &[Binary]) -> Closure {
        let mut closure = Closure::default();
        for root in roots {
            closure.add(root.clone(), root.name(), Route::Root, None);
        }
        let mut index = 0;
        while let Some(library) = closure.loaded.get(index) {
            if closure.loaded.len() > MAX_LIBRARIES {
                let reason = io::Error::other(format!("it leads to more than the limit of {MAX_LIBRARIES} libraries"));
                closure.damaged.push((closure.loaded[0].binary.path.clone(), reason));
                break;
            }
            // What Windows' own DLLs import is its own business.
            if library.route != Route::System || library.binary.os != Os::Windows {
                let (needed, optional) = (library.binary.needed.clone(), library.binary.optional.clone());
                needed.iter().for_each(|name| self.load(&mut closure, index, name, true));
                optional.iter().for_each(|name| self.load(&mut closure, index, name, false));
            }
            index += 1;
        }
        closure
    }

    fn load(&self, closure: &mut Closure, asker: usize, name: &str, required: bool) {
        let os = self.system.target.os;
        // These are not files: Windows maps API sets itself, and macOS keeps its libraries in one cache.
        if os != Os::Linux && system::is_os_library(os, name) {
            return;
        }
        if let Some(index) = closure.position(name) {
            // The loader knows it by its SONAME only once it is loaded, and the order may differ elsewhere.
            let known = &mut closure.loaded[index];
            if os == Os::Linux && known.name != name && !known.aliases.iter().any(|alias| alias == name) {
                known.aliases.push(name.to_owned());
            }
            let binary = &closure.loaded[asker].binary;
            let reached = order::expand_all(binary, &binary.rpath, binary).iter().any(|dir| dir.join(name).is_file());
            closure.loaded[index].exposed |= !reached;
            return;
        }
        let mut missing = Missing { name: name.to_owned(), needed_by: asker, sought: Vec::new(), foreign: Vec::new() };
        for (path, route) in self.candidates(closure, asker, name) {
            missing.sought.push(files::parent(&path).to_owned());
            let Some(path) = self.existing(path) else { continue };
            match Binary::read(&path, self.system.target.cpu) {
                Ok(binary) if (binary.os, binary.cpu) != (os, self.system.target.cpu) => missing.foreign.push(binary),
                Ok(binary) => {
                    let own = route == Route::FullPath || !self.system.is_default_folder(files::parent(&path));
                    return closure.add(binary, name.to_owned(), if own { route } else { Route::System }, Some(asker));
                }
                Err(_) if closure.damaged.iter().any(|(known, _)| *known == path) => return,
                Err(error) => return closure.damaged.push((path, error)),
            }
        }
        if required && !closure.missing.iter().any(|known| known.name.eq_ignore_ascii_case(name)) {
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
        let listing = listings.entry(files::parent(&path).to_owned()).or_insert_with_key(|dir| {
            files::list(dir).into_iter().map(|entry| (files::name(&entry).to_ascii_lowercase(), entry)).collect()
        });
        listing.get(&files::name(&path).to_ascii_lowercase()).cloned()
    }
}
