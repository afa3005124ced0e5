//! The builds of torch that PyTorch publishes, and which of them suits a machine.
//!
//! The tables follow PyTorch's RELEASE.md and build scripts. They leave out a build that serves no
//! further GPU or driver.

use std::ops::RangeInclusive;

use anyhow::{Result, bail};
use cuda_link_compile::arch::{self, Arch, Item, LocalGpus, releases, rules};
use cuda_link_core::base::{Cpu, Os, Target, text};
use cuda_link_core::check::tch;
use semver::Version;

use super::installer::Pythons;

/// A major and a minor version.
type Release = (u64, u64);

pub(super) struct Build {
    cuda: Release,
    /// As in `TORCH_CUDA_ARCH_LIST`.
    architectures: &'static str,
}

const fn build(cuda: Release, architectures: &'static str) -> Build {
    Build {
        cuda,
        architectures,
    }
}

/// The builds of torch from the release `first` until the next row, the oldest first.
struct Row {
    first: Release,
    /// The build that PyPI has for Linux. `None` stands for the CPU's.
    on_pypi: Option<Release>,
    builds: &'static [Build],
}

const fn row(first: Release, on_pypi: Option<Release>, builds: &'static [Build]) -> Row {
    Row {
        first,
        on_pypi,
        builds,
    }
}

const CUDA_11_7: Build = build((11, 7), "37 50 60 70 75 80 86");
const CUDA_11_8: Build = build((11, 8), "37 50 60 70 75 80 86 90");
const TO_HOPPER: &str = "50 60 70 75 80 86 90";
const FROM_VOLTA: &str = "70 75 80 86 90 100 120";
const FROM_TURING: &str = "75 80 86 90 100 120+PTX";
const CUDA_12_6: Build = build((12, 6), TO_HOPPER);
const CUDA_13_0: Build = build((13, 0), FROM_TURING);

#[rustfmt::skip]
const X86_64: &[Row] = &[
    row((1, 13), Some((11, 7)), &[CUDA_11_7]),
    row((2, 0), Some((11, 7)), &[CUDA_11_7, CUDA_11_8]),
    row((2, 1), Some((12, 1)), &[CUDA_11_8, build((12, 1), TO_HOPPER)]),
    row((2, 4), Some((12, 1)), &[CUDA_11_8, build((12, 1), TO_HOPPER), build((12, 4), TO_HOPPER)]),
    row((2, 5), Some((12, 4)), &[CUDA_11_8, build((12, 4), TO_HOPPER)]),
    row((2, 6), Some((12, 4)), &[CUDA_11_8, build((12, 4), TO_HOPPER), CUDA_12_6]),
    row((2, 7), Some((12, 6)), &[CUDA_11_8, CUDA_12_6, build((12, 8), FROM_TURING)]),
    row((2, 8), Some((12, 8)), &[CUDA_12_6, build((12, 8), FROM_VOLTA)]),
    row((2, 9), Some((12, 8)), &[CUDA_12_6, build((12, 8), FROM_VOLTA), CUDA_13_0]),
    row((2, 11), Some((13, 0)), &[CUDA_12_6, build((12, 8), FROM_TURING), CUDA_13_0]),
    row((2, 12), Some((13, 0)), &[CUDA_12_6, CUDA_13_0]),
    row((2, 15), Some((13, 2)), &[build((13, 2), FROM_TURING)]),
];

const ARM_12_6: Build = build((12, 6), "80 90");
const ARM_12_8: Build = build((12, 8), "80 90 100 120");
const WITH_THOR: &str = "80 90 100 110 120+PTX";

#[rustfmt::skip]
const ARM_LINUX: &[Row] = &[
    row((1, 13), None, &[]),
    row((2, 6), None, &[build((12, 6), "90")]),
    row((2, 7), None, &[build((12, 8), "90 100 120")]),
    row((2, 8), None, &[build((12, 9), "80 90 100 120")]),
    row((2, 9), None, &[ARM_12_6, ARM_12_8, build((13, 0), WITH_THOR)]),
    row((2, 11), Some((13, 0)), &[ARM_12_6, ARM_12_8, build((13, 0), WITH_THOR)]),
    row((2, 12), Some((13, 0)), &[ARM_12_6, build((13, 0), WITH_THOR)]),
    row((2, 15), Some((13, 2)), &[build((13, 2), WITH_THOR)]),
];

