//! The dependency closure of some binaries: every library that the loader loads with them, and
//! every one that it cannot find.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use super::provider::{self, Provider};
use super::system::System;
use crate::base::{Os, files};
use crate::binary::{Binary, short_name};

/// How the loader found a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The caller passed the file in.
    Root,
    /// A binary names the file by its path.
    FullPath,
    /// The `DT_RPATH` of the library that needs the file. No variable takes precedence over it.
    Rpath,
    /// The `DT_RPATH` of a library further up the chain.
    InheritedRpath,
    Runpath,
    /// `LD_LIBRARY_PATH`, `PATH` or `DYLD_LIBRARY_PATH`.
    Variable,
    ProgramFolder,
    /// A folder that the real loader does not know, and that the link has to add.
    Added,
    System,
}

pub struct Loaded {
    pub binary: Binary,
    /// The name by which the library was first requested.
    pub name: String,
    /// Other names that lead to the same file, as conda's libblas and liblapack both lead to
    /// OpenBLAS.
    pub aliases: Vec<String>,
    pub route: Route,
    pub provider: Provider,
    /// The index of the library that first requested this one. `None` for a root.
    pub parent: Option<usize>,
    /// Some library that needs this one lacks a `DT_RPATH` to it, so the search may fail, or a
    /// variable may redirect it.
    pub is_redirectable: bool,
}

impl Loaded {
    pub fn folder(&self) -> &Path {
        files::parent(&self.binary.path)
    }
}

pub struct Missing {
    pub name: String,
    /// The name as it stands in the binary that needs it, before `@loader_path` is expanded.
    pub recorded: String,
    /// The index of that binary in [`Closure::loaded`].
    pub needed_by: usize,
    /// The folders that were searched.
    pub sought: Vec<PathBuf>,
    /// Files of that name that were skipped, because they are built for another platform.
    pub foreign: Vec<Binary>,
}

/// The libraries are in the loader's breadth-first order, starting with the roots.
#[derive(Default)]
pub struct Closure {
    pub loaded: Vec<Loaded>,
    pub missing: Vec<Missing>,
    pub damaged: Vec<(PathBuf, io::Error)>,
    /// Maps each library's names and real path to its index in `loaded`.
    names: HashMap<String, usize>,
}

impl Closure {
    /// Returns the library that has this name, SONAME or real path.
    pub fn get(&self, name: &str) -> Option<&Loaded> {
        self.position(name).map(|index| &self.loaded[index])
    }

    /// Returns the library whose [`short_name`] is `name`.
    pub fn by_short_name(&self, name: &str) -> Option<&Loaded> {
        self.loaded
            .iter()
            .find(|library| short_name(&library.name) == name)
    }

    /// Returns the libraries that come with neither the system nor the driver.
    pub fn installed(&self) -> impl Iterator<Item = &Loaded> {
        self.loaded
            .iter()
            .filter(|library| library.provider == Provider::Install)
    }

    /// Returns the [installed](Self::installed) libraries that no other library's search path leads
    /// to, so that the program needs an rpath for them.
    pub(crate) fn needing_rpath(&self) -> impl Iterator<Item = &Loaded> {
        self.installed()
            .filter(|library| matches!(library.route, Route::Root | Route::Added))
    }

    /// Like [`Closure::get`], but returns the index in `loaded`.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.names.get(&self.key(name)).copied()
    }

    pub(crate) fn binary(&self, index: usize) -> &Binary {
        &self.loaded[index].binary
    }

    fn key(&self, name: &str) -> String {
        match self.loaded.first() {
            Some(root) if root.binary.os == Os::Windows => name.to_ascii_lowercase(),
            _ => name.to_owned(),
        }
    }

    /// Returns the library at `index`, its parent, and so on up to a root.
    pub(super) fn ancestry(&self, index: usize) -> impl Iterator<Item = &Loaded> {
        let parent = |library: &&Loaded| self.loaded.get(library.parent?);
        std::iter::successors(self.loaded.get(index), parent)
    }

    /// Returns text such as `program -> libtorch_cuda.so -> libnccl.so.2`.
    pub fn chain(&self, index: usize) -> String {
        let name = |library: &Loaded| files::name(&library.binary.path);
        let mut names = Vec::from_iter(self.ancestry(index).map(name));
        names.reverse();
        names.join(" -> ")
    }

    pub(super) fn add_missing(&mut self, missing: Missing) {
        let is_same = |known: &Missing| known.name.eq_ignore_ascii_case(&missing.name);
        if !self.missing.iter().any(is_same) {
            self.missing.push(missing);
        }
    }

    pub(super) fn add(
        &mut self,
        system: &System,
        binary: Binary,
        name: String,
        route: Route,
        parent: Option<usize>,
    ) {
        let index = self.loaded.len();
        let real = files::real(&binary.path).to_string_lossy().into_owned();
        // One file under two names is loaded once.
        if let Some(same) = self.position(&real) {
            self.names.insert(self.key(&name), same);
            self.loaded[same].aliases.push(name);
            return;
        }
        let dir = files::parent(real.as_ref());
        let is_with_driver = provider::is_driver_folder(dir) && !dir.ends_with("stubs");
        let names = [name.clone(), binary.name(), real];
        let is_redirectable = !matches!(route, Route::Root | Route::Rpath | Route::FullPath);
        let is_in_system = route == Route::System || system.owns(files::parent(&binary.path));
        let mut provider = Provider::of_found(system.target.os, &name, is_in_system);
        if is_with_driver {
            provider = Provider::Driver;
        }
        self.loaded.push(Loaded {
            binary,
            name,
            aliases: Vec::new(),
            route,
            provider,
            parent,
            is_redirectable,
        });
        for name in names {
            let key = self.key(&name);
            self.names.entry(key).or_insert(index);
        }
    }
}
