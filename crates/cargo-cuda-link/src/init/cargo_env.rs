//! Reads and writes variables under `[env]` in the project's `.cargo/config.toml`, and in the
//! untracked file that it includes.
//!
//! Cargo applies them to every build, so an editor and a shell build the same thing.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cuda_link_core::base::files;
use cuda_link_core::context::Variables;
use cuda_link_core::plan::path_text;
use toml_edit::{InlineTable, Value};

use super::state::State;
use crate::cargo_config::{CargoConfig, EnvEntry};

/// Returns the value that names `dir`. It is relative if `dir` is under `root`, which has `.cargo`.
pub(super) fn folder_value(root: &Path, dir: &Path) -> Result<Value> {
    let Ok(relative) = dir.strip_prefix(root) else {
        return Ok(path_text(dir)?.into());
    };
    let parts = relative.iter().map(|part| path_text(part.as_ref()));
    let relative = parts.collect::<Result<Vec<_>, _>>()?.join("/");
    let fields = [("value", Value::from(relative)), ("relative", true.into())];
    Ok(InlineTable::from_iter(fields).into())
}

pub(super) fn has(state: &State<'_>, name: &str) -> bool {
    state.config.get("env", name).is_some()
}

/// Returns the variable's value as cargo would set it, or `None` if the file has no such value.
pub(super) fn get(state: &State<'_>, name: &str) -> Option<PathBuf> {
    let entry = EnvEntry::read(&state.config.path, state.config.get("env", name)?)?;
    Some(files::tidy(entry.value.as_ref()))
}

pub(super) fn get_local(state: &State<'_>, name: &str) -> Option<PathBuf> {
    let document = &state.local_config;
    let entry = EnvEntry::read(&document.path, document.get("env", name)?)?;
    Some(files::tidy(entry.value.as_ref()))
}

/// Sets a variable in the untracked file. `expanded` is `value` as cargo would set it.
pub(super) fn set_local(
    state: &mut State<'_>,
    name: &str,
    value: Value,
    expanded: &Path,
) -> Result<()> {
    // Cargo refuses to run if one file has a string for a variable, and another a table.
    let others = CargoConfig::read(&state.root, &Variables::current())?.is_table_elsewhere;
    let value = match others.get(name) {
        Some(true) if value.is_str() => InlineTable::from_iter([("value", value)]).into(),
        Some(false) => path_text(expanded)?.into(),
        _ => value,
    };
    let change = match get_local(state, name) {
        None => state.local_config.insert("env", name, value)?,
        Some(old) if old != expanded => state.local_config.replace("env", name, value)?,
        Some(_) => return Ok(()),
    };
    state.report_change(change);
    Ok(())
}

/// Adds a variable. Fails if the file has it already.
pub(super) fn insert(state: &mut State<'_>, name: &str, value: Value) -> Result<()> {
    let change = state.config.insert("env", name, value)?;
    state.report_change(change);
    Ok(())
}

pub(super) fn replace(state: &mut State<'_>, name: &str, value: Value) -> Result<()> {
    let change = state.config.replace("env", name, value)?;
    state.report_change(change);
    Ok(())
}

pub(super) fn remove(state: &mut State<'_>, name: &str) -> Result<()> {
    let change = state.config.remove("env", name)?;
    state.report_change(change);
    Ok(())
}

/// Adds a variable, or if the user has given it another value, advises them to change that.
///
/// `expanded` is `value` as cargo would set it, and `purpose` names what the value selects.
pub(super) fn insert_or_advise(
    state: &mut State<'_>,
    name: &str,
    value: Value,
    expanded: &Path,
    purpose: &str,
) -> Result<()> {
    if !has(state, name) {
        return insert(state, name, value);
    }
    if !get(state, name).is_some_and(|current| files::same(&current, expanded)) {
        state.advise(format!(
            "{} already sets {name}. To use {purpose}, change that line to:\n    {name} = {value}",
            state.config.path.display()
        ));
    }
    Ok(())
}
