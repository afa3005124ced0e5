//! This machine's GPUs, against what the program was built for.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::driver;
use super::examination::Examination;
use super::needs::Needs;
use crate::base::{Code, Finding, files};
use crate::binary::fatbin;
use crate::discover::{Backend, cuda, gpu};
use crate::kernels::toolchain::arch::dotted;
use crate::loader::System;

/// `ahead` are the folders that the loader searches before the system's.
pub(super) fn check(exam: &mut Examination<'_>, system: &System, needs: &Needs, ahead: &[PathBuf]) {
    if !exam.context.machine.host.runs(&system.target) {
        return;
    }
    let uses_nvidia = needs.backend == Some(Backend::Cuda) || needs.needs_driver;
    if needs.backend == Some(Backend::Hip) {
        amd(exam, needs);
    } else if uses_nvidia && driver::check(exam, system, needs, ahead) {
        nvidia(exam, needs);
    }
}

/// `built` is what the file `name` has code for.
fn unsupported(name: &str, gpu: &str, built: &[String], fix: String) -> Finding {
    Finding::fault(Code::GpuUnsupported, format!("{name} has no code for this GPU ({gpu})"))
        .why(format!("it was built for {}", built.join(" ")))
        .fix(fix)
}

fn nvidia(exam: &mut Examination<'_>, needs: &Needs) {
    let context = exam.context;
    if let Some(hidden) = context.env.raw("CUDA_VISIBLE_DEVICES").filter(|value| value.is_empty() || *value == "-1") {
        let what = format!("CUDA_VISIBLE_DEVICES is {hidden:?}, which hides every GPU");
        exam.report(Finding::new(exam.without_gpu(), Code::NoGpu, what).fix("unset CUDA_VISIBLE_DEVICES"));
    }
    let capabilities: BTreeSet<_> = gpu::nvidia_capabilities(context).into_iter().collect();
    // A Jetson has a GPU but may have no nvidia-smi.
    if capabilities.is_empty() && !cuda::layout::is_tegra(&context.machine) {
        let finding = Finding::new(exam.without_gpu(), Code::NoGpu, "there is a driver, but nvidia-smi lists no GPU");
        exam.report(finding.fix("run nvidia-smi to see why"));
    }
    let built = needs.device_code.as_ref().and_then(|binary| Some((binary, fatbin::nvidia(binary).ok()?)));
    for capability in capabilities {
        let gpu = dotted(capability);
        exam.fact("GPU", format!("compute capability {gpu}"));
        let unfit = built.as_ref().filter(|(_, code)| !code.machine.is_empty() && !code.runs_on(capability));
        let Some((binary, code)) = unfit else { continue };
        let listed: Vec<_> = code.machine.iter().map(|&number| dotted(number)).collect();
        let age = if code.machine.first() > Some(&capability) { "an older" } else { "a newer" };
        let fix = format!("use a torch built with {age} CUDA; for your own kernels, add {gpu} to TORCH_CUDA_ARCH_LIST");
        exam.report(unsupported(&files::name(&binary.path), &gpu, &listed, fix));
    }
}

fn amd(exam: &mut Examination<'_>, needs: &Needs) {
    let context = exam.context;
    let present: BTreeSet<_> = gpu::amd_targets(&context.machine).into_iter().collect();
    if present.is_empty() {
        let what = "this machine has no AMD GPU that the kernel driver lists";
        let finding = Finding::new(exam.without_gpu(), Code::NoGpu, what);
        exam.report(finding.fix("to use a GPU here, install amdgpu; in a container, pass /dev/kfd and /dev/dri"));
    }
    let Some(binary) = &needs.device_code else { return };
    let mut built = fatbin::amd(binary).unwrap_or_default();
    if built.is_empty() {
        let kernels = files::matching(files::parent(&binary.path), "rocblas/library/*gfx*");
        built.extend(kernels.iter().flat_map(|path| fatbin::gfx_names(&files::name(path)).collect::<Vec<_>>()));
    }
    exam.so_far.facts.extend(present.iter().map(|name| ("GPU", name.clone())));
    // Built-in graphics beside a supported card is no fault.
    let is_served = present.is_empty() || built.is_empty() || !present.is_disjoint(&built);
    let is_overridden = context.env.raw("HSA_OVERRIDE_GFX_VERSION").is_some();
    let Some(card) = present.last().filter(|_| !is_served && !is_overridden) else { return };
    // gfx1031 is version 10.3.1, and runs the code of another card of its generation.
    let generation = |name: &str| name[3..name.len() - 2].to_owned();
    let relatives = built.iter().filter(|name| generation(name) == generation(card));
    let relative = relatives.min_by_key(|name| name[..name.len() - 1] != card[..card.len() - 1]);
    let fix = match relative {
        Some(name) => {
            let digit = |back: usize| u8::from_str_radix(&name[name.len() - back..][..1], 16).unwrap_or(0);
            let version = format!("{}.{}.{}", generation(name), digit(2), digit(1));
            context.machine.host.set_command("HSA_OVERRIDE_GFX_VERSION", version)
        }
        None => "use a torch built for it: HSA_OVERRIDE_GFX_VERSION helps only within one generation".to_owned(),
    };
    exam.report(unsupported(&files::name(&binary.path), card, &Vec::from_iter(built), fix));
}
