//! ELF: the dynamic section, and the dynamic symbols.

use std::io;
use std::path::Path;

use object::elf::{self, Dyn64, FileHeader64, GnuHashHeader, ProgramHeader64, SectionHeader64, Sym64};
use object::{LittleEndian as LE, U16, U32};

use super::source::{MAX_NEEDED, Source, damaged, string_in, text_in};
use super::{Binary, Import};
use crate::lean::Gather;
use crate::target::{Cpu, Os};

pub(crate) const MACHINES: [(Cpu, u16); 4] = [
    (Cpu::X86_64, elf::EM_X86_64),
    (Cpu::Aarch64, elf::EM_AARCH64),
    (Cpu::Ppc64le, elf::EM_PPC64),
    (Cpu::Riscv64, elf::EM_RISCV),
];

pub(super) fn read(path: &Path, source: Source) -> io::Result<Binary> {
    let header: FileHeader64<LE> = source.value(0)?;
    let readable = header.e_ident.class == elf::ELFCLASS64 && header.e_ident.data == elf::ELFDATA2LSB;
    let Some(&(cpu, _)) = MACHINES.iter().find(|(_, machine)| readable && *machine == header.e_machine.get(LE)) else {
        return Ok(Binary::new(path, Os::Linux, Cpu::Other));
    };
    let mut binary = Binary { elf_flags: header.e_flags.get(LE), ..Binary::new(path, Os::Linux, cpu) };
    source
        .require(header.e_shoff.get(LE), u64::from(header.e_shnum.get(LE)) * size_of::<SectionHeader64<LE>>() as u64)?;
    let segments: Vec<ProgramHeader64<LE>> = source.array(header.e_phoff.get(LE), header.e_phnum.get(LE).into())?;
    let of_type = |kind| segments.iter().filter(move |segment| segment.p_type.get(LE) == kind);
    of_type(elf::PT_LOAD).try_for_each(|load| source.require(load.p_offset.get(LE), load.p_filesz.get(LE)))?;
    binary.executable_stack = of_type(elf::PT_GNU_STACK).any(|stack| stack.p_flags.get(LE) & elf::PF_X != 0);
    let Some(dynamic) = of_type(elf::PT_DYNAMIC).next() else { return Ok(binary) };

    let count = (dynamic.p_filesz.get(LE) / size_of::<Dyn64<LE>>() as u64).min(MAX_NEEDED as u64);
    let entries: Vec<Dyn64<LE>> = source.array(dynamic.p_offset.get(LE), count)?;
    let end = entries.iter().position(|entry| entry.d_tag.get(LE) == u64::from(elf::DT_NULL));
    let entries = &entries[..end.ok_or_else(|| damaged("its dynamic section does not end"))?];
    let values = |tag: u32| entries.iter().filter(move |e| e.d_tag.get(LE) == u64::from(tag)).map(|e| e.d_val.get(LE));
    let file_offset = |address: u64| {
        of_type(elf::PT_LOAD).find_map(|load| {
            let inside = address.checked_sub(load.p_vaddr.get(LE)).filter(|&inside| inside < load.p_filesz.get(LE))?;
            Some(load.p_offset.get(LE) + inside)
        })
    };
    let table = values(elf::DT_STRTAB).next().and_then(file_offset).ok_or_else(|| damaged("it has no string table"))?;
    let strings = |tag| values(tag).map(|at| source.string(table.saturating_add(at))).collect::<io::Result<Vec<_>>>();
    let folders = |tag| Ok::<_, io::Error>(strings(tag)?.pop().map(|list| list.split(':').map(String::from).gather()));
    binary.needed = strings(elf::DT_NEEDED)?;
    binary.own_name = strings(elf::DT_SONAME)?.pop();
    binary.runpath = folders(elf::DT_RUNPATH)?;
    // The loader ignores DT_RPATH when both are there.
    binary.rpath = folders(elf::DT_RPATH)?.filter(|_| binary.runpath.is_none()).unwrap_or_default();
    Ok(binary)
}

