//! Chooses the folders that a program records, in its rpath and its pins, to find the libraries
//! where they are installed.

use std::path::{Path, PathBuf};

use super::platform::{Library, Role};
use crate::base::{Os, files};
use crate::context::Context;
use crate::discover::cuda::named::ROOT_VARIABLES;
use crate::discover::cuda::view_origin;
use crate::discover::torch::search::PROJECT_LINK;
use crate::loader::{Closure, Loaded, Route, provider};

/// Returns the folders of the rpath.
pub(super) fn of_closure(closure: &Closure) -> Vec<PathBuf> {
    let libraries = closure.needing_rpath().chain(promoted(closure));
    let dirs = libraries.map(|library| resolve_project_links(library.folder()));
    files::unique(dirs.collect())
}

/// Returns the indirect dependencies that an ELF program has to link directly, so that these copies
/// are loaded whatever `LD_LIBRARY_PATH` says.
pub(super) fn promoted(closure: &Closure) -> impl Iterator<Item = &Loaded> {
    closure.installed().filter(|library| {
        let is_indirect = library.binary.os == Os::Linux && library.route != Route::Root;
        is_indirect && (library.is_redirectable || provider::is_compiler_runtime(&library.name))
    })
}

/// Returns the symlinks on the way to `dir` that belong to a Cargo project.
pub(super) fn project_links(dir: &Path) -> impl Iterator<Item = &Path> {
    dir.ancestors().filter(|step| {
        let has_manifest = |dir: &Path| dir.join("Cargo.toml").is_file();
        step.is_symlink()
            && (step.ends_with(PROJECT_LINK) || step.ancestors().skip(1).any(has_manifest))
    })
}

/// Returns `dir` as a program should record it. A project's symlink is resolved, since it moves
/// with the project and may be pointed elsewhere. Any other, such as `/usr/local/cuda`, is meant to
/// outlast its target, and stays.
pub(super) fn resolve_project_links(dir: &Path) -> PathBuf {
    if project_links(dir).next().is_some() {
        files::real(dir)
    } else {
        dir.to_owned()
    }
}

/// Returns a folder that has the program's CUDA libraries under names without a version, if their
/// own folders do not. That is the toolkit view which `cargo cuda-link exec` makes.
///
/// cudarc opens the name without a version first, and could get another toolkit's library. For NCCL
/// it has no versioned name to fall back on.
pub(super) fn with_unversioned_names(context: &Context, libraries: &[Library]) -> Option<PathBuf> {
    let Context { env, machine, .. } = context;
    let named = || libraries.iter().filter(|lib| lib.role == Role::Named);
    let is_in = |dir: &Path, library: &Library| {
        let unversioned = dir.join(machine.target.shared_library(&library.name));
        files::same(&unversioned, &library.link)
    };
    if machine.target.os != Os::Linux || named().all(|lib| is_in(files::parent(&lib.link), lib)) {
        return None;
    }
    let mut roots = ROOT_VARIABLES.iter().filter_map(|name| env.folder(name));
    let dir = roots
        .find(|root| view_origin::is_lasting(context, root))?
        .join("lib64");
    named().all(|library| is_in(&dir, library)).then_some(dir)
}
