//! Works out the rpath of a Python extension: the relative paths from where its wheel installs it
//! to the libraries of other wheels, such as `../torch/lib`.

use std::ops::RangeInclusive;
use std::path::Path;

use super::platform::{Library, Role};
use crate::base::files;
use crate::context::Machine;
use crate::discover::python;
use crate::discover::torch::search::PROJECT_LINK;
use crate::package::pyproject::{self, ExtensionProject};

/// The depths below `site-packages` to try if the project does not tell. A longer path could leave
/// the environment, for a folder that other users can write to.
const UNKNOWN_DEPTHS: RangeInclusive<usize> = 0..=3;
/// The depth of `site-packages` in an environment: `lib/python3.x/site-packages`.
const SITE_DEPTH: usize = 3;

/// Returns relative paths to the folders of the libraries that the extension links directly.
pub(super) fn folders(machine: &Machine, libraries: &[Library]) -> Vec<String> {
    let in_site = |library: &Library| match library.role {
        // At run time libtorch is the torch wheel's, even if this build uses another.
        Role::Core => Some("torch/lib".to_owned()),
        Role::Named => relative_to_site(files::parent(&library.shared)),
        Role::ForceLinked | Role::Driver => None,
    };
    let folders = files::unique(libraries.iter().filter_map(in_site).collect());
    let project = pyproject::find(&machine.package_dir);
    let depths = match &project {
        Some(project) if !project.depths.is_empty() => project.depths.clone(),
        _ => UNKNOWN_DEPTHS.collect(),
    };
    let mut paths = Vec::new();
    for depth in depths {
        paths.extend(folders.iter().map(|folder| "../".repeat(depth) + folder));
    }
    let core = libraries.iter().find(|library| library.role == Role::Core);
    if let (Some(project), Some(core)) = (&project, core) {
        paths.extend(from_sources(project, files::parent(&core.shared)));
    }
    paths
}

/// Returns the paths for an editable install. `maturin develop` leaves the extension among the
/// Python sources, from where only the symlink that `cargo cuda-link init` makes leads to
/// `lib_dir`.
fn from_sources(project: &ExtensionProject, lib_dir: &Path) -> Vec<String> {
    let has_symlink = |dir: &Path| files::same(&dir.join(PROJECT_LINK).join("lib"), lib_dir);
    let mut paths = Vec::new();
    for (folder, depth) in &project.source_folders {
        // The same path must not leave the environment once the extension is installed.
        let mut above = folder.ancestors().take(depth + SITE_DEPTH + 1);
        if let Some(steps) = above.position(has_symlink) {
            paths.push(format!("{}{PROJECT_LINK}/lib", "../".repeat(steps)));
        }
    }
    paths
}

fn relative_to_site(dir: &Path) -> Option<String> {
    let dir = files::real(dir);
    let relative = dir.strip_prefix(python::site_of(&dir)?).ok()?;
    relative.to_str().map(String::from)
}
