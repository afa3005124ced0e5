//! This machine's GPUs, against what the program was built for.

use std::collections::BTreeSet;

use cuda_link_compile::arch::dotted;
use cuda_link_core::base::{Code, Finding, Os, files, text};
use cuda_link_core::binary::{Binary, fatbin};
use cuda_link_core::discover::{Backend, gpu};
use cuda_link_core::loader::System;

use super::device_code::{self, Compiler};
use super::examination::Examination;
use super::needs::Needs;
use super::{driver, visible_gpus};

pub(super) fn check(exam: &mut Examination<'_>, needs: &Needs) {
    let machine = &exam.context.machine;
    let uses_gpu = needs.backend.is_some() || needs.needs_driver;
    match needs.backend {
        _ if !uses_gpu && !exam.require_gpu => {}
        _ if !machine.host.runs(&needs.target) => exam.unchecked(
            format!(
                "no GPU was checked: {} does not run here",
                needs.target.triple
            ),
            "run doctor there",
        ),
        _ if needs.target.os == Os::Apple => exam.unchecked("Apple's GPUs are not checked", ""),
        Some(Backend::Xpu) => exam.unchecked("Intel's GPUs are not checked", ""),
        Some(Backend::Hip) => amd(exam, needs),
        _ => {
            if let Some(driver) = driver::check(exam, &System::new(machine, &needs.target), needs) {
                nvidia(
                    exam,
                    needs,
                    &Compiler::new(&exam.context.env, driver.supports),
                );
            }
        }
    }
}

fn nvidia(exam: &mut Examination<'_>, needs: &Needs, compiler: &Compiler) {
    let context = exam.context;
    let installed = match visible_gpus::installed(context) {
        Ok(installed) => installed,
        Err(reason) => {
            return exam.unchecked(
                format!("the GPUs were not checked: {reason}"),
                "make nvidia-smi work, on PATH",
            );
        }
    };
    let visible = visible_gpus::visible(context, &installed);
    if installed.is_empty() {
        let finding = Finding::new(
            exam.without_gpu(),
            Code::NoGpu,
            "there is a driver, but nvidia-smi lists no GPU",
        );
        return exam.report(finding.fix("run nvidia-smi to see why"));
    } else if visible.capabilities.is_empty() {
        let list = context.env.raw("CUDA_VISIBLE_DEVICES").unwrap_or_default();
        let finding = Finding::fault(
            Code::NoGpu,
            format!("CUDA_VISIBLE_DEVICES is {list:?}, which leaves no GPU visible"),
        )
        .why(format!(
            "this machine has {}, and they are counted from 0",
            installed.len()
        ))
        .fix("unset CUDA_VISIBLE_DEVICES, or name one of them once");
        // These two are how people hide every GPU on purpose.
        let severity = if list.is_empty() || list == "-1" {
            exam.without_gpu()
        } else {
            finding.severity
        };
        return exam.report(Finding {
            severity,
            ..finding
        });
    }
    say_what_is_unread(exam, needs);
    let in_doubt = exam.in_doubt();
    let findings = |gpu: u32| {
        Vec::from_iter(
            needs
                .code
                .iter()
                .filter_map(|code| device_code::check(code, gpu, compiler, in_doubt)),
        )
    };
    let verdicts = Vec::from_iter(visible.capabilities.iter().map(|&gpu| (gpu, findings(gpu))));
    let unfit = verdicts
        .iter()
        .filter(|(_, findings)| findings.iter().any(Finding::is_fault))
        .count();
    if !visible.is_certain && unfit > 0 && unfit < verdicts.len() {
        let what = "CUDA_VISIBLE_DEVICES may select a GPU that the kernels do not run on: CUDA counts from the fastest";
        let fix = "set CUDA_DEVICE_ORDER=PCI_BUS_ID to count as nvidia-smi does, or name the GPU by its UUID";
        return exam.unchecked(what, fix);
    }
    for (gpu, findings) in verdicts {
        exam.fact("GPU", format!("compute capability {}", dotted(gpu)));
        exam.report_all(findings);
    }
}

