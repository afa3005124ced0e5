//! The NVIDIA GPUs that `CUDA_VISIBLE_DEVICES` leaves to a program.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::context::Context;
use crate::discover::gpu;

#[derive(Clone, PartialEq)]
pub(super) struct Gpu {
    capability: u32,
    uuid: String,
}

/// In the order of the PCI bus. Fails with the reason why nvidia-smi did not tell.
pub(super) fn installed(context: &Context) -> Result<Vec<Gpu>, String> {
    let answer = match gpu::ask_nvidia_smi(context, &["--query-gpu=compute_cap,uuid", "--format=csv,noheader"]) {
        Err(reason) if reason.contains("No devices were found") => return Ok(Vec::new()),
        other => other?,
    };
    let read = |line: &str| {
        let (capability, uuid) = line.split_once(',').unwrap_or((line, ""));
        let capability = gpu::capability(capability).ok_or_else(|| format!("nvidia-smi says {line:?}"))?;
        Ok(Gpu { capability, uuid: uuid.trim().to_owned() })
    };
    answer.lines().filter(|line| !line.trim().is_empty()).map(read).collect()
}

/// Compute capabilities.
pub(super) struct Visible {
    pub certain: BTreeSet<u32>,
    /// Those that depend on which GPU the driver takes for the fastest.
    pub possible: BTreeSet<u32>,
}

pub(super) fn visible(context: &Context, gpus: &[Gpu]) -> Visible {
    let Some(list) = context.env.raw("CUDA_VISIBLE_DEVICES").map(|list| list.to_string_lossy()) else {
        return Visible { certain: gpus.iter().map(|gpu| gpu.capability).collect(), possible: BTreeSet::new() };
    };
    // By default CUDA counts from the fastest GPU, which is usually the newest, and nvidia-smi along the bus.
    let mut fastest_first = gpus.to_vec();
    if context.env.raw("CUDA_DEVICE_ORDER").is_none_or(|order| order != "PCI_BUS_ID") {
        fastest_first.sort_by_key(|gpu| Reverse(gpu.capability));
    }
    let instances =
        list.contains("MIG-").then(|| gpu::ask_nvidia_smi(context, &["-L"]).ok()).flatten().unwrap_or_default();
    let [by_bus, by_speed] = [gpus, &fastest_first].map(|order| select(&list, order, &instances));
    Visible { certain: &by_bus & &by_speed, possible: &by_bus ^ &by_speed }
}

/// The list ends at the first entry that names no GPU. One that names a GPU twice makes CUDA fail.
fn select(list: &str, gpus: &[Gpu], instances: &str) -> BTreeSet<u32> {
    let entries = list.split(',').map(str::trim);
    let named = Vec::from_iter(entries.map_while(|entry| Some((entry, position(entry, gpus, instances)?))));
    let whole = Vec::from_iter(named.iter().filter(|(entry, _)| !entry.starts_with("MIG-")).map(|(_, index)| index));
    let has_repeat = BTreeSet::from_iter(&whole).len() < whole.len();
    named.iter().filter(|_| !has_repeat).map(|(_, index)| gpus[*index].capability).collect()
}

fn position(entry: &str, gpus: &[Gpu], instances: &str) -> Option<usize> {
    // A UUID may be cut short for as long as it fits only one GPU.
    let by_uuid = |start: &str| {
        let mut fitting = (0..gpus.len()).filter(|&index| gpus[index].uuid.starts_with(start));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    if let Some(older_form) = entry.strip_prefix("MIG-").filter(|rest| rest.starts_with("GPU-")) {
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
