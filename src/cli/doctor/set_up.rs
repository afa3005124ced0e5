//! The project and the machine: what a build would choose, and what it would run into.

use super::examination::Examination;
use super::needs::Needs;
use super::{build_script, copies, gpus, program, stale_kernels};
use crate::base::{Code, Finding, Os, Result, Severity, files, text};
use crate::check;
use crate::cli::project::Project;
use crate::discover::{Backend, Libtorch, Need, Toolkit, cuda, rocm, torch};
use crate::kernels::toolchain::arch::Item;
use crate::kernels::toolchain::{arch_list, host_limit};
use crate::link::{Request, Selection, locate, selection};
use crate::loader::System;
use crate::package::Choices;

pub(super) fn examine(exam: &mut Examination<'_>) -> Result<()> {
    let (needs, machine) = (for_building(exam)?, &exam.context.machine);
    let ahead = exam.context.env.folders(machine.target.library_path_variable());
    gpus::check(exam, &System::new(machine, &machine.target), &needs, &ahead);
    Ok(())
}

/// Checks all but the driver and the GPUs, and returns what is asked of those.
pub(super) fn for_building(exam: &mut Examination<'_>) -> Result<Needs> {
    let (context, target) = (exam.context, &exam.context.machine.target);
    let request = Request::new(context, &Choices::default());
    let package = &request.package;
    exam.report_all(request.faults.clone());
    if let Some(project) = exam.project {
        let tch = package.tch_version.as_ref().filter(|_| package.torch_sys.may_be_linked());
        let tch = tch.map(|version| format!(", with tch {version}")).unwrap_or_default();
        exam.fact("package", format!("{} for {}{tch}", project.package.name, target.triple));
        exam.report_all(build_script::check(project, package));
        exam.report_all(stale_kernels::check(project));
    }
    let mut libtorch = exam.keep_fault(request.libtorch(context)).flatten();
    let installed = torch::search::installed(context);
    if exam.project.is_none() && exam.so_far.is_healthy() {
        libtorch = libtorch.or(installed.first().cloned());
    }
    let libtorch = libtorch.as_ref();
    let mut needs = libtorch.map(|own| with_libtorch(exam, &request, own, &installed)).unwrap_or_default();
    for other in installed.iter().filter(|other| libtorch.is_none_or(|own| !files::same(&own.lib_dir, &other.lib_dir)))
    {
        exam.fact("not chosen", format!("{}, in {}", other.summary(), other.source.name()));
    }
    match libtorch.map(|libtorch| libtorch.backend) {
        _ if target.os == Os::Apple => return Ok(Needs::default()),
        Some(Backend::Hip) => {
            if let Some(rocm) = rocm::search(context, false, libtorch)? {
                exam.fact("ROCm", format!("{}, through {}", rocm.root.display(), rocm.found_via));
            }
        }
        Some(Backend::Xpu) => {}
        _ => toolkit(exam, libtorch, &mut needs),
    }
    // With nothing chosen, the question is about the machine alone.
    if libtorch.is_none() && needs.backend.is_none() && !package.torch_sys.may_be_linked() {
        needs.backend = Some(Backend::Cuda);
    }
    Ok(needs)
}

fn with_libtorch(exam: &mut Examination<'_>, request: &Request, libtorch: &Libtorch, installed: &[Libtorch]) -> Needs {
    let (context, system) = (exam.context, &System::new(&exam.context.machine, &exam.context.machine.target));
    let abi = if libtorch.cxx11_abi == Some(false) { ", old C++ ABI" } else { "" };
    exam.fact("libtorch", format!("{}{abi}, through {}", libtorch.summary(), libtorch.source.name()));
    exam.report_all(request.check(context, libtorch));
    let is_reported = exam.so_far.findings.iter().any(|finding| finding.code == Code::CpuBuild);
    if libtorch.backend == Backend::Cpu && system.target.os != Os::Apple && !is_reported {
        let hides_gpu_build = installed.iter().any(|other| other.backend != Backend::Cpu);
        let severity = if hides_gpu_build { Severity::Warning.min(exam.without_gpu()) } else { exam.without_gpu() };
        exam.report(Finding { severity, ..check::libtorch::cpu_build(&context.machine, libtorch, installed) });
    }
    exam.keep_fault(check::libtorch::supported_target(&system.target));
    let wanted = selection::Wishes::of(&request.choices, Some(libtorch));
    let Selection { closure, findings, .. } =
        selection::select(context, system, wanted, request.deployment(Some(libtorch)));
    exam.report_all(findings);
    let variable = context.env.folders(system.target.library_path_variable());
    exam.report_all(copies::check(&closure, system, &variable, &locate::installed_with(&context.machine, libtorch)));
    exam.report_all(program::executable_stacks(&closure));
    exam.record_tree(&closure);
    Needs::of(&closure, libtorch.cuda_version())
}

fn toolkit(exam: &mut Examination<'_>, libtorch: Option<&Libtorch>, needs: &mut Needs) {
    let context = exam.context;
    let script = exam.project.map(Project::build_script_code).unwrap_or_default();
    let compiles = ["Kernels", "cc_build"].iter().any(|call| script.contains(call)) && !script.contains("hip(true)");
    let found = match compiles && !script.contains("try_compile") {
        true => cuda::search::find(context, Need::Compiler, libtorch).map(Some),
        false => cuda::search::search(context, Need::Anything, libtorch),
    };
    let is_recorded = context.env.folder(cuda::named::OWN_VARIABLE).is_some();
    let severity = if compiles || is_recorded { Severity::Fault } else { Severity::Warning };
    let Some(toolkit) = exam.keep_fault(found.map_err(|fault| Finding { severity, ..fault })).flatten() else { return };
    exam.fact("toolkit", format!("{}, through {}", toolkit.summary(), toolkit.found_via));
    for other in cuda::search::guesses(context, Need::Anything, libtorch) {
        if !files::same(&other.root, &toolkit.root) {
            exam.fact("not chosen", format!("{}, in {}", other.summary(), other.found_via));
        }
    }
    if compiles && toolkit.nvcc.is_some() {
        let libtorch = libtorch.filter(|_| script.contains("torch(true)"));
        exam.report_all(libtorch.and_then(|libtorch| check::toolkit::same_major(&toolkit, libtorch).err()));
        kernels(exam, &script, &toolkit, needs);
    }
}

fn kernels(exam: &mut Examination<'_>, script: &str, toolkit: &Toolkit, needs: &mut Needs) {
    let context = exam.context;
    if let Some(host) = exam.keep_fault(host_limit::accepted_host(context, toolkit, &[])) {
        let version = host.version.map_or("unknown".into(), |own| own.to_string());
        exam.fact("host compiler", format!("{}, version {version}", host.path.display()));
    }
    let requested = exam.keep_fault(arch_list::Stated::read(&context.env, &Default::default()));
    let entries = requested.map(|stated| stated.entries).unwrap_or_default();
    let is_ptx =
        |entry: &arch_list::Entry| matches!(&entry.item, Item::Exact(archs) if archs.iter().all(|arch| arch.is_ptx));
    let only_ptx = script.contains("Output::Ptx") || (!entries.is_empty() && entries.iter().all(is_ptx));
    needs.backend = Some(Backend::Cuda);
    needs.cuda = needs.cuda.take().max(Some(toolkit.version.clone()));
    needs.ptx_from = only_ptx.then(|| text::release(&toolkit.version));
}
