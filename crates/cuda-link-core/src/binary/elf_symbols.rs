//! Reads an ELF file's dynamic symbols and symbol versions, through its section headers.

use std::io;
use std::path::Path;

use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, StringTable, U16, U32, elf};

use super::bounded_file::{BoundedFile, Extent, malformed, text};
use super::info::Import;

type Header = elf::FileHeader64<LE>;
type Section = elf::SectionHeader64<LE>;
type Symbol = elf::Sym64<LE>;

/// The most entries of a list of symbol versions that are read. libstdc++ has about 60.
const MAX_VERSIONS: usize = 512;

fn sections(file: &BoundedFile) -> io::Result<SectionTable<'_, Header, &BoundedFile>> {
    Header::parse(file)
        .and_then(|header| header.sections(LE, file))
        .map_err(malformed)
}

pub(super) fn named_section(file: &BoundedFile, name: &str) -> io::Result<Option<Extent>> {
    let found = sections(file)?.section_by_name(LE, name.as_bytes());
    Ok(found.and_then(|(_, section)| section.file_range(LE)))
}

fn section(file: &BoundedFile, kind: u32) -> io::Result<Option<&Section>> {
    let sections = sections(file)?;
    Ok(sections.iter().find(|section| section.sh_type(LE) == kind))
}

/// The dynamic symbol table, read entry by entry. `object`'s table loads every symbol, which for
/// libtorch would double the build script's time.
struct Table<'a> {
    file: &'a BoundedFile,
    symbols: &'a Section,
    names: &'a Section,
    count: u64,
}

impl<'a> Table<'a> {
    fn find(file: &'a BoundedFile) -> io::Result<Option<Table<'a>>> {
        let Some(symbols) = section(file, elf::SHT_DYNSYM)? else {
            return Ok(None);
        };
        let names = sections(file)?.section(symbols.link(LE));
        Ok(Some(Table {
            file,
            symbols,
            names: names.map_err(malformed)?,
            count: symbols.sh_size(LE) / size_of::<Symbol>() as u64,
        }))
    }

    fn get(&self, index: u64) -> io::Result<&'a Symbol> {
        self.file.item(self.symbols.sh_offset(LE), index)
    }

    fn name(&self, symbol: &Symbol) -> io::Result<&'a [u8]> {
        let (names, offset) = (self.names.sh_offset(LE), symbol.st_name(LE));
        self.file.string(names.saturating_add(offset.into()))
    }
}

fn is_exported(symbol: &Symbol) -> bool {
    !symbol.is_undefined(LE) && !symbol.is_local()
}

/// Calls `visit` with the name of each symbol that `accept` takes. Reads both tables whole.
fn visit_names(
    file: &BoundedFile,
    accept: fn(&Symbol) -> bool,
    visit: &mut dyn FnMut(&[u8]),
) -> io::Result<()> {
    let Some(table) = Table::find(file)? else {
        return Ok(());
    };
    let names = table.names.data(LE, file).map_err(malformed)?;
    let names = StringTable::new(names, 0, names.len() as u64);
    for symbol in table.symbols.data_as_array(LE, file).map_err(malformed)? {
        if accept(symbol) {
            visit(symbol.name(LE, names).map_err(malformed)?);
        }
    }
    Ok(())
}

pub(super) fn visit_exports(file: &BoundedFile, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
    visit_names(file, is_exported, visit)
}

/// Returns the undefined symbols that are not weak.
pub(super) fn imports(file: &BoundedFile) -> io::Result<Vec<Import>> {
    let mut imports = Vec::new();
    let is_required =
        |symbol: &Symbol| symbol.is_undefined(LE) && symbol.st_bind() == elf::STB_GLOBAL;
    visit_names(file, is_required, &mut |name| {
        imports.push(Import {
            library: None,
            name: text(name),
        })
    })?;
    Ok(imports)
}

/// The symbol versions, such as `GLIBCXX_3.4.30`, that one library must define.
pub struct NeededVersions {
    pub library: String,
    pub versions: Vec<String>,
}

/// A library's dynamic symbols, read on demand. What was read stays in memory until this is
/// dropped.
pub struct Symbols(BoundedFile);

impl Symbols {
    pub fn open(path: &Path) -> io::Result<Symbols> {
        BoundedFile::open(path).map(Symbols)
    }

