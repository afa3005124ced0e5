//! The tiny ELF files that carry a link through a library, or stand in for the driver. Writing them here needs no compiler for the
//! target, and takes microseconds where a compiler would take a run for each.

use object::elf::{
    self, Dyn64, FileHeader64, Ident, ProgramHeader64, Rela64, SectionHeader64, Sym64,
};
use object::pod::{bytes_of, bytes_of_slice};
use object::{I64, LittleEndian as LE, U16, U32, U64};

use super::elf::MACHINES;
use crate::base::Cpu;

const HEADER_SIZE: usize = size_of::<FileHeader64<LE>>();
const SYMBOL_SIZE: u64 = size_of::<Sym64<LE>>() as u64;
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

/// Adds a name to a string table, and returns where it starts.
fn intern(table: &mut Vec<u8>, name: &str) -> u32 {
    let start = table.len() as u32;
    table.extend(name.bytes().chain([0]));
    start
}

fn global(name: u32, kind: u8, section: u16, value: usize) -> Sym64<LE> {
    let st_info = elf::STB_GLOBAL << 4 | kind;
    Sym64 {
        st_name: u32le(name),
        st_info,
        st_shndx: u16le(section),
        st_value: u64le(value),
        ..Default::default()
    }
}

/// An ELF file being laid out. Sections are numbered from 1 in the order they are added.
struct Writer {
    bytes: Vec<u8>,
    sections: Vec<SectionHeader64<LE>>,
    names: Vec<u8>,
    /// A shared object is mapped whole at address 0, so its addresses are its file offsets.
    segments: usize,
}

impl Writer {
    fn new(segments: usize) -> Writer {
        let bytes = vec![0; HEADER_SIZE + segments * size_of::<ProgramHeader64<LE>>()];
        Writer {
            bytes,
            sections: Vec::new(),
            names: vec![0],
            segments,
        }
    }

    /// `table` is the section's link, info and entry size. Returns where the contents start.
    fn section(
        &mut self,
        name: &str,
        kind: u32,
        flags: u32,
        table: (u32, u32, u64),
        contents: &[u8],
    ) -> usize {
        let start = self.bytes.len();
        self.sections.push(SectionHeader64 {
            sh_name: u32le(intern(&mut self.names, name)),
            sh_type: u32le(kind),
            sh_flags: u64le(flags),
            sh_addr: u64le(if self.segments > 0 && flags & ALLOC != 0 {
                start
            } else {
                0
            }),
            sh_offset: u64le(start),
            sh_size: u64le(contents.len()),
            sh_link: u32le(table.0),
            sh_info: u32le(table.1),
            sh_addralign: u64le(8),
            sh_entsize: u64le(table.2),
        });
        self.bytes.extend(contents);
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        start
    }

    fn finish(mut self, cpu: Cpu, flags: u32, segments: &[ProgramHeader64<LE>]) -> Vec<u8> {
        let mut names = self.names.clone();
        intern(&mut names, ".shstrtab");
        self.section(".shstrtab", elf::SHT_STRTAB, 0, (0, 0, 0), &names);
        let machine = MACHINES
            .iter()
            .find(|(own, _)| *own == cpu)
            .map_or(elf::EM_NONE, |(_, machine)| *machine);
        let is_shared = !segments.is_empty();
        let header = FileHeader64 {
            e_ident: Ident {
                magic: elf::ELFMAG,
                class: elf::ELFCLASS64,
                data: elf::ELFDATA2LSB,
                version: elf::EV_CURRENT,
                // bfd honours SHF_GNU_RETAIN only in an object that is marked as GNU.
                os_abi: if is_shared {
                    elf::ELFOSABI_NONE
                } else {
                    elf::ELFOSABI_GNU
                },
                abi_version: 0,
                padding: [0; 7],
            },
            e_type: u16le(if is_shared { elf::ET_DYN } else { elf::ET_REL }),
            e_machine: u16le(machine),
            e_version: u32le(elf::EV_CURRENT.into()),
            e_entry: u64le(0),
            e_phoff: u64le(if is_shared { HEADER_SIZE } else { 0 }),
            e_shoff: u64le(self.bytes.len()),
            e_flags: u32le(flags),
            e_ehsize: u16le(HEADER_SIZE as u16),
            e_phentsize: u16le(if is_shared {
                size_of::<ProgramHeader64<LE>>() as u16
            } else {
                0
            }),
            e_phnum: u16le(segments.len() as u16),
            e_shentsize: u16le(size_of::<SectionHeader64<LE>>() as u16),
            e_shnum: u16le(self.sections.len() as u16 + 1),
            e_shstrndx: u16le(self.sections.len() as u16),
        };
        let start = [bytes_of(&header), bytes_of_slice(segments)].concat();
        self.bytes[..start.len()].copy_from_slice(&start);
        self.bytes.extend([0; size_of::<SectionHeader64<LE>>()]);
        self.bytes.extend(bytes_of_slice(&self.sections));
        self.bytes
    }
}

