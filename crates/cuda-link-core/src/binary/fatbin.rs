//! Reads which GPU architectures a binary holds device code for.
//!
//! nvcc embeds one fatbin for each source file. A fatbin has an entry for each architecture,
//! holding PTX or machine code. hipcc embeds an offload bundle instead.

use std::collections::BTreeSet;
use std::io;

use object::{LittleEndian as LE, U16, U32, U64};

use super::bounded_file::{BoundedFile, Extent};
use super::info::Binary;
use super::{elf_symbols, pe};
use crate::base::Os;

/// The first four bytes of a fatbin.
pub const MAGIC: u32 = 0xba55_ed50;

// The kinds of entry.
const PTX: u16 = 1;
const MACHINE_CODE: u16 = 2;
// The flags of an entry.
const FOR_ONE_CHIP: u32 = 1 << 20;
const FOR_ONE_FAMILY: u32 = 1 << 21;
/// The most entries that are read from one fatbin.
const MAX_ENTRIES: usize = 256;

/// One source file's code for one architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    /// The major and minor PTX version, or `None` for machine code.
    pub ptx: Option<(u16, u16)>,
    /// The compute capability as nvcc numbers it: 86 for 8.6.
    pub capability: u32,
    /// `a` if the code is for one chip, and `f` if it is for one family.
    pub suffix: Option<char>,
}

/// The images of one source file. The driver picks the one that suits the GPU.
pub type Module = Vec<Image>;

fn section(file: &BoundedFile, os: Os, name: &str) -> io::Result<Option<Extent>> {
    match os {
        Os::Windows => Ok(pe::Image::parse(file)?.named_section(name)),
        _ => elf_symbols::named_section(file, name),
    }
}

/// Returns the images of the fatbin at `start`, and the offset of its end.
fn images(file: &BoundedFile, start: u64, section_end: u64) -> io::Result<(Module, u64)> {
    let u16_at = |at| file.value::<U16<LE>>(at).map(|value| value.get(LE));
    let u32_at = |at| file.value::<U32<LE>>(at).map(|value| value.get(LE));
    let u64_at = |at| file.value::<U64<LE>>(at).map(|value| value.get(LE));
    // A fatbin's header has its own size at byte 6, and the size of all entries at byte 8.
    let mut entry = start + u64::from(u16_at(start + 6)?).max(16);
    let end = entry.saturating_add(u64_at(start + 8)?).min(section_end);
    let mut images = Vec::new();
    for _ in 0..MAX_ENTRIES {
        if entry.saturating_add(44) > end {
            break;
        }
        let kind = u16_at(entry)?;
        let header_size = u64::from(u32_at(entry + 4)?).max(32);
        let code_size = u64_at(entry + 8)?;
        let ptx_version = (u16_at(entry + 26)?, u16_at(entry + 24)?);
        let capability = u32_at(entry + 28)?;
        let suffix = match u32_at(entry + 40)? {
            flags if flags & FOR_ONE_CHIP != 0 => Some('a'),
            flags if flags & FOR_ONE_FAMILY != 0 => Some('f'),
            _ => None,
        };
        if kind == PTX || kind == MACHINE_CODE {
            let ptx = (kind == PTX).then_some(ptx_version);
            images.push(Image {
                ptx,
                capability,
                suffix,
            });
        }
        entry = (entry + header_size).saturating_add(code_size);
    }
    Ok((images, end))
}

/// Returns the first `limit` modules that the CUDA runtime will register.
pub fn nvidia(binary: &Binary, limit: usize) -> io::Result<Vec<Module>> {
    let file = BoundedFile::open(&binary.path)?;
    let (mut at, size) = section(&file, binary.os, ".nv_fatbin")?.unwrap_or_default();
    file.require((at, size))?;
    let end = at + size;
    let mut modules = Vec::new();
    for _ in 0..limit {
        if at.saturating_add(16) > end || file.value::<U32<LE>>(at)?.get(LE) != MAGIC {
            break;
        }
        let (module, module_end) = images(&file, at, end)?;
        if !module.is_empty() {
            modules.push(module);
        }
        at = module_end.next_multiple_of(8);
    }
    Ok(modules)
}

/// Reads a fatbin that a program holds as plain data, at this file offset.
pub fn at(binary: &Binary, offset: u64) -> io::Result<Module> {
    let file = BoundedFile::open(&binary.path)?;
    Ok(images(&file, offset, file.size)?.0)
}

/// Returns the file offset and the size of the section `name`.
pub fn section_of(binary: &Binary, name: &str) -> io::Result<Option<(u64, u64)>> {
    section(&BoundedFile::open(&binary.path)?, binary.os, name)
}

/// Returns the AMD architectures, such as `gfx90a`, that `text` names.
pub fn gfx_names(text: &str) -> impl Iterator<Item = String> {
    text.match_indices("gfx")
        .filter_map(|(at, _)| {
            text[at..]
                .split(|c: char| !c.is_ascii_alphanumeric())
                .next()
        })
        .filter(|name| name.len() > 5)
        .map(String::from)
}

/// Returns the architectures in the first offload bundle, or none if that bundle is compressed.
pub fn amd(binary: &Binary) -> io::Result<BTreeSet<String>> {
    let file = BoundedFile::open(&binary.path)?;
    let (at, size) = section(&file, binary.os, ".hip_fatbin")?.unwrap_or_default();
    let header = file.up_to(at, size.min(4096))?;
    Ok(gfx_names(&String::from_utf8_lossy(header)).collect())
}
