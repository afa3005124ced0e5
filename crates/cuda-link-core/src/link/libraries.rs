//! Lists the shared libraries that a program links: the selected ones, and the indirect
//! dependencies that it has to name itself.

use std::path::{Path, PathBuf};

use super::deployment::Place;
use super::platform::{Library, Role};
use super::run_dirs;
use super::selection::{Selection, Wanted};
use crate::base::files;
use crate::binary::names;
use crate::loader::{Closure, Loaded, System};
use crate::package::Linker;

/// The libraries have no keep symbols yet.
pub(super) fn to_link(selection: &Selection, system: &System, linker: Linker) -> Vec<Library> {
    let closure = &selection.closure;
    let library = |name: String, link: &Path, loaded: Option<&Loaded>, role| {
        let soname = loaded.and_then(|loaded| loaded.binary.soname.clone());
        let shared = loaded.map_or(link, |loaded| &loaded.binary.path);
        Library {
            name,
            link: link.to_owned(),
            shared: path_to_record(shared, soname.as_deref()),
            soname,
            keep_symbol: None,
            role,
            in_system: system.is_default_folder(files::parent(link)),
        }
    };
    let find_loaded = |path: &PathBuf| closure.get(&files::real(path).to_string_lossy());
    let mut libraries = Vec::new();
    for Wanted { name, files, role } in &selection.wanted {
        let loaded = files.shared.as_ref().and_then(find_loaded);
        libraries.push(library(name.clone(), &files.link, loaded, *role));
    }
    for loaded in indirect(selection, linker) {
        let name = names::link_name(loaded.name.as_ref());
        let path = &loaded.binary.path;
        libraries.push(library(name, path, Some(loaded), Role::ForceLinked));
    }
    libraries
}

fn indirect(selection: &Selection, linker: Linker) -> Vec<&Loaded> {
    let mut indirect = Vec::new();
    // Without an rpath the program could not find these. They are left to the library that needs
    // them, whose search path may lead to them.
    if selection.deployment.place != Place::System {
        indirect.extend(run_dirs::promoted(&selection.closure));
    }
    if linker == Linker::Zig {
        // The C++ code of torch-sys and of kernels needs these, and zig provides neither.
        for name in ["stdc++", "gomp"] {
            if let Some(runtime) = selection.closure.by_short_name(name)
                && indirect.iter().all(|known| known.name != runtime.name)
            {
                indirect.push(runtime);
            }
        }
    }
    indirect
}

/// Prefers the file that is named after the SONAME, such as `libcudart.so.13`. It outlasts an
/// upgrade, unlike the fully versioned file, and exists at run time, unlike `libcudart.so`.
fn path_to_record(path: &Path, soname: Option<&str>) -> PathBuf {
    let file = match soname.map(|name| path.with_file_name(name)) {
        Some(by_soname) if files::same(&by_soname, path) => by_soname,
        _ => path.to_owned(),
    };
    let dir = run_dirs::resolve_project_links(files::parent(path));
    dir.join(file.file_name().unwrap_or_default())
}

/// Returns the names of all shared libraries in the folders of the closure's installed libraries.
pub(super) fn neighbours(closure: &Closure) -> Vec<String> {
    let dirs = files::unique(closure.installed().map(Loaded::folder).collect());
    let paths = dirs.iter().flat_map(|dir| files::matching(dir, "lib*.so*"));
    files::unique(paths.map(|path| names::link_name(&path)).collect())
}
