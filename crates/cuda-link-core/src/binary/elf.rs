//! ELF's segments, which are all that the loader reads.

use std::io;
use std::path::Path;

use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, elf};

use super::description::Binary;
use super::source::{MAX_NEEDED, Source, damaged, malformed, text};
use crate::base::{Cpu, Os};

pub(super) const MACHINES: [(Cpu, u16); 4] = [
    (Cpu::X86_64, elf::EM_X86_64),
    (Cpu::Aarch64, elf::EM_AARCH64),
    (Cpu::Ppc64le, elf::EM_PPC64),
    (Cpu::Riscv64, elf::EM_RISCV),
];

pub(super) fn describe(path: &Path, source: &Source) -> io::Result<Binary> {
    let header: &elf::FileHeader64<LE> = source.value(0)?;
    let is_readable = header.is_class_64() && header.is_little_endian();
    let Some(&(cpu, _)) = MACHINES
        .iter()
        .find(|(_, machine)| is_readable && *machine == header.e_machine(LE))
    else {
        return Ok(Binary::new(path, Os::Linux, Cpu::Other));
    };
    let mut binary = Binary {
        elf_flags: header.e_flags(LE),
        ..Binary::new(path, Os::Linux, cpu)
    };
    // The section headers come last, so they are what an interrupted download lacks.
    source.require((
        header.e_shoff(LE),
        u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE)),
    ))?;
    let (mut loads, mut dynamic) = (Vec::new(), None);
    for segment in header.program_headers(LE, source).map_err(malformed)? {
        match segment.p_type(LE) {
            elf::PT_LOAD => source
                .require(segment.file_range(LE))
                .map(|()| loads.push(segment))?,
            elf::PT_GNU_STACK => binary.executable_stack = segment.p_flags(LE) & elf::PF_X != 0,
            elf::PT_DYNAMIC => dynamic = segment.dynamic(LE, source).map_err(malformed)?,
            _ => {}
        }
    }
    let Some(entries) = dynamic else {
        return Ok(binary);
    };
    let tag = |entry: &elf::Dyn64<LE>| u32::try_from(entry.d_tag.get(LE)).ok();
    let end = entries
        .iter()
        .take(MAX_NEEDED)
        .position(|entry| tag(entry) == Some(elf::DT_NULL));
    let entries = &entries[..end.ok_or_else(|| damaged("its dynamic section does not end"))?];
    let table = entries
        .iter()
        .find(|entry| tag(entry) == Some(elf::DT_STRTAB));
    let table = table.and_then(|entry| file_offset(&loads, entry.d_val.get(LE)));
    let table = table.ok_or_else(|| damaged("it has no string table"))?;

    for entry in entries {
        let string = || {
            source
                .string(table.saturating_add(entry.d_val.get(LE)))
                .map(text)
        };
        let folders = || string().map(|list| list.split(':').map(String::from).collect());
        match tag(entry) {
            Some(elf::DT_NEEDED) => binary.needed.push(string()?),
            Some(elf::DT_SONAME) => binary.own_name = Some(string()?),
            Some(elf::DT_RPATH) => binary.rpath = folders()?,
            Some(elf::DT_RUNPATH) => binary.runpath = Some(folders()?),
            _ => {}
        }
    }
    // The loader ignores DT_RPATH when both are there.
    if binary.runpath.is_some() {
        binary.rpath.clear();
    }
    Ok(binary)
}

fn file_offset(loads: &[&elf::ProgramHeader64<LE>], address: u64) -> Option<u64> {
    loads.iter().find_map(|load| {
        let inside = address
            .checked_sub(load.p_vaddr(LE))
            .filter(|&inside| inside < load.p_filesz(LE))?;
        Some(load.p_offset(LE) + inside)
    })
}
