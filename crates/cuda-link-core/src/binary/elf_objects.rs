//! Makes the tiny ELF files that steer a linker: objects that refer to symbols, and stub libraries
//! that define them. Writing them directly needs no compiler for the target.
//!
//! Each function's `flags` is the `e_flags` of the libraries that the file will be linked with.

use object::elf;

use super::elf_writer::{SymbolTable, Writer, symbol};
use crate::base::Cpu;

const CODE: u32 = elf::SHF_ALLOC | elf::SHF_EXECINSTR;

/// Returns an object with a pointer to each symbol, in a section that `--gc-sections` keeps. It
/// defines nothing, so any number of copies can be linked.
pub fn pointers_to(cpu: Cpu, flags: u32, symbols: &[&str]) -> Vec<u8> {
    let pointer = match cpu {
        Cpu::X86_64 | Cpu::Other => elf::R_X86_64_64,
        Cpu::Aarch64 => elf::R_AARCH64_ABS64,
        Cpu::Ppc64le => elf::R_PPC64_ADDR64,
        Cpu::Riscv64 => elf::R_RISCV_64,
    };
    object_with_relocations(cpu, flags, symbols, pointer)
}

/// Like [`pointers_to`], but with relocations that do nothing. The linker needs the symbols, and
/// the loader does not.
pub fn references_to(cpu: Cpu, flags: u32, symbols: &[&str]) -> Vec<u8> {
    // The empty relocation has the same number on every CPU.
    object_with_relocations(cpu, flags, symbols, elf::R_X86_64_NONE)
}

fn object_with_relocations(cpu: Cpu, flags: u32, symbols: &[&str], kind: u32) -> Vec<u8> {
    const SECTION: &str = ".data.rel.ro.cuda_link";
    let retained = elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_GNU_RETAIN;
    let slots = vec![0; 8 * symbols.len()];
    let mut file = Writer::object();
    file.section(SECTION, elf::SHT_PROGBITS, retained, &slots);
    file.relocations(&format!(".rela{SECTION}"), kind, symbols.len());
    let undefined = symbol(elf::STB_GLOBAL, elf::STT_NOTYPE, elf::SHN_UNDEF, 0);
    file.finish_object(cpu, flags, SymbolTable::new(symbols, undefined))
}

/// Returns an archive with one object, which defines `symbols` as hidden and weak.
pub fn archive_defining(cpu: Cpu, flags: u32, symbols: &[String]) -> Vec<u8> {
    let mut file = Writer::object();
    file.section(".text.cuda_link", elf::SHT_PROGBITS, CODE, &[0; 8]);
    let mut hidden = symbol(elf::STB_WEAK, elf::STT_FUNC, 1, 0);
    hidden.st_other = elf::STV_HIDDEN;
    let object = file.finish_object(cpu, flags, SymbolTable::new(symbols, hidden));

    let header = |name: &str, size: usize| {
        format!("{name:16}{:<12}{:<6}{:<6}{:<8}{size:<10}`\n", 0, 0, 0, 644).into_bytes()
    };
    // The index holds the number of symbols, the offset of each symbol's member, and the names.
    let names = String::from_iter(symbols.iter().map(|name| format!("{name}\0")));
    let index_size = (4 + 4 * symbols.len() + names.len()).next_multiple_of(2);
    let mut archive = [object::archive::MAGIC.to_vec(), header("/", index_size)].concat();
    let member_start = archive.len() + index_size;
    archive.extend((symbols.len() as u32).to_be_bytes());
    archive.extend((member_start as u32).to_be_bytes().repeat(symbols.len()));
    archive.extend(names.bytes());
    archive.resize(member_start, 0);
    [archive, header("unpinned.o/", object.len()), object].concat()
}

/// Returns a shared library that is only for linking against. It defines `symbols`, and a program
/// that uses one of them gets `soname` as a `DT_NEEDED` entry.
pub fn stub(cpu: Cpu, flags: u32, soname: &str, symbols: &[&str]) -> Vec<u8> {
    shared_library(cpu, flags, soname, symbols, 1)
}

/// Returns a [`stub`] whose symbol is absolute. bfd accepts no other kind for [`references_to`].
pub fn absolute_stub(cpu: Cpu, flags: u32, soname: &str, symbol: &str) -> Vec<u8> {
    shared_library(cpu, flags, soname, &[symbol], elf::SHN_ABS)
}

fn shared_library(cpu: Cpu, flags: u32, soname: &str, symbols: &[&str], section: u16) -> Vec<u8> {
    let mut file = Writer::shared_library();
    let code = file.section(".text", elf::SHT_PROGBITS, CODE, &[0; 8]);
    let function = symbol(elf::STB_GLOBAL, elf::STT_FUNC, section, code);
    file.finish_shared_library(cpu, flags, soname, SymbolTable::new(symbols, function))
}
