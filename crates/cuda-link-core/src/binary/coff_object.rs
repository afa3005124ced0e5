//! Writes a COFF object that holds only options for the MSVC linker. Cargo does not pass link
//! arguments on to dependents, but it does pass such an object.

use object::pe::{self, ImageFileHeader, ImageSectionHeader};
use object::pod::bytes_of;
use object::{LittleEndian as LE, U16, U32};

use crate::base::Cpu;

/// Returns an object whose `.drectve` section holds `options`.
pub fn with_options(cpu: Cpu, options: &str) -> Vec<u8> {
    let start = size_of::<ImageFileHeader>() + size_of::<ImageSectionHeader>();
    let machine = if cpu == Cpu::Aarch64 {
        pe::IMAGE_FILE_MACHINE_ARM64
    } else {
        pe::IMAGE_FILE_MACHINE_AMD64
    };
    let header = ImageFileHeader {
        machine: U16::new(LE, machine),
        number_of_sections: U16::new(LE, 1),
        time_date_stamp: U32::default(),
        pointer_to_symbol_table: U32::new(LE, (start + options.len()) as u32),
        number_of_symbols: U32::default(),
        size_of_optional_header: U16::default(),
        characteristics: U16::default(),
    };
    let section = ImageSectionHeader {
        name: *b".drectve",
        size_of_raw_data: U32::new(LE, options.len() as u32),
        pointer_to_raw_data: U32::new(LE, start as u32),
        characteristics: U32::new(
            LE,
            pe::IMAGE_SCN_LNK_INFO | pe::IMAGE_SCN_LNK_REMOVE | pe::IMAGE_SCN_ALIGN_1BYTES,
        ),
        ..Default::default()
    };
    let empty_string_table = 4_u32.to_le_bytes();
    [
        bytes_of(&header),
        bytes_of(&section),
        options.as_bytes(),
        &empty_string_table,
    ]
    .concat()
}
