//! This machine's NVIDIA GPUs and their driver, for choosing what to compile or install.

use std::env::split_paths;

use cuda_link_core::base::{Code, Finding, Result, Target, text};
use cuda_link_core::context::Context;
use cuda_link_core::discover::gpu;
use cuda_link_core::loader::System;
use semver::Version;

use super::releases;
use super::rules::{self, Fit, Jit};
use super::spelling::{Arch, dotted};

const DRIVER: &str = "libcuda.so.1";
/// The toolkit for an unknown driver. Of the releases whose nvcc pip has, it asks the least of one.
pub const DEFAULT_TOOLKIT: Version = Version::new(13, 0, 0);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LocalGpus {
    /// From the lowest. 86 stands for 8.6.
    pub capabilities: Vec<u32>,
    /// The newest CUDA that the driver supports, if that is known.
    pub max_cuda: Option<Version>,
}

impl LocalGpus {
    /// Returns nvidia-smi's message if it fails. A build for another target has no GPUs.
    pub fn ask(context: &Context) -> Result<LocalGpus, String> {
        if !context.machine.is_native() {
            return Ok(LocalGpus::default());
        }
        let mut capabilities = gpu::nvidia_capabilities(context)?;
        capabilities.sort();
        capabilities.dedup();
        let max_cuda = if capabilities.is_empty() {
            None
        } else {
            max_cuda(context)
        };
        Ok(LocalGpus {
            capabilities,
            max_cuda,
        })
    }

    pub(super) fn jit(&self) -> Jit {
        Jit {
            max_cuda: self.max_cuda.clone(),
            ..Jit::default()
        }
    }

    /// The same machine with only this GPU.
    pub fn only(&self, gpu: u32) -> LocalGpus {
        LocalGpus {
            capabilities: vec![gpu],
            max_cuda: self.max_cuda.clone(),
        }
    }

    /// The same machine with only its newest GPU. An older one is often just for the display.
    pub fn newest(&self) -> LocalGpus {
        match self.capabilities.last() {
            Some(&gpu) => self.only(gpu),
            None => self.clone(),
        }
    }

    pub fn has_jetson(&self) -> bool {
        self.capabilities.iter().any(|&gpu| rules::is_tegra(gpu))
    }

    /// Whether every GPU runs what this CUDA release makes for `archs`.
    pub fn run(&self, archs: &[Arch], cuda: &Version) -> bool {
        self.misfit(archs, cuda).is_none()
    }

    /// Like [`LocalGpus::run`], but fails. `variable` would name the GPU of another machine.
    pub fn require_run(
        &self,
        archs: &[Arch],
        cuda: &Version,
        host: &Target,
        variable: &str,
    ) -> Result<()> {
        let Some(mut fault) = self.misfit(archs, cuda) else {
            return Ok(());
        };
        let mut ways = Vec::new();
        if !fault.fix.is_empty() {
            ways.push(fault.fix.clone());
        }
        if let Some(toolkit) = self.best_toolkit(None)
            && text::release(&toolkit) != text::release(cuda)
        {
            let release = text::release(&toolkit);
            ways.push(format!("use CUDA {release}, which `cargo cuda-link init --install --cuda {release}` installs"));
        }
        ways.push(format!(
            "to build for another machine, name its GPU, as in: {}",
            host.set_command(variable, "86")
        ));
        fault.fix = ways.join("\nor ");
        Err(fault)
    }

    fn misfit(&self, archs: &[Arch], cuda: &Version) -> Option<Finding> {
        let release = text::release(cuda);
        let driver_fault = |needed: &Version, problem: &str| {
            let supported = self
                .max_cuda
                .as_ref()
                .map(text::release)
                .unwrap_or_default();
            let what = format!(
                "this machine's driver supports CUDA {supported}, and {problem} of CUDA {release}"
            );
            Finding::fault(Code::DriverTooOld, what)
                .fix(format!("install {}", releases::driver_for(needed)))
        };
        let images = Vec::from_iter(archs.iter().map(|arch| rules::image(arch, cuda)));
        let worst = self
            .capabilities
            .iter()
            .map(|&gpu| (rules::fit(&images, gpu, &self.jit()), gpu))
            .max()?;
        let is_runtime_too_new = self
            .max_cuda
            .as_ref()
            .is_some_and(|max| !rules::runtime_fits(cuda, max));
        match worst {
            (Fit::NoCode, gpu) => {
                let names = Vec::from_iter(archs.iter().map(Arch::name)).join(" ");
                let what = format!(
                    "this machine's GPU ({}) cannot run these kernels",
                    dotted(gpu)
                );
                Some(
                    Finding::fault(Code::GpuUnsupported, what)
                        .why(format!("CUDA {release} would compile them for {names}")),
                )
            }
            _ if is_runtime_too_new => Some(driver_fault(
                &Version::new(cuda.major, 0, 0),
                "runs no program",
            )),
            (Fit::NeedsDriverFor(needed), _) => Some(driver_fault(&needed, "cannot load the PTX")),
            (Fit::Runs, _) => None,
        }
    }

    /// The newest toolkit that compiles for every GPU, and whose PTX the driver loads. Only those
    /// from CUDA 12 on can be installed as packages.
    pub fn best_toolkit(&self, major: Option<u64>) -> Option<Version> {
        let newest = self.max_cuda.clone().unwrap_or(DEFAULT_TOOLKIT);
        releases::toolkits().rfind(|cuda| {
            let serves = |&gpu: &u32| {
                gpu >= releases::oldest_gpu(cuda.major) && rules::runs_packages(gpu, cuda)
            };
            cuda.major >= 12
                && major.is_none_or(|major| major == cuda.major)
                && *cuda <= newest
                && self.capabilities.iter().all(serves)
        })
    }

    /// Such as `a GPU of compute capability 7.0, and a driver for CUDA 12.4`.
    pub fn summary(&self) -> String {
        let names = Vec::from_iter(self.capabilities.iter().map(|&gpu| dotted(gpu))).join(" and ");
        let driver = self
            .max_cuda
            .as_ref()
            .map(|cuda| format!(", and a driver for CUDA {}", text::release(cuda)));
        format!(
            "a GPU of compute capability {names}{}",
            driver.unwrap_or_default()
        )
    }
}

/// nvidia-smi speaks for the machine's driver. A container may bring a newer library, which NVIDIA
/// calls a compat driver.
fn max_cuda(context: &Context) -> Option<Version> {
    let Context { env, machine, .. } = context;
    let summary = gpu::ask_nvidia_smi(context, &[]);
    let of_machine = text::version(&gpu::labelled_version(&summary, gpu::CUDA_LABELS)?);
    // Cargo changes this variable for a build script, so it cannot be watched.
    let dirs = split_paths(env.untracked("LD_LIBRARY_PATH").unwrap_or_default());
    let mut copies = Vec::from_iter(dirs.map(|dir| dir.join(DRIVER)));
    copies.extend(System::new(machine, &machine.target).candidates(DRIVER));
    let loaded = copies
        .iter()
        .find_map(|copy| text::version(&gpu::version_in_name(copy)?));
    of_machine.max(loaded.and_then(|version| releases::cuda_of_branch(version.major)))
}