/// An object with a retained pointer to each symbol. It defines nothing, so any number of copies can be linked.
pub fn anchors(cpu: Cpu, flags: u32, symbols: &[&str]) -> Vec<u8> {
    let pointer = match cpu {
        Cpu::X86_64 | Cpu::Other => elf::R_X86_64_64,
        Cpu::Aarch64 => elf::R_AARCH64_ABS64,
        Cpu::Ppc64le => elf::R_PPC64_ADDR64,
        Cpu::Riscv64 => elf::R_RISCV_64,
    };
    referring(cpu, flags, symbols, pointer)
}

/// Like [`anchors`], but the relocations do nothing, so the symbols are needed at the link and never at run time.
pub fn mentions(cpu: Cpu, flags: u32, symbols: &[&str]) -> Vec<u8> {
    // It has this number on every CPU.
    referring(cpu, flags, symbols, elf::R_X86_64_NONE)
}

fn referring(cpu: Cpu, flags: u32, symbols: &[&str], relocation: u32) -> Vec<u8> {
    let (mut names, mut table, mut relocations) = (vec![0], vec![Sym64::default()], Vec::new());
    for (index, symbol) in symbols.iter().enumerate() {
        let r_info = Rela64::r_info(LE, false, table.len() as u32, relocation);
        relocations.push(Rela64 {
            r_offset: u64le(8 * index),
            r_info,
            r_addend: I64::new(LE, 0),
        });
        table.push(global(
            intern(&mut names, symbol),
            elf::STT_NOTYPE,
            elf::SHN_UNDEF,
            0,
        ));
    }
    let mut file = Writer::new(0);
    let retained = ALLOC | elf::SHF_WRITE | elf::SHF_GNU_RETAIN;
    file.section(
        ".data.rel.ro.cuda_link",
        elf::SHT_PROGBITS,
        retained,
        (0, 0, 0),
        &vec![0; 8 * symbols.len()],
    );
    let relocates = (3, 1, size_of::<Rela64<LE>>() as u64);
    let relocations = bytes_of_slice(&relocations);
    file.section(
        ".rela.data.rel.ro.cuda_link",
        elf::SHT_RELA,
        elf::SHF_INFO_LINK,
        relocates,
        relocations,
    );
    file.section(
        ".symtab",
        elf::SHT_SYMTAB,
        0,
        (4, 1, SYMBOL_SIZE),
        bytes_of_slice(&table),
    );
    file.section(".strtab", elf::SHT_STRTAB, 0, (0, 0, 0), &names);
    // Without this section the program would get an executable stack.
    file.section(".note.GNU-stack", elf::SHT_PROGBITS, 0, (0, 0, 0), &[]);
    file.finish(cpu, flags, &[])
}

