//! Checks the untracked configuration with which `init` serves other people's CUDA crates.

use cuda_link_compile::toolkit_dir::wrappers;
use cuda_link_core::base::{Code, Finding, Os, files};
use cuda_link_core::context::Context;
use cuda_link_core::discover::cuda::view_origin;

use crate::cargo_config::{self, LOCAL_CONFIG};
use crate::project::Project;

pub(super) fn check(context: &Context, project: &Project) -> Option<Finding> {
    let root = &project.workspace_root;
    let committed = files::read_text(&cargo_config::config_file(&root.join(".cargo"))).ok()?;
    if !committed.contains(LOCAL_CONFIG) || context.machine.host.os != Os::Linux {
        return None;
    }
    let finding = match wrappers::in_use(&context.env) {
        Some(view) if view_origin::is_gone(&view) => {
            let what = format!(
                "builds use {}, which leads to no toolkit any more",
                view.display()
            );
            Finding::fault(Code::ToolkitNotFound, what)
        }
        // A toolkit on PATH may still serve.
        None if !root.join(LOCAL_CONFIG).exists() => Finding::warning(
            Code::ToolkitNotFound,
            "this checkout has not been set up for a CUDA toolkit",
        )
        .why(format!(
            "cargo's configuration includes {LOCAL_CONFIG}, which is missing"
        )),
        _ => return None,
    };
    Some(finding.fix("run `cargo cuda-link init`"))
}
