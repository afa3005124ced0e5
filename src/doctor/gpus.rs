//! This machine's GPUs, against what the program was built for.

use std::collections::BTreeSet;
use std::path::PathBuf;

use semver::Version;

use super::Doctor;
use crate::binary::loader::Closure;
use crate::binary::system::System;
use crate::binary::{Binary, fatbin};
use crate::check::{Code, Finding};
use crate::discover::gpu;
use crate::discover::libtorch::{BACKENDS, Backend};
use crate::discover::toolkit_layout::cudart_version;
use crate::files;
use crate::kernels::arch::dotted;

/// What a program asks of the machine.
#[derive(Default)]
pub(super) struct Needs {
    pub backend: Option<Backend>,
    pub cuda: Option<Version>,
    /// The binary whose device code has to suit the GPU.
    pub device_code: Option<Binary>,
    /// The release of the nvcc that builds kernels as PTX alone.
    pub ptx_from: Option<String>,
    /// It cannot even start without a driver.
    pub needs_driver: bool,
}

impl Needs {
    pub fn of(closure: &Closure, cuda: Option<Version>) -> Needs {
        let backend =
            BACKENDS.iter().find_map(|(backend, names)| Some((*backend, &closure.by_short_name(names[0])?.binary)));
        let with_kernels = || {
            let program = &closure.loaded.first()?.binary;
            let code = fatbin::nvidia(program).ok()?;
            (!code.machine.is_empty() || !code.ptx.is_empty()).then_some((Backend::Cuda, program))
        };
        let (backend, device_code) =
            backend.or_else(with_kernels).map(|(backend, binary)| (backend, binary.clone())).unzip();
        let cuda = cuda.or_else(|| cudart_version(&files::name(closure.by_short_name("cudart")?.name.as_ref())));
        Needs { backend, cuda, device_code, ..Needs::default() }
    }
}

impl Doctor<'_> {
    pub(super) fn machine(&mut self, system: &System, needs: &Needs, ahead: &[PathBuf]) {
        let host = &self.context.env.host;
        if (host.os, host.cpu) != (system.target.os, system.target.cpu) {
            return;
        }
        match needs.backend {
            Some(Backend::Hip) => self.amd(needs),
            backend if (backend == Some(Backend::Cuda) || needs.needs_driver) && self.driver(system, needs, ahead) => {
                self.nvidia(needs)
            }
            _ => {}
        }
    }

    fn nvidia(&mut self, needs: &Needs) {
        let context = self.context;
        if let Some(hidden) = context.env.raw("CUDA_VISIBLE_DEVICES").filter(|value| value.is_empty() || *value == "-1")
        {
            let what = format!("CUDA_VISIBLE_DEVICES is {hidden:?}, which hides every GPU");
            context.report(Finding::new(self.without_gpu(), Code::NoGpu, what).fix("unset CUDA_VISIBLE_DEVICES"));
        }
        let capabilities: BTreeSet<_> = gpu::nvidia_capabilities(context).into_iter().collect();
        // A Jetson has a GPU but may have no nvidia-smi.
        if capabilities.is_empty() && !crate::discover::toolkit_search::is_tegra(context) {
            let finding =
                Finding::new(self.without_gpu(), Code::NoGpu, "there is a driver, but nvidia-smi lists no GPU");
            context.report(finding.fix("run nvidia-smi to see why"));
        }
        let built = needs.device_code.as_ref().and_then(|binary| Some((binary, fatbin::nvidia(binary).ok()?)));
        for capability in capabilities {
            self.facts.push(("GPU", format!("compute capability {}", dotted(capability))));
            if let Some((binary, code)) =
                built.as_ref().filter(|(_, code)| !code.machine.is_empty() && !code.runs_on(capability))
            {
                let listed: Vec<_> = code.machine.iter().map(|&number| dotted(number)).collect();
                let age = if code.machine.first() > Some(&capability) { "an older" } else { "a newer" };
                context.report(
                    Finding::fault(
                        Code::GpuUnsupported,
                        format!("{} has no code for this GPU ({})", files::name(&binary.path), dotted(capability)),
                    )
                    .why(format!("it was built for {}", listed.join(" ")))
                    .fix(format!(
                        "use a torch built with {age} CUDA; for your own kernels, add {} to TORCH_CUDA_ARCH_LIST",
                        dotted(capability)
                    )),
                );
            }
        }
    }

    fn amd(&mut self, needs: &Needs) {
        let context = self.context;
        let present: BTreeSet<_> = gpu::amd_targets(context).into_iter().collect();
        if present.is_empty() {
            let finding = Finding::new(
                self.without_gpu(),
                Code::NoGpu,
                "this machine has no AMD GPU that the kernel driver lists",
            );
            context
                .report(finding.fix("to use a GPU here, install amdgpu; in a container, pass /dev/kfd and /dev/dri"));
        }
        let Some(binary) = &needs.device_code else { return };
        let mut built = fatbin::amd(binary).unwrap_or_default();
        if built.is_empty() {
            let kernels = files::matching(files::parent(&binary.path), "rocblas/library/*gfx*");
            built.extend(kernels.iter().flat_map(|path| fatbin::gfx_names(&files::name(path)).collect::<Vec<_>>()));
        }
        self.facts.extend(present.iter().map(|name| ("GPU", name.clone())));
        // Built-in graphics beside a supported card is no fault.
        let is_served = present.is_empty() || built.is_empty() || !present.is_disjoint(&built);
        let Some(card) = present.last().filter(|_| !is_served && context.env.raw("HSA_OVERRIDE_GFX_VERSION").is_none())
        else {
            return;
        };
        // gfx1031 is version 10.3.1, and runs the code of another card of its generation.
        let generation = |name: &str| name[3..name.len() - 2].to_owned();
        let relative = built
            .iter()
            .filter(|name| generation(name) == generation(card))
            .min_by_key(|name| name[..name.len() - 1] != card[..card.len() - 1]);
        let fix = match relative {
            Some(name) => {
                let digit = |back: usize| u8::from_str_radix(&name[name.len() - back..][..1], 16).unwrap_or(0);
                context
                    .env
                    .host
                    .set_command("HSA_OVERRIDE_GFX_VERSION", format!("{}.{}.{}", generation(name), digit(2), digit(1)))
            }
            None => "use a torch built for it: HSA_OVERRIDE_GFX_VERSION helps only within one generation".to_owned(),
        };
        let listed: Vec<_> = built.iter().map(String::as_str).collect();
        let fault = Finding::fault(
            Code::GpuUnsupported,
            format!("{} has no code for this GPU ({card})", files::name(&binary.path)),
        );
        context.report(fault.why(format!("it was built for {}", listed.join(" "))).fix(fix));
    }
}