    /// Whether the library exports `name`. Uses the GNU hash table if there is one, as the loader
    /// does, and then reads only a few hundred bytes.
    pub fn defines(&self, name: &str) -> io::Result<bool> {
        let file = &self.0;
        let name = name.as_bytes();
        let (Some(table), Some(hashes)) = (Table::find(file)?, section(file, elf::SHT_GNU_HASH)?)
        else {
            let mut found = false;
            visit_exports(file, &mut |export| found |= export == name)?;
            return Ok(found);
        };
        let header: &elf::GnuHashHeader<LE> = file.value(hashes.sh_offset(LE))?;
        let bloom_size = 8 * u64::from(header.bloom_count.get(LE));
        let bucket_count = u64::from(header.bucket_count.get(LE));
        let first_hashed = u64::from(header.symbol_base.get(LE));
        // The header and a Bloom filter are followed by 32-bit words: the index of each bucket's
        // first symbol, and then the hash of each symbol from `first_hashed` on.
        let words = hashes.sh_offset(LE) + size_of_val(header) as u64 + bloom_size;
        let word = |index| io::Result::Ok(u64::from(file.item::<U32<LE>>(words, index)?.get(LE)));

        let hash = u64::from(elf::gnu_hash(name));
        let first = word(hash % bucket_count.max(1))?;
        if first < first_hashed.max(1) {
            return Ok(false);
        }
        for index in first..table.count {
            // The lowest bit is not part of the hash. It marks the last symbol of a bucket.
            let stored = word(bucket_count + index - first_hashed)?;
            if stored | 1 == hash | 1 {
                let symbol = table.get(index)?;
                if is_exported(symbol) && table.name(symbol)? == name {
                    return Ok(true);
                }
            }
            if stored & 1 == 1 {
                break;
            }
        }
        Ok(false)
    }

    /// Returns the first exported function that `accept` takes. Skips weak functions, which other
    /// objects may define too, and non-default versions, which a program cannot link to.
    pub fn find_function(
        &self,
        accept: &mut dyn FnMut(&str) -> bool,
    ) -> io::Result<Option<String>> {
        let file = &self.0;
        let Some(table) = Table::find(file)? else {
            return Ok(None);
        };
        let versions = section(file, elf::SHT_GNU_VERSYM)?;
        for index in 0..table.count {
            let symbol = table.get(index)?;
            let is_strong = is_exported(symbol) && symbol.st_bind() == elf::STB_GLOBAL;
            if !is_strong || symbol.st_type() != elf::STT_FUNC {
                continue;
            }
            let version = match versions {
                Some(versions) => file.item::<U16<LE>>(versions.sh_offset(LE), index)?.get(LE),
                None => 0,
            };
            let name = text(table.name(symbol)?);
            if version & elf::VERSYM_HIDDEN == 0 && accept(&name) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Returns the versions that this file requires of each library, without the weak ones.
    pub fn versions_needed(&self) -> io::Result<Vec<NeededVersions>> {
        let file = &self.0;
        let sections = sections(file)?;
        let Some((libraries, names)) = sections.gnu_verneed(LE, file).map_err(malformed)? else {
            return Ok(Vec::new());
        };
        let names = sections.strings(LE, file, names).map_err(malformed)?;
        let mut needed = Vec::new();
        for library in libraries.take(MAX_VERSIONS) {
            let (library, listed) = library.map_err(malformed)?;
            let mut versions = Vec::new();
            for version in listed.take(MAX_VERSIONS) {
                let version = version.map_err(malformed)?;
                if version.vna_flags.get(LE) & elf::VER_FLG_WEAK == 0 {
                    versions.push(text(version.name(LE, names).map_err(malformed)?));
                }
            }
            let library = text(library.file(LE, names).map_err(malformed)?);
            needed.push(NeededVersions { library, versions });
        }
        Ok(needed)
    }

    pub fn versions_defined(&self) -> io::Result<Vec<String>> {
        let file = &self.0;
        let sections = sections(file)?;
        let Some((versions, names)) = sections.gnu_verdef(LE, file).map_err(malformed)? else {
            return Ok(Vec::new());
        };
        let names = sections.strings(LE, file, names).map_err(malformed)?;
        let mut defined = Vec::new();
        for version in versions.take(MAX_VERSIONS) {
            // The first entry names the version, and the others name its parents.
            let (_, mut entries) = version.map_err(malformed)?;
            if let Some(entry) = entries.next().map_err(malformed)? {
                defined.push(text(entry.name(LE, names).map_err(malformed)?));
            }
        }
        Ok(defined)
    }
}
