//! The GPU architectures that a binary holds device code for.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use object::{LittleEndian as LE, U16, U32, U64};

use super::description::Binary;
use super::source::Source;
use super::{elf_symbols, pe};
use crate::base::Os;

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

fn section(source: &Source, os: Os, name: &str) -> io::Result<Option<(u64, u64)>> {
    match os {
        Os::Windows => Ok(pe::Image::parse(source)?.named_section(name)),
        _ => elf_symbols::named_section(source, name),
    }
}

/// One entry of a fatbin.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Image {
    is_ptx: bool,
    capability: u32,
}

/// The images of the fatbin at `start`, and where it ends.
fn images(source: &Source, start: u64, section_end: u64) -> io::Result<(Vec<Image>, u64)> {
    let half = |at| source.value::<U16<LE>>(at).map(|own| own.get(LE));
    let word = |at| source.value::<U32<LE>>(at).map(|own| own.get(LE));
    let size = |at| source.value::<U64<LE>>(at).map(|own| own.get(LE));
    // A fatbin and each of its entries start with their header's size and their contents' size.
    let mut entry = start + u64::from(half(start + 6)?).max(16);
    let end = entry.saturating_add(size(start + 8)?).min(section_end);
    let mut images = Vec::new();
    while images.len() < 256 && entry.saturating_add(32) <= end {
        images.push(Image { is_ptx: half(entry)? == 1, capability: word(entry + 28)? });
        entry = (entry + u64::from(word(entry + 4)?).max(32)).saturating_add(size(entry + 8)?);
    }
    Ok((images, end))
}

/// The architectures that most of the sampled files have: a few files are built for one chip alone.
pub(crate) fn nvidia(binary: &Binary) -> io::Result<DeviceCode> {
    let source = Source::open(&binary.path)?;
    let (mut at, size) = section(&source, binary.os, ".nv_fatbin")?.unwrap_or_default();
    source.require((at, size))?;
    let (end, mut counts) = (at + size, BTreeMap::new());
    for _ in 0..SAMPLE {
        if at.saturating_add(16) > end || source.value::<U32<LE>>(at)?.get(LE) != MAGIC {
            break;
        }
        let (images, fatbin_end) = images(&source, at, end)?;
        images.into_iter().for_each(|image| *counts.entry(image).or_insert(0) += 1);
        at = fatbin_end.next_multiple_of(8);
    }
    let most = counts.values().max().copied().unwrap_or(0);
    let mut code = DeviceCode::default();
    for (image, _) in counts.into_iter().filter(|(_, count)| 2 * count >= most) {
        if image.is_ptx { &mut code.ptx } else { &mut code.machine }.insert(image.capability);
    }
    Ok(code)
}

/// The `gfx` names in `text`.
pub(crate) fn gfx_names(text: &str) -> impl Iterator<Item = String> {
    let name = |(at, _)| text[at..].split(|c: char| !c.is_ascii_alphanumeric()).next().filter(|name| name.len() > 5);
    text.match_indices("gfx").filter_map(name).map(String::from)
}

/// The targets named in the first offload bundle. A compressed bundle shows none.
pub(crate) fn amd(binary: &Binary) -> io::Result<BTreeSet<String>> {
    let source = Source::open(&binary.path)?;
    let (at, size) = section(&source, binary.os, ".hip_fatbin")?.unwrap_or_default();
    Ok(gfx_names(&String::from_utf8_lossy(source.up_to(at, size.min(4096))?)).collect())
}
