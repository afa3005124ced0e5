//! Lists the architectures of this machine's NVIDIA and AMD GPUs.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::rocm;
use crate::base::{Os, digest, files, private, text};
use crate::context::{Context, Machine};

/// The variables that assign GPUs to a container or a cluster job. `CUDA_VISIBLE_DEVICES` is not
/// among them, since nvidia-smi ignores it.
const ASSIGNMENTS: [&str; 3] = [
    "NVIDIA_VISIBLE_DEVICES",
    "SLURM_JOB_GPUS",
    "SLURM_STEP_GPUS",
];

/// Where Google's Kubernetes Engine mounts the driver, with `bin` and `lib64`.
pub const MOUNTED_DRIVER: &str = "/usr/local/nvidia";

/// The labels in nvidia-smi's summary. From driver 610 on, it uses the second of each pair.
pub const DRIVER_LABELS: [&str; 2] = ["Driver Version:", "KMD Version:"];
pub const CUDA_LABELS: [&str; 2] = ["CUDA Version:", "CUDA UMD Version:"];

fn nvidia_smi(context: &Context) -> Option<PathBuf> {
    let mut paths = context.tools.on_path("nvidia-smi");
    paths.push(context.machine.system_path("/usr/lib/wsl/lib/nvidia-smi"));
    paths.push(
        context
            .machine
            .system_path(MOUNTED_DRIVER)
            .join("bin/nvidia-smi"),
    );
    paths.into_iter().find(|path| files::is_program(path))
}

/// Returns what `nvidia-smi` printed, or else why it failed.
pub fn ask_nvidia_smi(context: &Context, args: &[&str]) -> Result<String, String> {
    let program = nvidia_smi(context).ok_or("there is no nvidia-smi")?;
    let mut command = context.tools.command(program);
    match context.tools.probe(command.args(args)) {
        Ok(output) => Ok(output.stdout),
        Err(error) => Err(format!("nvidia-smi: {error}")),
    }
}

/// Returns the version that follows one of the `labels` in nvidia-smi's summary.
pub fn labelled_version(nvidia_smi: &Result<String, String>, labels: [&str; 2]) -> Option<String> {
    let summary = nvidia_smi.as_ref().ok()?;
    labels
        .iter()
        .filter_map(|label| summary.split_once(label)?.1.split_whitespace().next())
        .find(|value| text::version(value).is_some())
        .map(String::from)
}

/// Returns `580.65.06` for a link to `libcuda.so.580.65.06`, and `None` for a plain `libcuda.so.1`.
pub fn version_in_name(path: &Path) -> Option<String> {
    let name = files::name(&files::real(path));
    let (_, version) = name.split_once(".so.")?;
    (text::version(version)?.major > 100).then(|| version.to_owned())
}

/// Returns the GPUs' compute capabilities as nvcc numbers them: 86 for 8.6. Returns none if there
/// is no nvidia-smi, and its error message if it fails.
pub fn nvidia_capabilities(context: &Context) -> Result<Vec<u32>, String> {
    let Some(program) = nvidia_smi(context) else {
        return Ok(Vec::new());
    };
    let query = ["--query-gpu=compute_cap", "--format=csv,noheader"];
    let answer = ask_nvidia_smi(context, &query);
    context.journal.watch(program);
    watch_gpus(context, "nvidia", &digest::short(&answer));
    let answer = answer.map_err(|reason| reason.replace('\n', " "))?;
    Ok(answer.lines().filter_map(capability).collect())
}

/// Makes cargo rerun the script when the GPUs may have changed. `gpus` is a digest of them.
///
/// Cargo can watch only files, so an empty marker file stands for these GPUs. It goes in `/dev/shm`
/// if possible, and is therefore missing on another machine, in another container and after a
/// reboot.
fn watch_gpus(context: &Context, vendor: &str, gpus: &str) {
    if context.machine.out_dir().is_err() {
        return;
    }
    for name in ASSIGNMENTS {
        context.env.track(name);
    }
    let name = format!("cuda-link-gpus-{}", private::user());
    let in_memory = context.machine.system_path("/dev/shm");
    for dir in [in_memory, std::env::temp_dir()] {
        let marker = dir.join(&name).join(format!("{vendor}-{gpus}"));
        if dir.is_dir() && replace_marker(&marker, vendor).is_ok() {
            context.journal.watch(marker);
            return;
        }
    }
    context.journal.rerun_next_build("gpus-unknown");
}

/// Creates `marker`, and removes the vendor's other markers so that builds which watch them rerun.
fn replace_marker(marker: &Path, vendor: &str) -> io::Result<()> {
    let dir = files::parent(marker);
    private::ensure_dir(dir)?;
    for other in files::matching(dir, &format!("{vendor}-*")) {
        if other != marker {
            std::fs::remove_file(other)?;
        }
    }
    File::create(marker)?.set_modified(files::long_ago())
}

/// Parses nvidia-smi's `8.6` as 86.
pub fn capability(text: &str) -> Option<u32> {
    let (major, minor) = text.trim().split_once('.')?;
    let (major, minor) = (major.parse::<u8>().ok()?, minor.parse::<u8>().ok()?);
    (minor < 10).then(|| u32::from(major) * 10 + u32::from(minor))
}

/// Returns `gfx90a` for version 9.0.10.
pub fn gfx_name(major: u64, minor: u64, stepping: u64) -> String {
    format!("gfx{major}{minor}{stepping:x}")
}

/// Returns the architectures of the AMD GPUs, such as `gfx90a`.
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
    for dir in ["bin", "lib/llvm/bin"] {
        for name in ["offload-arch.exe", "amdgpu-arch.exe"] {
            let program = rocm.root.join(dir).join(name);
            if program.is_file()
                && let Ok(output) = context.tools.probe(&mut context.tools.command(program))
            {
                let words = output.stdout.split_whitespace().map(String::from);
                return words.filter(|word| word.starts_with("gfx")).collect();
            }
        }
    }
    Vec::new()
}

fn amd_targets_from_kernel(machine: &Machine) -> Vec<String> {
    let target = |node: &PathBuf| {
        let properties = files::read_text(node).ok()?;
        let mut lines = properties.lines();
        let value = lines.find_map(|line| line.strip_prefix("gfx_target_version"))?;
        // A CPU's node has version 0.
        let number = *text::numbers(value).first()?;
        (number > 0).then(|| gfx_name(number / 10000, number / 100 % 100, number % 100))
    };
    let nodes = machine.system_matches("sys/class/kfd/kfd/topology/nodes/*/properties");
    nodes.iter().filter_map(target).collect()
}
