//! The GPUs of this machine.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::rocm;
use crate::base::{Os, digest, files, private, text};
use crate::context::{Context, Machine};

/// These choose the GPUs of a container or of a cluster's job. `CUDA_VISIBLE_DEVICES` hides none from nvidia-smi.
const ASSIGNMENTS: [&str; 3] = [
    "NVIDIA_VISIBLE_DEVICES",
    "SLURM_JOB_GPUS",
    "SLURM_STEP_GPUS",
];

fn nvidia_smi(context: &Context) -> Option<PathBuf> {
    let in_wsl = context.machine.system_path("/usr/lib/wsl/lib/nvidia-smi");
    context
        .tools
        .on_path("nvidia-smi")
        .into_iter()
        .chain([in_wsl])
        .find(|path| files::is_program(path))
}

/// What `nvidia-smi` printed, or why it printed nothing of use. It prints its own errors on stdout.
pub fn ask_nvidia_smi(context: &Context, args: &[&str]) -> Result<String, String> {
    let program = nvidia_smi(context).ok_or("there is no nvidia-smi")?;
    let output = context
        .tools
        .probe(context.tools.command(program).args(args));
    output
        .map(|output| output.stdout)
        .map_err(|error| format!("nvidia-smi: {error}"))
}

/// Compute capabilities as nvcc numbers them: 86 for 8.6. Fails with nvidia-smi's complaint.
pub fn nvidia_capabilities(context: &Context) -> Result<Vec<u32>, String> {
    let Some(program) = nvidia_smi(context) else {
        return Ok(Vec::new());
    };
    let answer = ask_nvidia_smi(
        context,
        &["--query-gpu=compute_cap", "--format=csv,noheader"],
    );
    context.journal.watch(program);
    watch_gpus(context, "nvidia", &digest::short(&answer));
    Ok(answer
        .map_err(|reason| reason.replace('\n', " "))?
        .lines()
        .filter_map(capability)
        .collect())
}

/// Reruns the script once the GPUs may be others.
///
/// Cargo can watch only files, so an empty file stands for these GPUs. It is kept in memory where the system offers
/// that, and is therefore missing on another machine, in another container and after a restart.
fn watch_gpus(context: &Context, vendor: &str, gpus: &str) {
    if context.machine.out_dir().is_err() {
        return;
    }
    for name in ASSIGNMENTS {
        context.env.raw(name);
    }
    let name = format!("cuda-link-gpus-{}", private::user());
    let places = [
        context.machine.system_path("/dev/shm"),
        std::env::temp_dir(),
    ];
    let markers = places
        .iter()
        .filter(|dir| dir.is_dir())
        .map(|dir| dir.join(&name).join(format!("{vendor}-{gpus}")));
    match markers
        .into_iter()
        .find(|marker| replace_marker(marker, vendor).is_ok())
    {
        Some(marker) => context.journal.watch(marker),
        None => context.journal.rerun_next_build("gpus-unknown"),
    }
}

fn replace_marker(marker: &Path, vendor: &str) -> io::Result<()> {
    let dir = files::parent(marker);
    private::claim(dir)?;
    for other in files::matching(dir, &format!("{vendor}-*"))
        .iter()
        .filter(|other| *other != marker)
    {
        std::fs::remove_file(other)?;
    }
    File::create(marker)?.set_modified(files::long_ago())
}

/// 86 for nvidia-smi's `8.6`.
pub fn capability(text: &str) -> Option<u32> {
    let (major, minor) = text.trim().split_once('.')?;
    let (major, minor) = (
        major.parse::<u8>().ok()?,
        minor.parse::<u8>().ok().filter(|&minor| minor < 10)?,
    );
    Some(u32::from(major) * 10 + u32::from(minor))
}

/// `gfx90a` for version 9.0.10.
pub fn gfx_name(major: u64, minor: u64, stepping: u64) -> String {
    format!("gfx{major}{minor}{stepping:x}")
}

/// Names such as `gfx90a`.
pub fn amd_targets(context: &Context) -> Vec<String> {
    let targets = if context.machine.host.os == Os::Windows {
        amd_targets_from_tool(context)
    } else {
        amd_targets_from_kernel(&context.machine)
    };
    if !targets.is_empty() {
        watch_gpus(context, "amd", &digest::short(&targets));
    }
    targets
}

/// Windows has no list of devices to read, but ROCm has a program that asks the driver.
fn amd_targets_from_tool(context: &Context) -> Vec<String> {
    let Ok(Some(rocm)) = rocm::search(context, false, None) else {
        return Vec::new();
    };
    let places = ["bin", "lib/llvm/bin"].iter().flat_map(|dir| {
        ["offload-arch.exe", "amdgpu-arch.exe"].map(|name| rocm.root.join(dir).join(name))
    });
    let ask = |program: PathBuf| {
        context
            .tools
            .probe(&mut context.tools.command(program))
            .ok()
    };
    let answer = places
        .filter(|path| path.is_file())
        .find_map(ask)
        .map(|output| output.stdout)
        .unwrap_or_default();
    answer
        .split_whitespace()
        .filter(|name| name.starts_with("gfx"))
        .map(String::from)
        .collect()
}

fn amd_targets_from_kernel(machine: &Machine) -> Vec<String> {
    let nodes = machine.system_matches("sys/class/kfd/kfd/topology/nodes/*/properties");
    let target = |properties: String| {
        let line = properties
            .lines()
            .find_map(|line| line.strip_prefix("gfx_target_version"))?;
        let number = *text::numbers(line).first().filter(|&&number| number > 0)?;
        Some(gfx_name(number / 10000, number / 100 % 100, number % 100))
    };
    nodes
        .iter()
        .filter_map(|node| files::read_text(node).ok())
        .filter_map(target)
        .collect()
}
