//! Plans a link with MSVC. A program imports a DLL only if it uses one of the DLL's symbols, so
//! `/INCLUDE` forces such a use.

use super::inputs::{Inputs, Role};
use crate::base::{Result, digest};
use crate::binary::coff_object;
use crate::link::deployment::Consumers;
use crate::plan::{Plan, path_text, refuse};

pub(super) fn plan(inputs: &Inputs) -> Result<Plan> {
    let mut plan = Plan::default();
    let mut includes = Vec::new();
    for library in &inputs.libraries {
        let is_forced = library.role == Role::ForceLinked;
        // An extension needs no backend, since `import torch` loads it.
        if is_forced && inputs.deployment.is_wheel() {
            continue;
        }
        library.link_by_name(&mut plan);
        if is_forced && let Some(symbol) = library.exported_symbol() {
            if symbol.contains(|c: char| c.is_whitespace() || c == '"') {
                return Err(refuse(symbol, "it is not a symbol's name"));
            }
            // A program that does not use the package's library gets none of its `link-lib` lines.
            plan.arg(path_text(&library.link)?);
            plan.arg(format!("/INCLUDE:{symbol}"));
            includes.push(format!("/INCLUDE:{symbol}"));
        }
    }
    // Dependents get no link arguments, so they get the options in an object file.
    if inputs.deployment.consumers == Consumers::Dependents && !includes.is_empty() {
        let id = digest::short(&(&inputs.work_dir, &includes));
        let name = format!("cuda_link_{id}.obj");
        let object = coff_object::with_options(inputs.target.cpu, &includes.join(" "));
        plan.search(&inputs.work_dir);
        plan.library(format!("dylib:+verbatim={name}"));
        plan.files.push((inputs.work_dir.join(name), object));
    }
    Ok(plan)
}
