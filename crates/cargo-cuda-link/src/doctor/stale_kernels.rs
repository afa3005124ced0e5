//! Kernels that were built from other files than are there now.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cuda_link_compile::{input_list, source_pattern};
use cuda_link_core::base::{Code, Finding};
use cuda_link_core::context::Machine;

use super::member::Member;
use crate::built::{Call, ScriptRun};

/// `run` is of the member's own build script, or of a dependency's.
pub(super) fn check(run: &ScriptRun, member: &Member<'_>) -> Option<Finding> {
    run.output.as_ref()?;
    let machine = &member.context.machine;
    let changed = run
        .successes()
        .find_map(|call| changed_input(call).or_else(|| new_source(machine, call)))?;
    let fault = Finding::fault(
        Code::StaleKernel,
        format!("kernels were built before {} came or changed", changed.display()),
    )
    .why("there has been no build since, or the file was overwritten and kept an old time, which cargo does not see")
    .fix(format!("run `cargo clean -p {}{}`, and build again", run.package, member.builds.flags_for(&run.out_dir)));
    Some(fault)
}

fn changed_input(call: &Call) -> Option<PathBuf> {
    input_list::first_change(call.text("kernels.inputs")?.as_ref())
}

fn new_source(machine: &Machine, call: &Call) -> Option<PathBuf> {
    let package = Path::new(call.text("kernels.package")?);
    let known: HashSet<_> = call
        .list("kernels.named")
        .into_iter()
        .map(Path::new)
        .collect();
    let globs = call.list("kernels.globs").into_iter();
    let mut matching = globs
        .flat_map(|pattern| source_pattern::search(machine, package, pattern))
        .flat_map(|matches| matches.files);
    matching.find(|source| !known.contains(source.as_path()))
}
