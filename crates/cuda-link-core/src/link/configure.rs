//! The body of `cuda_link::configure()`: merge the settings, find libtorch, run the checks, and
//! plan the link.

use super::request::Request;
use super::selection::{self, Requested};
use super::{fallbacks, shared, skipped, torch_sys};
use crate::base::{Faults, Result};
use crate::check;
use crate::context::Context;
use crate::discover::{Backend, Libtorch};
use crate::loader::System;
use crate::package::Choices;
use crate::plan::{Directive, Plan, Record, package_watch};

/// Returns the libtorch that is linked, if any, and the plan. `stated` holds the settings of the
/// script's `Config`.
pub fn configure(context: &Context, stated: &Choices) -> Result<(Option<Libtorch>, Plan), Faults> {
    let machine = &context.machine;
    package_watch::state_choice(stated.watch_package);
    // Fail early outside a build script.
    machine.out_dir()?;
    if let Some(skip) = context.env.skip() {
        let mut plan = cfg_and_env(None, false);
        plan.append(skipped::plan(skip));
        return Ok((None, plan));
    }

    let system = System::new(machine, &machine.target);
    let request = Request::new(context, stated);
    let (package, choices) = (&request.package, &request.choices);
    // Everything is checked before anything is planned, so that all faults are shown at once.
    let mut findings = request.faults.clone();
    let found = request
        .libtorch(context)
        .map_err(|fault| Faults::after(&findings, fault))?;
    let libtorch = found.as_ref();
    if let Some(libtorch) = libtorch {
        findings.extend(request.check(context, libtorch));
        findings.extend(torch_sys::track(context, package, libtorch));
    }
    let wanted = Requested::of(choices, libtorch);
    let deployment = request.deployment(libtorch);
    let mut selection = None;
    if !wanted.is_empty() {
        check::libtorch::supported_target(&machine.target)
            .map_err(|fault| Faults::after(&findings, fault))?;
        let mut selected = selection::select(context, &system, wanted, deployment);
        findings.append(&mut selected.findings);
        selection = Some(selected);
    }
    context.journal.fail_on_errors(findings)?;

    let mut plan = cfg_and_env(libtorch, choices.keeps_gpu());
    if let Some(libtorch) = libtorch
        && libtorch.is_static
    {
        plan.append(fallbacks::static_plan(context, &system, package, libtorch));
    } else if libtorch.is_none() && package.downloads && package.links_torch_sys() {
        plan.append(fallbacks::download_plan(context, package, choices)?);
    }
    if let Some(selection) = selection {
        plan.append(shared::plan(context, &system, &request, &selection)?);
    } else {
        plan.directives
            .extend(shared::mark_if_relocatable(deployment));
    }
    record_choices(&mut plan.record, stated, choices);
    Ok((found, plan))
}

fn record_choices(record: &mut Record, stated: &Choices, choices: &Choices) {
    record.set_known("stated.libtorch", stated.libtorch);
    record.set_known("stated.gpu", stated.gpu);
    record.set_known("stated.require-gpu", stated.require_gpu);
    record.set_paths("stated.keep", &stated.keep);
    record.set("stated.cuda-libs", &stated.cuda_libs);
    record.set_known("choices.libtorch", choices.libtorch);
    record.set("choices.gpu", choices.keeps_gpu());
    record.set("choices.require-gpu", choices.requires_gpu());
    record.set_paths("choices.keep", &choices.keep);
    record.set("choices.cuda-libs", &choices.cuda_libs);
}

/// Sets the `cfg(cuda_link = "...")` values and the variables that tell the crate what is linked.
fn cfg_and_env(libtorch: Option<&Libtorch>, keeps_gpu: bool) -> Plan {
    let mut plan = Plan::default();
    let mut names = Vec::new();
    let (mut torch_version, mut backend_version) = (None, None);
    if let Some(libtorch) = libtorch {
        plan.record = libtorch.record();
        names.push("torch");
        torch_version = libtorch.version.as_ref().map(ToString::to_string);
        if keeps_gpu {
            backend_version = libtorch.backend_version.clone();
            match libtorch.backend {
                Backend::Cpu => {}
                Backend::Cuda => names.extend(["gpu", "cuda"]),
                Backend::Hip => names.extend(["gpu", "hip"]),
                Backend::Xpu => names.extend(["gpu", "xpu"]),
            }
        }
    }
    let cfg = |name| Directive::Cfg(format!("cuda_link=\"{name}\""));
    let env = |name, value: Option<String>| Directive::Env(name, value.unwrap_or_default());
    plan.directives.extend(names.into_iter().map(cfg));
    plan.directives.extend([
        env("CUDA_LINK_TORCH_VERSION", torch_version),
        env("CUDA_LINK_BACKEND_VERSION", backend_version),
    ]);
    plan
}
