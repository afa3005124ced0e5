//! Mach-O: the load commands and the symbol table.

use std::io;
use std::path::Path;

use object::LittleEndian as LE;
use object::macho::{self, MachHeader64, Nlist64};
use object::read::macho::{
    FatArch, LoadCommandData, LoadCommandVariant, MachHeader, MachOFatFile32, Nlist, Segment,
};

use super::description::{Binary, Import};
use super::source::{Source, malformed, text};
use crate::base::{Cpu, Os};

pub(super) struct Image<'a> {
    source: &'a Source,
    /// Where this slice of a universal file starts.
    start: u64,
    cpu: Cpu,
    is_plugin: bool,
    commands: Vec<LoadCommandData<'a, LE>>,
}

/// What a linker has to know of an exported symbol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Linkage {
    Plain,
    Weak,
    ThreadLocal,
}

fn cpu(kind: u32) -> Cpu {
    match kind {
        macho::CPU_TYPE_X86_64 => Cpu::X86_64,
        macho::CPU_TYPE_ARM64 => Cpu::Aarch64,
        _ => Cpu::Other,
    }
}

impl<'a> Image<'a> {
    pub fn parse(source: &'a Source, preferred: Cpu) -> io::Result<Image<'a>> {
        let slices = MachOFatFile32::parse(source)
            .map(|fat| fat.arches())
            .unwrap_or_default();
        let slice = slices
            .iter()
            .find(|slice| cpu(slice.cputype()) == preferred)
            .or(slices.first());
        let start = slice.map_or(0, |slice| slice.file_range().0);
        let header = MachHeader64::<LE>::parse(source, start).map_err(malformed)?;
        let commands = header
            .endian()
            .and_then(|endian| header.load_commands(endian, source, start)?.collect());
        let is_plugin = header.filetype(LE) == macho::MH_BUNDLE;
        Ok(Image {
            source,
            start,
            cpu: cpu(header.cputype(LE)),
            is_plugin,
            commands: commands.map_err(malformed)?,
        })
    }

    pub fn describe(&self, path: &Path) -> io::Result<Binary> {
        let mut binary = Binary {
            is_plugin: self.is_plugin,
            ..Binary::new(path, Os::Apple, self.cpu)
        };
        for command in &self.commands {
            let string = |at| command.string(LE, at).map(text).map_err(malformed);
            match command.variant().map_err(malformed)? {
                LoadCommandVariant::IdDylib(own) => binary.own_name = Some(string(own.dylib.name)?),
                LoadCommandVariant::Dylib(other) if command.cmd() == macho::LC_LOAD_WEAK_DYLIB => {
                    binary.optional.push(string(other.dylib.name)?);
                }
                LoadCommandVariant::Dylib(other) => binary.needed.push(string(other.dylib.name)?),
                LoadCommandVariant::Rpath(rpath) => binary.rpath.push(string(rpath.path)?),
                LoadCommandVariant::Segment64(segment, _) => {
                    let (offset, size) = segment.file_range(LE);
                    self.source
                        .require((self.start.saturating_add(offset), size))?;
                }
                _ => {}
            }
        }
        Ok(binary)
    }

    /// The external symbols that are defined, or else those that are not, each with its name.
    fn symbols(&self, defined: bool) -> io::Result<Vec<(&'a Nlist64<LE>, &'a [u8])>> {
        let Some(table) = self
            .commands
            .iter()
            .find_map(|command| command.symtab().ok()?)
        else {
            return Ok(Vec::new());
        };
        let [symbols, names] =
            [table.symoff, table.stroff].map(|offset| self.start + u64::from(offset.get(LE)));
        let symbols: &[Nlist64<LE>] = self.source.array(symbols, table.nsyms.get(LE) as usize)?;
        let external = symbols
            .iter()
            .filter(|symbol| !symbol.is_stab() && symbol.n_type & macho::N_EXT != 0);
        let with_name = |symbol: &'a Nlist64<LE>| {
            Ok((
                symbol,
                self.source.string(names + u64::from(symbol.n_strx(LE)))?,
            ))
        };
        external
            .filter(|symbol| symbol.is_undefined() != defined)
            .map(with_name)
            .collect()
    }

    pub fn imports(&self) -> io::Result<Vec<Import>> {
        // Symbols refer to these by their position, from 1.
        let mut libraries = Vec::new();
        for command in &self.commands {
            if let Some(library) = command.dylib().map_err(malformed)? {
                libraries.push(text(
                    command.string(LE, library.dylib.name).map_err(malformed)?,
                ));
            }
        }
        let mut imports = Vec::new();
        for (symbol, name) in self.symbols(false)? {
            let library = usize::from(symbol.library_ordinal(LE))
                .checked_sub(1)
                .and_then(|own| libraries.get(own));
            if library.is_some() && symbol.n_desc(LE) & macho::N_WEAK_REF == 0 {
                imports.push(Import {
                    library: library.cloned(),
                    name: text(name),
                });
            }
        }
        Ok(imports)
    }

    pub fn visit_exports(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<bool> {
        self.symbols(true)?
            .into_iter()
            .for_each(|(_, name)| visit(name));
        Ok(!self.reexports())
    }

    /// Whether it also has the names of another library.
    pub fn reexports(&self) -> bool {
        self.commands
            .iter()
            .any(|command| command.cmd() == macho::LC_REEXPORT_DYLIB)
    }

    pub fn exports(&self) -> io::Result<Vec<(Linkage, &'a [u8])>> {
        // Symbols refer to these by their position, from 1.
        let mut is_thread_local = vec![false];
        for (segment, data) in self
            .commands
            .iter()
            .filter_map(|command| command.segment_64().ok()?)
        {
            let sections = segment.sections(LE, data).map_err(malformed)?;
            let kinds = sections
                .iter()
                .map(|section| section.flags.get(LE) & macho::SECTION_TYPE);
            is_thread_local.extend(kinds.map(|kind| kind == macho::S_THREAD_LOCAL_VARIABLES));
        }
        let linkage = |symbol: &Nlist64<LE>| match is_thread_local.get(usize::from(symbol.n_sect)) {
            Some(true) => Linkage::ThreadLocal,
            _ if symbol.n_desc(LE) & macho::N_WEAK_DEF != 0 => Linkage::Weak,
            _ => Linkage::Plain,
        };
        Ok(self
            .symbols(true)?
            .into_iter()
            .map(|(symbol, name)| (linkage(symbol), name))
            .collect())
    }
}
