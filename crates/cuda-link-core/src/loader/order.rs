//! The order in which each platform's loader searches for a library.

use std::path::{Path, PathBuf};

use super::closure::{Closure, Route};
use super::provider;
use super::system::System;
use crate::base::{Os, files};
use crate::binary::Binary;

/// The folders to search, besides those that the binaries and the system name.
#[derive(Default)]
pub struct Search {
    /// The folders in `LD_LIBRARY_PATH`, `DYLD_LIBRARY_PATH` or `PATH`.
    pub variable: Vec<PathBuf>,
    /// On Windows, the folder of the program.
    pub program_folder: Option<PathBuf>,
    /// Folders that the link can add, searched before the system's.
    pub preferred: Vec<PathBuf>,
    /// Folders that the link can add, searched last.
    pub last_resort: Vec<PathBuf>,
}

type Candidates = Vec<(PathBuf, Route)>;

/// Replaces `$ORIGIN`, `@loader_path` and `@executable_path` in a path that `owner` holds.
fn expand(owner: &Binary, path: &str, program: &Binary) -> PathBuf {
    let folder = |file: &Path| files::parent(file).to_string_lossy().into_owned();
    let expanded = if owner.os == Os::Apple {
        // dyld resolves symlinks first.
        path.replacen("@loader_path", &folder(&files::real(&owner.path)), 1)
            .replacen("@executable_path", &folder(&files::real(&program.path)), 1)
    } else {
        path.replace("${ORIGIN}", "$ORIGIN")
            .replace("$ORIGIN", &folder(&owner.path))
    };
    expanded.into()
}

/// Returns the name by which the loader remembers a library. `@loader_path/x` is expanded, since it
/// means a different file in each folder.
pub(super) fn expand_name(closure: &Closure, needed_by: usize, name: &str) -> String {
    if !name.starts_with("@loader_path") {
        return name.to_owned();
    }
    let path = expand(closure.binary(needed_by), name, closure.binary(0));
    files::tidy(&path).to_string_lossy().into_owned()
}

/// Whether the library `name` is in a folder of `owner`'s `DT_RPATH`.
pub(super) fn rpath_has(owner: &Binary, name: &str) -> bool {
    let mut dirs = owner.rpath.iter().map(|path| expand(owner, path, owner));
    dirs.any(|dir| dir.has_root() && dir.join(name).is_file())
}

/// Expands a search path. Drops relative entries, which depend on where the program is started.
fn expand_all(owner: &Binary, paths: &[String], program: &Binary) -> Vec<PathBuf> {
    paths
        .iter()
        .map(|path| files::tidy(&expand(owner, path, program)))
        .filter(|path| path.has_root())
        .collect()
}

fn in_folders(dirs: &[PathBuf], name: &str, route: Route) -> Candidates {
    dirs.iter().map(|dir| (dir.join(name), route)).collect()
}

/// Searches the rpath of the library `needed_by`, and then those of the libraries that led to it.
fn in_rpaths(closure: &Closure, needed_by: usize, name: &str) -> Candidates {
    let mut candidates = Vec::new();
    let mut route = Route::Rpath;
    for library in closure.ancestry(needed_by) {
        let dirs = expand_all(&library.binary, &library.binary.rpath, closure.binary(0));
        candidates.extend(in_folders(&dirs, name, route));
        route = Route::InheritedRpath;
    }
    candidates
}

impl Search {
    /// Returns the files that the loader tries, in order, when the library at index `needed_by` of
    /// the closure asks for `name`.
    pub fn candidates(
        &self,
        system: &System,
        closure: &Closure,
        needed_by: usize,
        name: &str,
    ) -> Candidates {
        let (binary, program) = (closure.binary(needed_by), closure.binary(0));
        let file = name.rsplit('/').next().unwrap_or(name);
        let full_path = || vec![(files::tidy(&expand(binary, name, program)), Route::FullPath)];
        let variable = in_folders(&self.variable, file, Route::Variable);
        let preferred = in_folders(&self.preferred, file, Route::Added);
        let last_resort = in_folders(&self.last_resort, file, Route::Added);
        let in_system = system.candidates(file).into_iter();
        let in_system = in_system.map(|path| (path, Route::System)).collect();
        match system.target.os {
            Os::Windows => {
                let beside = in_folders(self.program_folder.as_slice(), file, Route::ProgramFolder);
                // Prefer the installed Visual C++ runtime, which gets updates, to a copy.
                if provider::is_vc_runtime(file) {
                    [beside, in_system, preferred, variable, last_resort].concat()
                } else {
                    [beside, preferred, in_system, variable, last_resort].concat()
                }
            }
            Os::Apple => match name.strip_prefix("@rpath/") {
                Some(rest) => {
                    let rpaths = in_rpaths(closure, needed_by, rest);
                    [variable, rpaths, preferred, last_resort].concat()
                }
                None => [variable, full_path()].concat(),
            },
            Os::Linux | Os::Other if name.contains('/') => full_path(),
            Os::Linux | Os::Other => match &binary.runpath {
                Some(runpath) => {
                    let dirs = expand_all(binary, runpath, program);
                    let runpath = in_folders(&dirs, file, Route::Runpath);
                    [variable, runpath, preferred, in_system, last_resort].concat()
                }
                None => {
                    let rpaths = in_rpaths(closure, needed_by, file);
                    [rpaths, variable, preferred, in_system, last_resort].concat()
                }
            },
        }
    }
}
