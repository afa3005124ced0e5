//! ELF: the dynamic section, the dynamic symbols and their versions.

use std::io;
use std::path::Path;

use object::read::elf::{
    FileHeader, GnuHashTable, ProgramHeader, SectionHeader, SectionTable, Sym, SymbolTable, VersionTable,
};
use object::{LittleEndian as LE, StringTable, elf};

use super::description::{Binary, Import};
use super::source::{MAX_NEEDED, Source, damaged, malformed, text};
use crate::base::{Cpu, Os};

type Header = elf::FileHeader64<LE>;
type Symbol = elf::Sym64<LE>;

/// The most entries of a list of symbol versions that are read. libstdc++ has about 60.
const MAX_VERSIONS: usize = 512;

pub(super) const MACHINES: [(Cpu, u16); 4] = [
    (Cpu::X86_64, elf::EM_X86_64),
    (Cpu::Aarch64, elf::EM_AARCH64),
    (Cpu::Ppc64le, elf::EM_PPC64),
    (Cpu::Riscv64, elf::EM_RISCV),
];

/// Reads the segments, as the loader does.
pub(super) fn describe(path: &Path, source: &Source) -> io::Result<Binary> {
    let header: &Header = source.value(0)?;
    let is_readable = header.is_class_64() && header.is_little_endian();
    let Some(&(cpu, _)) = MACHINES.iter().find(|(_, machine)| is_readable && *machine == header.e_machine(LE)) else {
        return Ok(Binary::new(path, Os::Linux, Cpu::Other));
    };
    let mut binary = Binary { elf_flags: header.e_flags(LE), ..Binary::new(path, Os::Linux, cpu) };
    // The section headers come last, so they are what an interrupted download lacks.
    source.require((header.e_shoff(LE), u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE))))?;
    let (mut loads, mut dynamic) = (Vec::new(), None);
    for segment in header.program_headers(LE, source).map_err(malformed)? {
        match segment.p_type(LE) {
            elf::PT_LOAD => source.require(segment.file_range(LE)).map(|()| loads.push(segment))?,
            elf::PT_GNU_STACK => binary.executable_stack = segment.p_flags(LE) & elf::PF_X != 0,
            elf::PT_DYNAMIC => dynamic = segment.dynamic(LE, source).map_err(malformed)?,
            _ => {}
        }
    }
    let Some(entries) = dynamic else { return Ok(binary) };
    let tag = |entry: &elf::Dyn64<LE>| u32::try_from(entry.d_tag.get(LE)).ok();
    let end = entries.iter().take(MAX_NEEDED).position(|entry| tag(entry) == Some(elf::DT_NULL));
    let entries = &entries[..end.ok_or_else(|| damaged("its dynamic section does not end"))?];
    let table = entries.iter().find(|entry| tag(entry) == Some(elf::DT_STRTAB));
    let table = table.and_then(|entry| file_offset(&loads, entry.d_val.get(LE)));
    let table = table.ok_or_else(|| damaged("it has no string table"))?;

    for entry in entries {
        let string = || source.string(table.saturating_add(entry.d_val.get(LE))).map(text);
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
        let inside = address.checked_sub(load.p_vaddr(LE)).filter(|&inside| inside < load.p_filesz(LE))?;
        Some(load.p_offset(LE) + inside)
    })
}

fn sections(source: &Source) -> io::Result<SectionTable<'_, Header, &Source>> {
    Header::parse(source).and_then(|header| header.sections(LE, source)).map_err(malformed)
}

/// Where the section with this name lies in the file, and its size.
pub(super) fn named_section(source: &Source, name: &str) -> io::Result<Option<(u64, u64)>> {
    Ok(sections(source)?.section_by_name(LE, name.as_bytes()).and_then(|(_, section)| section.file_range(LE)))
}

fn dynamic_symbols(source: &Source) -> io::Result<SymbolTable<'_, Header, &Source>> {
    sections(source)?.symbols(LE, source, elf::SHT_DYNSYM).map_err(malformed)
}

fn hash_table(source: &Source) -> io::Result<Option<GnuHashTable<'_, Header>>> {
    let Some(section) = sections(source)?.iter().find(|own| own.sh_type(LE) == elf::SHT_GNU_HASH) else {
        return Ok(None);
    };
    // `object` divides by the first two without looking at them, and shifts by the third.
    let header: &elf::GnuHashHeader<LE> = source.value(section.sh_offset(LE))?;
    if header.bucket_count.get(LE) == 0 || header.bloom_count.get(LE) == 0 || header.bloom_shift.get(LE) >= 32 {
        return Ok(None);
    }
    section.data(LE, source).and_then(|bytes| GnuHashTable::parse(LE, bytes)).map(Some).map_err(malformed)
}

fn is_defined(symbol: &Symbol) -> bool {
    !symbol.is_undefined(LE) && !symbol.is_local()
}

