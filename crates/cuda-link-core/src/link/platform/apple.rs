//! The Apple plan: an rpath, in the only spelling that ld64 takes.

use super::inputs::{Inputs, Role};
use crate::base::Result;
use crate::link::deployment::{Audience, Place};
use crate::plan::{Plan, path_text};

pub(super) fn plan(inputs: &Inputs) -> Result<Plan> {
    let mut plan = Plan::default();
    for library in inputs
        .libraries
        .iter()
        .filter(|_| inputs.deployment.audience != Audience::TorchUsers)
    {
        match library.role {
            Role::Core => library.link_by_name(&mut plan),
            Role::Kept if inputs.deployment.is_wheel() => {}
            _ => plan.linker_args(
                inputs.linker,
                &["-needed_library", path_text(&library.link)?],
            ),
        }
    }
    let folders = match inputs.deployment.place {
        Place::Installed { .. } => inputs
            .run_dirs
            .iter()
            .map(|dir| path_text(dir).map(String::from))
            .collect::<Result<_>>()?,
        Place::Bundle => vec!["@loader_path/lib".to_owned(), "@loader_path".to_owned()],
        Place::Wheel { .. } => inputs
            .wheel_dirs
            .iter()
            .map(|dir| format!("@loader_path/{dir}"))
            .collect(),
        Place::System => Vec::new(),
    };
    for folder in folders {
        plan.linker_args(inputs.linker, &["-rpath", &folder]);
    }
    Ok(plan)
}