/// An archive of one object that defines `symbols`, hidden and weak.
pub fn archive_defining(cpu: Cpu, flags: u32, symbols: &[String]) -> Vec<u8> {
    let (mut names, mut table) = (vec![0], vec![Sym64::default()]);
    for symbol in symbols {
        let st_info = elf::STB_WEAK << 4 | elf::STT_FUNC;
        table.push(Sym64 {
            st_info,
            st_other: elf::STV_HIDDEN,
            ..global(intern(&mut names, symbol), 0, 1, 0)
        });
    }
    let mut file = Writer::new(0);
    file.section(
        ".text.cuda_link",
        elf::SHT_PROGBITS,
        ALLOC | elf::SHF_EXECINSTR,
        (0, 0, 0),
        &[0; 8],
    );
    file.section(
        ".symtab",
        elf::SHT_SYMTAB,
        0,
        (3, 1, SYMBOL_SIZE),
        bytes_of_slice(&table),
    );
    file.section(".strtab", elf::SHT_STRTAB, 0, (0, 0, 0), &names);
    file.section(".note.GNU-stack", elf::SHT_PROGBITS, 0, (0, 0, 0), &[]);
    let object = file.finish(cpu, flags, &[]);

    // The index has the count, the place of the member for each symbol, and then the names.
    let header = |name: &str, size: usize| {
        format!("{name:16}{:<12}{:<6}{:<6}{:<8}{size:<10}`\n", 0, 0, 0, 644).into_bytes()
    };
    let index_size = (4 + 4 * symbols.len() + names.len() - 1).next_multiple_of(2);
    let mut archive = [object::archive::MAGIC.to_vec(), header("/", index_size)].concat();
    let member_start = archive.len() + index_size;
    archive.extend((symbols.len() as u32).to_be_bytes());
    archive.extend((member_start as u32).to_be_bytes().repeat(symbols.len()));
    archive.extend(&names[1..]);
    archive.resize(member_start, 0);
    [archive, header("unpinned.o/", object.len()), object].concat()
}

/// A shared object for the linker's eyes only: it defines `symbols`, and the program records it as `soname`.
pub fn stub(cpu: Cpu, flags: u32, soname: &str, symbols: &[&str]) -> Vec<u8> {
    shared_object(cpu, flags, soname, symbols, 1)
}

/// A [`stub`] for a symbol that is only among [`mentions`]. bfd accepts those only if it is absolute.
pub fn stub_for_mention(cpu: Cpu, flags: u32, soname: &str, symbol: &str) -> Vec<u8> {
    shared_object(cpu, flags, soname, &[symbol], elf::SHN_ABS)
}

fn shared_object(cpu: Cpu, flags: u32, soname: &str, symbols: &[&str], section: u16) -> Vec<u8> {
    let mut file = Writer::new(2);
    let code = file.section(
        ".text",
        elf::SHT_PROGBITS,
        ALLOC | elf::SHF_EXECINSTR,
        (0, 0, 0),
        &[0; 8],
    );
    let mut names = vec![0];
    let mut table = vec![Sym64::default()];
    table.extend(
        symbols
            .iter()
            .map(|symbol| global(intern(&mut names, symbol), elf::STT_FUNC, section, code)),
    );
    let soname = intern(&mut names, soname);
    let symbols = file.section(
        ".dynsym",
        elf::SHT_DYNSYM,
        ALLOC,
        (3, 1, SYMBOL_SIZE),
        bytes_of_slice(&table),
    );
    let strings = file.section(".dynstr", elf::SHT_STRTAB, ALLOC, (0, 0, 0), &names);
    let entries = [
        (elf::DT_SONAME, soname as usize),
        (elf::DT_SYMTAB, symbols),
        (elf::DT_SYMENT, SYMBOL_SIZE as usize),
        (elf::DT_STRTAB, strings),
        (elf::DT_STRSZ, names.len()),
        (elf::DT_NULL, 0),
    ]
    .map(|(tag, value)| Dyn64 {
        d_tag: u64le(tag),
        d_val: u64le(value),
    });
    let entry_size = size_of::<Dyn64<LE>>() as u64;
    let dynamic = file.section(
        ".dynamic",
        elf::SHT_DYNAMIC,
        ALLOC,
        (3, 0, entry_size),
        bytes_of_slice(&entries),
    );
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
        segment(elf::PT_LOAD, 0, file.bytes.len()),
        segment(elf::PT_DYNAMIC, dynamic, size_of_val(&entries)),
    ];
    file.finish(cpu, flags, &segments)
}