/// Calls `visit` with the name of each symbol that `accept` takes. The names are read in one piece.
fn visit_names(source: &Source, accept: fn(&Symbol) -> bool, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
    let symbols = dynamic_symbols(source)?;
    if symbols.is_empty() {
        return Ok(());
    }
    let names = sections(source)?.section(symbols.string_section()).and_then(|own| own.data(LE, source));
    let names = names.map(|bytes| StringTable::new(bytes, 0, bytes.len() as u64)).map_err(malformed)?;
    for symbol in symbols.iter().filter(|symbol| accept(symbol)) {
        visit(symbol.name(LE, names).map_err(malformed)?);
    }
    Ok(())
}

pub(super) fn visit_exports(source: &Source, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
    visit_names(source, is_defined, visit)
}

pub(super) fn imports(source: &Source) -> io::Result<Vec<Import>> {
    let mut imports = Vec::new();
    let is_required = |symbol: &Symbol| symbol.is_undefined(LE) && symbol.st_bind() == elf::STB_GLOBAL;
    visit_names(source, is_required, &mut |name| imports.push(Import { library: None, name: text(name) }))?;
    Ok(imports)
}

/// The symbol versions, such as `GLIBCXX_3.4.30`, that one library must define.
pub(crate) struct NeededVersions {
    pub library: String,
    pub versions: Vec<String>,
}

/// A library's dynamic symbols, read on demand. What was read stays in memory until this is dropped.
pub(crate) struct Symbols(Source);

impl Symbols {
    pub fn open(path: &Path) -> io::Result<Symbols> {
        Source::open(path).map(Symbols)
    }

    /// Looks `name` up through the hash table, as the loader does.
    pub fn defines(&self, name: &str) -> io::Result<bool> {
        let (source, name) = (&self.0, name.as_bytes());
        let Some(table) = hash_table(source)? else {
            let mut found = false;
            visit_exports(source, &mut |export| found |= export == name)?;
            return Ok(found);
        };
        let symbols = dynamic_symbols(source)?;
        let found = table.find(LE, name, elf::gnu_hash(name), None, &symbols, &VersionTable::default());
        Ok(found.is_some_and(|(_, symbol)| is_defined(symbol)))
    }

    /// The first function that `accept` takes, among those that a program can link to and that no other object
    /// is likely to define as well: strong, and in the default version.
    pub fn find_function(&self, accept: &mut dyn FnMut(&str) -> bool) -> io::Result<Option<String>> {
        let symbols = dynamic_symbols(&self.0)?;
        let versions = sections(&self.0)?.versions(LE, &self.0).map_err(malformed)?.unwrap_or_default();
        for (index, symbol) in symbols.enumerate() {
            let is_strong = is_defined(symbol) && symbol.st_bind() == elf::STB_GLOBAL;
            if is_strong && symbol.st_type() == elf::STT_FUNC && !versions.version_index(LE, index).is_hidden() {
                let name = text(symbols.symbol_name(LE, symbol).map_err(malformed)?);
                if accept(&name) {
                    return Ok(Some(name));
                }
            }
        }
        Ok(None)
    }

    pub fn versions_needed(&self) -> io::Result<Vec<NeededVersions>> {
        let (source, sections) = (&self.0, sections(&self.0)?);
        let Some((libraries, names)) = sections.gnu_verneed(LE, source).map_err(malformed)? else {
            return Ok(Vec::new());
        };
        let names = sections.strings(LE, source, names).map_err(malformed)?;
        let read = |(library, listed): (&elf::Verneed<LE>, object::read::elf::VernauxIterator<'_, Header>)| {
            let mut versions = Vec::new();
            for version in listed.take(MAX_VERSIONS) {
                if version?.vna_flags.get(LE) & elf::VER_FLG_WEAK == 0 {
                    versions.push(text(version?.name(LE, names)?));
                }
            }
            Ok(NeededVersions { library: text(library.file(LE, names)?), versions })
        };
        libraries.take(MAX_VERSIONS).map(|library| library.and_then(read).map_err(malformed)).collect()
    }

    pub fn versions_defined(&self) -> io::Result<Vec<String>> {
        let (source, sections) = (&self.0, sections(&self.0)?);
        let Some((versions, names)) = sections.gnu_verdef(LE, source).map_err(malformed)? else {
            return Ok(Vec::new());
        };
        let names = sections.strings(LE, source, names).map_err(malformed)?;
        let mut defined = Vec::new();
        for version in versions.take(MAX_VERSIONS) {
            // A version's own name comes before those of its parents.
            if let Some(own) = version.and_then(|(_, mut listed)| listed.next()).map_err(malformed)? {
                defined.push(text(own.name(LE, names).map_err(malformed)?));
            }
        }
        Ok(defined)
    }
}
