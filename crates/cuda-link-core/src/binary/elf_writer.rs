//! Lays out a minimal 64-bit little-endian ELF file: an object, or a shared library that is good
//! only for linking against.

use object::elf::{
    self, Dyn64, FileHeader64, Ident, ProgramHeader64, Rela64, SectionHeader64, Sym64,
};
use object::pod::{bytes_of, bytes_of_slice};
use object::{I64, LittleEndian as LE, U16, U32, U64};

use super::elf::MACHINES;
use crate::base::Cpu;

const HEADER_SIZE: usize = size_of::<FileHeader64<LE>>();
const SEGMENT_SIZE: usize = size_of::<ProgramHeader64<LE>>();
const SECTION_SIZE: usize = size_of::<SectionHeader64<LE>>();
const SYMBOL_SIZE: usize = size_of::<Sym64<LE>>();
const ALLOC: u32 = elf::SHF_ALLOC;

fn u16le(value: u16) -> U16<LE> {
    U16::new(LE, value)
}

fn u32le(value: u32) -> U32<LE> {
    U32::new(LE, value)
}

fn u64le(value: impl TryInto<u64>) -> U64<LE> {
    U64::new(LE, value.try_into().unwrap_or_default())
}

/// Appends `name` to a string table, and returns its offset.
fn intern(table: &mut Vec<u8>, name: &str) -> u32 {
    let start = table.len() as u32;
    table.extend(name.bytes().chain([0]));
    start
}

/// A symbol table and its string table.
pub(super) struct SymbolTable {
    entries: Vec<Sym64<LE>>,
    names: Vec<u8>,
}

impl SymbolTable {
    /// The symbols are numbered from 1. Each is a copy of `template` with one of the `names`.
    pub fn new(names: &[impl AsRef<str>], template: Sym64<LE>) -> SymbolTable {
        let mut table = SymbolTable {
            entries: vec![Sym64::default()],
            names: vec![0],
        };
        for name in names {
            let mut symbol = template;
            symbol.st_name = u32le(intern(&mut table.names, name.as_ref()));
            table.entries.push(symbol);
        }
        table
    }
}

/// Returns a symbol without a name, as a template for [`SymbolTable::new`].
pub(super) fn symbol(binding: u8, kind: u8, section: u16, value: usize) -> Sym64<LE> {
    Sym64 {
        st_info: binding << 4 | kind,
        st_shndx: u16le(section),
        st_value: u64le(value),
        ..Default::default()
    }
}

/// An ELF file in the making. Sections are numbered from 1, in the order they are added.
pub(super) struct Writer {
    bytes: Vec<u8>,
    sections: Vec<SectionHeader64<LE>>,
    section_names: Vec<u8>,
    /// A shared library is mapped whole at address 0, so its addresses equal its file offsets.
    is_shared: bool,
}

impl Writer {
    pub fn object() -> Writer {
        Writer {
            bytes: vec![0; HEADER_SIZE],
            sections: Vec::new(),
            section_names: vec![0],
            is_shared: false,
        }
    }

    pub fn shared_library() -> Writer {
        Writer {
            bytes: vec![0; HEADER_SIZE + 2 * SEGMENT_SIZE],
            is_shared: true,
            ..Writer::object()
        }
    }

    /// Adds a section, and returns its file offset.
    pub fn section(&mut self, name: &str, kind: u32, flags: u32, contents: &[u8]) -> usize {
        let start = self.bytes.len();
        let is_mapped = self.is_shared && flags & ALLOC != 0;
        self.sections.push(SectionHeader64 {
            sh_name: u32le(intern(&mut self.section_names, name)),
            sh_type: u32le(kind),
            sh_flags: u64le(flags),
            sh_addr: u64le(if is_mapped { start } else { 0 }),
            sh_offset: u64le(start),
            sh_size: u64le(contents.len()),
            sh_link: u32le(0),
            sh_info: u32le(0),
            sh_addralign: u64le(8),
            sh_entsize: u64le(0),
        });
        self.bytes.extend(contents);
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        start
    }

    /// Sets `sh_link`, `sh_info` and `sh_entsize` of the last section.
    fn describe_table(&mut self, link: usize, info: u32, entry_size: usize) {
        if let Some(section) = self.sections.last_mut() {
            section.sh_link = u32le(link as u32);
            section.sh_info = u32le(info);
            section.sh_entsize = u64le(entry_size);
        }
    }

    /// The number that the next section will get.
    fn next_section(&self) -> usize {
        self.sections.len() + 1
    }

    /// Adds a relocation of type `kind` for each of the first `count` symbols. They apply to
    /// consecutive 8-byte slots of section 1. [`Writer::finish_object`] must come next.
    pub fn relocations(&mut self, name: &str, kind: u32, count: usize) {
        let relocation = |index: usize| Rela64 {
            r_offset: u64le(8 * index),
            r_info: Rela64::r_info(LE, false, index as u32 + 1, kind),
            r_addend: I64::new(LE, 0),
        };
        let table = Vec::from_iter((0..count).map(relocation));
        let contents = bytes_of_slice(&table);
        self.section(name, elf::SHT_RELA, elf::SHF_INFO_LINK, contents);
        self.describe_table(self.next_section(), 1, size_of::<Rela64<LE>>());
    }

