//! Lists the libtorch installs in places where torch-sys does not look.

use std::path::{Path, PathBuf};

use super::layout::{self, Location};
use super::libtorch::{Libtorch, Source};
use crate::context::Context;
use crate::discover::python;

const SYSTEM_ROOTS: &[&str] = &[
    "/usr",
    "/usr/local",
    "/opt/libtorch",
    "/opt/homebrew/opt/pytorch",
    "/usr/local/opt/pytorch",
];

/// Returns where the venv or conda environment at `prefix` may have a libtorch.
pub fn roots_in(prefix: &Path) -> Vec<PathBuf> {
    let mut roots = vec![prefix.to_owned(), prefix.join("Library")];
    for site in python::site_packages(prefix) {
        roots.push(site.join("torch"));
    }
    roots
}

/// Returns every libtorch in the active environments, the project's environments and the system's
/// folders, in that order.
pub fn installed(context: &Context) -> Vec<Libtorch> {
    let (machine, journal) = (&context.machine, &context.journal);
    let mut environments = python::active_environments(&context.env);
    environments.extend(python::project_environments(&machine.package_dir));
    let mut places = Vec::new();
    for (via, prefix) in environments {
        places.extend(roots_in(&prefix).into_iter().map(|root| (via, root)));
    }
    for root in SYSTEM_ROOTS {
        places.push(("the system's folders", machine.system_path(root)));
    }
    places.retain(|(_, root)| root.is_dir());

    let mut found = Vec::new();
    for (via, root) in places {
        let location = Location::new(&root, Source::Guess(via));
        match layout::read(&machine.target, journal, location) {
            Ok(libtorch) => found.push(libtorch),
            Err(fault) => journal.note(format!("libtorch: {} ({})", fault.what, fault.why)),
        }
    }
    found
}
