//! Plans the link of a program that uses libtorch and has not called `configure()`. The linker that
//! `cargo cuda-link` wraps carries this out.

use std::path::PathBuf;

use super::request::Request;
use super::selection::{self, Requested};
use super::{platform, shared};
use crate::base::{Faults, Result};
use crate::context::Context;
use crate::discover::Libtorch;
use crate::loader::System;
use crate::package::{Choices, Linker, Package};
use crate::plan::Directive;

pub struct LinkerChanges {
    /// What `configure()` would have passed to the linker.
    pub arguments: Vec<String>,
    /// The names of the libraries that must not be linked, since the user turned the GPU off.
    pub left_out: Vec<String>,
}

pub fn plan(context: &Context, libtorch: &Libtorch) -> Result<LinkerChanges, Faults> {
    let system = System::new(&context.machine, &context.machine.target);
    let request = Request::for_package(context, Package::default(), &Choices::default());
    let wanted = Requested::of(&request.choices, Some(libtorch));
    let deployment = request.deployment(Some(libtorch));
    let selection = selection::select(context, &system, wanted, deployment);
    let findings = [&request.faults[..], &selection.findings].concat();
    context.journal.fail_on_errors(findings)?;

    // No file of the plan is written, so it needs no folder.
    let inputs = shared::platform_inputs(
        context,
        &system,
        &request,
        &selection,
        Linker::Bare,
        PathBuf::new(),
    )?;
    let mut arguments = Vec::new();
    for directive in platform::plan(&inputs)?.directives {
        if let Directive::Arg(argument) = directive {
            arguments.push(argument);
        }
    }
    Ok(LinkerChanges {
        arguments,
        left_out: selection.left_out,
    })
}
