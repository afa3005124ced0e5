//! The `cargo cuda-link` command. Results go to stdout, and progress to stderr.

#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod arguments;
mod built;
mod bundle;
mod cache;
mod cargo_config;
mod doctor;
mod exec;
mod handover;
mod init;
mod owner;
mod project;
mod script_context;
mod show;
mod wheel_metadata;

use std::process::ExitCode;

use anyhow::Result;
use arguments::{Action, Arguments};
use clap::{ColorChoice, Parser};
use project::Selector;

fn main() -> ExitCode {
    // Cargo passes the subcommand's name first; a direct call does not.
    let words = std::env::args_os()
        .enumerate()
        .filter(|(position, word)| *position != 1 || word != "cuda-link");
    let arguments = Arguments::parse_from(words.map(|(_, word)| word));
    match arguments.color {
        ColorChoice::Auto => {}
        ColorChoice::Always => anstream::ColorChoice::Always.write_global(),
        ColorChoice::Never => anstream::ColorChoice::Never.write_global(),
    }
    run(arguments.action, arguments.selector).unwrap_or_else(|error| {
        show::error(&error);
        ExitCode::FAILURE
    })
}

fn run(action: Action, selector: Selector) -> Result<ExitCode> {
    match action {
        Action::Doctor {
            binary,
            json,
            tree,
            require_gpu,
            sysroot,
        } => {
            let question = doctor::Question {
                binary: binary.as_deref(),
                sysroot: sysroot.as_deref(),
                require_gpu,
            };
            let report = doctor::run(&selector, &question)?;
            report
                .trail
                .iter()
                .for_each(|line| show::progress("Looked", line));
            show::result(&if json {
                show::json(&report)
            } else {
                show::report(&report, tree)
            });
            return Ok(if report.is_healthy() {
                ExitCode::SUCCESS
            } else {
                ExitCode::FAILURE
            });
        }
        Action::Init(options) => {
            let outcome = init::run(&selector, &options, &show::progress)?;
            show::result(&show::changes(&outcome, options.dry_run));
            show::findings(&outcome.faults);
            return Ok(if outcome.faults.is_empty() {
                ExitCode::SUCCESS
            } else {
                ExitCode::FAILURE
            });
        }
        Action::Exec(options) => return exec::run(&selector, &options),
        Action::Cache(options) => show::result(&show::cache(
            cache::run(&selector, &options)?,
            options.clear,
        )),
        Action::Bundle(options) => show::result(&show::bundle(&bundle::run(
            &selector,
            &options,
            &show::progress,
        )?)),
    }
    Ok(ExitCode::SUCCESS)
}
