//! The GPU architectures that a binary holds device code for.

use std::collections::BTreeSet;
use std::io;

use object::{LittleEndian as LE, U16, U32, U64};

use super::description::Binary;
use super::source::Source;
use super::{elf_symbols, pe};
use crate::base::Os;

pub const MAGIC: u32 = 0xba55_ed50;

const PTX: u16 = 1;
const MACHINE_CODE: u16 = 2;
const FOR_ONE_CHIP: u32 = 1 << 20;
const FOR_ONE_FAMILY: u32 = 1 << 21;

/// One compiled form of a source file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    /// The version of its language, if it is PTX.
    pub ptx: Option<(u16, u16)>,
    /// As nvcc numbers it: 86 for 8.6.
    pub capability: u32,
    /// `a` for one chip, `f` for one family, or nothing.
    pub suffix: Option<char>,
}

/// The forms of one source file, of which the driver takes the one that suits.
pub type Module = Vec<Image>;

fn section(source: &Source, os: Os, name: &str) -> io::Result<Option<(u64, u64)>> {
    match os {
        Os::Windows => Ok(pe::Image::parse(source)?.named_section(name)),
        _ => elf_symbols::named_section(source, name),
    }
}

/// The images of the fatbin at `start`, and where it ends.
fn images(source: &Source, start: u64, section_end: u64) -> io::Result<(Module, u64)> {
    let half = |at| source.value::<U16<LE>>(at).map(|own| own.get(LE));
    let word = |at| source.value::<U32<LE>>(at).map(|own| own.get(LE));
    let size = |at| source.value::<U64<LE>>(at).map(|own| own.get(LE));
    // A fatbin and each of its entries start with their header's size and their contents' size.
    let mut entry = start + u64::from(half(start + 6)?).max(16);
    let end = entry.saturating_add(size(start + 8)?).min(section_end);
    let mut images = Vec::new();
    for _ in 0..256 {
        if entry.saturating_add(44) > end {
            break;
        }
        let (kind, flags) = (half(entry)?, word(entry + 40)?);
        let suffixes = [(FOR_ONE_CHIP, 'a'), (FOR_ONE_FAMILY, 'f')];
        let suffix = suffixes
            .into_iter()
            .find(|(bit, _)| flags & bit != 0)
            .map(|(_, suffix)| suffix);
        let ptx = (kind == PTX).then_some((half(entry + 26)?, half(entry + 24)?));
        if [PTX, MACHINE_CODE].contains(&kind) {
            images.push(Image {
                ptx,
                capability: word(entry + 28)?,
                suffix,
            });
        }
        entry = (entry + u64::from(word(entry + 4)?).max(32)).saturating_add(size(entry + 8)?);
    }
    Ok((images, end))
}

/// The first modules that the CUDA runtime will register.
pub fn nvidia(binary: &Binary, limit: usize) -> io::Result<Vec<Module>> {
    let source = Source::open(&binary.path)?;
    let (mut at, size) = section(&source, binary.os, ".nv_fatbin")?.unwrap_or_default();
    source.require((at, size))?;
    let (end, mut modules) = (at + size, Vec::new());
    for _ in 0..limit {
        if at.saturating_add(16) > end || source.value::<U32<LE>>(at)?.get(LE) != MAGIC {
            break;
        }
        let (module, module_end) = images(&source, at, end)?;
        modules.extend((!module.is_empty()).then_some(module));
        at = module_end.next_multiple_of(8);
    }
    Ok(modules)
}

/// The fatbin that a program holds as plain data at this offset.
pub fn at(binary: &Binary, offset: u64) -> io::Result<Module> {
    let source = Source::open(&binary.path)?;
    Ok(images(&source, offset, source.size)?.0)
}

/// Where a section lies in the file, and its size.
pub fn section_of(binary: &Binary, name: &str) -> io::Result<Option<(u64, u64)>> {
    section(&Source::open(&binary.path)?, binary.os, name)
}

/// The `gfx` names in `text`.
pub fn gfx_names(text: &str) -> impl Iterator<Item = String> {
    let name = |(at, _)| {
        text[at..]
            .split(|c: char| !c.is_ascii_alphanumeric())
            .next()
            .filter(|name| name.len() > 5)
    };
    text.match_indices("gfx").filter_map(name).map(String::from)
}

/// The targets named in the first offload bundle. A compressed bundle shows none.
pub fn amd(binary: &Binary) -> io::Result<BTreeSet<String>> {
    let source = Source::open(&binary.path)?;
    let (at, size) = section(&source, binary.os, ".hip_fatbin")?.unwrap_or_default();
    Ok(gfx_names(&String::from_utf8_lossy(source.up_to(at, size.min(4096))?)).collect())
}
