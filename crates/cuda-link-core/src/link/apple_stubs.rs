//! Makes the macOS programs of dependent packages record each dylib by its full path (a pin).
//!
//! Cargo passes a dependent no rpath, but it does pass folders to search. A text stub in such a
//! folder sets the install name that gets recorded. To undo the pins of a dependency, stubs with
//! the dylibs' real install names come first on the search path.

use super::deployment::Deployment;
use crate::base::{Finding, Result, digest, files};
use crate::binary::{self, Binary, names, text_stub};
use crate::context::Machine;
use crate::loader::Closure;
use crate::plan::{Plan, path_text};

/// This plan has to come before any that adds a real library's folder to the search path.
pub(super) fn plan(machine: &Machine, deployment: Deployment, closure: &Closure) -> Result<Plan> {
    let mut plan = Plan::default();
    let is_pinned = deployment.pinned;
    if !(is_pinned || deployment.undoes_pins) || !machine.target.triple.ends_with("darwin") {
        return Ok(plan);
    }
    let linked = Vec::from_iter(closure.needing_rpath().map(|library| &library.binary));
    // torch-sys also names libtorch.dylib, which holds no code.
    let umbrella = closure.by_short_name("torch_cpu").and_then(|torch_cpu| {
        let path = torch_cpu.folder().join("libtorch.dylib");
        binary::read(&path, machine.target.cpu).ok()
    });

    let paths = Vec::from_iter(linked.iter().map(|dylib| &dylib.path));
    let id = digest::short(&(&paths, is_pinned));
    let dir = machine.work_dir()?.join(id);
    plan.search(&dir);
    for dylib in linked.iter().copied().chain(&umbrella) {
        let Some(stub) = stub(dylib, is_pinned)? else {
            continue;
        };
        let name = names::link_name(&dylib.path);
        let path = dir.join(format!("lib{name}.tbd"));
        plan.files.push((path, stub.into_bytes()));
        if is_pinned && paths.contains(&&dylib.path) {
            plan.library(format!("dylib={name}"));
        }
    }
    Ok(plan)
}

fn stub(dylib: &Binary, is_pinned: bool) -> Result<Option<String>> {
    let mut install_name = dylib.name();
    // An install name that does not start with a token such as `@rpath` needs no rpath.
    if is_pinned && install_name.starts_with('@') {
        install_name = path_text(&files::tidy(&dylib.path))?.to_owned();
    }
    text_stub::of(dylib, &install_name).map_err(Finding::reading(&dylib.path))
}