fn say_what_is_unread(exam: &mut Examination<'_>, needs: &Needs) {
    for fault in &needs.unread {
        exam.unchecked(
            format!("kernels were not checked: {}: {}", fault.what, fault.why),
            &fault.fix,
        );
    }
    for code in needs.code.iter().filter(|code| code.modules.is_empty()) {
        exam.unchecked(
            format!(
                "{} shows no kernels, so they were not checked against the GPU",
                code.owner
            ),
            "",
        );
    }
    if needs.code.is_empty() && exam.has_examined_program() {
        exam.unchecked(
            "no kernels were found to check against the GPU",
            "if they are compiled at run time, run it",
        );
    }
}

fn amd(exam: &mut Examination<'_>, needs: &Needs) {
    let context = exam.context;
    let present: BTreeSet<_> = gpu::amd_targets(context).into_iter().collect();
    if present.is_empty() && context.machine.host.os == Os::Windows {
        return exam.unchecked(
            "AMD's GPUs were not checked: ROCm's offload-arch listed none",
            "set ROCM_PATH to AMD's HIP SDK",
        );
    }
    if present.is_empty() {
        let what = "this machine has no AMD GPU that the kernel driver lists";
        let finding = Finding::new(exam.without_gpu(), Code::NoGpu, what);
        return exam.report(
            finding.fix(
                "to use a GPU here, install amdgpu; in a container, pass /dev/kfd and /dev/dri",
            ),
        );
    }
    exam.so_far
        .facts
        .extend(present.iter().map(|name| ("GPU", name.clone())));
    for name in [
        "HIP_VISIBLE_DEVICES",
        "ROCR_VISIBLE_DEVICES",
        "CUDA_VISIBLE_DEVICES",
    ] {
        if context
            .env
            .raw(name)
            .is_some_and(|list| list != "0" || present.len() > 1)
        {
            exam.unchecked(
                format!("which of AMD's GPUs {name} leaves was not checked"),
                format!("unset {name}"),
            );
        }
    }
    let posing_as = context
        .env
        .raw("HSA_OVERRIDE_GFX_VERSION")
        .and_then(|own| text::version(own.to_str()?));
    let present = posing_as.map_or(present, |own| {
        [gpu::gfx_name(own.major, own.minor, own.patch)].into()
    });
    for binary in &needs.for_amd {
        amd_code(exam, binary, &present);
    }
}

fn amd_code(exam: &mut Examination<'_>, binary: &Binary, present: &BTreeSet<String>) {
    let (context, name) = (exam.context, files::name(&binary.path));
    let mut built = fatbin::amd(binary).unwrap_or_default();
    if built.is_empty() {
        let kernels = files::matching(files::parent(&binary.path), "rocblas/library/*gfx*");
        built.extend(
            kernels
                .iter()
                .flat_map(|path| fatbin::gfx_names(&files::name(path)).collect::<Vec<_>>()),
        );
    }
    if built.is_empty() {
        return exam.unchecked(
            format!("{name} does not show which GPUs it was built for"),
            "",
        );
    }
    // Built-in graphics beside a supported card is no fault.
    let is_served = !present.is_disjoint(&built);
    let Some(card) = present.last().filter(|_| !is_served) else {
        return;
    };
    // gfx1031 is version 10.3.1, and runs the code of another card of its generation.
    let generation = |name: &str| name[3..name.len() - 2].to_owned();
    let relatives = built
        .iter()
        .filter(|name| generation(name) == generation(card));
    let relative = relatives.min_by_key(|name| name[..name.len() - 1] != card[..card.len() - 1]);
    let fix = match relative {
        Some(name) => {
            let digit =
                |back: usize| u8::from_str_radix(&name[name.len() - back..][..1], 16).unwrap_or(0);
            let version = format!("{}.{}.{}", generation(name), digit(2), digit(1));
            context
                .machine
                .host
                .set_command("HSA_OVERRIDE_GFX_VERSION", version)
        }
        None => {
            "use a torch built for it: HSA_OVERRIDE_GFX_VERSION helps only within one generation"
                .to_owned()
        }
    };
    let finding = Finding::fault(
        Code::GpuUnsupported,
        format!("{name} has no code for this GPU ({card})"),
    );
    exam.report(
        finding
            .why(format!(
                "it was built for {}",
                Vec::from_iter(built).join(" ")
            ))
            .fix(fix),
    );
}
