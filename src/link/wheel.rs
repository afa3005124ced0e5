//! The ways from an installed extension to the wheels beside it.

use std::ops::RangeInclusive;
use std::path::Path;

use super::platform::{Library, Role};
use crate::base::files;
use crate::context::Machine;
use crate::discover::python;
use crate::package::pyproject;

/// Further up, a way would leave the environment, for folders that others may write to.
const UNKNOWN_DEPTHS: RangeInclusive<usize> = 0..=3;

/// Relative paths, to the folders of the libraries that an extension names itself.
pub(super) fn folders(machine: &Machine, libraries: &[Library]) -> Vec<String> {
    let in_site = |library: &Library| match library.role {
        // The libtorch that this is built against need not be a wheel's.
        Role::Core => Some("torch/lib".to_owned()),
        Role::Named => below_site(files::parent(&library.shared)),
        Role::Kept | Role::Driver => None,
    };
    let folders = files::unique(libraries.iter().filter_map(in_site).collect());
    let stated = pyproject::find(&machine.package_dir).map(|project| project.depths).unwrap_or_default();
    let depths = if stated.is_empty() { UNKNOWN_DEPTHS.collect() } else { stated };
    depths.iter().flat_map(|&depth| folders.iter().map(move |folder| "../".repeat(depth) + folder)).collect()
}

fn below_site(dir: &Path) -> Option<String> {
    let dir = files::real(dir);
    Some(dir.strip_prefix(python::site_of(&dir)?).ok()?.to_str()?.to_owned())
}
