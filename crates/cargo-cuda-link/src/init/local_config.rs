//! Writes the variables of `exec` into `.cuda-link/config.toml`, so that plain cargo and editors
//! build torch-sys and other people's CUDA crates through the wrappers.
//!
//! Git ignores that file, since its values are this machine's. The committed `.cargo/config.toml`
//! includes it where it exists.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context as _, Result, bail};
use cuda_link_compile::toolkit_dir::{
    self, ARCHITECTURE_VARIABLES, Kind, LISTS, SHELL_LISTS, Variable, wrappers,
};
use cuda_link_core::base::{Os, files, text};
use cuda_link_core::context::{Context, Derived, Variables};
use cuda_link_core::discover::cuda::view_origin;
use cuda_link_core::discover::{Need, cuda, torch};
use cuda_link_core::package::lockfile::TORCH_SYS;
use semver::Version;
use toml_edit::{InlineTable, Item, Value};

use super::cargo_env;
use super::document::Document;
use super::state::State;
use crate::cargo_config::{self, CargoConfig, EnvEntry};
use crate::cuda_crates::{self, stale};
use crate::project::{self, Project, Selector};
use crate::{script_context, show, torch_crates};

/// The first cargo whose configuration can include another file.
const FIRST_CARGO: Version = Version::new(1, 94, 0);

/// Whether plain cargo can get the wrappers, which are for Linux alone.
pub(super) fn is_supported(state: &State<'_>) -> bool {
    state.context.machine.host.os == Os::Linux && require_include(state).is_ok()
}

/// Fails if this cargo would ignore the `include`, or refuse it.
pub(super) fn require_include(state: &State<'_>) -> Result<()> {
    match cargo_version(state) {
        Some(version) if version < FIRST_CARGO => bail!(
            "`init` needs cargo {} or later to record a libtorch, and this is {version}: \
             run `rustup update`, or set LIBTORCH yourself and build through `cargo cuda-link exec`",
            text::release(&FIRST_CARGO)
        ),
        _ => Ok(()),
    }
}

pub(super) fn is_included(state: &State<'_>) -> bool {
    cargo_config::includes_local(state.config.get("", "include"))
}

/// Adds the `include` to the committed configuration.
pub(super) fn include(state: &mut State<'_>) -> Result<()> {
    if !is_included(state) {
        let fields = [
            ("path", Value::from(cargo_config::local_include_path())),
            ("optional", true.into()),
        ];
        let change = state
            .config
            .prepend("", "include", InlineTable::from_iter(fields))?;
        state.report_change(change);
        let oldest = state.project.package.rust_version.as_ref();
        if oldest.is_some_and(|oldest| *oldest < FIRST_CARGO) {
            state.advise(format!(
                "A cargo before {} refuses that `include`. For a job that tests your `rust-version`, \
                 delete the line there first.",
                text::release(&FIRST_CARGO)
            ));
        }
    }
    Ok(())
}

fn cargo_version(state: &State<'_>) -> Option<Version> {
    let tools = &state.context.tools;
    let cargo = tools.program(project::cargo().to_str()?)?;
    let answer = tools.ask(&cargo, &["--version"]).ok()?;
    text::version(answer.strip_prefix("cargo")?)
}

/// Brings the file up to date. The project's other files must have been saved.
pub(super) fn write(state: &mut State<'_>, selector: &Selector, has_toolkit: bool) -> Result<()> {
    let mut project = Project::require(selector)?;
    project.complete_lock();
    // The shell's entries in a list would be out of date in the next shell.
    let context = script_context::checked(script_context::users_own(selector)?)?;
    let context =
        script_context::filtered(&context, |name| name == "PATH" || !LISTS.contains(&name));
    let (mut variables, mut settings) = (Vec::new(), None);
    // A project that has gained tch keeps its toolkit.
    if has_toolkit || cargo_env::get_local(state, stale::SETTINGS_VARIABLE).is_some() {
        let libtorch = torch::search::hint(&context);
        let toolkit = match cuda::search::find(&context, Need::Anything, libtorch.as_ref()) {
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
        (variables, settings) = (prepared.variables, Some(prepared.settings));
    }
    if project.lockfile.has(TORCH_SYS) {
        add_torch_wrappers(state, &context, &mut variables)?;
    }
    let variables = toolkit_dir::with_derived(variables);
    let mut warnings = context.journal.warnings();
    for warning in &mut warnings {
        warning.fix += "\nthen run `cargo cuda-link init` again";
    }
    show::findings(&warnings);

    state.local_config = Document::open(&state.local_config.path)?;
    update(&mut state.local_config, &entries(&state.root, &variables)?)?;
    if state.local_config.is_changed() {
        state.save_local_config()?;
        let path = state.local_config.path.display();
        state.report_change(format!("write this machine's values to {path}"));
    }
    mention_remembered_architectures(state, &variables);
    if let Some(settings) = settings {
        stale::reset(&project, &project.build_dir, &settings)?;
    }
    Ok(())
}

fn add_torch_wrappers(
    state: &mut State<'_>,
    context: &Context,
    variables: &mut Vec<Variable>,
) -> Result<()> {
    let mut with_wrappers = variables.clone();
    let script = torch_crates::add_wrappers(context, &mut with_wrappers)?;
    // No C++ would compile once the temporary files were cleared.
    if script.is_some_and(|script| !view_origin::is_lasting(context, script.as_ref())) {
        state.advise("torch-sys gets no cache, since there is no home folder for its wrapper. Set XDG_DATA_HOME, and run this again.");
        return Ok(());
    }
    if let Some(cxx) = torch_crates::chosen_compiler(&context.env, variables)? {
        state.advise(format!(
            "{cxx}, so plain cargo compiles torch-sys without the cache. \
             `cargo cuda-link exec -- cargo build` has it."
        ));
    }
    *variables = with_wrappers;
    Ok(())
}

/// Takes out of the untracked file what the user has since set in another one. Ours might hide it,
/// and cargo refuses to run if one file has a string and the other a table.
pub(super) fn yield_to_other_files(selector: &Selector) -> Result<()> {
    let manifest = selector
        .manifest_path
        .as_deref()
        .unwrap_or("Cargo.toml".as_ref());
    let start = files::tidy(files::parent(&std::path::absolute(manifest)?));
    let config = CargoConfig::read(&start, &Variables::current())?;
    let Some(path) = &config.local_file else {
        return Ok(());
    };
    let mut document = Document::open(path)?;
    let derived = Derived::read(
        document
            .get("env", Derived::VARIABLE)
            .and_then(Item::as_str)
            .map(OsStr::new),
    );
    for (name, is_table) in &config.is_table_elsewhere {
        if let Some(item) = document.get("env", name) {
            let is_derived = item
                .as_str()
                .is_some_and(|value| derived.has(name, value.as_ref()));
            if is_derived || item.is_table_like() != *is_table {
                document.remove("env", name)?;
            }
        }
    }
    document.save()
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
        let is_in_other_file = config.is_table_elsewhere.contains_key(*name);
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
