//! Plans the link of a libtorch whose shared libraries cannot be read: a static one, or one that
//! torch-sys has yet to download.

use super::{keep_symbols, platform, runtime};
use crate::base::{Code, Finding, Os, Result, Severity, files};
use crate::check;
use crate::context::Context;
use crate::discover::Libtorch;
use crate::loader::System;
use crate::package::{Choices, Linker, Package};
use crate::plan::Plan;

/// Links every archive in libtorch's folder, unless torch-sys is in the build and links them
/// itself.
pub(super) fn static_plan(
    context: &Context,
    system: &System,
    package: &Package,
    libtorch: &Libtorch,
) -> Plan {
    let (target, lib_dir) = (&context.machine.target, &libtorch.lib_dir);
    // A static libtorch's GPU backend is never linked.
    if lib_dir.join(target.static_library("torch_cuda")).exists() {
        let mut finding = check::libtorch::cpu_build(&context.machine, libtorch, &[]);
        finding.severity = Severity::Warning;
        context.journal.warn(finding);
    }
    let mut plan = Plan::default();
    if package.torch_sys.may_be_linked() {
        return plan;
    }
    if !system.is_default_folder(lib_dir) {
        plan.search(lib_dir);
    }
    // Operators register themselves, so nothing refers to their objects.
    plan.library("static:+whole-archive,-bundle=torch_cpu");
    for archive in files::matching(lib_dir, &target.static_library("*")) {
        let stem = files::name(&archive.with_extension(""));
        let name = match target.os {
            Os::Windows => &stem,
            _ => stem.strip_prefix("lib").unwrap_or(&stem),
        };
        if !name.starts_with("torch") && !name.contains([':', '=']) {
            plan.library(format!("static:-bundle={name}"));
        }
    }
    runtime::link_cxx(&context.env, target.os, &mut plan);
    plan
}

/// Keeps the backend of a libtorch that tch's `download-libtorch` feature fetches. Cargo runs
/// torch-sys's build script first only for a direct dependent, so the download may not exist yet.
pub(super) fn download_plan(
    context: &Context,
    package: &Package,
    choices: &Choices,
) -> Result<Plan> {
    let target = &context.machine.target;
    let is_cuda = context.env.raw("TORCH_CUDA_VERSION").is_some() && choices.keeps_gpu();
    if let Some(name) = choices.keep.first().map(|name| name.display()) {
        let what = format!("\"{name}\" cannot be kept before libtorch is downloaded");
        return Err(Finding::fault(Code::LibtorchNotFound, what)
            .fix("add torch-sys to [dependencies], or set LIBTORCH"));
    }
    if choices.requires_gpu() && !is_cuda {
        return Err(check::tch::cpu_download(&context.machine.host, package));
    }
    let why = "tch's download-libtorch feature is on, \
               and only a direct dependent of torch-sys learns where the download is";
    let fix = if target.os == Os::Windows {
        "set LIBTORCH to an unpacked libtorch: \
         on Windows torch-sys never says where its download is"
    } else {
        "add torch-sys to [dependencies], with the version of tch: then the rpath is set"
    };
    let finding = Finding::warning(Code::NoRpath, "this program will start only through cargo");
    context.journal.warn(finding.why(why).fix(fix));
    if !is_cuda {
        return Ok(Plan::default());
    }
    let symbol = keep_symbols::known(target.os, "torch_cuda").first();
    let linker = Linker::detect(&context.env);
    Ok(platform::plan_without_paths(
        target,
        linker,
        symbol.copied(),
    ))
}
