//! Adds cuda-link to `[build-dependencies]`, or gives existing entries the requested source.

use anyhow::{Context as _, Result};
use toml_edit::{InlineTable, Item, Value};

use super::document::Document;
use super::features;
use super::source::{self, Source};
use super::state::State;
use crate::project::dependency_key;

/// How the build script refers to cuda-link.
pub(super) struct Dependency {
    pub crate_name: String,
    /// The package's features that enable the dependency, if it is optional.
    pub enabled_by: Vec<String>,
}

/// `source` is the entry to add if the package has no build dependency on cuda-link.
pub(super) fn set_up(state: &mut State<'_>, source: Option<Source>) -> Result<Dependency> {
    let package = &state.project.package;
    let mut enabled_by = Vec::new();
    let key = if let Some(existing) = source::build_dependency(package) {
        let key = dependency_key(existing);
        for (feature, items) in &package.features {
            if existing.optional && items.contains(&format!("dep:{key}")) {
                enabled_by.push(feature.clone());
            }
        }
        key.to_owned()
    } else {
        // Without a source, the entry was removed during the install.
        let source = source.context("Cargo.toml was changed just now: run this again")?;
        add(state, &source)?;
        source.key
    };
    apply_source_flags(state)?;
    Ok(Dependency {
        crate_name: key.replace('-', "_"),
        enabled_by,
    })
}

fn add(state: &mut State<'_>, source: &Source) -> Result<()> {
    let key = &source.key;
    let entry = features::apply(&state.project, key, source.value.clone())?;
    let change = state.manifest.insert("build-dependencies", key, entry)?;
    state.report_change(change);
    if let Some(dir) = &source.external_dir {
        state.advise(format!(
            "cuda-link comes from {}. \
             Before you commit, give it a source that others have, such as `git`.",
            dir.display()
        ));
    }
    Ok(())
}

/// Points the existing entries at the source that `--git` or `--path` names.
fn apply_source_flags(state: &mut State<'_>) -> Result<()> {
    let Some(dependency) = source::declared(&state.project.package).next() else {
        return Ok(());
    };
    let key = dependency_key(dependency);
    let entry = source::first_entry(&state.manifest, key);
    // The source of an inherited entry is in `[workspace.dependencies]`.
    let (dir, paths) = if entry.is_some_and(|entry| entry.get("workspace").is_some()) {
        let path = ["workspace", "dependencies", key].map(String::from);
        (&state.project.workspace_root, vec![path.to_vec()])
    } else {
        (
            &state.project.dir,
            source::entry_paths(&state.manifest, key),
        )
    };
    let requested = source::from_flags(state, dir)?.map(|source| source.value);
    let Some(Value::InlineTable(requested)) = requested else {
        return Ok(());
    };
    let manifest = if *dir == state.project.dir {
        &mut state.manifest
    } else {
        let document = Document::open(&dir.join("Cargo.toml"))?;
        state.workspace_manifest.insert(document)
    };
    let mut changes = Vec::new();
    for path in paths {
        if let Some(source) = new_source(manifest.at(&path), &requested) {
            changes.push(manifest.replace_source(&path, &source)?);
        }
    }
    for change in changes {
        state.report_change(change);
    }
    Ok(())
}

/// Returns the source to give `entry`, or `None` if it has the requested source and no version.
fn new_source(entry: Option<&Item>, requested: &InlineTable) -> Option<InlineTable> {
    let field = |key: &str| entry?.get(key)?.as_str();
    let mut source = requested.clone();
    if requested
        .iter()
        .any(|(key, new)| field(key) != new.as_str())
    {
        return Some(source);
    }
    field("version")?;
    // Only the version goes. The repository is the same, so keep the commit that the user chose.
    for key in ["branch", "tag", "rev"] {
        if let Some(value) = field(key) {
            source.insert(key, value.into());
        }
    }
    Some(source)
}
