//! The MSVC plan. A DLL is imported only if one of its symbols is used, which `/INCLUDE` forces.

use super::inputs::{Inputs, Role};
use crate::base::{Result, digest};
use crate::binary::coff_object;
use crate::link::deployment::Audience;
use crate::plan::{Directive, Plan, path_text, refuse};

pub(super) fn plan(inputs: &Inputs) -> Result<Plan> {
    let mut plan = Plan::default();
    let mut includes = Vec::new();
    for library in &inputs.libraries {
        // `import torch` loads whichever backend that torch has.
        if library.role == Role::Kept && inputs.deployment.is_wheel() {
            continue;
        }
        library.link_by_name(&mut plan);
        let Some(symbol) = library
            .anchor_symbol()
            .filter(|_| library.role == Role::Kept)
        else {
            continue;
        };
        if symbol.contains(|c: char| c.is_whitespace() || c == '"') {
            return Err(refuse(symbol, "it is not a symbol's name"));
        }
        includes.push(format!("/INCLUDE:{symbol}"));
        // A program that does not use the package's library gets none of its `link-lib` lines.
        plan.directives.extend(
            [
                path_text(&library.link)?.to_owned(),
                format!("/INCLUDE:{symbol}"),
            ]
            .map(Directive::Arg),
        );
    }
    if inputs.deployment.audience == Audience::Dependents && !includes.is_empty() {
        let name = format!(
            "cuda_link_{}.obj",
            digest::short(&(&inputs.work_dir, &includes))
        );
        plan.search(&inputs.work_dir);
        plan.library(format!("dylib:+verbatim={name}"));
        plan.files.push((
            inputs.work_dir.join(name),
            coff_object::with_options(inputs.target.cpu, &includes.join(" ")),
        ));
    }
    Ok(plan)
}
