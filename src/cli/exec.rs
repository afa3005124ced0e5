//! Runs a command with the toolkit laid out as other tools expect, or prints the variables that do so.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::process::{Command, ExitCode};

use anyhow::{Context as _, Result};
use clap::{Args, ValueEnum};

use super::project::Selector;
use super::script_context;
use crate::base::Finding;
use crate::context::{Context, Variables};
use crate::discover::cuda::{parts, view_mark};
use crate::discover::{Need, cuda, torch};
use crate::view;
use crate::view::variables::Variable;

const LOADER_PATH: &str = "LD_LIBRARY_PATH";

#[derive(Args)]
pub(crate) struct Options {
    /// Print the variables, and run nothing
    #[arg(long, value_enum, value_name = "FORM", num_args = 0..=1, default_missing_value = "shell")]
    pub print: Option<Form>,
    /// Accept a toolkit that has only libraries
    #[arg(long)]
    no_nvcc: bool,
    /// The command and its arguments
    #[arg(trailing_var_arg = true, required_unless_present = "print", conflicts_with = "print")]
    pub command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Form {
    /// Commands for a POSIX shell, or for PowerShell on Windows
    Shell,
    /// An [env] table for .cargo/config.toml
    Cargo,
    /// NAME=value lines for a CI job, as $GITHUB_ENV takes them
    Ci,
}

/// Cargo's `[env]` counts as the user's own. The project itself is not read, which would take cargo too long.
pub(crate) fn context(selector: &Selector) -> Result<Context> {
    let mut variables = script_context::variables(None, selector, None)?;
    variables.all.retain(|_, value| !view_mark::is_gone(value.as_ref()));
    script_context::checked(variables)
}

pub(crate) fn variables(context: &Context, options: &Options) -> Result<Vec<Variable>> {
    let toolkit = cuda::search::find(context, Need::Anything, torch::search::hint(context).as_ref())?;
    if !options.no_nvcc {
        parts::require_compiler(&context.machine.host, &toolkit).map_err(|fault| {
            let fix = format!("{}\nor pass --no-nvcc, if the command compiles no CUDA code", fault.fix);
            Finding::fix(fault, fix)
        })?;
    }
    Ok(view::variables::of(context, &toolkit, &view::provide(context, &toolkit)?)?)
}

/// One line for each variable.
pub(crate) fn printed(context: &Context, variables: Vec<Variable>, form: Form) -> Result<String> {
    let mut lines = Vec::from_iter((form == Form::Cargo).then(|| "[env]".to_owned()));
    for (name, value) in variables {
        let value = if name == LOADER_PATH { without_rustup(&context.env, &value)? } else { value };
        let value = value.to_str().filter(|text| !text.contains(['\n', '\r']));
        let value = value.with_context(|| format!("{name} cannot be printed: it has a line break, or is not UTF-8"))?;
        let in_toml = toml_edit::Value::from(value);
        lines.push(match form {
            Form::Shell => context.machine.host.set_command(name, value),
            Form::Ci => format!("{name}={value}"),
            // Cargo sets this one itself, and ignores what `[env]` says of it.
            Form::Cargo if name == LOADER_PATH => continue,
            // The shell's value wins unless ours is forced, and every shell has a PATH.
            Form::Cargo if name == "PATH" => format!("{name} = {{ value = {in_toml}, force = true }}"),
            Form::Cargo => format!("{name} = {in_toml}"),
        });
    }
    Ok(lines.join("\n"))
}

/// rustup added its toolchain's folder for this command alone.
fn without_rustup(env: &Variables, list: &OsString) -> Result<OsString> {
    let toolchains = env.folder("RUSTUP_HOME").map(|home| home.join("toolchains"));
    Ok(join_paths(split_paths(list).filter(|dir| toolchains.as_ref().is_none_or(|own| !dir.starts_with(own))))?)
}

/// A command that could not be started.
pub(crate) struct Unstarted {
    pub error: anyhow::Error,
    /// As a shell gives it.
    pub status: ExitCode,
}

pub(crate) fn run(words: &[OsString], variables: Vec<Variable>) -> Unstarted {
    let program = words.first().cloned().unwrap_or_default();
    let error = become_command(Command::new(&program).args(words.iter().skip(1)).envs(variables));
    let status = ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 });
    Unstarted { error: anyhow::Error::new(error).context(format!("cannot run {program:?}")), status }
}

/// The command takes this process's place, so its signals, input and status need no passing on.
#[cfg(unix)]
fn become_command(command: &mut Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(command)
}

#[cfg(not(unix))]
fn become_command(command: &mut Command) -> io::Error {
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}
