//! Names the libraries that a workspace's crates will need and that are not installed. The linker
//! would say so too, but only after the long compile.

use cuda_link_core::base::{Code, Finding};
use cuda_link_core::context::Context;
use cuda_link_core::discover::Toolkit;
use cuda_link_core::discover::cuda::parts::{self, Release};
use cuda_link_core::link::{cuda_libraries, locate};
use cuda_link_core::loader::System;
use itertools::Itertools;

use crate::project::Project;

/// Crates that compile for minutes, each with the libraries that its programs use.
const CRATES: [(&str, &[&str]); 4] = [
    ("candle-kernels", &["nvrtc", "cublas", "curand"]),
    ("llama-cpp-sys-2", &["cublas"]),
    ("whisper-rs-sys", &["cublas"]),
    ("cubecl-cuda", &["nvrtc"]),
];
/// candle and cudarc name these features after the libraries that they add.
const FEATURES: [&str; 2] = ["cudnn", "nccl"];

pub(super) fn warn(context: &Context, toolkit: &Toolkit, project: &Project) {
    for (library, user) in needed(project)
        .into_iter()
        .unique_by(|(library, _)| *library)
    {
        if let Some(part) = parts::with_library(library)
            && !is_installed(context, toolkit, library)
        {
            let what = format!("{user} needs {}, which is not installed", part.title);
            let fix = format!("run {}", Release::of(toolkit).commands(part));
            context
                .journal
                .warn(Finding::warning(Code::MissingLibrary, what).fix(fix));
        }
    }
}

/// Each library with the crate that needs it.
fn needed(project: &Project) -> Vec<(&'static str, &str)> {
    let mut needed = Vec::new();
    for (name, libraries) in CRATES {
        if project.lockfile.has(name) {
            needed.extend(libraries.iter().map(|library| (*library, name)));
        }
    }
    for dependency in project
        .members
        .iter()
        .flat_map(|member| &member.dependencies)
    {
        for feature in FEATURES {
            if dependency.features.iter().any(|name| name == feature) {
                needed.push((feature, dependency.name.as_str()));
            }
        }
    }
    needed
}

fn is_installed(context: &Context, toolkit: &Toolkit, library: &str) -> bool {
    let machine = &context.machine;
    let dirs = cuda_libraries::folders(context, toolkit, library);
    let in_system =
        System::new(machine, &machine.target).candidates(&machine.target.shared_library(library));
    locate::shared_in(&machine.target, &dirs, library).is_some()
        || in_system.iter().any(|path| path.exists())
}