/// The minor versions of Python 3 that have wheels, from this torch until the next row.
const PYTHONS: [(Release, RangeInclusive<u64>); 6] = [
    ((0, 0), 7..=10),
    ((2, 0), 8..=11),
    ((2, 2), 8..=12),
    ((2, 5), 9..=13),
    ((2, 9), 10..=14),
    ((2, 15), 11..=15),
];
/// The last torch with a wheel for Intel's Macs.
const LAST_FOR_INTEL_MAC: Release = (2, 2);

fn release(version: &Version) -> Release {
    (version.major, version.minor)
}

impl Build {
    pub fn cuda(&self) -> Version {
        let (major, minor) = self.cuda;
        Version::new(major, minor, 0)
    }

    fn runs_on(&self, gpus: &LocalGpus) -> bool {
        let mut archs: Vec<Arch> = Vec::new();
        for item in self.architectures.split(' ') {
            if let Some(Item::Exact(exact)) = arch::parse(item, false) {
                archs.extend(exact);
            }
        }
        let cuda = self.cuda();
        let mut capabilities = gpus.capabilities.iter();
        capabilities.all(|&gpu| rules::runs_packages(gpu, &cuda)) && gpus.run(&archs, &cuda)
    }
}

/// The name on PyTorch's index of the build for `cuda`, such as `cu126`.
pub(super) fn name(cuda: &Version) -> String {
    format!("cu{}{}", cuda.major, cuda.minor)
}

/// Whether the build for `cuda` is known not to run on the newest GPU.
pub(super) fn is_unfit(host: &Target, torch: &Version, cuda: &Version, gpus: &LocalGpus) -> bool {
    let builds = row_for(host, torch).map_or(&[][..], |row| row.builds);
    let named = builds.iter().find(|build| build.cuda == release(cuda));
    named.is_some_and(|build| !build.runs_on(&gpus.newest()))
}

fn row_for(host: &Target, torch: &Version) -> Option<&'static Row> {
    let table = match (host.os, host.cpu) {
        (Os::Linux | Os::Windows, Cpu::X86_64) => X86_64,
        (Os::Linux, Cpu::Aarch64) => ARM_LINUX,
        _ => return None,
    };
    table.iter().rfind(|row| row.first <= release(torch))
}

/// The CUDA build that is installed where nothing speaks for another: PyPI's, or on Windows, where
/// PyPI has only the CPU's, the newest.
pub(super) fn default_build(host: &Target, torch: &Version) -> Option<&'static Build> {
    let row = row_for(host, torch)?;
    if host.os == Os::Windows {
        return row.builds.last();
    }
    row.builds
        .iter()
        .find(|build| Some(build.cuda) == row.on_pypi)
}

/// Whether the default is known to be a build for the CPU.
pub(super) fn is_cpu_by_default(host: &Target, torch: &Version) -> bool {
    host.os == Os::Apple || row_for(host, torch).is_some_and(|row| row.on_pypi.is_none())
}

pub(super) fn pythons(torch: &Version) -> Pythons {
    let row = PYTHONS.iter().rfind(|(first, _)| *first <= release(torch));
    let (_, minors) = row.unwrap_or(&PYTHONS[0]);
    Pythons {
        oldest: *minors.start(),
        newest: Some(*minors.end()),
    }
}

/// Fails if this torch has no wheel at all for the processor.
pub(super) fn require_wheel(host: &Target, torch: &Version) -> Result<()> {
    match (host.os, host.cpu) {
        (Os::Apple, Cpu::X86_64) if release(torch) > LAST_FOR_INTEL_MAC => {
            bail!(
                "torch {torch} has no wheel for Intel's Macs: depend on tch 0.15, whose torch is the last that has"
            )
        }
        (_, Cpu::X86_64 | Cpu::Aarch64) => Ok(()),
        _ => bail!(
            "torch has no wheel for {}: build libtorch, and set LIBTORCH to it",
            host.triple
        ),
    }
}

/// The default build if it runs on the GPUs, and otherwise the newest that does.
fn fitting(
    host: &Target,
    torch: &Version,
    gpus: &LocalGpus,
    min_cuda: u64,
) -> Option<&'static Build> {
    let others = row_for(host, torch)?.builds.iter().rev();
    let all = Vec::from_iter(default_build(host, torch).into_iter().chain(others));
    let find = |gpus: &LocalGpus, min_cuda| {
        all.iter()
            .copied()
            .find(|build| build.cuda().major >= min_cuda && build.runs_on(gpus))
    };
    find(gpus, min_cuda)
        .or_else(|| find(gpus, 0))
        .or_else(|| find(&gpus.newest(), 0))
}

