//! Checks that a program to be bundled loads libtorch's GPU backend, unless the user opted out.

use cuda_link_core::base::{Code, Finding, Severity, Target, files};
use cuda_link_core::context::Context;
use cuda_link_core::discover::torch::BACKENDS;
use cuda_link_core::loader::Closure;
use cuda_link_core::package::Choices;

use super::build::Built;
use crate::built;

/// Returns the severity of a problem that may keep the program from using a GPU.
pub(super) fn severity(choices: &Choices) -> Severity {
    if choices.requires_gpu() {
        Severity::Fault
    } else {
        Severity::Warning
    }
}

pub(super) fn check(
    context: &Context,
    choices: &Choices,
    built: &Built,
    closure: &Closure,
) -> Option<Finding> {
    // CUDA_LINK_GPU=0 may be left over in the shell, so it does not count as opting out.
    if context.env.flag("CUDA_LINK_GPU") == Ok(Some(false)) {
        let what = "CUDA_LINK_GPU leaves the GPU backend out";
        let fix = "unset it, or pass --no-gpu to say that this is meant";
        return Some(Finding::warning(Code::BackendDropped, what).fix(fix));
    }
    if !choices.keeps_gpu() || built::all_omit_gpu_backend(built.runs.iter()) {
        return None;
    }
    check_loaded(closure, &context.machine.target, severity(choices))
}

/// `cpu_build_severity` applies if libtorch has no backend. A dropped backend is always a fault.
fn check_loaded(
    closure: &Closure,
    target: &Target,
    cpu_build_severity: Severity,
) -> Option<Finding> {
    let dir = closure.by_short_name("torch_cpu")?.folder();
    // Each backend's first library is its main one, such as `torch_cuda`.
    let backends = || BACKENDS.iter().map(|(_, names)| names[0]);
    if backends().any(|backend| closure.by_short_name(backend).is_some()) {
        return None;
    }
    let program = files::name(&closure.loaded[0].binary.path);
    if backends().any(|backend| dir.join(target.shared_library(backend)).exists()) {
        let what = format!("{program} does not load its libtorch's GPU backend");
        let why = "nothing calls into it, so the linker dropped it";
        let fix =
            "call cuda_link::configure() in build.rs, or pass --no-gpu for a bundle without it";
        return Some(Finding::fault(Code::BackendDropped, what).why(why).fix(fix));
    }
    let what = format!("{program} will run only on the CPU");
    let why = format!("the libtorch in {} has no GPU backend", dir.display());
    let fix = "build against a GPU build of torch, or pass --no-gpu to say that this is meant";
    let finding = Finding::new(cpu_build_severity, Code::CpuBuild, what);
    Some(finding.why(why).fix(fix))
}
