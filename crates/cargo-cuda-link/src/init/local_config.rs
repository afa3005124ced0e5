//! Writes the variables of `exec` into `.cuda-link/config.toml`, so that plain cargo and editors
//! build other people's CUDA crates.
//!
//! Git ignores that file, since its values are this machine's. The committed `.cargo/config.toml`
//! includes it where it exists.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context as _, Result};
use cuda_link_compile::toolkit_dir::{
    ARCHITECTURE_VARIABLES, Kind, LISTS, SHELL_LISTS, Variable, wrappers,
};
use cuda_link_core::base::{Os, text};
use cuda_link_core::context::{Derived, Variables};
use semver::Version;
use toml_edit::{InlineTable, Value};

use super::document::Document;
use super::state::State;
use crate::cargo_config::{self, CargoConfig, EnvEntry, LOCAL_CONFIG};
use crate::cuda_crates::{self, stale};
use crate::project::{self, Project, Selector};
use crate::{script_context, show};

/// The first cargo whose configuration can include another file.
const FIRST_CARGO: Version = Version::new(1, 94, 0);

/// The wrappers are for Linux alone.
pub(super) fn is_supported(state: &State<'_>) -> bool {
    state.context.machine.host.os == Os::Linux
        && cargo_version(state).is_none_or(|version| version >= FIRST_CARGO)
}

fn include_path() -> String {
    format!("../{LOCAL_CONFIG}")
}

pub(super) fn is_included(state: &State<'_>) -> bool {
    cargo_config::includes(state.config.get("", "include")).contains(&include_path())
}

/// Adds the `include` to the committed configuration.
pub(super) fn include(state: &mut State<'_>) -> Result<()> {
    if !is_included(state) {
        let fields = [
            ("path", Value::from(include_path())),
            ("optional", true.into()),
        ];
        let change = state
            .config
            .prepend("", "include", InlineTable::from_iter(fields))?;
        state.report_change(change);
    }
    Ok(())
}

fn cargo_version(state: &State<'_>) -> Option<Version> {
    let tools = &state.context.tools;
    let mut command = tools.command(project::cargo());
    let output = tools.probe(command.arg("--version")).ok()?;
    text::version(output.stdout.strip_prefix("cargo")?)
}

/// Brings the file up to date. The project's other files must have been saved.
pub(super) fn write(state: &mut State<'_>, selector: &Selector) -> Result<()> {
    let mut project = Project::require(selector)?;
    project.complete_lock();
    // The shell's entries in a list would be out of date in the next shell.
    let context = script_context::checked(script_context::users_own(selector)?)?;
    let context =
        script_context::filtered(&context, |name| name == "PATH" || !LISTS.contains(&name));
    let toolkit = match cuda_crates::find_toolkit(&context) {
        Ok(toolkit) => toolkit,
        Err(fault) => {
            state.outcome.faults.push(fault);
            return Ok(());
        }
    };
    let earlier_view = wrappers::in_use(&state.context.env);
    if let Some(view) = earlier_view.filter(|view| !view.exists()) {
        state.report_change(format!("replace the missing {}", view.display()));
    }
    let prepared = cuda_crates::prepare(&context, toolkit, Some(&project))?;
    let mut warnings = context.journal.warnings();
    for warning in &mut warnings {
        warning.fix += "\nthen run `cargo cuda-link init` again";
    }
    show::findings(&warnings);

    state.local_config = Document::open(&state.local_config.path)?;
    update(
        &mut state.local_config,
        &entries(&state.root, &prepared.variables)?,
    )?;
    if state.local_config.is_changed() {
        state.save_local_config()?;
        let path = state.local_config.path.display();
        state.report_change(format!("write this machine's values to {path}"));
    }
    mention_remembered_architectures(state, &prepared.variables);
    Ok(stale::reset(
        &project,
        &project.build_dir,
        &prepared.settings,
    )?)
}

/// A remembered list hides the GPUs present, which would surprise someone who has changed theirs.
fn mention_remembered_architectures(state: &mut State<'_>, variables: &[Variable]) {
    for Variable { name, value, kind } in variables {
        let is_remembered = *kind == Kind::User && state.local_config.get("env", name).is_some();
        if is_remembered && ARCHITECTURE_VARIABLES.contains(name) {
            state.advise(format!(
                "Kernels are for {name}={}. To compile for the GPUs present, \
                 delete that line from {} and run this again.",
                value.display(),
                state.local_config.path.display()
            ));
        }
    }
}

/// The values to write, by name.
fn entries<'a>(root: &Path, variables: &'a [Variable]) -> Result<BTreeMap<&'a str, &'a str>> {
    let config = CargoConfig::read(root, &Variables::current())?;
    let mut entries = BTreeMap::new();
    for Variable { name, value, kind } in variables {
        let is_in_other_file = config
            .env
            .get(*name)
            .is_some_and(|entry| !entry.as_ref().is_some_and(|entry| entry.is_local));
        // Of the user's own values, the architectures are remembered for the editor's builds.
        let is_wanted = *kind != Kind::User || ARCHITECTURE_VARIABLES.contains(name);
        if is_wanted && !is_in_other_file && !SHELL_LISTS.contains(name) {
            let value = value
                .to_str()
                .with_context(|| format!("{name} is not UTF-8"))?;
            entries.insert(*name, value);
        }
    }
    Ok(entries)
}

/// Replaces what an earlier run wrote, and leaves what the user has added.
fn update(document: &mut Document, entries: &BTreeMap<&str, &str>) -> Result<()> {
    let mut old = BTreeMap::new();
    let table = document.get("", "env").and_then(|env| env.as_table_like());
    for (name, item) in table.iter().flat_map(|table| table.iter()) {
        old.insert(
            name.to_owned(),
            EnvEntry::read(&document.path, item)
                .map(|entry| entry.value)
                .unwrap_or_default(),
        );
    }
    let derived = Derived::read(old.get(Derived::VARIABLE).map(|list| list.as_os_str()));
    let is_ours = |name: &str, value: &OsStr| {
        derived.has(name, value)
            || [Derived::VARIABLE, stale::SETTINGS_VARIABLE].contains(&name)
            || ARCHITECTURE_VARIABLES.contains(&name)
    };
    for (name, value) in &old {
        if is_ours(name, value) && !entries.contains_key(name.as_str()) {
            document.remove("env", name)?;
        }
    }
    for (&name, &value) in entries {
        match old.get(name) {
            None => document.insert("env", name, value.into())?,
            Some(earlier) if earlier != value && is_ours(name, earlier) => {
                document.replace("env", name, value.into())?
            }
            Some(_) => continue,
        };
    }
    Ok(())
}
