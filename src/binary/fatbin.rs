//! The GPU architectures that a binary holds device code for.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use object::{LittleEndian as LE, U16, U32, U64};

use super::source::{Source, value_in};
use super::{Binary, elf, pe};
use crate::target::Os;

const MAGIC: u32 = 0xba55_ed50;
/// A library has one fatbin for each source file. This many show what it was built for.
const SAMPLE: usize = 64;

/// Compute capabilities as nvcc numbers them.
#[derive(Debug, Default)]
pub(crate) struct DeviceCode {
    pub machine: BTreeSet<u32>,
    pub ptx: BTreeSet<u32>,
}

impl DeviceCode {
    /// Machine code runs on later minors of its major, and PTX on anything newer.
    pub fn runs_on(&self, capability: u32) -> bool {
        self.machine.range(capability / 10 * 10..=capability).next().is_some()
            || self.ptx.range(..=capability).next().is_some()
    }
}

fn section(binary: &Binary, name: &str) -> io::Result<Option<(u64, u64)>> {
    match binary.os {
        Os::Windows => Ok(pe::Image::open(Source::open(&binary.path)?)?.named_section(name)),
        _ => elf::named_section(&binary.path, name),
    }
}

/// The architectures that most of the sampled files have: a few files are built for one chip alone.
pub(crate) fn nvidia(binary: &Binary) -> io::Result<DeviceCode> {
    let source = Source::open(&binary.path)?;
    let (mut at, size) = section(binary, ".nv_fatbin")?.unwrap_or_default();
    source.require(at, size)?;
    let (end, mut counts, mut sampled) = (at + size, BTreeMap::new(), 0);
    while sampled < SAMPLE && at + 16 <= end && source.value::<U32<LE>>(at)?.get(LE) == MAGIC {
        let mut entry = at + u64::from(source.value::<U16<LE>>(at + 6)?.get(LE)).max(16);
        let fatbin_end = entry.saturating_add(source.value::<U64<LE>>(at + 8)?.get(LE)).min(end);
        for _ in 0..256 {
            let Some(header) = (entry.saturating_add(32) <= fatbin_end).then(|| source.bytes(entry, 32)).transpose()?
            else {
                break;
            };
            let is_ptx = value_in::<U16<LE>>(&header, 0)?.get(LE) == 1;
            *counts.entry((is_ptx, value_in::<U32<LE>>(&header, 28)?.get(LE))).or_insert(0) += 1;
            let header_size = u64::from(value_in::<U32<LE>>(&header, 4)?.get(LE)).max(32);
            entry = (entry + header_size).saturating_add(value_in::<U64<LE>>(&header, 8)?.get(LE));
        }
        (at, sampled) = (fatbin_end.next_multiple_of(8), sampled + 1);
    }
    let most = counts.values().max().copied().unwrap_or(0);
    let common = |ptx: bool| {
        counts.iter().filter(|&(key, count)| key.0 == ptx && 2 * count >= most).map(|(key, _)| key.1).collect()
    };
    Ok(DeviceCode { machine: common(false), ptx: common(true) })
}

/// The `gfx` names in `text`.
pub(crate) fn gfx_names(text: &str) -> impl Iterator<Item = String> {
    let name = |(at, _)| text[at..].split(|c: char| !c.is_ascii_alphanumeric()).next().filter(|name| name.len() > 5);
    text.match_indices("gfx").filter_map(name).map(String::from)
}

/// The targets named in the first offload bundle. A compressed bundle shows none.
pub(crate) fn amd(binary: &Binary) -> io::Result<BTreeSet<String>> {
    let Some((at, size)) = section(binary, ".hip_fatbin")? else { return Ok(BTreeSet::new()) };
    Ok(gfx_names(&String::from_utf8_lossy(&Source::open(&binary.path)?.up_to(at, size.min(4096))?)).collect())
}
