//! PE: the import and export tables. `object`'s own walkers load a whole section, which in a CUDA library
//! can be hundreds of megabytes, so the tables' entries are read one by one.

use std::io;
use std::path::Path;

use object::pe::{
    self, ImageDelayloadDescriptor, ImageImportDescriptor, ImageNtHeaders64, ImageSectionHeader,
};
use object::read::pe::{DataDirectories, ImageNtHeaders, ImageThunkData, SectionTable};
use object::{LittleEndian as LE, Pod, U32};

use super::description::{Binary, Import};
use super::source::{MAX_NEEDED, Source, damaged, malformed, text};
use crate::base::{Cpu, Os};

/// An image exports at most this many names.
const MAX_EXPORTS: u32 = 1 << 16;
const MAX_IMPORTS: usize = 1 << 20;

pub(super) struct Image<'a> {
    source: &'a Source,
    cpu: Cpu,
    /// An image for an unsupported CPU is read no further, and has none.
    directories: Option<DataDirectories<'a>>,
    sections: SectionTable<'a>,
}

fn extent(section: &ImageSectionHeader) -> (u64, u64) {
    (
        section.pointer_to_raw_data.get(LE).into(),
        section.size_of_raw_data.get(LE).into(),
    )
}

impl<'a> Image<'a> {
    pub fn parse(source: &'a Source) -> io::Result<Image<'a>> {
        let mut offset = pe::ImageDosHeader::parse(source)
            .map_err(malformed)?
            .nt_headers_offset()
            .into();
        let cpu = match source
            .value::<ImageNtHeaders64>(offset)?
            .file_header
            .machine
            .get(LE)
        {
            pe::IMAGE_FILE_MACHINE_AMD64 => Cpu::X86_64,
            pe::IMAGE_FILE_MACHINE_ARM64 => Cpu::Aarch64,
            _ => {
                return Ok(Image {
                    source,
                    cpu: Cpu::Other,
                    directories: None,
                    sections: SectionTable::default(),
                });
            }
        };
        let (headers, directories) =
            ImageNtHeaders64::parse(source, &mut offset).map_err(malformed)?;
        let sections = headers.sections(source, offset).map_err(malformed)?;
        sections
            .iter()
            .try_for_each(|section| source.require(extent(section)))?;
        Ok(Image {
            source,
            cpu,
            directories: Some(directories),
            sections,
        })
    }

    fn offset(&self, address: u32) -> io::Result<u64> {
        let found = self.sections.iter().find_map(|section| {
            let (offset, size) = extent(section);
            let inside = u64::from(address.checked_sub(section.virtual_address.get(LE))?);
            (inside < size).then_some(offset + inside)
        });
        found.ok_or_else(|| damaged("it refers to an address outside its sections"))
    }

    fn directory(&self, index: usize) -> io::Result<Option<u64>> {
        let directory = self.directories.and_then(|all| all.get(index));
        directory
            .map(|own| self.offset(own.virtual_address.get(LE)))
            .transpose()
    }

    /// The entries of an import directory, each with the name of its library.
    fn libraries<T: Pod>(
        &self,
        index: usize,
        name: fn(&T) -> U32<LE>,
    ) -> io::Result<Vec<(String, &'a T)>> {
        let Some(start) = self.directory(index)? else {
            return Ok(Vec::new());
        };
        let mut libraries = Vec::new();
        for at in (start..).step_by(size_of::<T>()).take(MAX_NEEDED) {
            let entry: &T = self.source.value(at)?;
            match name(entry).get(LE) {
                0 => return Ok(libraries),
                address => {
                    libraries.push((text(self.source.string(self.offset(address)?)?), entry))
                }
            }
        }
        Err(damaged("its import table does not end"))
    }

    fn imported(&self) -> io::Result<Vec<(String, &'a ImageImportDescriptor)>> {
        self.libraries(
            pe::IMAGE_DIRECTORY_ENTRY_IMPORT,
            |entry: &ImageImportDescriptor| entry.name,
        )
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

    pub fn imports(&self) -> io::Result<Vec<Import>> {
        let mut imports = Vec::new();
        let mut budget = 0..MAX_IMPORTS;
        for (library, entry) in self.imported()? {
            let lookup = entry.original_first_thunk.get(LE);
            let start = self.offset(if lookup == 0 {
                entry.first_thunk.get(LE)
            } else {
                lookup
            })?;
            for (at, _) in (start..)
                .step_by(size_of::<pe::ImageThunkData64>())
                .zip(&mut budget)
            {
                let thunk: &pe::ImageThunkData64 = self.source.value(at)?;
                if thunk.raw() == 0 {
                    break;
                } else if !thunk.is_ordinal() {
                    // The name follows a two-byte hint.
                    let name = text(self.source.string(self.offset(thunk.address())? + 2)?);
                    imports.push(Import {
                        library: Some(library.clone()),
                        name,
                    });
                }
            }
        }
        Ok(imports)
    }

    pub fn visit_exports(&self, visit: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let Some(start) = self.directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT)? else {
            return Ok(());
        };
        let header: &pe::ImageExportDirectory = self.source.value(start)?;
        let count @ 1.. = header.number_of_names.get(LE).min(MAX_EXPORTS) else {
            return Ok(());
        };
        for address in self.source.array::<U32<LE>>(
            self.offset(header.address_of_names.get(LE))?,
            count as usize,
        )? {
            visit(self.source.string(self.offset(address.get(LE))?)?);
        }
        Ok(())
    }

    /// Where the section with this name lies in the file, and its size. Names are cut to eight bytes.
    pub fn named_section(&self, name: &str) -> Option<(u64, u64)> {
        self.sections
            .iter()
            .find(|section| name.as_bytes().starts_with(&section.name))
            .map(extent)
    }
}
