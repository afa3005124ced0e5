//! The `cargo cuda-link` command: arguments and presentation. Results go to stdout, and progress to stderr.

mod arguments;
mod show;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::doctor::Doctor;
use crate::init::install::Install;
use crate::project::{self, Project, Selector};
use crate::{bundle, init};
use arguments::{Action, Arguments, Color};

/// The command's entry point. It is public only so that the program can call it, and is no part of the API.
pub fn main() -> ExitCode {
    // Cargo passes the subcommand's name first; a direct call does not.
    let words = std::env::args_os().enumerate().filter(|(position, word)| *position != 1 || word != "cuda-link");
    let arguments = Arguments::parse_from(words.map(|(_, word)| word));
    match arguments.color {
        Color::Auto => {}
        Color::Always => anstream::ColorChoice::Always.write_global(),
        Color::Never => anstream::ColorChoice::Never.write_global(),
    }
    match run(arguments) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            show::error(&error);
            ExitCode::FAILURE
        }
    }
}

/// Returns whether all is well.
fn run(arguments: Arguments) -> Result<bool> {
    let Arguments { action, manifest_path, package, target, features, release, color } = arguments;
    let selector = Selector { manifest_path, package, target, features };
    match action {
        Action::Doctor { binary, json, tree, require_gpu, sysroot } => {
            // A binary can be examined wherever it lies, even in a workspace that is broken or has many packages.
            let is_optional = binary.is_some() && selector.manifest_path.is_none() && selector.package.is_none();
            let project = Project::find(&selector).or_else(|error| if is_optional { Ok(None) } else { Err(error) })?;
            let context = project::context(project.as_ref(), &selector, sysroot.as_deref())?;
            let report = Doctor::new(&context, project.as_ref(), require_gpu).examine(binary.as_deref());
            if context.env.flag("CUDA_LINK_DEBUG") == Ok(Some(true)) {
                context.trail().iter().for_each(|line| show::progress("Looked", line));
            }
            show::result(&if json { show::json(&report) } else { show::report(&report, tree) });
            Ok(report.is_healthy())
        }
        Action::Init { install, nvcc, venv, index_url, dry_run, git, path } => {
            let project = Project::require(&selector)?;
            let options =
                init::Options { install: install.then_some(Install { venv, nvcc, index_url }), dry_run, git, path };
            let outcome =
                init::run(&project::context(Some(&project), &selector, None)?, &project, &options, &show::progress)?;
            show::result(&show::changes(&outcome, dry_run));
            Ok(true)
        }
        Action::Bundle { out, bin, no_gpu } => {
            let project = Project::require(&selector)?;
            let options = bundle::Options { out, bin, release, no_gpu, color: color.name() };
            let made = bundle::run(
                &project::context(Some(&project), &selector, None)?,
                &project,
                &selector,
                &options,
                &show::progress,
            )?;
            show::result(&show::bundle(&made));
            Ok(true)
        }
    }
}
