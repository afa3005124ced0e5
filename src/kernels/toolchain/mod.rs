//! Chooses the compiler, and turns the user's options into its command lines.

pub(crate) mod architectures;
pub(crate) mod cc_build;
mod choice;
mod choice_hints;
mod command_line;
mod diagnostics;
mod foreign_headers;
mod hints;
mod hipcc;
mod locations;
pub(super) mod nvcc;
mod options;
mod raw_flags;

pub(super) use choice::Toolchain;
pub(super) use command_line::CommandLine;
pub(super) use diagnostics::Diagnostics;
pub(super) use options::{Options, standard_flag};
