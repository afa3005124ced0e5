//! Checks that a program loads libtorch's GPU backend, such as `libtorch_cuda.so`.
//!
//! The backend registers itself when it is loaded, and nothing calls into it. So a linker may drop
//! it, and the program then runs but sees no GPU.

use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Finding, Os, Target, files};
use cuda_link_core::binary::short_name;
use cuda_link_core::discover::torch::{BACKENDS, Libtorch};
use cuda_link_core::loader::Closure;

use super::build_script;
use super::examination::Examination;
use super::member::BuildInfo;

const CONFIGURE: &str =
    "call cuda_link::configure() in build.rs; `cargo cuda-link init` sets that up";

/// `current` is the libtorch that a build would use now.
pub(super) fn check(
    exam: &mut Examination<'_>,
    closure: &Closure,
    target: &Target,
    current: Option<&Libtorch>,
    build_info: &BuildInfo,
) {
    let torch_cpu = closure.by_short_name("torch_cpu");
    let torch_cpu = torch_cpu.map(|library| &*library.binary.path);
    if let Some(path) = torch_cpu {
        exam.fact("libtorch", files::parent(path).display());
    }
    for (backend, libraries) in BACKENDS {
        if libraries.iter().all(|name| links(closure, name)) {
            return exam.fact("backend", format!("{backend}, kept"));
        }
    }
    // On macOS, the GPU support is in torch_cpu itself.
    if !links(closure, "torch_cpu") || target.os == Os::Apple {
        return;
    }

    let Some(backend) = find_backend(torch_cpu, current, target) else {
        if torch_cpu.is_some() {
            let what = "the program's libtorch has no GPU backend";
            let finding = Finding::new(exam.note_or_fault(), Code::CpuBuild, what);
            exam.report(finding.fix("for a GPU, build against a GPU build of torch"));
        }
        return;
    };
    if build_info.omits_gpu_backend || exam.context.env.flag("CUDA_LINK_GPU") == Ok(Some(false)) {
        let what = "the GPU backend was left out by choice";
        let severity = exam.note_or_fault();
        return exam.report(Finding::new(severity, Code::BackendDropped, what));
    }
    let program = files::name(&closure.loaded[0].binary.path);
    let (name, path) = (files::name(&backend), backend.display());
    let what = format!("{program} does not load {name}, so it sees no GPU");
    let why = format!("nothing calls into {path}, so the linker dropped it");
    let fix = build_info
        .fix
        .clone()
        .unwrap_or_else(|| build_script::or_exec(CONFIGURE, target));
    exam.report(Finding::fault(Code::BackendDropped, what).why(why).fix(fix));
}

/// Returns whether the program asks for a library with this short name, found or not.
fn links(closure: &Closure, name: &str) -> bool {
    let mut missing = closure.missing.iter();
    closure.by_short_name(name).is_some()
        || missing.any(|library| short_name(&library.name) == name)
}

/// Returns the GPU backend of the program's libtorch, or `None` if that is a CPU build.
fn find_backend(
    torch_cpu: Option<&Path>,
    current: Option<&Libtorch>,
    target: &Target,
) -> Option<PathBuf> {
    let mut dirs = Vec::from_iter(torch_cpu.map(files::parent));
    // A DLL beside a Windows program is a link to the file in the libtorch that it came from, so
    // equal sizes and times identify that libtorch.
    if let Some(libtorch) = current {
        let original = libtorch.shared_library(target, "torch_cpu");
        if torch_cpu.is_none_or(|path| files::stamp(path) == files::stamp(&original)) {
            dirs.push(&libtorch.runtime_dir);
        }
    }
    for dir in dirs {
        for (_, libraries) in BACKENDS {
            let path = dir.join(target.shared_library(libraries[0]));
            if path.exists() {
                return Some(path);
            }
        }
    }
    None
}
