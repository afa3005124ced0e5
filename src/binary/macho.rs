//! Mach-O: the load commands and the symbol table.

use std::io;
use std::path::Path;

use object::macho::{self, DylibCommand, FatArch32, FatHeader, LoadCommand, MachHeader64, Nlist64};
use object::{BigEndian as BE, LittleEndian as LE};

use super::source::{MAX_STRING, Source, damaged, string_in, text_in, value_in};
use super::{Binary, Import};
use crate::lean::Gather;
use crate::target::{Cpu, Os};

/// The commands that name another library. Symbols refer to them by their position.
const LIBRARY_COMMANDS: [u32; 4] =
    [macho::LC_LOAD_DYLIB, macho::LC_LOAD_WEAK_DYLIB, macho::LC_REEXPORT_DYLIB, macho::LC_LOAD_UPWARD_DYLIB];

pub(super) struct Image {
    source: Source,
    /// Where this slice of a universal file starts.
    start: u64,
    cpu: Cpu,
    commands: Vec<(u32, Vec<u8>)>,
}

fn cpu(kind: u32) -> Cpu {
    match kind {
        macho::CPU_TYPE_X86_64 => Cpu::X86_64,
        macho::CPU_TYPE_ARM64 => Cpu::Aarch64,
        _ => Cpu::Other,
    }
}

fn library_name(command: &[u8]) -> io::Result<String> {
    text_in(command, value_in::<DylibCommand<LE>>(command, 0)?.dylib.name.offset.get(LE) as usize)
}

impl Image {
    pub fn open(source: Source, preferred: Cpu) -> io::Result<Image> {
        let fat: FatHeader = source.value(0)?;
        let mut start = 0;
        if fat.magic.get(BE) == macho::FAT_MAGIC {
            let slices: Vec<FatArch32> =
                source.array(size_of_val(&fat) as u64, fat.nfat_arch.get(BE).min(64).into())?;
            let slice = slices.iter().find(|slice| cpu(slice.cputype.get(BE)) == preferred).or(slices.first());
            start = slice.map_or(0, |slice| slice.offset.get(BE).into());
        }
        let header: MachHeader64<LE> = source.value(start)?;
        if header.magic.get(BE) != macho::MH_CIGAM_64 {
            return Err(damaged("it is not a 64-bit Mach-O file"));
        }
        let table = source.bytes(start + size_of_val(&header) as u64, header.sizeofcmds.get(LE).into())?;
        let (mut rest, mut commands) = (table.as_slice(), Vec::new());
        for _ in 0..header.ncmds.get(LE) {
            let command: LoadCommand<LE> = value_in(rest, 0)?;
            let split = rest.split_at_checked(command.cmdsize.get(LE) as usize).filter(|(own, _)| own.len() >= 8);
            let (own, after) = split.ok_or_else(|| damaged("it has a malformed load command"))?;
            commands.push((command.cmd.get(LE), own.to_vec()));
            rest = after;
        }
        Ok(Image { source, start, cpu: cpu(header.cputype.get(LE)), commands })
    }

    pub fn describe(&self, path: &Path) -> io::Result<Binary> {
        let mut binary = Binary::new(path, Os::Apple, self.cpu);
        for (kind, command) in &self.commands {
            match *kind {
                macho::LC_ID_DYLIB => binary.own_name = Some(library_name(command)?),
                macho::LC_LOAD_WEAK_DYLIB => binary.optional.push(library_name(command)?),
                kind if LIBRARY_COMMANDS.contains(&kind) => binary.needed.push(library_name(command)?),
                macho::LC_RPATH => {
                    let at = value_in::<macho::RpathCommand<LE>>(command, 0)?.path.offset.get(LE);
                    binary.rpath.push(text_in(command, at as usize)?);
                }
                macho::LC_SEGMENT_64 => {
                    let segment: macho::SegmentCommand64<LE> = value_in(command, 0)?;
                    self.source
                        .require(self.start.saturating_add(segment.fileoff.get(LE)), segment.filesize.get(LE))?;
                }
                _ => {}
            }
        }
        Ok(binary)
    }

    /// The external symbols, and the table of their names.
    fn symbols(&self) -> io::Result<(Vec<Nlist64<LE>>, Vec<u8>)> {
        let Some((_, command)) = self.commands.iter().find(|(kind, _)| *kind == macho::LC_SYMTAB) else {
            return Ok(Default::default());
        };
        let table: macho::SymtabCommand<LE> = value_in(command, 0)?;
        let at = |offset: object::U32<LE>| self.start + u64::from(offset.get(LE));
        let mut symbols: Vec<Nlist64<LE>> = self.source.array(at(table.symoff), table.nsyms.get(LE).into())?;
        symbols.retain(|symbol| symbol.n_type & macho::N_STAB == 0 && symbol.n_type & macho::N_EXT != 0);
        // The local names, which are most of the table, come after or before these.
        let starts = || symbols.iter().map(|symbol| symbol.n_strx.get(LE));
        let (first, last) = (starts().min().unwrap_or(0), starts().max().unwrap_or(0));
        let names = self.source.up_to(at(table.stroff) + u64::from(first), u64::from(last - first) + MAX_STRING)?;
        symbols.iter_mut().for_each(|symbol| symbol.n_strx.set(LE, symbol.n_strx.get(LE) - first));
        Ok((symbols, names))
    }

    pub fn imports(&self) -> io::Result<Vec<Import>> {
        let libraries = self.commands.iter().filter(|(kind, _)| LIBRARY_COMMANDS.contains(kind)).gather();
        let (symbols, names) = self.symbols()?;
        let mut imports = Vec::new();
        for symbol in symbols.iter().filter(|symbol| symbol.n_type & macho::N_TYPE == macho::N_UNDF) {
            let description = symbol.n_desc.get(LE);
            let library = usize::from(description >> 8).checked_sub(1).and_then(|position| libraries.get(position));
            if let Some((_, command)) = library.filter(|_| description & macho::N_WEAK_REF == 0) {
                let name = text_in(&names, symbol.n_strx.get(LE) as usize)?;
                imports.push(Import { library: Some(library_name(command)?), name });
            }
        }
        Ok(imports)
    }

    pub fn visit_exports(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<bool> {
        let (symbols, names) = self.symbols()?;
        for symbol in symbols.iter().filter(|symbol| symbol.n_type & macho::N_TYPE != macho::N_UNDF) {
            visit(string_in(&names, symbol.n_strx.get(LE) as usize)?);
        }
        Ok(self.commands.iter().all(|(kind, _)| *kind != macho::LC_REEXPORT_DYLIB))
    }
}
