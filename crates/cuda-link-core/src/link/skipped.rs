//! Builds that seek, compile and link nothing: docs.rs's, and those that only check the code.

use crate::base::{Code, Faults, Finding};
use crate::context::Skip;
use crate::plan::Plan;

/// No file has this name, so the error explains itself.
const NO_LIBRARY: &str = "CUDA_LINK_SKIP-is-set--unset-it-to-link-a-program";

/// A program without its kernels or its backend must not pass for a working one, so it cannot be linked.
pub fn plan(skip: Skip) -> Plan {
    let mut plan = Plan::default();
    if skip == Skip::ForLint {
        // rustc fails on this as soon as it makes any library or program, but not while it only checks.
        plan.library(format!("static={NO_LIBRARY}"));
    }
    plan.record.set("skipped", true);
    plan
}

/// The answer of a call that cannot do without what it would have sought.
pub fn not_sought(skip: Skip, code: Code, what: &str) -> Finding {
    let variable = if skip == Skip::ForDocs {
        "DOCS_RS"
    } else {
        "CUDA_LINK_SKIP"
    };
    Finding::fault(
        code,
        format!("{what} was not sought, because {variable} is set"),
    )
    .fix(format!(
        "have build.rs go on without it after this error, or unset {variable}"
    ))
}

/// Tells someone who has nothing installed how to check their code all the same.
pub fn offer(Faults(faults): &mut Faults) {
    for fault in faults.iter_mut() {
        fault.fix += match fault.code {
            Code::ToolkitNotFound => {
                "\nfor clippy, `cargo check` or an editor, CUDA_LINK_SKIP=1 is enough"
            }
            Code::LibtorchNotFound => {
                "\nfor clippy, `cargo check` or an editor, CUDA_LINK_SKIP=1 and tch's `doc-only` feature are enough"
            }
            _ => "",
        };
    }
}
