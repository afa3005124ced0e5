//! File formats, read and written. Nothing is loaded, run or read whole.

pub mod coff_object;
mod description;
mod elf;
pub mod elf_objects;
pub mod elf_relocatable;
mod elf_symbols;
pub mod fatbin;
pub mod import_library;
pub mod ld_cache;
mod macho;
pub mod names;
mod pe;
mod read;
mod source;
pub mod text_stub;

pub use description::Binary;
pub use elf_symbols::{NeededVersions, Symbols};
pub use names::short_name;
pub use read::{imports, read, visit_exports};
