//! Lists the NVIDIA GPUs, and works out which of them `CUDA_VISIBLE_DEVICES` lets a program see.

use std::collections::BTreeSet;

use cuda_link_core::context::Context;
use cuda_link_core::discover::gpu;
use itertools::Itertools;

pub(super) struct Gpu {
    capability: u32,
    uuid: String,
}

/// Returns the GPUs in the order of the PCI bus, or the reason why nvidia-smi did not list them.
pub(super) fn installed(context: &Context) -> Result<Vec<Gpu>, String> {
    let query = ["--query-gpu=compute_cap,uuid", "--format=csv,noheader"];
    let output = match gpu::ask_nvidia_smi(context, &query) {
        Err(reason) if reason.contains("No devices were found") => return Ok(Vec::new()),
        other => other?,
    };
    let mut gpus = Vec::new();
    for line in output.lines().filter(|line| !line.trim().is_empty()) {
        let (capability, uuid) = line.split_once(',').unwrap_or((line, ""));
        gpus.push(Gpu {
            capability: gpu::capability(capability).ok_or(format!("nvidia-smi says {line:?}"))?,
            uuid: uuid.trim().to_owned(),
        });
    }
    Ok(gpus)
}

pub(super) struct Visible {
    pub capabilities: BTreeSet<u32>,
    /// If false, only some of these GPUs are visible, and it is not known which.
    pub is_certain: bool,
}

pub(super) fn visible(context: &Context, gpus: &[Gpu]) -> Visible {
    let mut visible = Visible {
        capabilities: gpus.iter().map(|gpu| gpu.capability).collect(),
        is_certain: true,
    };
    let Some(list) = context.env.raw("CUDA_VISIBLE_DEVICES") else {
        return visible;
    };
    let list = list.to_string_lossy();
    let mut mig_listing = String::new();
    if list.contains("MIG-") {
        mig_listing = gpu::ask_nvidia_smi(context, &["-L"]).unwrap_or_default();
    }
    let selected = select(&list, gpus, &mig_listing);

    // By default CUDA numbers the GPUs from the fastest, and nvidia-smi along the bus.
    let is_bus_order = context.env.raw("CUDA_DEVICE_ORDER") == Some("PCI_BUS_ID".as_ref());
    let mut entries = list.split(',').take(selected.len());
    let has_number = entries.any(|entry| entry.trim().starts_with(|c: char| c.is_ascii_digit()));
    if has_number && !is_bus_order && selected.len() < gpus.len() {
        visible.is_certain = false;
    } else {
        let selected = selected.iter().map(|&index| gpus[index].capability);
        visible.capabilities = selected.collect();
    }
    visible
}

/// Returns the GPU's index for each entry of the list. As in CUDA, the list ends at the first entry
/// that names no GPU, and a repeated GPU leaves none visible.
fn select(list: &str, gpus: &[Gpu], mig_listing: &str) -> Vec<usize> {
    let mut selected = Vec::new();
    for entry in list.split(',').map(str::trim) {
        let Some(index) = index_of(entry, gpus, mig_listing) else {
            break;
        };
        if !entry.starts_with("MIG-") && selected.contains(&index) {
            return Vec::new();
        }
        selected.push(index);
    }
    selected
}

/// `mig_listing` is the output of `nvidia-smi -L`, which has each MIG instance below its GPU.
fn index_of(entry: &str, gpus: &[Gpu], mig_listing: &str) -> Option<usize> {
    let uuid = if entry.starts_with("MIG-GPU-") {
        // The older form of an instance's name is MIG-GPU-UUID/1/0.
        entry.strip_prefix("MIG-")?.split('/').next()?
    } else if entry.starts_with("MIG-") {
        let (above, _) = mig_listing.split_once(entry)?;
        above[above.rfind("GPU-")?..].split(')').next()?
    } else if entry.starts_with("GPU-") {
        entry
    } else {
        let digits = entry.split(|c: char| !c.is_ascii_digit()).next()?;
        return digits.parse().ok().filter(|&index| index < gpus.len());
    };
    // A UUID may be shortened, as long as it matches only one GPU.
    let matching = gpus.iter().positions(|gpu| gpu.uuid.starts_with(uuid));
    matching.exactly_one().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_is_read_as_cuda_reads_it() {
        let gpus = ["GPU-aa11", "GPU-aa22"].map(|uuid| Gpu {
            capability: 90,
            uuid: uuid.to_owned(),
        });
        let listing = "GPU 0: (UUID: GPU-aa11)\nGPU 1: (UUID: GPU-aa22)\n  MIG: (UUID: MIG-cc)";
        for (list, expected) in [
            ("1, 0", &[1, 0][..]),
            ("1,7,0", &[1]),
            ("0,GPU-aa1", &[]),
            ("GPU-aa", &[]),
            ("MIG-cc,MIG-GPU-aa22/1/0", &[1, 1]),
        ] {
            assert_eq!(select(list, &gpus, listing), expected, "{list}");
        }
    }
}
