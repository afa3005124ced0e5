//! Reads and writes binary file formats. No library is loaded, run or read whole.

mod bounded_file;
pub(crate) mod coff_object;
mod elf;
pub(crate) mod elf_objects;
pub mod elf_relocatable;
mod elf_symbols;
mod elf_writer;
pub mod fatbin;
pub(crate) mod import_library;
mod info;
pub(crate) mod ld_cache;
mod macho;
pub mod names;
mod pe;
mod read;
pub(crate) mod text_stub;

pub use elf_symbols::Symbols;
pub use info::Binary;
pub use names::short_name;
pub(crate) use read::imports;
pub use read::{read, visit_exports};

#[cfg(test)]
mod tests;
