//! Plans for a libtorch that has no shared libraries to resolve: a static one, or one not yet downloaded.

use super::{Request, anchors, cargo_layout};
use crate::binary::system::System;
use crate::check::{self, Code, Finding, Result};
use crate::context::Context;
use crate::discover::libtorch::Libtorch;
use crate::files;
use crate::link::{self, Plan};
use crate::package::Package;
use crate::target::Os;

/// torch-sys names the archives itself. Without it, everything in the folder is offered to the linker.
pub(super) fn static_plan(context: &Context, package: &Package, libtorch: &Libtorch) -> Plan {
    let target = &context.env.target;
    if libtorch.lib_dir.join(target.static_library("torch_cuda")).exists() {
        context.report(Finding { severity: check::Severity::Warning, ..check::libtorch::cpu_build(context, libtorch) });
    }
    let mut plan = Plan::default();
    if package.torch_sys.may_be_linked() {
        return plan;
    }
    if !System::new(context, target).is_default_folder(&libtorch.lib_dir) {
        plan.search(&libtorch.lib_dir);
    }
    // Operators register themselves, so nothing refers to their objects.
    plan.library("static:+whole-archive,-bundle=torch_cpu");
    for archive in files::matching(&libtorch.lib_dir, &target.static_library("*")) {
        let name = files::name(&archive.with_extension(""));
        let name = name.strip_prefix("lib").filter(|_| target.os != Os::Windows).unwrap_or(&name);
        if !name.starts_with("torch") && !name.contains([':', '=']) {
            plan.library(format!("static:-bundle={name}"));
        }
    }
    crate::kernels::link_cxx_runtime(context, &mut plan);
    plan
}

/// Cargo runs this script after torch-sys's only for a direct dependent, so the download may not be there yet.
pub(super) fn download_plan(context: &Context, request: &Request) -> Result<Plan> {
    let target = &context.env.target;
    let is_cuda = context.env.raw("TORCH_CUDA_VERSION").is_some() && request.choices.gpu != Some(false);
    if let Some(name) = request.choices.keep.first() {
        return Err(Finding::fault(
            Code::LibtorchNotFound,
            format!("\"{}\" cannot be kept before libtorch is downloaded", name.display()),
        )
        .fix("add torch-sys to [dependencies], or set LIBTORCH"));
    }
    if request.choices.require_gpu == Some(true) && !is_cuda {
        return Err(Finding::fault(
            Code::CpuBuild,
            "tch's download-libtorch feature fetches a libtorch with no GPU backend",
        )
        .why("TORCH_CUDA_VERSION is not set")
        .fix(context.env.host.set_command("TORCH_CUDA_VERSION", "cu128")));
    }
    let fix = match target.os {
        Os::Windows => "set LIBTORCH to an unpacked libtorch: on Windows torch-sys never says where its download is",
        _ => "add torch-sys to [dependencies], with the version of tch: then the rpath is set",
    };
    context.report(
        Finding::warning(Code::NoRpath, "this program will start only through cargo")
            .why("tch's download-libtorch feature is on, and only a direct dependent of torch-sys learns where the download is")
            .fix(fix),
    );
    let anchor = anchors::known(target.os, "torch_cuda").first().copied().filter(|_| is_cuda);
    Ok(link::plan_without_paths(target, cargo_layout::has_bare_linker(&context.env), anchor))
}
