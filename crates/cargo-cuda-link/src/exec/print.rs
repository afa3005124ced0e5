//! Formats the variables for `exec --print`.

use std::env::{join_paths, split_paths};
use std::ffi::OsString;

use anyhow::{Context as _, Result};
use clap::ValueEnum;
use cuda_link_compile::toolkit_dir::{Kind, LOADER_PATH, Variable};
use cuda_link_core::context::{Context, Variables};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum Form {
    /// Commands for a POSIX shell, or for PowerShell on Windows
    Shell,
    /// An [env] table for .cargo/config.toml
    Cargo,
    /// NAME=value lines for a CI job, as $GITHUB_ENV takes them
    Ci,
}

/// One line for each variable.
pub(super) fn format(context: &Context, variables: Vec<Variable>, form: Form) -> Result<String> {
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
