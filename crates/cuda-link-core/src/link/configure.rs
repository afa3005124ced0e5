//! All of `configure()`: settle the request, find libtorch, check, and plan.

use super::request::Request;
use super::selection::{self, Wishes};
use super::{fallbacks, shared, skipped, torch_sys};
use crate::base::{Faults, Result};
use crate::check;
use crate::context::Context;
use crate::discover::{Backend, Libtorch};
use crate::loader::System;
use crate::package::Choices;
use crate::plan::{Directive, Plan, package_watch};

pub fn configure(context: &Context, stated: &Choices) -> Result<(Option<Libtorch>, Plan), Faults> {
    let Context {
        env,
        machine,
        journal,
        ..
    } = context;
    package_watch::state_choice(stated.watch_package);
    machine.out_dir()?;
    if let Some(skip) = env.skip() {
        let mut plan = facts(None, false);
        plan.append(skipped::plan(skip));
        return Ok((None, plan));
    }

    let system = System::new(machine, &machine.target);
    let request = Request::new(context, stated);
    let Request {
        package, choices, ..
    } = &request;
    // Everything is checked before anything is planned, so that all faults are shown at once.
    let mut findings = request.faults.clone();
    let libtorch = request
        .libtorch(context)
        .map_err(|fault| Faults::after(&findings, fault))?;
    if let Some(libtorch) = &libtorch {
        findings.extend(request.check(context, libtorch));
        findings.extend(torch_sys::track(context, package, libtorch));
    }
    let wishes = Wishes::of(choices, libtorch.as_ref());
    let mut selection = None;
    if !wishes.is_empty() {
        check::libtorch::supported_target(&machine.target)
            .map_err(|fault| Faults::after(&findings, fault))?;
        let selected = selection.insert(selection::select(
            context,
            &system,
            wishes,
            request.deployment(libtorch.as_ref()),
        ));
        findings.append(&mut selected.findings);
    }
    journal.admit(findings)?;

    let mut plan = facts(libtorch.as_ref(), choices.keeps_gpu());
    if let Some(libtorch) = libtorch.as_ref().filter(|libtorch| libtorch.is_static) {
        plan.append(fallbacks::static_plan(context, &system, package, libtorch));
    } else if libtorch.is_none() && package.downloads && package.links_torch_sys() {
        plan.append(fallbacks::download_plan(context, package, choices)?);
    }
    if let Some(selection) = selection {
        plan.append(shared::plan(context, &system, &request, &selection)?);
    }
    plan.record.set_known("stated.libtorch", stated.libtorch);
    plan.record.set_known("stated.gpu", stated.gpu);
    plan.record
        .set_known("stated.require-gpu", stated.require_gpu);
    plan.record.set_paths("stated.keep", &stated.keep);
    plan.record.set("stated.cuda-libs", &stated.cuda_libs);
    plan.record.set_known("choices.libtorch", choices.libtorch);
    plan.record.set("choices.gpu", choices.keeps_gpu());
    plan.record
        .set("choices.require-gpu", choices.requires_gpu());
    plan.record.set_paths("choices.keep", &choices.keep);
    plan.record.set("choices.cuda-libs", &choices.cuda_libs);
    Ok((libtorch, plan))
}

/// The `cfg` and variables that tell the calling crate what was linked.
fn facts(libtorch: Option<&Libtorch>, keeps_gpu: bool) -> Plan {
    let with_gpu = libtorch.filter(|_| keeps_gpu);
    let names: &[&str] = match with_gpu.map_or(Backend::Cpu, |libtorch| libtorch.backend) {
        _ if libtorch.is_none() => &[],
        Backend::Cpu => &["torch"],
        Backend::Cuda => &["torch", "gpu", "cuda"],
        Backend::Hip => &["torch", "gpu", "hip"],
        Backend::Xpu => &["torch", "gpu", "xpu"],
    };
    let version = libtorch
        .and_then(|libtorch| libtorch.version.as_ref())
        .map(ToString::to_string);
    let backend_version = with_gpu.and_then(|libtorch| libtorch.backend_version.clone());
    let mut plan = Plan {
        record: libtorch.map(Libtorch::record).unwrap_or_default(),
        ..Plan::default()
    };
    plan.directives.extend(
        names
            .iter()
            .map(|name| Directive::Cfg(format!("cuda_link=\"{name}\""))),
    );
    plan.directives.push(Directive::Env(
        "CUDA_LINK_TORCH_VERSION",
        version.unwrap_or_default(),
    ));
    plan.directives.push(Directive::Env(
        "CUDA_LINK_BACKEND_VERSION",
        backend_version.unwrap_or_default(),
    ));
    plan
}
