//! Turns a list of libraries into each platform's directives and files. Nothing here touches the
//! disk.

mod apple;
mod dependent_files;
mod elf;
mod inputs;
mod msvc;
mod pins;
mod program_pins;
mod scripts;

pub use inputs::Role;
pub(super) use inputs::{Inputs, KeepSymbol, Library};
pub(super) use scripts::Scripts;

use crate::base::{Os, Result, Target};
use crate::package::Linker;
use crate::plan::Plan;

pub(super) fn plan(inputs: &Inputs) -> Result<Plan> {
    if inputs.libraries.is_empty() {
        return Ok(Plan::default());
    }
    match inputs.target.os {
        Os::Windows => msvc::plan(inputs),
        Os::Apple => apple::plan(inputs),
        Os::Linux | Os::Other => elf::plan(inputs),
    }
}

/// Keeps the CUDA backend of a libtorch that torch-sys has yet to download, with flags that need no
/// path. Does nothing without a `keep_symbol`.
pub(super) fn plan_without_paths(
    target: &Target,
    linker: Linker,
    keep_symbol: Option<&str>,
) -> Plan {
    let mut plan = Plan::default();
    match (target.os, keep_symbol) {
        (Os::Windows, Some(symbol)) => plan.arg(format!("/INCLUDE:{symbol}")),
        (Os::Linux, Some(_)) => plan.force_link(linker, &["-ltorch_cuda"], keep_symbol),
        _ => {}
    }
    plan
}

#[cfg(test)]
mod tests;
