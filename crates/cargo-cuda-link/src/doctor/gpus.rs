//! Checks this machine's driver and GPUs against what the programs need.

use cuda_link_compile::arch::dotted;
use cuda_link_compile::arch::rules::Jit;
use cuda_link_core::base::{Code, Finding, Os};
use cuda_link_core::discover::Backend;
use cuda_link_core::loader::System;
use itertools::Itertools;

use super::examination::Examination;
use super::requirements::Requirements;
use super::{amd, device_code, driver, visible_gpus};

pub(super) fn check(exam: &mut Examination<'_>, requirements: &Requirements) {
    let context = exam.context;
    let target = &requirements.target;
    if requirements.backend.is_none() && !requirements.links_driver && !exam.require_gpu {
        return;
    }
    if !context.machine.host.runs(target) {
        let what = format!("no GPU was checked: {} does not run here", target.triple);
        return exam.unchecked(what, "run doctor there");
    }
    if target.os == Os::Apple {
        return exam.unchecked("Apple's GPUs are not checked", "");
    }
    match requirements.backend {
        Some(Backend::Xpu) => exam.unchecked("Intel's GPUs are not checked", ""),
        Some(Backend::Hip) => amd::check(exam, &requirements.amd_binaries),
        _ => {
            let system = System::new(&context.machine, target);
            if let Some(driver) = driver::check(exam, &system, requirements) {
                check_nvidia(exam, requirements, &Jit::new(&context.env, driver.max_cuda));
            }
        }
    }
}

fn check_nvidia(exam: &mut Examination<'_>, requirements: &Requirements, jit: &Jit) {
    let installed = match visible_gpus::installed(exam.context) {
        Ok(installed) => installed,
        Err(reason) => {
            let what = format!("the GPUs were not checked: {reason}");
            return exam.unchecked(what, "make nvidia-smi work, on PATH");
        }
    };
    let visible = visible_gpus::visible(exam.context, &installed);
    if visible.capabilities.is_empty() {
        return exam.report(no_gpu(exam, installed.len()));
    }
    report_unknown_kernels(exam, requirements);

    let severity = exam.warning_or_fault();
    let findings_for = |gpu: u32| {
        let all_code = requirements.cuda_code.iter();
        all_code.filter_map(move |code| device_code::check(code, gpu, jit, severity))
    };
    // If it is not known which GPUs are visible, a verdict needs all of them to agree.
    let is_unfit = |gpu: &u32| findings_for(*gpu).any(|finding| finding.is_fault());
    if !visible.is_certain && !visible.capabilities.iter().map(is_unfit).all_equal() {
        return exam.unchecked(
            "CUDA_VISIBLE_DEVICES may select a GPU that the kernels do not run on: \
             CUDA counts from the fastest",
            "set CUDA_DEVICE_ORDER=PCI_BUS_ID to count as nvidia-smi does, \
             or name the GPU by its UUID",
        );
    }
    for gpu in visible.capabilities {
        exam.fact("GPU", format!("compute capability {}", dotted(gpu)));
        exam.report_all(findings_for(gpu));
    }
}

/// Explains why no GPU is visible on a machine that has a driver and `installed` GPUs.
fn no_gpu(exam: &Examination<'_>, installed: usize) -> Finding {
    if installed == 0 {
        let what = "there is a driver, but nvidia-smi lists no GPU";
        let finding = Finding::new(exam.note_or_fault(), Code::NoGpu, what);
        return finding.fix("run nvidia-smi to see why");
    }
    let env = &exam.context.env;
    let list = env.raw("CUDA_VISIBLE_DEVICES").unwrap_or_default();
    let what = format!("CUDA_VISIBLE_DEVICES is {list:?}, which leaves no GPU visible");
    let why = format!("this machine has {installed}, and they are counted from 0");
    let fix = "unset CUDA_VISIBLE_DEVICES, or name one of them once";
    let mut finding = Finding::fault(Code::NoGpu, what).why(why).fix(fix);
    // People use these two values to hide every GPU on purpose.
    if list.is_empty() || list == "-1" {
        finding.severity = exam.note_or_fault();
    }
    finding
}

/// Reports the binaries whose kernels could not be read or found.
fn report_unknown_kernels(exam: &mut Examination<'_>, requirements: &Requirements) {
    for Finding { what, why, fix, .. } in &requirements.unreadable {
        exam.unchecked(format!("kernels were not checked: {what}: {why}"), fix);
    }
    for code in &requirements.cuda_code {
        if code.modules.is_empty() {
            let owner = &code.owner;
            let what =
                format!("{owner} shows no kernels, so they were not checked against the GPU");
            exam.unchecked(what, "");
        }
    }
    if requirements.cuda_code.is_empty() && exam.has_examined_program() {
        let what = "no kernels were found to check against the GPU";
        exam.unchecked(what, "if they are compiled at run time, run it");
    }
}
