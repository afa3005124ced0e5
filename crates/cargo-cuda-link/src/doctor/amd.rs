//! Checks this machine's AMD GPUs against the architectures that binaries were built for.
//!
//! An architecture's name, such as `gfx1031`, has the major version and then one hex digit each
//! for the minor version and the stepping.

use std::collections::BTreeSet;

use cuda_link_core::base::{Code, Finding, Os, files, text};
use cuda_link_core::binary::{Binary, fatbin};
use cuda_link_core::discover::gpu;
use itertools::Itertools;

use super::examination::Examination;

/// Makes ROCm treat every GPU as this version.
const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";
const VISIBILITY_VARIABLES: [&str; 3] = [
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
];

pub(super) fn check(exam: &mut Examination<'_>, binaries: &[Binary]) {
    let env = &exam.context.env;
    let mut gpus = BTreeSet::from_iter(gpu::amd_targets(exam.context));
    if gpus.is_empty() {
        return report_no_gpu(exam);
    }
    for name in &gpus {
        exam.fact("GPU", name);
    }
    for name in VISIBILITY_VARIABLES {
        if let Some(list) = env.raw(name)
            && (list != "0" || gpus.len() > 1)
        {
            let what = format!("which of AMD's GPUs {name} leaves was not checked");
            exam.unchecked(what, format!("unset {name}"));
        }
    }
    let value = env.raw(OVERRIDE).and_then(|value| value.to_str());
    if let Some(version) = value.and_then(text::version) {
        gpus = [gpu::gfx_name(version.major, version.minor, version.patch)].into();
    }
    for binary in binaries {
        check_binary(exam, binary, &gpus);
    }
}

fn report_no_gpu(exam: &mut Examination<'_>) {
    if exam.context.machine.host.os == Os::Windows {
        let what = "AMD's GPUs were not checked: ROCm's offload-arch listed none";
        return exam.unchecked(what, "set ROCM_PATH to AMD's HIP SDK");
    }
    let what = "this machine has no AMD GPU that the kernel driver lists";
    let fix = "to use a GPU here, install amdgpu; in a container, pass /dev/kfd and /dev/dri";
    exam.report(Finding::new(exam.note_or_fault(), Code::NoGpu, what).fix(fix));
}

fn check_binary(exam: &mut Examination<'_>, binary: &Binary, gpus: &BTreeSet<String>) {
    let name = files::name(&binary.path);
    let built_for = architectures(binary);
    if built_for.is_empty() {
        let what = format!("{name} does not show which GPUs it was built for");
        return exam.unchecked(what, "");
    }
    // One supported GPU is enough: another may be the CPU's built-in graphics.
    if !gpus.is_disjoint(&built_for) {
        return;
    }
    let Some(gpu) = gpus.last() else { return };
    let fix = match override_version(gpu, &built_for) {
        Some(version) => exam.context.machine.host.set_command(OVERRIDE, version),
        None => format!("use a torch built for it: {OVERRIDE} helps only within one generation"),
    };
    let what = format!("{name} has no code for this GPU ({gpu})");
    let why = format!("it was built for {}", built_for.iter().join(" "));
    exam.report(Finding::fault(Code::GpuUnsupported, what).why(why).fix(fix));
}

/// Returns the binary's architectures, or if it shows none, those of the rocBLAS beside it.
fn architectures(binary: &Binary) -> BTreeSet<String> {
    let mut names = fatbin::amd(binary).unwrap_or_default();
    if names.is_empty() {
        for path in files::matching(files::parent(&binary.path), "rocblas/library/*gfx*") {
            names.extend(fatbin::gfx_names(&files::name(&path)));
        }
    }
    names
}

/// Returns the version for `gpu` to pose as: that of an architecture with the same major version,
/// and if possible the same minor version.
fn override_version(gpu: &str, built_for: &BTreeSet<String>) -> Option<String> {
    let [major, minor, _] = parse_name(gpu)?;
    let versions = built_for.iter().filter_map(|name| parse_name(name));
    let closest = versions
        .filter(|version| version[0] == major)
        .min_by_key(|version| version[1] != minor)?;
    Some(closest.iter().join("."))
}

/// Returns `[10, 3, 1]` for `gfx1031`.
fn parse_name(name: &str) -> Option<[u32; 3]> {
    let mut digits = name.strip_prefix("gfx")?.chars();
    let stepping = digits.next_back()?.to_digit(16)?;
    let minor = digits.next_back()?.to_digit(16)?;
    Some([digits.as_str().parse().ok()?, minor, stepping])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_poses_as_the_closest_one_of_its_generation() {
        let built_for = ["gfx90a", "gfx1010", "gfx1030"].map(String::from).into();
        let version = |gpu| override_version(gpu, &built_for);
        assert_eq!(version("gfx1031").unwrap(), "10.3.0");
        assert_eq!(version("gfx90c").unwrap(), "9.0.10");
        assert_eq!(version("gfx1100"), None);
    }
}
