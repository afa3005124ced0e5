//! Each platform's link, as directives and files. It is pure: nothing here touches the disk.

mod apple;
mod carrier;
mod elf;
mod inputs;
mod msvc;

pub(super) use carrier::Scripts;
pub(crate) use inputs::{Anchor, Inputs, Library, Role};

use crate::base::{Os, Result, Target};
use crate::plan::{Directive, Plan};

pub(crate) fn plan(inputs: &Inputs) -> Result<Plan> {
    match inputs.target.os {
        _ if inputs.libraries.is_empty() => Ok(Plan::default()),
        Os::Windows => msvc::plan(inputs),
        Os::Apple => apple::plan(inputs),
        Os::Linux | Os::Other => elf::plan(inputs),
    }
}

/// For a libtorch that torch-sys has yet to download: flags that need no path.
pub(crate) fn plan_without_paths(target: &Target, bare_linker: bool, anchor: Option<&str>) -> Plan {
    let mut plan = Plan::default();
    match (target.os, anchor) {
        (Os::Windows, Some(anchor)) => plan.directives.push(Directive::Arg(format!("/INCLUDE:{anchor}"))),
        (Os::Linux, Some(anchor)) => {
            plan.linker_args(bare_linker, &["--push-state", "--no-as-needed", "-ltorch_cuda", "--pop-state"]);
            plan.linker_args(bare_linker, &[&format!("--undefined={anchor}")]);
        }
        _ => {}
    }
    plan
}
