//! The ways from an installed extension to the wheels beside it.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::platform::{Library, Role};
use crate::base::files;
use crate::context::Machine;
use crate::discover::python;
use crate::discover::torch::search::PROJECT_LINK;
use crate::package::pyproject::{self, ExtensionProject};

/// Further up, a way would leave the environment, for folders that others may write to.
const UNKNOWN_DEPTHS: RangeInclusive<usize> = 0..=3;
/// An environment has so many folders above its `site-packages`.
const ABOVE_SITE: usize = 3;

/// Relative paths, to the folders of the libraries that an extension names itself.
pub(super) fn folders(machine: &Machine, libraries: &[Library]) -> Vec<String> {
    let in_site = |library: &Library| match library.role {
        // The libtorch that this is built against need not be a wheel's.
        Role::Core => Some("torch/lib".to_owned()),
        Role::Named => below_site(files::parent(&library.shared)),
        Role::Kept | Role::Driver => None,
    };
    let folders = files::unique(libraries.iter().filter_map(in_site).collect());
    let project = pyproject::find(&machine.package_dir);
    let stated = project
        .as_ref()
        .map(|project| project.depths.clone())
        .unwrap_or_default();
    let depths = if stated.is_empty() {
        UNKNOWN_DEPTHS.collect()
    } else {
        stated
    };
    let installed = depths.iter().flat_map(|&depth| {
        folders
            .iter()
            .map(move |folder| "../".repeat(depth) + folder)
    });
    let core = libraries.iter().find(|library| library.role == Role::Core);
    let editable = project
        .zip(core)
        .map(|(project, core)| from_sources(&project, files::parent(&core.shared)));
    installed.chain(editable.unwrap_or_default()).collect()
}

/// `maturin develop` leaves the extension among the Python sources, from where only `init`'s link leads to a torch.
fn from_sources(project: &ExtensionProject, lib_dir: &Path) -> Vec<String> {
    let is_linked = |dir: &Path| files::same(&dir.join(PROJECT_LINK).join("lib"), lib_dir);
    let way = |(folder, depth): &(PathBuf, usize)| {
        let steps = folder
            .ancestors()
            .take(depth + ABOVE_SITE + 1)
            .position(is_linked)?;
        Some(format!("{}{PROJECT_LINK}/lib", "../".repeat(steps)))
    };
    project.source_folders.iter().filter_map(way).collect()
}

fn below_site(dir: &Path) -> Option<String> {
    let dir = files::real(dir);
    Some(
        dir.strip_prefix(python::site_of(&dir)?)
            .ok()?
            .to_str()?
            .to_owned(),
    )
}
