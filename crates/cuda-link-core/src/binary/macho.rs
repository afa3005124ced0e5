//! Reads the load commands and the symbol table of a Mach-O file.

use std::io;
use std::path::Path;

use object::LittleEndian as LE;
use object::macho::{self, MachHeader64, Nlist64};
use object::read::macho::{
    FatArch, LoadCommandData, LoadCommandVariant, MachHeader, MachOFatFile32, Nlist, Segment,
};

use super::bounded_file::{BoundedFile, malformed, text};
use super::info::{Binary, Import};
use crate::base::{Cpu, Os};

type Symbol = Nlist64<LE>;

/// A 64-bit Mach-O file, or one slice of a universal file.
pub(super) struct Image<'a> {
    file: &'a BoundedFile,
    /// The slice's offset in a universal file, and otherwise 0.
    start: u64,
    cpu: Cpu,
    is_plugin: bool,
    commands: Vec<LoadCommandData<'a, LE>>,
}

/// The kind of an exported symbol.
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
    /// In a universal file, takes the slice for the `preferred` CPU, or else the first.
    pub fn parse(file: &'a BoundedFile, preferred: Cpu) -> io::Result<Image<'a>> {
        let slices = MachOFatFile32::parse(file).map_or(&[][..], |fat| fat.arches());
        let for_cpu = slices.iter().find(|arch| cpu(arch.cputype()) == preferred);
        let slice = for_cpu.or(slices.first());
        let start = slice.map_or(0, |slice| slice.file_range().0);
        let header = MachHeader64::<LE>::parse(file, start).map_err(malformed)?;
        let commands = header
            .endian()
            .and_then(|endian| header.load_commands(endian, file, start)?.collect());
        Ok(Image {
            file,
            start,
            cpu: cpu(header.cputype(LE)),
            is_plugin: header.filetype(LE) == macho::MH_BUNDLE,
            commands: commands.map_err(malformed)?,
        })
    }

    pub fn describe(&self, path: &Path) -> io::Result<Binary> {
        let mut binary = Binary::new(path, Os::Apple, self.cpu);
        binary.is_plugin = self.is_plugin;
        for command in &self.commands {
            let string = |at| command.string(LE, at).map(text).map_err(malformed);
            match command.variant().map_err(malformed)? {
                LoadCommandVariant::IdDylib(id) => binary.soname = Some(string(id.dylib.name)?),
                LoadCommandVariant::Dylib(load) if command.cmd() == macho::LC_LOAD_WEAK_DYLIB => {
                    binary.optional.push(string(load.dylib.name)?);
                }
                LoadCommandVariant::Dylib(load) => binary.needed.push(string(load.dylib.name)?),
                LoadCommandVariant::Rpath(rpath) => binary.rpath.push(string(rpath.path)?),
                LoadCommandVariant::Segment64(segment, _) => {
                    let (offset, size) = segment.file_range(LE);
                    let offset = self.start.saturating_add(offset);
                    self.file.require((offset, size))?;
                }
                _ => {}
            }
        }
        Ok(binary)
    }

    /// Returns the external symbols that `accept` takes, each with its name.
    fn symbols(&self, accept: fn(&Symbol) -> bool) -> io::Result<Vec<(&'a Symbol, &'a [u8])>> {
        let mut commands = self.commands.iter();
        let Some(table) = commands.find_map(|command| command.symtab().ok()?) else {
            return Ok(Vec::new());
        };
        let symbols = self.start + u64::from(table.symoff.get(LE));
        let names = self.start + u64::from(table.stroff.get(LE));
        let count = table.nsyms.get(LE) as usize;
        let mut found = Vec::new();
        for symbol in self.file.array::<Symbol>(symbols, count)? {
            if !symbol.is_stab() && symbol.n_type & macho::N_EXT != 0 && accept(symbol) {
                let name = self.file.string(names + u64::from(symbol.n_strx(LE)))?;
                found.push((symbol, name));
            }
        }
        Ok(found)
    }

    /// Returns the undefined symbols that name their library and are not weak.
    pub fn imports(&self) -> io::Result<Vec<Import>> {
        // A symbol refers to its library by a number that starts at 1.
        let mut libraries = vec![None];
        for command in &self.commands {
            if let Some(load) = command.dylib().map_err(malformed)? {
                let name = command.string(LE, load.dylib.name).map_err(malformed)?;
                libraries.push(Some(text(name)));
            }
        }
        let mut imports = Vec::new();
        for (symbol, name) in self.symbols(Symbol::is_undefined)? {
            let number = usize::from(symbol.library_ordinal(LE));
            let library = libraries.get(number).cloned().flatten();
            if library.is_some() && symbol.n_desc(LE) & macho::N_WEAK_REF == 0 {
                let name = text(name);
                imports.push(Import { library, name });
            }
        }
        Ok(imports)
    }

    pub fn visit_exports(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        for (_, name) in self.symbols(|symbol| !symbol.is_undefined())? {
            visit(name);
        }
        Ok(())
    }

    /// Whether the image also exports the symbols of another library.
    pub fn reexports(&self) -> bool {
        let mut commands = self.commands.iter();
        commands.any(|command| command.cmd() == macho::LC_REEXPORT_DYLIB)
    }

    pub fn exports(&self) -> io::Result<Vec<(Linkage, &'a [u8])>> {
        // A symbol refers to its section by a number that starts at 1.
        let mut section_types = vec![macho::S_REGULAR];
        for command in &self.commands {
            if let Ok(Some((segment, data))) = command.segment_64() {
                for section in segment.sections(LE, data).map_err(malformed)? {
                    section_types.push(section.flags.get(LE) & macho::SECTION_TYPE);
                }
            }
        }
        let mut exports = Vec::new();
        for (symbol, name) in self.symbols(|symbol| !symbol.is_undefined())? {
            let linkage = match section_types.get(usize::from(symbol.n_sect)) {
                Some(&macho::S_THREAD_LOCAL_VARIABLES) => Linkage::ThreadLocal,
                _ if symbol.n_desc(LE) & macho::N_WEAK_DEF != 0 => Linkage::Weak,
                _ => Linkage::Plain,
            };
            exports.push((linkage, name));
        }
        Ok(exports)
    }
}
