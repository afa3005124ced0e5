//! Reads what the loader reads of an ELF file: its segments and its dynamic section.

use std::io;
use std::path::Path;

use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};

use super::bounded_file::{BoundedFile, MAX_NEEDED, damaged, malformed, text};
use super::info::Binary;
use crate::base::{Cpu, Os};

pub(super) const MACHINES: [(Cpu, u16); 4] = [
    (Cpu::X86_64, elf::EM_X86_64),
    (Cpu::Aarch64, elf::EM_AARCH64),
    (Cpu::Ppc64le, elf::EM_PPC64),
    (Cpu::Riscv64, elf::EM_RISCV),
];

/// A file that is 32-bit, big-endian or for an unknown CPU gets `Cpu::Other`, and is not read any
/// further.
pub(super) fn describe(path: &Path, file: &BoundedFile) -> io::Result<Binary> {
    let header: &elf::FileHeader64<LE> = file.value(0)?;
    let machine = header.e_machine(LE);
    let cpu = match MACHINES.iter().find(|(_, known)| *known == machine) {
        Some(&(cpu, _)) if header.is_class_64() && header.is_little_endian() => cpu,
        _ => return Ok(Binary::new(path, Os::Linux, Cpu::Other)),
    };
    let mut binary = Binary::new(path, Os::Linux, cpu);
    binary.elf_flags = header.e_flags(LE);
    // The section headers come last, so they are what an interrupted download lacks.
    let headers_size = u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
    file.require((header.e_shoff(LE), headers_size))?;

    let mut loads = Vec::new();
    let mut dynamic = None;
    for segment in header.program_headers(LE, file).map_err(malformed)? {
        match segment.p_type(LE) {
            elf::PT_LOAD => {
                file.require(segment.file_range(LE))?;
                loads.push(segment);
            }
            elf::PT_GNU_STACK => binary.executable_stack = segment.p_flags(LE) & elf::PF_X != 0,
            elf::PT_DYNAMIC => dynamic = segment.dynamic(LE, file).map_err(malformed)?,
            _ => {}
        }
    }
    if let Some(entries) = dynamic {
        read_dynamic_section(file, entries, &loads, &mut binary)?;
    }
    Ok(binary)
}

/// Fills in the binary's SONAME, needed libraries and search paths.
fn read_dynamic_section(
    file: &BoundedFile,
    entries: &[elf::Dyn64<LE>],
    loads: &[&elf::ProgramHeader64<LE>],
    binary: &mut Binary,
) -> io::Result<()> {
    let tag = |entry: &elf::Dyn64<LE>| u32::try_from(entry.d_tag.get(LE)).ok();
    let end = entries
        .iter()
        .take(MAX_NEEDED)
        .position(|entry| tag(entry) == Some(elf::DT_NULL))
        .ok_or_else(|| damaged("its dynamic section does not end"))?;
    let entries = &entries[..end];
    let strings = entries
        .iter()
        .find(|entry| tag(entry) == Some(elf::DT_STRTAB))
        .and_then(|entry| file_offset(loads, entry.d_val.get(LE)))
        .ok_or_else(|| damaged("it has no string table"))?;

    for entry in entries {
        let offset = strings.saturating_add(entry.d_val.get(LE));
        let string = || file.string(offset).map(text);
        let folders = || string().map(|list| list.split(':').map(String::from).collect());
        match tag(entry) {
            Some(elf::DT_NEEDED) => binary.needed.push(string()?),
            Some(elf::DT_SONAME) => binary.soname = Some(string()?),
            Some(elf::DT_RPATH) => binary.rpath = folders()?,
            Some(elf::DT_RUNPATH) => binary.runpath = Some(folders()?),
            _ => {}
        }
    }
    // The loader ignores DT_RPATH if there is a DT_RUNPATH.
    if binary.runpath.is_some() {
        binary.rpath.clear();
    }
    Ok(())
}

/// Converts an address in the loaded file to an offset in the file.
fn file_offset(loads: &[&elf::ProgramHeader64<LE>], address: u64) -> Option<u64> {
    loads.iter().find_map(|load| {
        let inside = address.checked_sub(load.p_vaddr(LE))?;
        (inside < load.p_filesz(LE)).then(|| load.p_offset(LE) + inside)
    })
}
