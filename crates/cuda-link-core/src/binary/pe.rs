//! Reads the import and export tables of a Windows program or DLL.
//!
//! `object`'s iterators load a whole section, which in a CUDA library can be hundreds of megabytes,
//! so this module reads the entries one by one.

use std::io;
use std::path::Path;

use object::pe::{
    self, ImageDelayloadDescriptor, ImageImportDescriptor, ImageNtHeaders64, ImageSectionHeader,
};
use object::read::pe::{DataDirectories, ImageNtHeaders, ImageThunkData, SectionTable};
use object::{LittleEndian as LE, Pod, U32};

use super::bounded_file::{BoundedFile, Extent, MAX_NEEDED, damaged, malformed, text};
use super::info::{Binary, Import};
use crate::base::{Cpu, Os};

/// The format's limit, since an export's ordinal has 16 bits.
const MAX_EXPORTS: u32 = 1 << 16;
const MAX_IMPORTS: usize = 1 << 20;

pub(super) struct Image<'a> {
    file: &'a BoundedFile,
    cpu: Cpu,
    /// `None` for an unsupported CPU, whose image is not read any further.
    directories: Option<DataDirectories<'a>>,
    sections: SectionTable<'a>,
}

fn extent(section: &ImageSectionHeader) -> Extent {
    let offset = section.pointer_to_raw_data.get(LE);
    (offset.into(), section.size_of_raw_data.get(LE).into())
}

impl<'a> Image<'a> {
    pub fn parse(file: &'a BoundedFile) -> io::Result<Image<'a>> {
        let dos_header = pe::ImageDosHeader::parse(file).map_err(malformed)?;
        let mut offset = dos_header.nt_headers_offset().into();
        let headers: &ImageNtHeaders64 = file.value(offset)?;
        let cpu = match headers.file_header.machine.get(LE) {
            pe::IMAGE_FILE_MACHINE_AMD64 => Cpu::X86_64,
            pe::IMAGE_FILE_MACHINE_ARM64 => Cpu::Aarch64,
            _ => {
                return Ok(Image {
                    file,
                    cpu: Cpu::Other,
                    directories: None,
                    sections: SectionTable::default(),
                });
            }
        };
        let (headers, directories) =
            ImageNtHeaders64::parse(file, &mut offset).map_err(malformed)?;
        let sections = headers.sections(file, offset).map_err(malformed)?;
        for section in sections.iter() {
            file.require(extent(section))?;
        }
        Ok(Image {
            file,
            cpu,
            directories: Some(directories),
            sections,
        })
    }

    /// Converts an address in the loaded image to an offset in the file.
    fn offset(&self, address: u32) -> io::Result<u64> {
        let found = self.sections.iter().find_map(|section| {
            let (offset, size) = extent(section);
            let inside = u64::from(address.checked_sub(section.virtual_address.get(LE))?);
            (inside < size).then_some(offset + inside)
        });
        found.ok_or_else(|| damaged("it refers to an address outside its sections"))
    }

    /// Returns the file offset of the data directory `index`, if the image has one.
    fn directory(&self, index: usize) -> io::Result<Option<u64>> {
        match self.directories.and_then(|all| all.get(index)) {
            Some(directory) => self.offset(directory.virtual_address.get(LE)).map(Some),
            None => Ok(None),
        }
    }

    /// Returns the entries of the import directory `index`, each with the name of its DLL.
    /// `name_address` picks the field of an entry that points to that name.
    fn libraries<T: Pod>(
        &self,
        index: usize,
        name_address: fn(&T) -> U32<LE>,
    ) -> io::Result<Vec<(String, &'a T)>> {
        let Some(start) = self.directory(index)? else {
            return Ok(Vec::new());
        };
        let mut libraries = Vec::new();
        for at in (start..).step_by(size_of::<T>()).take(MAX_NEEDED) {
            let entry: &T = self.file.value(at)?;
            let address = name_address(entry).get(LE);
            if address == 0 {
                return Ok(libraries);
            }
            libraries.push((text(self.file.string(self.offset(address)?)?), entry));
        }
        Err(damaged("its import table does not end"))
    }

    fn imported(&self) -> io::Result<Vec<(String, &'a ImageImportDescriptor)>> {
        let name = |entry: &ImageImportDescriptor| entry.name;
        self.libraries(pe::IMAGE_DIRECTORY_ENTRY_IMPORT, name)
    }

    pub fn describe(&self, path: &Path) -> io::Result<Binary> {
        let name = |entry: &ImageDelayloadDescriptor| entry.dll_name_rva;
        let delayed = self.libraries(pe::IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, name)?;
        Ok(Binary {
            needed: self.imported()?.into_iter().map(|(name, _)| name).collect(),
            optional: delayed.into_iter().map(|(name, _)| name).collect(),
            ..Binary::new(path, Os::Windows, self.cpu)
        })
    }

    /// Returns the symbols that are imported by name, and not delay-loaded.
    pub fn imports(&self) -> io::Result<Vec<Import>> {
        let mut imports = Vec::new();
        let mut budget = 0..MAX_IMPORTS;
        for (library, entry) in self.imported()? {
            let table = match entry.original_first_thunk.get(LE) {
                0 => entry.first_thunk.get(LE),
                lookup_table => lookup_table,
            };
            let offsets = (self.offset(table)?..).step_by(size_of::<pe::ImageThunkData64>());
            for (at, _) in offsets.zip(&mut budget) {
                let thunk: &pe::ImageThunkData64 = self.file.value(at)?;
                if thunk.raw() == 0 {
                    break;
                }
                if !thunk.is_ordinal() {
                    // The name follows a two-byte hint.
                    let name = text(self.file.string(self.offset(thunk.address())? + 2)?);
                    let library = Some(library.clone());
                    imports.push(Import { library, name });
                }
            }
        }
        Ok(imports)
    }

    pub fn visit_exports(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let Some(start) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT)? else {
            return Ok(());
        };
        let header: &pe::ImageExportDirectory = self.file.value(start)?;
        let count = header.number_of_names.get(LE).min(MAX_EXPORTS);
        if count == 0 {
            return Ok(());
        }
        let table = self.offset(header.address_of_names.get(LE))?;
        for address in self.file.array::<U32<LE>>(table, count as usize)? {
            visit(self.file.string(self.offset(address.get(LE))?)?);
        }
        Ok(())
    }

    /// Finds a section by its name, of which the file stores only the first eight bytes.
    pub fn named_section(&self, name: &str) -> Option<Extent> {
        self.sections
            .iter()
            .find(|section| name.as_bytes().starts_with(&section.name))
            .map(extent)
    }
}
