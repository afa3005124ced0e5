//! Runs a command with the toolkit laid out as other tools expect, or prints the variables that do so.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::process::{Command, ExitCode};

use anyhow::{Context as _, Result, ensure};
use clap::{Args, ValueEnum};
use cuda_link_compile::toolkit_dir::{self, Kind, LOADER_PATH, Variable};
use cuda_link_core::base::{Finding, digest};
use cuda_link_core::context::{Context, Variables};
use cuda_link_core::discover::cuda::named::{ROOT_VARIABLES, TOOLKIT_VARIABLE};
use cuda_link_core::discover::cuda::{parts, view_origin};
use cuda_link_core::discover::{Need, cuda, torch};

use super::project::Selector;
use super::{handover, script_context, show};

#[derive(Args)]
pub(crate) struct Options {
    /// Print the variables, and run nothing
    #[arg(long, value_enum, value_name = "FORM", num_args = 0..=1, default_missing_value = "shell")]
    print: Option<Form>,
    /// Accept a toolkit that has only libraries
    #[arg(long)]
    no_nvcc: bool,
    /// The command and its arguments
    #[arg(
        trailing_var_arg = true,
        required_unless_present = "print",
        conflicts_with = "print"
    )]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Form {
    /// Commands for a POSIX shell, or for PowerShell on Windows
    Shell,
    /// An [env] table for .cargo/config.toml
    Cargo,
    /// NAME=value lines for a CI job, as $GITHUB_ENV takes them
    Ci,
}

/// Returns only if it prints, or the command cannot be started.
pub(crate) fn run(selector: &Selector, options: &Options) -> Result<ExitCode> {
    let has_cargo_flag = !selector.package.is_empty() || !selector.features.is_empty();
    ensure!(
        !has_cargo_flag,
        "-p and --features mean nothing to exec: give them to the command, after `--`"
    );
    let context = context(selector)?;
    let variables = variables(&context, options);
    context.tools.require_answers()?;
    show::trail(&context);
    show::findings(&context.journal.warnings());
    let Some(form) = options.print else {
        return Ok(start(&options.command, variables?));
    };
    show::result(&printed(&context, variables?, form)?);
    Ok(ExitCode::SUCCESS)
}

/// Cargo's `[env]` counts as the user's own. The project itself is not read, which would take cargo too long.
fn context(selector: &Selector) -> Result<Context> {
    let all = script_context::variables(None, selector, None)?;
    let earlier = ROOT_VARIABLES
        .iter()
        .find_map(|name| view_origin::origin(&all.folder(name)?));
    let context = script_context::checked(script_context::users_own(selector)?)?;
    let finds_none =
        || cuda::search::search(&context, Need::Anything, None).is_ok_and(|found| found.is_none());
    // The environment that led an earlier run to its toolkit may not be active any more.
    let Some(root) = earlier.filter(|root| root.is_dir() && finds_none()) else {
        return Ok(context);
    };
    let mut variables = script_context::users_own(selector)?;
    variables
        .all
        .insert(TOOLKIT_VARIABLE.to_owned(), root.into());
    script_context::checked(variables)
}

fn variables(context: &Context, options: &Options) -> Result<Vec<Variable>> {
    let toolkit = cuda::search::find(
        context,
        Need::Anything,
        torch::search::hint(context).as_ref(),
    )?;
    if !options.no_nvcc {
        parts::require_compiler(&context.machine.host, &toolkit).map_err(|fault| {
            let fix = format!(
                "{}\nor pass --no-nvcc, if the command compiles no CUDA code",
                fault.fix
            );
            Finding::fix(fault, fix)
        })?;
    }
    let variables =
        toolkit_dir::variables(context, &toolkit, &toolkit_dir::provide(context, &toolkit)?)?;
    let Context {
        env,
        machine,
        journal,
        ..
    } = context;
    let project = machine
        .package_dir
        .ancestors()
        .filter(|dir| dir.join("Cargo.toml").is_file())
        .last();
    let name = digest::short(&(
        project.unwrap_or(&machine.package_dir),
        &machine.target.triple,
    ));
    if let Some(cache) = machine.cache_dir(env) {
        toolkit_dir::warn_of_changes(
            journal,
            &cache.join("exec-runs").join(name),
            &toolkit,
            &variables,
        );
    }
    Ok(variables)
}

/// One line for each variable.
fn printed(context: &Context, variables: Vec<Variable>, form: Form) -> Result<String> {
    let mut lines = Vec::from_iter((form == Form::Cargo).then(|| "[env]".to_owned()));
    for Variable { name, value, kind } in variables {
        let value = if name == LOADER_PATH {
            without_rustup(&context.env, &value)?
        } else {
            value
        };
        let value = value.to_str().filter(|text| !text.contains(['\n', '\r']));
        let value = value.with_context(|| {
            format!("{name} cannot be printed: it has a line break, or is not UTF-8")
        })?;
        let in_toml = toml_edit::Value::from(value);
        lines.push(match form {
            Form::Shell => context.machine.host.set_command(name, value),
            Form::Ci => format!("{name}={value}"),
            // Cargo sets this one itself, and ignores what `[env]` says of it.
            Form::Cargo if name == LOADER_PATH => continue,
            // A shell's own value would win.
            Form::Cargo if matches!(kind, Kind::List | Kind::Replacing) => {
                format!("{name} = {{ value = {in_toml}, force = true }}")
            }
            Form::Cargo => format!("{name} = {in_toml}"),
        });
    }
    Ok(lines.join("\n"))
}

/// rustup added its toolchain's folder for this command alone.
fn without_rustup(env: &Variables, list: &OsString) -> Result<OsString> {
    let toolchains = env
        .folder("RUSTUP_HOME")
        .map(|home| home.join("toolchains"));
    Ok(join_paths(split_paths(list).filter(|dir| {
        toolchains
            .as_ref()
            .is_none_or(|root| !dir.starts_with(root))
    }))?)
}

/// Returns the status that a shell gives to a command which it cannot start.
fn start(words: &[OsString], variables: Vec<Variable>) -> ExitCode {
    let program = words.first().cloned().unwrap_or_default();
    let path = variables
        .iter()
        .find(|variable| variable.name == "PATH")
        .map(|variable| variable.value.as_os_str());
    let mut command = Command::new(handover::program(&program, path.unwrap_or_default()));
    let mut cleaned = Variables::of_process();
    toolkit_dir::forget_earlier(&mut cleaned);
    for earlier in Variables::of_process()
        .keys()
        .filter(|name| !cleaned.contains_key(*name))
    {
        command.env_remove(earlier);
    }
    let error = handover::become_command(
        command.args(words.iter().skip(1)).envs(
            variables
                .iter()
                .map(|variable| (variable.name, &variable.value)),
        ),
    );
    let status = if error.kind() == ErrorKind::NotFound {
        127
    } else {
        126
    };
    show::error(&anyhow::Error::new(error).context(format!("cannot run {program:?}")));
    ExitCode::from(status)
}