/// A library's dynamic symbol table, read on demand.
pub(crate) struct Symbols {
    source: Source,
    sections: Vec<SectionHeader64<LE>>,
    /// Each is an offset in the file and a size in bytes.
    table: (u64, u64),
    names: (u64, u64),
}

const SYMBOL_SIZE: u64 = size_of::<Sym64<LE>>() as u64;

fn extent(section: &SectionHeader64<LE>) -> (u64, u64) {
    (section.sh_offset.get(LE), section.sh_size.get(LE))
}

fn is_defined(symbol: &Sym64<LE>) -> bool {
    symbol.st_shndx.get(LE) != elf::SHN_UNDEF && symbol.st_bind() != elf::STB_LOCAL
}

impl Symbols {
    pub fn open(path: &Path) -> io::Result<Symbols> {
        let source = Source::open(path)?;
        let header: FileHeader64<LE> = source.value(0)?;
        let sections: Vec<SectionHeader64<LE>> = source.array(header.e_shoff.get(LE), header.e_shnum.get(LE).into())?;
        let table = sections.iter().find(|section| section.sh_type.get(LE) == elf::SHT_DYNSYM);
        let names = table.and_then(|table| sections.get(table.sh_link.get(LE) as usize)).map_or((0, 0), extent);
        let table = table.map_or((0, 0), extent);
        source.require(table.0, table.1).and(source.require(names.0, names.1))?;
        Ok(Symbols { source, sections, table, names })
    }

    fn section(&self, kind: u32) -> Option<(u64, u64)> {
        let found = self.sections.iter().find(|section| section.sh_type.get(LE) == kind).map(extent);
        found.filter(|&(offset, size)| size > 0 && self.source.require(offset, size).is_ok())
    }

    fn name(&self, offset: u32) -> io::Result<String> {
        self.source.string(self.names.0.saturating_add(offset.into()))
    }

    fn whole(&self) -> io::Result<(Vec<Sym64<LE>>, Vec<u8>)> {
        Ok((
            self.source.array(self.table.0, self.table.1 / SYMBOL_SIZE)?,
            self.source.bytes(self.names.0, self.names.1)?,
        ))
    }

    /// Looks `name` up through the hash table, as the loader does, which reads a few hundred bytes.
    pub fn defines(&self, name: &str) -> io::Result<bool> {
        let Some((at, _)) = self.section(elf::SHT_GNU_HASH) else {
            let mut found = false;
            self.visit_exports(&mut |export| found |= export == name.as_bytes())?;
            return Ok(found);
        };
        let header: GnuHashHeader<LE> = self.source.value(at)?;
        let word = |at: u64| self.source.value::<U32<LE>>(at).map(|word| word.get(LE));
        let (hash, bucket_count) = (elf::gnu_hash(name.as_bytes()), header.bucket_count.get(LE).max(1));
        let buckets = at + size_of_val(&header) as u64 + 8 * u64::from(header.bloom_count.get(LE));
        let first = word(buckets + 4 * u64::from(hash % bucket_count))?;
        let Some(in_chain) = first.checked_sub(header.symbol_base.get(LE)).filter(|_| first != 0) else {
            return Ok(false);
        };
        let chain = buckets + 4 * (u64::from(bucket_count) + u64::from(in_chain));
        for (step, index) in (u64::from(first)..self.table.1 / SYMBOL_SIZE).enumerate() {
            let link = word(chain + 4 * step as u64)?;
            if link | 1 == hash | 1 {
                let symbol: Sym64<LE> = self.source.value(self.table.0 + index * SYMBOL_SIZE)?;
                if is_defined(&symbol) && self.name(symbol.st_name.get(LE))? == name {
                    return Ok(true);
                }
            }
            if link & 1 == 1 {
                break;
            }
        }
        Ok(false)
    }

