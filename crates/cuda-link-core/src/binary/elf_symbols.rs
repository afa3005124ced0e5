//! ELF's sections: the dynamic symbols and their versions.

use std::io;
use std::path::Path;

use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym, VernauxIterator};
use object::{LittleEndian as LE, StringTable, U16, U32, elf};

use super::description::Import;
use super::source::{Source, malformed, text};

type Header = elf::FileHeader64<LE>;
type Section = elf::SectionHeader64<LE>;
type Symbol = elf::Sym64<LE>;

/// The most entries of a list of symbol versions that are read. libstdc++ has about 60.
const MAX_VERSIONS: usize = 512;

fn sections(source: &Source) -> io::Result<SectionTable<'_, Header, &Source>> {
    Header::parse(source)
        .and_then(|header| header.sections(LE, source))
        .map_err(malformed)
}

/// Where the section with this name lies in the file, and its size.
pub(super) fn named_section(source: &Source, name: &str) -> io::Result<Option<(u64, u64)>> {
    Ok(sections(source)?
        .section_by_name(LE, name.as_bytes())
        .and_then(|(_, section)| section.file_range(LE)))
}

fn section(source: &Source, kind: u32) -> io::Result<Option<&Section>> {
    Ok(sections(source)?
        .iter()
        .find(|section| section.sh_type(LE) == kind))
}

/// The dynamic symbols. `object`'s own table loads them all, which for libtorch would double the script's time.
struct Table<'a> {
    source: &'a Source,
    symbols: &'a Section,
    names: &'a Section,
    count: u64,
}

impl<'a> Table<'a> {
    fn find(source: &'a Source) -> io::Result<Option<Table<'a>>> {
        let Some(symbols) = section(source, elf::SHT_DYNSYM)? else {
            return Ok(None);
        };
        let names = sections(source)?
            .section(symbols.link(LE))
            .map_err(malformed)?;
        Ok(Some(Table {
            source,
            symbols,
            names,
            count: symbols.sh_size(LE) / size_of::<Symbol>() as u64,
        }))
    }

    fn get(&self, index: u64) -> io::Result<&'a Symbol> {
        self.source.item(self.symbols.sh_offset(LE), index)
    }

    fn name(&self, symbol: &Symbol) -> io::Result<&'a [u8]> {
        self.source.string(
            self.names
                .sh_offset(LE)
                .saturating_add(symbol.st_name(LE).into()),
        )
    }
}

fn is_defined(symbol: &Symbol) -> bool {
    !symbol.is_undefined(LE) && !symbol.is_local()
}

/// Calls `visit` with the name of each symbol that `accept` takes. The names are read in one piece.
fn visit_names(
    source: &Source,
    accept: fn(&Symbol) -> bool,
    visit: &mut dyn FnMut(&[u8]),
) -> io::Result<()> {
    let Some(table) = Table::find(source)? else {
        return Ok(());
    };
    let names = table.names.data(LE, source).map_err(malformed)?;
    let names = StringTable::new(names, 0, names.len() as u64);
    for symbol in table
        .symbols
        .data_as_array(LE, source)
        .map_err(malformed)?
        .iter()
        .filter(|own| accept(own))
    {
        visit(symbol.name(LE, names).map_err(malformed)?);
    }
    Ok(())
}

pub(super) fn visit_exports(source: &Source, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
    visit_names(source, is_defined, visit)
}

pub(super) fn imports(source: &Source) -> io::Result<Vec<Import>> {
    let mut imports = Vec::new();
    let is_required =
        |symbol: &Symbol| symbol.is_undefined(LE) && symbol.st_bind() == elf::STB_GLOBAL;
    visit_names(source, is_required, &mut |name| {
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

/// A library's dynamic symbols, read on demand. What was read stays in memory until this is dropped.
pub struct Symbols(Source);

impl Symbols {
    pub fn open(path: &Path) -> io::Result<Symbols> {
        Source::open(path).map(Symbols)
    }

    /// Looks `name` up through the hash table, as the loader does, which reads a few hundred bytes.
    pub fn defines(&self, name: &str) -> io::Result<bool> {
        let (source, name) = (&self.0, name.as_bytes());
        let Some((table, hashes)) = Table::find(source)?.zip(section(source, elf::SHT_GNU_HASH)?)
        else {
            let mut found = false;
            visit_exports(source, &mut |export| found |= export == name)?;
            return Ok(found);
        };
        // After the header come a Bloom filter, the buckets, and for each hashed symbol its hash.
        let header: &elf::GnuHashHeader<LE> = source.value(hashes.sh_offset(LE))?;
        let [bloom, buckets, base] = [header.bloom_count, header.bucket_count, header.symbol_base]
            .map(|own| u64::from(own.get(LE)));
        let words = hashes.sh_offset(LE) + size_of_val(header) as u64 + 8 * bloom;
        let word = |index| {
            source
                .item::<U32<LE>>(words, index)
                .map(|word| u64::from(word.get(LE)))
        };
        let hash = u64::from(elf::gnu_hash(name));
        let first = word(hash % buckets.max(1))?;
        for index in (first..table.count).take_while(|_| first >= base.max(1)) {
            // The lowest bit ends a bucket's chain.
            let own = word(buckets + index - base)?;
            if own | 1 == hash | 1
                && is_defined(table.get(index)?)
                && table.name(table.get(index)?)? == name
            {
                return Ok(true);
            } else if own & 1 == 1 {
                break;
            }
        }
        Ok(false)
    }

    /// The first function that `accept` takes, among those that a program can link to and that no other object
    /// is likely to define as well: strong, and in the default version.
    pub fn find_function(
        &self,
        accept: &mut dyn FnMut(&str) -> bool,
    ) -> io::Result<Option<String>> {
        let Some(table) = Table::find(&self.0)? else {
            return Ok(None);
        };
        let versions = section(&self.0, elf::SHT_GNU_VERSYM)?;
        for index in 0..table.count {
            let symbol = table.get(index)?;
            if !is_defined(symbol)
                || symbol.st_bind() != elf::STB_GLOBAL
                || symbol.st_type() != elf::STT_FUNC
            {
                continue;
            }
            let version = versions
                .map(|own| self.0.item::<U16<LE>>(own.sh_offset(LE), index))
                .transpose()?;
            let name = text(table.name(symbol)?);
            if version.is_none_or(|version| version.get(LE) & elf::VERSYM_HIDDEN == 0)
                && accept(&name)
            {
                return Ok(Some(name));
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
        let read = |(library, listed): (&elf::Verneed<LE>, VernauxIterator<'_, Header>)| {
            let mut versions = Vec::new();
            for version in listed.take(MAX_VERSIONS) {
                if version?.vna_flags.get(LE) & elf::VER_FLG_WEAK == 0 {
                    versions.push(text(version?.name(LE, names)?));
                }
            }
            Ok(NeededVersions {
                library: text(library.file(LE, names)?),
                versions,
            })
        };
        libraries
            .take(MAX_VERSIONS)
            .map(|library| library.and_then(read).map_err(malformed))
            .collect()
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
            if let Some(own) = version
                .and_then(|(_, mut listed)| listed.next())
                .map_err(malformed)?
            {
                defined.push(text(own.name(LE, names).map_err(malformed)?));
            }
        }
        Ok(defined)
    }
}
