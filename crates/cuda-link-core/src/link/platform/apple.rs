//! Plans a link with Apple's linker: `-needed_library` keeps a library, and an rpath finds it.

use super::inputs::{Inputs, Role};
use crate::base::Result;
use crate::link::deployment::Consumers;
use crate::plan::{Plan, path_text};

pub(super) fn plan(inputs: &Inputs) -> Result<Plan> {
    let mut plan = Plan::default();
    if inputs.deployment.consumers != Consumers::TorchUsers {
        for library in &inputs.libraries {
            match library.role {
                Role::Core => library.link_by_name(&mut plan),
                // An extension needs no backend, since `import torch` loads it.
                Role::ForceLinked if inputs.deployment.is_wheel() => {}
                _ => {
                    let path = path_text(&library.link)?;
                    plan.linker_args(inputs.linker, &["-needed_library", path]);
                }
            }
        }
    }
    for folder in inputs.rpath("@loader_path", path_text)? {
        plan.linker_args(inputs.linker, &["-rpath", &folder]);
    }
    Ok(plan)
}
