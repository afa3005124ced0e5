//! Checks the untracked configuration with which `init` serves other people's crates.

use std::path::Path;

use cuda_link_compile::toolkit_dir::wrappers::{self, CXX_SCRIPT};
use cuda_link_core::base::{Code, Finding, Os, files};
use cuda_link_core::context::Context;
use cuda_link_core::discover::cuda::view_origin;
use cuda_link_core::package::lockfile::TORCH_SYS;
use toml_edit::DocumentMut;

use crate::cargo_config::{self, LOCAL_CONFIG, USES_LIBTORCH};
use crate::project::Project;
use crate::torch_crates::CXX;

pub(super) fn check(context: &Context, project: &Project) -> Option<Finding> {
    let Context { env, machine, .. } = context;
    let root = &project.workspace_root;
    let committed = files::read_text(&cargo_config::config_file(&root.join(".cargo"))).ok()?;
    let committed: DocumentMut = committed.parse().ok()?;
    if !cargo_config::includes_local(committed.get("include")) || machine.host.os != Os::Linux {
        return None;
    }
    let view = wrappers::in_use(env);
    let cxx = Path::new(env.cargo(CXX).split(' ').next().unwrap_or_default());
    // The search for libtorch says itself what a fresh clone needs.
    let uses_libtorch = project.lockfile.has(TORCH_SYS) || env.raw(USES_LIBTORCH).is_some();

    let finding = if let Some(view) = view.as_ref().filter(|view| view_origin::is_gone(view)) {
        let what = format!(
            "builds use {}, which leads to no toolkit any more",
            view.display()
        );
        Finding::fault(Code::ToolkitNotFound, what)
    } else if cxx.ends_with(CXX_SCRIPT) && !cxx.exists() {
        let what = format!(
            "builds compile C++ through {}, which is gone",
            cxx.display()
        );
        Finding::fault(Code::HostCompiler, what)
    } else if view.is_none() && !uses_libtorch && !root.join(LOCAL_CONFIG).exists() {
        // A toolkit on PATH may still serve.
        let what = "this checkout has not been set up for a CUDA toolkit";
        let why = format!("cargo's configuration includes {LOCAL_CONFIG}, which is missing");
        Finding::warning(Code::ToolkitNotFound, what).why(why)
    } else {
        return None;
    };
    Some(finding.fix("run `cargo cuda-link init`"))
}
