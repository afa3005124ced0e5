//! Builds that find, compile and link nothing: those on docs.rs, and those under `CUDA_LINK_SKIP`,
//! which only check the code.

use crate::base::{Code, Faults, Finding};
use crate::context::Skip;
use crate::plan::Plan;

/// A library that does not exist. rustc's error quotes the name, which tells the user what to do.
const NO_LIBRARY: &str = "CUDA_LINK_SKIP-is-set--unset-it-to-link-a-program";

/// Under `CUDA_LINK_SKIP` the plan makes linking fail, so that a program without its kernels or its
/// backend cannot pass for a working one.
pub fn plan(skip: Skip) -> Plan {
    let mut plan = Plan::default();
    if skip == Skip::ForLint {
        // rustc looks for this when it builds a library or a program, but not when it only checks.
        plan.library(format!("static={NO_LIBRARY}"));
    }
    plan.record.set("skipped", true);
    plan
}

/// Returns the fault for a call that has to return `what`, which a skipped build does not look for.
pub fn not_sought(skip: Skip, code: Code, what: &str) -> Finding {
    let variable = match skip {
        Skip::ForDocs => "DOCS_RS",
        Skip::ForLint => "CUDA_LINK_SKIP",
    };
    let what = format!("{what} was not sought, because {variable} is set");
    let fix = format!("have build.rs go on without it after this error, or unset {variable}");
    Finding::fault(code, what).fix(fix)
}

/// Adds a hint about `CUDA_LINK_SKIP` to each fault about a missing toolkit or libtorch.
pub fn offer(Faults(faults): &mut Faults) {
    for fault in faults {
        let enough = match fault.code {
            Code::ToolkitNotFound => "CUDA_LINK_SKIP=1 is enough",
            Code::LibtorchNotFound => "CUDA_LINK_SKIP=1 and tch's `doc-only` feature are enough",
            _ => continue,
        };
        fault.fix += &format!("\nfor clippy, `cargo check` or an editor, {enough}");
    }
}
