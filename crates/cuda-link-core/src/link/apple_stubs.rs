//! How a macOS link travels through a library. Cargo passes a dependent no rpath, but it does pass folders to search,
//! and a stub there decides under which name a dylib is recorded.

use super::deployment::Deployment;
use crate::base::{Finding, Result, digest, files};
use crate::binary::{self, Binary, names, text_stub};
use crate::context::Machine;
use crate::loader::{Closure, Route};
use crate::package::Package;
use crate::plan::{Plan, path_text};

/// A stub cannot tell a program from a cdylib, which must be free to use the libtorch of the process that loads it.
pub(super) fn pins(deployment: Deployment, package: &Package) -> bool {
    deployment.is_pinned() && (deployment.pins_all || !package.has_cdylib)
}

/// Stubs with the libraries' own names come before the pins of a library below.
pub(super) fn undoes_pins(deployment: Deployment, package: &Package) -> bool {
    !pins(deployment, package)
        && package.has_users_below
        && (package.has_cdylib || !deployment.is_in_place())
}

/// It has to come before any real library's folder.
pub(super) fn plan(
    machine: &Machine,
    package: &Package,
    deployment: Deployment,
    closure: &Closure,
) -> Result<Plan> {
    let is_pinned = pins(deployment, package);
    if !(is_pinned || undoes_pins(deployment, package))
        || !machine.target.triple.ends_with("darwin")
    {
        return Ok(Plan::default());
    }
    let direct = closure
        .installed()
        .filter(|library| matches!(library.route, Route::Root | Route::Added));
    let linked = Vec::from_iter(direct.map(|library| library.binary.clone()));
    // torch-sys also names this one, which holds nothing.
    let umbrella = closure
        .by_short_name("torch_cpu")
        .map(|own| own.folder().join("libtorch.dylib"));
    let umbrella = umbrella.and_then(|path| binary::read(&path, machine.target.cpu).ok());

    let paths = Vec::from_iter(linked.iter().map(|dylib| &dylib.path));
    let dir = machine.work_dir()?.join(digest::short(&(paths, is_pinned)));
    let mut plan = Plan::default();
    plan.search(&dir);
    for dylib in linked.iter().chain(&umbrella) {
        let Some(stub) = stub(dylib, is_pinned)? else {
            continue;
        };
        let name = names::link_name(&dylib.path);
        plan.files
            .push((dir.join(format!("lib{name}.tbd")), stub.into_bytes()));
        if is_pinned && linked.iter().any(|own| own.path == dylib.path) {
            plan.library(format!("dylib={name}"));
        }
    }
    Ok(plan)
}

fn stub(dylib: &Binary, is_pinned: bool) -> Result<Option<String>> {
    let (own, path) = (dylib.name(), files::tidy(&dylib.path));
    let install_name = if is_pinned && own.starts_with('@') {
        path_text(&path)?
    } else {
        &own
    };
    text_stub::of(dylib, install_name).map_err(Finding::reading(&dylib.path))
}
