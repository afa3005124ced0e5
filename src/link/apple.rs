//! The Apple plan: an rpath, in the only spelling that ld64 takes.

use super::directive::path_text;
use super::{Inputs, Plan, Reach, Role};
use crate::check::Result;
use crate::choices::Rpath;

pub(super) fn plan(inputs: &Inputs) -> Result<Plan> {
    let mut plan = Plan::default();
    for library in inputs.libraries.iter().filter(|_| inputs.reach != Reach::TorchUsers) {
        match library.role {
            Role::Core => plan.by_name(library),
            _ => plan.linker_args(inputs.bare_linker, &["-needed_library", path_text(&library.link)?]),
        }
    }
    let folders = match inputs.rpath {
        Rpath::Absolute => inputs.run_dirs.iter().map(|dir| path_text(dir)).collect::<Result<_>>()?,
        Rpath::Origin => vec!["@loader_path/lib", "@loader_path"],
        Rpath::None => Vec::new(),
    };
    for folder in folders {
        plan.linker_args(inputs.bare_linker, &["-rpath", folder]);
    }
    Ok(plan)
}