    /// The first function that `accept` takes, among those that a program can link to and that no other object
    /// is likely to define as well: strong, and in the default version.
    pub fn find_function(&self, accept: &mut dyn FnMut(&str) -> bool) -> io::Result<Option<String>> {
        const CHUNK: u64 = 512;
        let count = self.table.1 / SYMBOL_SIZE;
        let versions = self.section(elf::SHT_GNU_VERSYM);
        for start in (0..count).step_by(CHUNK as usize) {
            let chunk: Vec<Sym64<LE>> =
                self.source.array(self.table.0 + start * SYMBOL_SIZE, CHUNK.min(count - start))?;
            for (index, symbol) in (start..).zip(&chunk) {
                if !is_defined(symbol) || symbol.st_bind() != elf::STB_GLOBAL || symbol.st_type() != elf::STT_FUNC {
                    continue;
                }
                let version = versions.map(|(at, _)| self.source.value::<U16<LE>>(at + 2 * index)).transpose()?;
                let name = self.name(symbol.st_name.get(LE))?;
                if version.is_none_or(|version| version.get(LE) & elf::VERSYM_HIDDEN == 0) && accept(&name) {
                    return Ok(Some(name));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn visit_exports(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let (symbols, names) = self.whole()?;
        for symbol in symbols.iter().filter(|symbol| is_defined(symbol)) {
            visit(string_in(&names, symbol.st_name.get(LE) as usize)?);
        }
        Ok(())
    }

    pub(super) fn imports(&self) -> io::Result<Vec<Import>> {
        let (symbols, names) = self.whole()?;
        let required = symbols.iter().filter(|symbol| !is_defined(symbol) && symbol.st_bind() == elf::STB_GLOBAL);
        required
            .map(|symbol| Ok(Import { library: None, name: text_in(&names, symbol.st_name.get(LE) as usize)? }))
            .collect()
    }

    /// Follows a list in which each entry holds the distance to the next.
    fn linked<T: object::Pod>(&self, mut at: u64, next: fn(&T) -> U32<LE>) -> io::Result<Vec<(u64, T)>> {
        let mut entries = Vec::new();
        while entries.len() < 512 {
            let entry: T = self.source.value(at)?;
            entries.push((at, entry));
            match next(&entry).get(LE) {
                0 => return Ok(entries),
                distance => at += u64::from(distance),
            }
        }
        Err(damaged("its list of symbol versions does not end"))
    }

    /// Each library, and the versions that it must define, such as `GLIBCXX_3.4.30`.
    pub fn versions_needed(&self) -> io::Result<Vec<(String, Vec<String>)>> {
        let Some((at, _)) = self.section(elf::SHT_GNU_VERNEED) else { return Ok(Vec::new()) };
        let mut needed = Vec::new();
        for (at, file) in self.linked::<elf::Verneed<LE>>(at, |file| file.vn_next)? {
            let mut versions = Vec::new();
            for (_, version) in self.linked::<elf::Vernaux<LE>>(at + u64::from(file.vn_aux.get(LE)), |v| v.vna_next)? {
                if version.vna_flags.get(LE) & elf::VER_FLG_WEAK == 0 {
                    versions.push(self.name(version.vna_name.get(LE))?);
                }
            }
            needed.push((self.name(file.vn_file.get(LE))?, versions));
        }
        Ok(needed)
    }

    pub fn versions_defined(&self) -> io::Result<Vec<String>> {
        let Some((at, _)) = self.section(elf::SHT_GNU_VERDEF) else { return Ok(Vec::new()) };
        let name = |(at, version): (u64, elf::Verdef<LE>)| {
            self.name(self.source.value::<elf::Verdaux<LE>>(at + u64::from(version.vd_aux.get(LE)))?.vda_name.get(LE))
        };
        self.linked::<elf::Verdef<LE>>(at, |version| version.vd_next)?.into_iter().map(name).collect()
    }
}

/// Where the section with this name lies in the file, and its size.
#[cfg(feature = "cli")]
pub(super) fn named_section(path: &Path, name: &str) -> io::Result<Option<(u64, u64)>> {
    let Symbols { source, sections, .. } = Symbols::open(path)?;
    let index = source.value::<FileHeader64<LE>>(0)?.e_shstrndx.get(LE);
    let Some((at, size)) = sections.get(usize::from(index)).map(extent) else { return Ok(None) };
    let names = source.bytes(at, size)?;
    let named =
        |section: &&SectionHeader64<LE>| text_in(&names, section.sh_name.get(LE) as usize).is_ok_and(|own| own == name);
    Ok(sections.iter().find(named).map(extent))
}
