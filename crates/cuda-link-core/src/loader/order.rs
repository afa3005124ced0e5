//! Where each platform's loader looks, and in what order.

use std::path::PathBuf;

use super::closure::{Closure, Route};
use super::provider;
use super::system::System;
use crate::base::{Os, files};
use crate::binary::Binary;

/// The folders that are searched besides those that the binaries and the system name.
#[derive(Default)]
pub struct Search {
    /// The folders in the loader's variable.
    pub variable: Vec<PathBuf>,
    /// On Windows, the folder of the program.
    pub program_folder: Option<PathBuf>,
    /// Folders to add, searched before the system's.
    pub preferred: Vec<PathBuf>,
    /// Folders to add, searched last.
    pub last_resort: Vec<PathBuf>,
}

type Candidates = Vec<(PathBuf, Route)>;

/// Replaces the loader's tokens in a path that `owner` holds.
fn expand(owner: &Binary, path: &str, program: &Binary) -> PathBuf {
    let folder = |binary: &Binary| files::parent(&binary.path).to_string_lossy().into_owned();
    // dyld follows links first.
    let real = |binary: &Binary| {
        files::parent(&files::real(&binary.path))
            .to_string_lossy()
            .into_owned()
    };
    match owner.os {
        Os::Apple => path.replacen("@loader_path", &real(owner), 1).replacen(
            "@executable_path",
            &real(program),
            1,
        ),
        _ => path
            .replace("${ORIGIN}", "$ORIGIN")
            .replace("$ORIGIN", &folder(owner)),
    }
    .into()
}

/// The name as the loader remembers it: `@loader_path/x` is another file in each folder.
pub(super) fn settled(closure: &Closure, asker: usize, name: &str) -> String {
    match name.starts_with("@loader_path") {
        true => files::tidy(&expand(
            &closure.loaded[asker].binary,
            name,
            &closure.loaded[0].binary,
        ))
        .to_string_lossy()
        .into_owned(),
        false => name.to_owned(),
    }
}

/// Whether a library's own `DT_RPATH` leads to `name`.
pub(super) fn rpath_has(owner: &Binary, name: &str) -> bool {
    owner
        .rpath
        .iter()
        .map(|path| expand(owner, path, owner))
        .any(|dir| dir.has_root() && dir.join(name).is_file())
}

/// Relative entries are left out: what they lead to depends on where the program is started.
pub(super) fn expand_all(owner: &Binary, paths: &[String], program: &Binary) -> Vec<PathBuf> {
    paths
        .iter()
        .map(|path| files::tidy(&expand(owner, path, program)))
        .filter(|path| path.has_root())
        .collect()
}

fn within(dirs: &[PathBuf], name: &str, route: Route) -> Candidates {
    dirs.iter().map(|dir| (dir.join(name), route)).collect()
}

/// The rpaths of the asking library, then of those that led to it.
fn rpaths(closure: &Closure, asker: usize, name: &str) -> Candidates {
    let routes = std::iter::once(Route::Rpath).chain(std::iter::repeat(Route::InheritedRpath));
    let program = &closure.loaded[0].binary;
    let folders = closure
        .ancestry(asker)
        .map(|library| expand_all(&library.binary, &library.binary.rpath, program));
    folders
        .zip(routes)
        .flat_map(|(folders, route)| within(&folders, name, route))
        .collect()
}

impl Search {
    /// The files that the loader tries for `name`, in order.
    pub fn candidates(
        &self,
        system: &System,
        closure: &Closure,
        asker: usize,
        name: &str,
    ) -> Candidates {
        let (binary, program) = (&closure.loaded[asker].binary, &closure.loaded[0].binary);
        let file = name.rsplit('/').next().unwrap_or(name);
        let full_path = || vec![(files::tidy(&expand(binary, name, program)), Route::FullPath)];
        let variable = within(&self.variable, file, Route::Variable);
        let preferred = within(&self.preferred, file, Route::Added);
        let last_resort = within(&self.last_resort, file, Route::Added);
        let os = system.target.os;
        let system: Candidates = system
            .candidates(file)
            .into_iter()
            .map(|path| (path, Route::System))
            .collect();
        let steps = match os {
            Os::Windows => {
                let beside = within(self.program_folder.as_slice(), file, Route::ProgramFolder);
                // An installed redistributable gets updates; a copy beside the program would not.
                let middle = if provider::is_vc_runtime(file) {
                    [system, preferred]
                } else {
                    [preferred, system]
                };
                vec![beside, middle.concat(), variable, last_resort]
            }
            Os::Apple => match name.strip_prefix("@rpath/") {
                Some(rest) => vec![
                    variable,
                    rpaths(closure, asker, rest),
                    preferred,
                    last_resort,
                ],
                None => vec![variable, full_path()],
            },
            Os::Linux | Os::Other if name.contains('/') => vec![full_path()],
            Os::Linux | Os::Other => match &binary.runpath {
                Some(runpath) => {
                    let runpath =
                        within(&expand_all(binary, runpath, program), file, Route::Runpath);
                    vec![variable, runpath, preferred, system, last_resort]
                }
                None => vec![
                    rpaths(closure, asker, file),
                    variable,
                    preferred,
                    system,
                    last_resort,
                ],
            },
        };
        steps.concat()
    }
}
