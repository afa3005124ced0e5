//! Detects a build that was made against another libtorch than the one that is there now.

use cuda_link_core::base::{Code, Finding};
use cuda_link_core::discover::Source;
use cuda_link_core::discover::torch::layout::{self, Location};
use cuda_link_core::link::torch_sys;

use super::member::Member;
use crate::built::{Call, ScriptRun};

/// `run` is of the member's build script, or of a dependency's.
pub(super) fn check(run: &ScriptRun, member: &Member<'_>) -> Option<Finding> {
    let stale = stale_torch_sys(run, member);
    let mut calls = run.calls.iter();
    let fault = calls.find_map(|call| replaced(call, member)).or(stale)?;
    let clean = member.clean_command(&run.out_dir);
    Some(fault.fix(format!(
        "build again. If cargo compiles nothing, run `{clean}` first"
    )))
}

/// Returns the fault that the script would report at its next run.
fn stale_torch_sys(run: &ScriptRun, member: &Member<'_>) -> Option<Finding> {
    let package = &member.request.package;
    let libtorch = member.request.libtorch(member.context).ok()??;
    if !package.links_torch_sys() {
        return None;
    }
    torch_sys::check(member.context, package, &libtorch, &run.out_dir)
}

/// Detects another libtorch at the recorded path. Cargo may not rerun the script for that, since
/// unpacking an archive keeps the files' old times.
fn replaced(call: &Call, member: &Member<'_>) -> Option<Finding> {
    let context = member.context;
    let location = Location::new(call.text("libtorch.root")?.as_ref(), Source::Variable);
    let now = layout::read(&context.machine.target, &context.journal, location).ok()?;
    let backend = call.text("libtorch.backend")?;
    let version = call.version("libtorch.version");
    let is_same = backend == now.backend.to_string() && version == now.version;
    if is_same || call.flag("libtorch.static") == Some(true) {
        return None;
    }
    let before = match version {
        Some(version) => format!("{backend} build {version}"),
        None => format!("{backend} build"),
    };
    let what = format!("{} was built against another libtorch", member.name());
    let why = format!("that was the {before}, and now there is {}", now.summary());
    Some(Finding::fault(Code::TorchSysStale, what).why(why))
}
