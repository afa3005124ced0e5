//! A closure: everything that loading some binaries loads, and what it lacks.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use super::provider::Provider;
use super::system::System;
use crate::base::{Os, files};
use crate::binary::{Binary, short_name};

/// How the loader came to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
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

pub struct Loaded {
    pub binary: Binary,
    /// The name that it was first asked for by.
    pub name: String,
    /// Other names that lead to the same file, as conda's libblas and liblapack both lead to OpenBLAS.
    pub aliases: Vec<String>,
    pub route: Route,
    pub provider: Provider,
    pub parent: Option<usize>,
    /// Some library asks for it in a way that may fail, or that a variable can redirect.
    pub exposed: bool,
}

impl Loaded {
    pub fn folder(&self) -> &Path {
        files::parent(&self.binary.path)
    }
}

pub struct Missing {
    pub name: String,
    /// As the file that needs it spells it, which may be with `@loader_path`.
    pub recorded: String,
    pub needed_by: usize,
    pub sought: Vec<PathBuf>,
    /// Files of that name that are for another platform.
    pub foreign: Vec<Binary>,
}

/// Everything that loading the roots loads, in the loader's breadth-first order.
#[derive(Default)]
pub struct Closure {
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
        self.loaded
            .iter()
            .find(|library| short_name(&library.name) == name)
    }

    /// The libraries that come with neither the system nor the driver.
    pub fn installed(&self) -> impl Iterator<Item = &Loaded> {
        self.loaded
            .iter()
            .filter(|library| library.provider == Provider::Install)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.names.get(&self.key(name)).copied()
    }

    fn key(&self, name: &str) -> String {
        let windows = self
            .loaded
            .first()
            .is_some_and(|root| root.binary.os == Os::Windows);
        if windows {
            name.to_ascii_lowercase()
        } else {
            name.to_owned()
        }
    }

    /// The library at `index`, the one that asked for it, and so on up to a root.
    pub(super) fn ancestry(&self, index: usize) -> impl Iterator<Item = &Loaded> {
        std::iter::successors(self.loaded.get(index), |library| {
            self.loaded.get(library.parent?)
        })
    }

    /// `program -> libtorch_cuda.so -> libnccl.so.2`
    pub fn chain(&self, index: usize) -> String {
        let mut names: Vec<_> = self
            .ancestry(index)
            .map(|library| files::name(&library.binary.path))
            .collect();
        names.reverse();
        names.join(" -> ")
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
        let answers_to = [name.clone(), binary.name(), real];
        let exposed = !matches!(route, Route::Root | Route::Rpath | Route::FullPath);
        let is_in_system = route == Route::System || system.owns(files::parent(&binary.path));
        let provider = Provider::of_found(system.target.os, &name, is_in_system);
        self.loaded.push(Loaded {
            binary,
            name,
            aliases: Vec::new(),
            route,
            provider,
            parent,
            exposed,
        });
        for name in answers_to {
            let key = self.key(&name);
            self.names.entry(key).or_insert(index);
        }
    }
}
