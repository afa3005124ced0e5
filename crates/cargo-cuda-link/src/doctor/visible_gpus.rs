//! The NVIDIA GPUs that `CUDA_VISIBLE_DEVICES` leaves to a program.

use std::collections::BTreeSet;

use cuda_link_core::context::Context;
use cuda_link_core::discover::gpu;

pub(super) struct Gpu {
    capability: u32,
    uuid: String,
}

/// In the order of the PCI bus. Fails with the reason why nvidia-smi did not tell.
pub(super) fn installed(context: &Context) -> Result<Vec<Gpu>, String> {
    let answer = match gpu::ask_nvidia_smi(
        context,
        &["--query-gpu=compute_cap,uuid", "--format=csv,noheader"],
    ) {
        Err(reason) if reason.contains("No devices were found") => return Ok(Vec::new()),
        other => other?,
    };
    let read = |line: &str| {
        let (capability, uuid) = line.split_once(',').unwrap_or((line, ""));
        let capability =
            gpu::capability(capability).ok_or_else(|| format!("nvidia-smi says {line:?}"))?;
        Ok(Gpu {
            capability,
            uuid: uuid.trim().to_owned(),
        })
    };
    answer
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(read)
        .collect()
}

pub(super) struct Visible {
    pub capabilities: BTreeSet<u32>,
    /// Else it is only some of them, depending on which GPU the driver takes for the fastest.
    pub is_certain: bool,
}

pub(super) fn visible(context: &Context, gpus: &[Gpu]) -> Visible {
    let all = BTreeSet::from_iter(gpus.iter().map(|gpu| gpu.capability));
    let Some(list) = context
        .env
        .raw("CUDA_VISIBLE_DEVICES")
        .map(|list| list.to_string_lossy())
    else {
        return Visible {
            capabilities: all,
            is_certain: true,
        };
    };
    let instances = list
        .contains("MIG-")
        .then(|| gpu::ask_nvidia_smi(context, &["-L"]).ok())
        .flatten()
        .unwrap_or_default();
    let selected = select(&list, gpus, &instances);
    // By default CUDA counts from the fastest GPU, and nvidia-smi along the bus.
    let counts_along_bus = context
        .env
        .raw("CUDA_DEVICE_ORDER")
        .is_some_and(|order| order == "PCI_BUS_ID");
    let has_index = selected
        .iter()
        .any(|(entry, _)| entry.starts_with(|c: char| c.is_ascii_digit()));
    if has_index && !counts_along_bus && selected.len() < gpus.len() {
        return Visible {
            capabilities: all,
            is_certain: false,
        };
    }
    Visible {
        capabilities: selected
            .iter()
            .map(|(_, index)| gpus[*index].capability)
            .collect(),
        is_certain: true,
    }
}

/// Each entry with its GPU's position. The list ends at the first that names none, and a repeat makes CUDA fail.
fn select<'a>(list: &'a str, gpus: &[Gpu], instances: &str) -> Vec<(&'a str, usize)> {
    let mut selected: Vec<(&str, usize)> = Vec::new();
    for entry in list.split(',').map(str::trim) {
        let Some(index) = position(entry, gpus, instances) else {
            break;
        };
        if !entry.starts_with("MIG-") && selected.iter().any(|(_, earlier)| *earlier == index) {
            return Vec::new();
        }
        selected.push((entry, index));
    }
    selected
}

fn position(entry: &str, gpus: &[Gpu], instances: &str) -> Option<usize> {
    // A UUID may be cut short for as long as it fits only one GPU.
    let by_uuid = |start: &str| {
        let mut fitting = (0..gpus.len()).filter(|&index| gpus[index].uuid.starts_with(start));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    if let Some(older_form) = entry
        .strip_prefix("MIG-")
        .filter(|rest| rest.starts_with("GPU-"))
    {
        by_uuid(older_form.split('/').next()?)
    } else if entry.starts_with("MIG-") {
        // `nvidia-smi -L` lists each instance below its GPU.
        let above = &instances[..instances.find(entry)?];
        by_uuid(above[above.rfind("GPU-")?..].split(')').next()?)
    } else if entry.starts_with("GPU-") {
        by_uuid(entry)
    } else {
        let digits = entry.split(|c: char| !c.is_ascii_digit()).next()?;
        digits.parse().ok().filter(|&index| index < gpus.len())
    }
}
