//! Plans for a libtorch that has no shared libraries to resolve: a static one, or one not yet downloaded.

use super::{anchors, platform, runtime};
use crate::base::{Code, Finding, Os, Result, Severity, files};
use crate::check;
use crate::context::Context;
use crate::discover::Libtorch;
use crate::loader::System;
use crate::package::{Choices, Package, cargo_layout};
use crate::plan::Plan;

/// torch-sys names the archives itself. Without it, everything in the folder is offered to the linker.
pub(super) fn static_plan(
    context: &Context,
    system: &System,
    package: &Package,
    libtorch: &Libtorch,
) -> Plan {
    let target = &context.machine.target;
    if libtorch
        .lib_dir
        .join(target.static_library("torch_cuda"))
        .exists()
    {
        let finding = check::libtorch::cpu_build(&context.machine, libtorch, &[]);
        context.journal.warn(Finding {
            severity: Severity::Warning,
            ..finding
        });
    }
    let mut plan = Plan::default();
    if package.torch_sys.may_be_linked() {
        return plan;
    }
    if !system.is_default_folder(&libtorch.lib_dir) {
        plan.search(&libtorch.lib_dir);
    }
    // Operators register themselves, so nothing refers to their objects.
    plan.library("static:+whole-archive,-bundle=torch_cpu");
    for archive in files::matching(&libtorch.lib_dir, &target.static_library("*")) {
        let name = files::name(&archive.with_extension(""));
        let name = name
            .strip_prefix("lib")
            .filter(|_| target.os != Os::Windows)
            .unwrap_or(&name);
        if !name.starts_with("torch") && !name.contains([':', '=']) {
            plan.library(format!("static:-bundle={name}"));
        }
    }
    runtime::link_cxx(&context.env, target.os, &mut plan);
    plan
}

/// Cargo runs this script after torch-sys's only for a direct dependent, so the download may not be there yet.
pub(super) fn download_plan(
    context: &Context,
    package: &Package,
    choices: &Choices,
) -> Result<Plan> {
    let target = &context.machine.target;
    let is_cuda = context.env.raw("TORCH_CUDA_VERSION").is_some() && choices.keeps_gpu();
    if let Some(name) = choices.keep.first() {
        let what = format!(
            "\"{}\" cannot be kept before libtorch is downloaded",
            name.display()
        );
        return Err(Finding::fault(Code::LibtorchNotFound, what)
            .fix("add torch-sys to [dependencies], or set LIBTORCH"));
    }
    if choices.requires_gpu() && !is_cuda {
        return Err(check::tch::cpu_download(&context.machine.host, package));
    }
    let fix = match target.os {
        Os::Windows => {
            "set LIBTORCH to an unpacked libtorch: on Windows torch-sys never says where its download is"
        }
        _ => "add torch-sys to [dependencies], with the version of tch: then the rpath is set",
    };
    let finding = Finding::warning(Code::NoRpath, "this program will start only through cargo")
            .why("tch's download-libtorch feature is on, and only a direct dependent of torch-sys learns where the download is")
            .fix(fix);
    context.journal.warn(finding);
    let anchor = anchors::known(target.os, "torch_cuda")
        .first()
        .copied()
        .filter(|_| is_cuda);
    Ok(platform::plan_without_paths(
        target,
        cargo_layout::linker(&context.env),
        anchor,
    ))
}
