//! The GPUs of this machine. A probe that fails, hangs or answers nonsense finds none.

use std::path::PathBuf;
use std::time::Duration;

use super::rocm;
use crate::base::{Os, files, process, text};
use crate::context::{Context, Machine};

const SMI_TIMEOUT: Duration = Duration::from_secs(5);

/// What `nvidia-smi` printed, or why it printed nothing of use. It prints its own errors on stdout.
pub(crate) fn ask_nvidia_smi(context: &Context, args: &[&str]) -> Result<String, String> {
    let in_wsl = Some(context.machine.system_path("/usr/lib/wsl/lib/nvidia-smi")).filter(|own| files::is_program(own));
    let program = context.tools.on_path("nvidia-smi").into_iter().next().or(in_wsl).ok_or("there is no nvidia-smi")?;
    let output = process::run_ok(context.tools.command(program).args(args), context.tools.timeout(SMI_TIMEOUT));
    output.map(|output| output.stdout).map_err(|error| format!("nvidia-smi: {error}"))
}

/// Compute capabilities as nvcc numbers them: 86 for 8.6.
pub(crate) fn nvidia_capabilities(context: &Context) -> Vec<u32> {
    let answer = ask_nvidia_smi(context, &["--query-gpu=compute_cap", "--format=csv,noheader"]);
    let answer = answer.inspect_err(|reason| context.journal.note(format!("gpu: none found: {reason}")));
    answer.unwrap_or_default().lines().filter_map(capability).collect()
}

/// 86 for nvidia-smi's `8.6`.
pub(crate) fn capability(text: &str) -> Option<u32> {
    let (major, minor) = text.trim().split_once('.')?;
    let (major, minor) = (major.parse::<u8>().ok()?, minor.parse::<u8>().ok().filter(|&minor| minor < 10)?);
    Some(u32::from(major) * 10 + u32::from(minor))
}

/// `gfx90a` for version 9.0.10.
pub(crate) fn gfx_name(major: u64, minor: u64, stepping: u64) -> String {
    format!("gfx{major}{minor}{stepping:x}")
}

/// Names such as `gfx90a`.
pub(crate) fn amd_targets(context: &Context) -> Vec<String> {
    if context.machine.host.os == Os::Windows {
        amd_targets_from_tool(context)
    } else {
        amd_targets_from_kernel(&context.machine)
    }
}

/// Windows has no list of devices to read, but ROCm has a program that asks the driver.
fn amd_targets_from_tool(context: &Context) -> Vec<String> {
    let Ok(Some(rocm)) = rocm::search(context, false, None) else { return Vec::new() };
    let places = ["bin", "lib/llvm/bin"]
        .iter()
        .flat_map(|dir| ["offload-arch.exe", "amdgpu-arch.exe"].map(|name| rocm.root.join(dir).join(name)));
    let ask = |program: PathBuf| {
        process::run_ok(&mut context.tools.command(program), context.tools.timeout(SMI_TIMEOUT)).ok()
    };
    let answer = places.filter(|path| path.is_file()).find_map(ask).map(|output| output.stdout).unwrap_or_default();
    answer.split_whitespace().filter(|name| name.starts_with("gfx")).map(String::from).collect()
}

fn amd_targets_from_kernel(machine: &Machine) -> Vec<String> {
    let nodes = machine.system_matches("sys/class/kfd/kfd/topology/nodes/*/properties");
    let target = |properties: String| {
        let line = properties.lines().find_map(|line| line.strip_prefix("gfx_target_version"))?;
        let number = *text::numbers(line).first().filter(|&&number| number > 0)?;
        Some(gfx_name(number / 10000, number / 100 % 100, number % 100))
    };
    nodes.iter().filter_map(|node| files::read_text(node).ok()).filter_map(target).collect()
}
