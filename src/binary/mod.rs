//! File formats, read and written. Nothing is loaded, run or read whole.

pub(crate) mod coff_object;
mod description;
mod elf;
pub(crate) mod elf_objects;
pub(crate) mod elf_relocatable;
mod elf_symbols;
pub(crate) mod fatbin;
pub(crate) mod import_library;
pub(crate) mod ld_cache;
mod macho;
pub(crate) mod names;
mod pe;
mod read;
mod source;
pub(crate) mod text_stub;

pub(crate) use description::Binary;
pub(crate) use elf_symbols::{NeededVersions, Symbols};
pub(crate) use names::short_name;
pub(crate) use read::{imports, read, visit_exports};
