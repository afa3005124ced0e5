//! The `cargo cuda-link` command. Results go to stdout, and progress to stderr.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod arguments;
mod built;
mod bundle;
mod cache;
mod cargo_config;
mod cuda_crates;
mod doctor;
mod exec;
mod handover;
mod init;
mod owner;
mod project;
mod script_context;
mod show;
mod torch_crates;
mod wheel_metadata;
#[cfg(unix)]
mod wrappers;

use std::process::ExitCode;

use anyhow::Result;
use arguments::{Action, Arguments};
use clap::{ColorChoice, Parser};
use cuda_link_core::base::Finding;
use project::Selector;

fn main() -> ExitCode {
    let mut args: Vec<_> = std::env::args_os().collect();
    #[cfg(unix)]
    if let Some(status) = wrappers::run(&args) {
        return status;
    }
    // Cargo passes the subcommand's name first; a direct call does not.
    if args.get(1).is_some_and(|arg| arg == "cuda-link") {
        args.remove(1);
    }
    let arguments = Arguments::parse_from(args);
    match arguments.color {
        ColorChoice::Auto => {}
        ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
        ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
    }
    run(arguments.action, &arguments.selector).unwrap_or_else(|error| {
        show::error(&error);
        ExitCode::FAILURE
    })
}

fn run(action: Action, selector: &Selector) -> Result<ExitCode> {
    match action {
        Action::Doctor(options) => {
            let report = doctor::run(selector, &options)?;
            doctor::print(&report, &options);
            if !report.is_healthy() {
                return Ok(ExitCode::FAILURE);
            }
        }
        Action::Init(options) => {
            let outcome = init::run(selector, &options)?;
            show::result(&outcome.summary(options.dry_run));
            show::findings(&outcome.faults);
            if outcome.faults.iter().any(Finding::is_fault) {
                return Ok(ExitCode::FAILURE);
            }
        }
        Action::Exec(options) => return exec::run(selector, &options),
        Action::Cache(options) => {
            let cache = cache::run(selector, &options)?;
            show::result(&show::cache(cache, options.clear));
        }
        Action::Bundle(options) => show::result(&bundle::run(selector, &options)?.summary()),
    }
    Ok(ExitCode::SUCCESS)
}
