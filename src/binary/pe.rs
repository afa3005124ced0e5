//! PE: the import and export tables.

use std::io;
use std::path::Path;

use object::pe::{self, ImageDataDirectory, ImageImportDescriptor, ImageNtHeaders64, ImageSectionHeader};
use object::{LittleEndian as LE, U32, U64};

use super::source::{MAX_NEEDED, Source, damaged, string_in};
use super::{Binary, Import};
use crate::lean::Gather;
use crate::target::{Cpu, Os};

/// An image exports at most this many names, so no more can be imported from it.
const MAX_NAMES: u64 = 1 << 16;

pub(super) struct Image {
    source: Source,
    cpu: Cpu,
    directories: Vec<ImageDataDirectory>,
    sections: Vec<ImageSectionHeader>,
}

impl Image {
    pub fn open(source: Source) -> io::Result<Image> {
        let start = u64::from(source.value::<pe::ImageDosHeader>(0)?.e_lfanew.get(LE));
        let headers: ImageNtHeaders64 = source.value(start)?;
        if headers.signature.get(LE) != pe::IMAGE_NT_SIGNATURE {
            return Err(damaged("it has no PE header"));
        }
        let cpu = match headers.file_header.machine.get(LE) {
            pe::IMAGE_FILE_MACHINE_AMD64 => Cpu::X86_64,
            pe::IMAGE_FILE_MACHINE_ARM64 => Cpu::Aarch64,
            _ => return Ok(Image { source, cpu: Cpu::Other, directories: Vec::new(), sections: Vec::new() }),
        };
        let count = headers.optional_header.number_of_rva_and_sizes.get(LE).min(16);
        let directories = source.array(start + size_of_val(&headers) as u64, count.into())?;
        let optional_header = start + 4 + size_of_val(&headers.file_header) as u64;
        let table = optional_header + u64::from(headers.file_header.size_of_optional_header.get(LE));
        let sections: Vec<ImageSectionHeader> =
            source.array(table, headers.file_header.number_of_sections.get(LE).into())?;
        sections.iter().map(extent).try_for_each(|(offset, size)| source.require(offset, size))?;
        Ok(Image { source, cpu, directories, sections })
    }

    fn offset(&self, address: u32) -> io::Result<u64> {
        let found = self.sections.iter().find_map(|section| {
            let (offset, size) = extent(section);
            let inside = u64::from(address.checked_sub(section.virtual_address.get(LE))?);
            (inside < size).then_some(offset + inside)
        });
        found.ok_or_else(|| damaged("it refers to an address outside its sections"))
    }

    fn directory(&self, index: usize) -> Option<&ImageDataDirectory> {
        self.directories.get(index).filter(|directory| directory.virtual_address.get(LE) != 0)
    }

    /// The entries of an import directory, each with the name of its library.
    fn libraries<T: object::Pod>(&self, index: usize, name: fn(&T) -> U32<LE>) -> io::Result<Vec<(String, T)>> {
        let Some(directory) = self.directory(index) else { return Ok(Vec::new()) };
        let start = self.offset(directory.virtual_address.get(LE))?;
        let mut libraries = Vec::new();
        while libraries.len() < MAX_NEEDED {
            let entry: T = self.source.value(start + (libraries.len() * size_of::<T>()) as u64)?;
            match name(&entry).get(LE) {
                0 => return Ok(libraries),
                address => libraries.push((self.source.string(self.offset(address)?)?, entry)),
            }
        }
        Err(damaged("its import table does not end"))
    }

    fn imported(&self) -> io::Result<Vec<(String, ImageImportDescriptor)>> {
        self.libraries(pe::IMAGE_DIRECTORY_ENTRY_IMPORT, |entry: &ImageImportDescriptor| entry.name)
    }

    pub fn describe(&self, path: &Path) -> io::Result<Binary> {
        let name = |entry: &pe::ImageDelayloadDescriptor| entry.dll_name_rva;
        let delayed = self.libraries(pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, name)?;
        Ok(Binary {
            needed: self.imported()?.into_iter().map(|(name, _)| name).gather(),
            optional: delayed.into_iter().map(|(name, _)| name).gather(),
            ..Binary::new(path, Os::Windows, self.cpu)
        })
    }

    pub fn imports(&self) -> io::Result<Vec<Import>> {
        let mut imports = Vec::new();
        let mut budget = 0..16 * MAX_NAMES;
        for (library, entry) in self.imported()? {
            let lookup = entry.original_first_thunk.get(LE);
            let thunks = self.offset(if lookup == 0 { entry.first_thunk.get(LE) } else { lookup })?;
            for (index, _) in (0..MAX_NAMES).zip(&mut budget) {
                match self.source.value::<U64<LE>>(thunks + 8 * index)?.get(LE) {
                    0 => break,
                    thunk if thunk & pe::IMAGE_ORDINAL_FLAG64 != 0 => {}
                    // The name follows a two-byte hint.
                    thunk => imports.push(Import {
                        library: Some(library.clone()),
                        name: self.source.string(self.offset(thunk as u32)? + 2)?,
                    }),
                }
            }
        }
        Ok(imports)
    }

    pub fn visit_exports(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let Some(directory) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT) else { return Ok(()) };
        let start = self.offset(directory.virtual_address.get(LE))?;
        let header: pe::ImageExportDirectory = self.source.value(start)?;
        let count = u64::from(header.number_of_names.get(LE)).min(MAX_NAMES);
        if count == 0 {
            return Ok(());
        }
        let table = self.source.up_to(start, directory.size.get(LE).into())?;
        for address in self.source.array::<U32<LE>>(self.offset(header.address_of_names.get(LE))?, count)? {
            let at = self.offset(address.get(LE))?;
            match at.checked_sub(start).and_then(|inside| string_in(&table, inside as usize).ok()) {
                Some(name) => visit(name),
                None => visit(self.source.string(at)?.as_bytes()),
            }
        }
        Ok(())
    }

    /// Where the section with this name lies in the file, and its size. Names are cut to eight bytes.
    #[cfg(feature = "cli")]
    pub fn named_section(&self, name: &str) -> Option<(u64, u64)> {
        self.sections.iter().find(|section| name.as_bytes().starts_with(&section.name)).map(extent)
    }
}

fn extent(section: &ImageSectionHeader) -> (u64, u64) {
    (section.pointer_to_raw_data.get(LE).into(), section.size_of_raw_data.get(LE).into())
}
