//! Each platform's link, as directives and files. It is pure: nothing here touches the disk.

mod apple;
mod carrier;
mod elf;
mod inputs;
mod msvc;
mod program_pins;
mod scripts;

pub use inputs::{Anchor, Inputs, Library, Role};
pub(super) use scripts::Scripts;

use crate::base::{Os, Result, Target};
use crate::package::Linker;
use crate::plan::{Directive, Plan};

pub fn plan(inputs: &Inputs) -> Result<Plan> {
    match inputs.target.os {
        _ if inputs.libraries.is_empty() => Ok(Plan::default()),
        Os::Windows => msvc::plan(inputs),
        Os::Apple => apple::plan(inputs),
        Os::Linux | Os::Other => elf::plan(inputs),
    }
}

/// For a libtorch that torch-sys has yet to download: flags that need no path.
pub fn plan_without_paths(target: &Target, linker: Linker, anchor: Option<&str>) -> Plan {
    let mut plan = Plan::default();
    match (target.os, anchor) {
        (Os::Windows, Some(anchor)) => plan
            .directives
            .push(Directive::Arg(format!("/INCLUDE:{anchor}"))),
        (Os::Linux, Some(_)) => plan.keep_inputs(linker, &["-ltorch_cuda"], anchor),
        _ => {}
    }
    plan
}