/// The newest tch whose torch has a build for this machine.
pub(super) fn newest_tch(host: &Target, gpus: &LocalGpus) -> Option<&'static Version> {
    let mut releases = tch::RELEASES.iter();
    let (tch, _) = releases.rfind(|(_, torch)| fitting(host, torch, gpus, 0).is_some())?;
    Some(tch)
}

/// Chooses the build for the GPUs, if possible one for `min_cuda` or a later major version. Returns
/// `None` if there is no GPU or no table to go by, and fails if no build runs.
pub(super) fn choose(
    host: &Target,
    torch: &Version,
    gpus: &LocalGpus,
    min_cuda: u64,
) -> Result<Option<&'static Build>> {
    let Some(row) = row_for(host, torch).filter(|_| !gpus.capabilities.is_empty()) else {
        return Ok(None);
    };
    if let Some(build) = fitting(host, torch, gpus, min_cuda) {
        return Ok(Some(build));
    }
    let mut ways = Vec::new();
    let with_any_driver = LocalGpus {
        max_cuda: None,
        ..gpus.newest()
    };
    if gpus.has_jetson() {
        ways.push(
            "install NVIDIA's torch for Jetson, activate its environment, and leave --install out"
                .to_owned(),
        );
    } else if let Some(build) = row
        .builds
        .iter()
        .find(|build| build.runs_on(&with_any_driver))
    {
        ways.push(format!(
            "install {}",
            releases::driver_for(&Version::new(build.cuda().major, 0, 0))
        ));
    }
    if let Some(tch) = newest_tch(host, gpus) {
        ways.push(format!(
            "depend on tch {}, whose torch has a build for it, and run this again",
            text::release(tch)
        ));
    }
    ways.push("add --cpu, or --cuda VERSION for another machine".to_owned());
    bail!(
        "no build of torch {torch} runs on this machine, which has {}. Nothing was downloaded.\n  fix: {}",
        gpus.summary(),
        ways.join("\n       or ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const X86: &str = "x86_64-unknown-linux-gnu";
    const ARM: &str = "aarch64-unknown-linux-gnu";
    const WINDOWS: &str = "x86_64-pc-windows-msvc";

    fn chosen(triple: &str, torch_minor: u64, capabilities: &[u32], driver: u64) -> Result<String> {
        let gpus = LocalGpus {
            capabilities: capabilities.to_vec(),
            max_cuda: releases::cuda_of_branch(driver),
        };
        let build = choose(
            &Target::parse(triple),
            &Version::new(2, torch_minor, 0),
            &gpus,
            0,
        )?;
        Ok(build.map(|build| name(&build.cuda())).unwrap_or_default())
    }

    #[test]
    fn the_default_build_is_kept_where_it_runs() {
        for (triple, torch, gpus, driver, expected) in [
            (X86, 11, &[90][..], 580, "cu130"),
            (X86, 11, &[90], 550, "cu128"),
            (X86, 11, &[70], 580, "cu126"),
            (X86, 9, &[70], 580, "cu128"),
            (X86, 9, &[61, 86], 580, "cu126"),
            (X86, 9, &[61, 120], 580, "cu128"),
            (X86, 7, &[120], 570, "cu128"),
            (X86, 4, &[86], 470, "cu118"),
            (WINDOWS, 9, &[89], 580, "cu130"),
            (WINDOWS, 9, &[89], 560, "cu128"),
            (ARM, 10, &[90], 580, "cu130"),
            (ARM, 15, &[87], 595, "cu132"),
            (X86, 15, &[], 550, ""),
        ] {
            assert_eq!(
                chosen(triple, torch, gpus, driver).unwrap(),
                expected,
                "{triple} 2.{torch} {gpus:?} {driver}"
            );
        }
    }

    #[test]
    fn a_refusal_names_the_ways_out() {
        for (triple, torch, gpu, driver, way) in [
            (X86, 15, 70, 550, "depend on tch 0.26"),
            (X86, 15, 90, 550, "install driver 580 or later"),
            (X86, 4, 120, 580, "depend on tch 0.27"),
            (ARM, 4, 90, 550, "depend on tch 0.26"),
            (ARM, 10, 87, 540, "torch for Jetson"),
            (ARM, 11, 87, 595, "depend on tch 0.27"),
        ] {
            let refusal = chosen(triple, torch, &[gpu], driver)
                .unwrap_err()
                .to_string();
            assert!(refusal.contains(way), "{refusal}");
        }
    }

    #[test]
    fn windows_gets_a_cuda_build_by_default() {
        let build = default_build(&Target::parse(WINDOWS), &Version::new(2, 15, 0));
        assert_eq!(name(&build.unwrap().cuda()), "cu132");
    }
}
