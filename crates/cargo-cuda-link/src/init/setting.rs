//! Variables in cargo's `[env]`, through which an editor and a shell build the same thing.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cuda_link_core::base::files;
use cuda_link_core::plan::path_text;
use toml_edit::{InlineTable, Value};

use super::state::State;
use crate::cargo_config::EnvEntry;

/// A folder as `[env]` names it: from the folder that has `.cargo`, if it is below that.
pub(super) fn folder_value(home: &Path, dir: &Path) -> Result<Value> {
    let text = |path: &Path| path_text(path).map(String::from);
    let Ok(within) = dir.strip_prefix(home) else {
        return Ok(text(dir)?.into());
    };
    let within = within
        .iter()
        .map(|part| text(part.as_ref()))
        .collect::<Result<Vec<_>, _>>()?
        .join("/");
    Ok(InlineTable::from_iter([("value", Value::from(within)), ("relative", true.into())]).into())
}

/// What the project's own file sets a variable to.
pub(super) fn recorded(state: &State<'_>, name: &str) -> Option<PathBuf> {
    let entry = EnvEntry::read(&state.config.path, state.config.get("env", name)?)?;
    Some(files::tidy(entry.value.as_ref()))
}

/// Adds a variable, or advises on the user's own. `meant` is what `value` stands for.
pub(super) fn record(
    state: &mut State<'_>,
    name: &str,
    value: Value,
    meant: &Path,
    subject: &str,
) -> Result<()> {
    if state.config.get("env", name).is_none() {
        state
            .outcome
            .changes
            .push(state.config.insert("env", name, value)?);
    } else if !recorded(state, name).is_some_and(|own| files::same(&own, meant)) {
        let file = state.config.path.display();
        let advice = format!(
            "{file} already sets {name}. To use {subject}, change that line to:\n    {name} = {value}"
        );
        state.outcome.advice.push(advice);
    }
    Ok(())
}
