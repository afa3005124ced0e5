//! A toolchain turns a source, with its options, into units with their full arguments.

pub mod arch;
pub mod arch_choice;
pub mod arch_list;
pub mod architecture;
pub mod cc_build;
mod choice;
mod choice_hints;
mod compiler;
pub(super) mod flag;
mod footprint;
mod foreign_headers;
mod gencode;
mod hints;
mod hipcc;
pub mod host;
pub mod host_limit;
mod locations;
mod msvc;
pub mod nvcc;
mod nvcc_footprint;
mod options;
pub(super) mod quoting;
mod raw_flags;

pub(super) use choice::Toolchain;
pub(super) use compiler::{COMPILE_TIMEOUT, Compiler, Unit};
pub(super) use footprint::Footprint;
pub(super) use host::is_sccache;
pub(super) use options::{Options, standard_flag};