    /// Adds the symbol table, and returns the file. `flags` is the header's `e_flags`.
    pub fn finish_object(mut self, cpu: Cpu, flags: u32, symbols: SymbolTable) -> Vec<u8> {
        let entries = bytes_of_slice(&symbols.entries);
        self.section(".symtab", elf::SHT_SYMTAB, 0, entries);
        self.describe_table(self.next_section(), 1, SYMBOL_SIZE);
        self.section(".strtab", elf::SHT_STRTAB, 0, &symbols.names);
        // Without this section the program would get an executable stack.
        self.section(".note.GNU-stack", elf::SHT_PROGBITS, 0, &[]);
        self.finish(cpu, flags, &[])
    }

    /// Adds the dynamic symbol table and the dynamic section, and returns the file.
    pub fn finish_shared_library(
        mut self,
        cpu: Cpu,
        flags: u32,
        soname: &str,
        mut symbols: SymbolTable,
    ) -> Vec<u8> {
        let soname = intern(&mut symbols.names, soname);
        let entries = bytes_of_slice(&symbols.entries);
        let dynsym = self.section(".dynsym", elf::SHT_DYNSYM, ALLOC, entries);
        let dynstr_number = self.next_section();
        self.describe_table(dynstr_number, 1, SYMBOL_SIZE);
        let dynstr = self.section(".dynstr", elf::SHT_STRTAB, ALLOC, &symbols.names);

        let tags = [
            (elf::DT_SONAME, soname as usize),
            (elf::DT_SYMTAB, dynsym),
            (elf::DT_SYMENT, SYMBOL_SIZE),
            (elf::DT_STRTAB, dynstr),
            (elf::DT_STRSZ, symbols.names.len()),
            (elf::DT_NULL, 0),
        ]
        .map(|(tag, value)| Dyn64 {
            d_tag: u64le(tag),
            d_val: u64le(value),
        });
        let dynamic = self.section(".dynamic", elf::SHT_DYNAMIC, ALLOC, bytes_of_slice(&tags));
        self.describe_table(dynstr_number, 0, size_of::<Dyn64<LE>>());

        let segment = |kind, start: usize, size: usize| ProgramHeader64 {
            p_type: u32le(kind),
            p_flags: u32le(elf::PF_R),
            p_offset: u64le(start),
            p_vaddr: u64le(start),
            p_paddr: u64le(start),
            p_filesz: u64le(size),
            p_memsz: u64le(size),
            p_align: u64le(8),
        };
        let segments = [
            segment(elf::PT_LOAD, 0, self.bytes.len()),
            segment(elf::PT_DYNAMIC, dynamic, size_of_val(&tags)),
        ];
        self.finish(cpu, flags, &segments)
    }

    fn finish(mut self, cpu: Cpu, flags: u32, segments: &[ProgramHeader64<LE>]) -> Vec<u8> {
        // The table of section names holds its own name too.
        let mut names = self.section_names.clone();
        intern(&mut names, ".shstrtab");
        self.section(".shstrtab", elf::SHT_STRTAB, 0, &names);
        let machine = MACHINES.iter().find(|(known, _)| *known == cpu);
        let mut header = FileHeader64 {
            e_ident: Ident {
                magic: elf::ELFMAG,
                class: elf::ELFCLASS64,
                data: elf::ELFDATA2LSB,
                version: elf::EV_CURRENT,
                // bfd honours SHF_GNU_RETAIN only in an object that is marked as GNU.
                os_abi: elf::ELFOSABI_GNU,
                abi_version: 0,
                padding: [0; 7],
            },
            e_type: u16le(elf::ET_REL),
            e_machine: u16le(machine.map_or(elf::EM_NONE, |(_, machine)| *machine)),
            e_version: u32le(elf::EV_CURRENT.into()),
            e_entry: u64le(0),
            e_phoff: u64le(0),
            e_shoff: u64le(self.bytes.len()),
            e_flags: u32le(flags),
            e_ehsize: u16le(HEADER_SIZE as u16),
            e_phentsize: u16le(0),
            e_phnum: u16le(segments.len() as u16),
            e_shentsize: u16le(SECTION_SIZE as u16),
            e_shnum: u16le(self.sections.len() as u16 + 1),
            e_shstrndx: u16le(self.sections.len() as u16),
        };
        if self.is_shared {
            header.e_ident.os_abi = elf::ELFOSABI_NONE;
            header.e_type = u16le(elf::ET_DYN);
            header.e_phoff = u64le(HEADER_SIZE);
            header.e_phentsize = u16le(SEGMENT_SIZE as u16);
        }
        let start = [bytes_of(&header), bytes_of_slice(segments)].concat();
        self.bytes[..start.len()].copy_from_slice(&start);
        // Section 0 is reserved, and all zeroes.
        self.bytes.extend([0; SECTION_SIZE]);
        self.bytes.extend(bytes_of_slice(&self.sections));
        self.bytes
    }
}
