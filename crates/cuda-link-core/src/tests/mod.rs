mod binaries;
mod checks;
mod closures;
mod deployments;
mod elf_image;
mod ld_cache;
mod parsers;
mod plans;
mod platforms;
mod threads;

use crate::testing::*;
