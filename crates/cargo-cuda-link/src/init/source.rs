//! Chooses the source of a new dependency on cuda-link: a path, a repository or the registry.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use cargo_metadata::{Dependency, DependencyKind, Package};
use cuda_link_core::base::files;
use cuda_link_core::package::lockfile::CUDA_LINK;
use cuda_link_core::plan::path_text;
use itertools::Itertools;
use toml_edit::{InlineTable, Item, Value};

use super::document::Document;
use super::origin::{self, Origin};
use super::state::State;
use crate::project::{Project, dependency_key};

const DEPENDENCY_TABLES: [&str; 5] = [
    "build-dependencies",
    "build_dependencies",
    "dependencies",
    "dev-dependencies",
    "dev_dependencies",
];

/// An entry for `[build-dependencies]`.
pub(super) struct Source {
    pub key: String,
    pub value: Value,
    /// The folder that the entry names, if that is outside the project's repository.
    pub external_dir: Option<PathBuf>,
}

impl Source {
    fn new(key: &str, value: impl Into<Value>) -> Source {
        Source {
            key: key.to_owned(),
            value: value.into(),
            external_dir: None,
        }
    }
}

/// Returns the package's dependencies on cuda-link, of every kind.
pub(super) fn declared(package: &Package) -> impl Iterator<Item = &Dependency> {
    let dependencies = package.dependencies.iter();
    dependencies.filter(|dependency| dependency.name == CUDA_LINK)
}

/// Returns the build dependency on cuda-link that holds for every target.
pub(super) fn build_dependency(package: &Package) -> Option<&Dependency> {
    declared(package).find(|entry| entry.kind == DependencyKind::Build && entry.target.is_none())
}

/// Returns the entry to add, or `None` if the package has the build dependency already.
pub(super) fn choose(state: &State<'_>) -> Result<Option<Source>> {
    let project = &state.project;
    if build_dependency(&project.package).is_some() {
        return Ok(None);
    }
    // Cargo requires a dependency to have the same source in every table of a manifest.
    if let Some(dependency) = declared(&project.package).next() {
        return copy_entry(&state.manifest, dependency_key(dependency)).map(Some);
    }
    if let Some(source) = from_flags(state, &project.dir)?.or(from_workspace(project)?) {
        return Ok(Some(source));
    }
    if let Some(source) = from_other_member(project)? {
        return Ok(Some(source));
    }
    // A version beside a path or a repository would make a published package take cuda-link from
    // the registry, so a version is written only if this command came from the registry.
    Ok(Some(match origin::find()? {
        Origin::Git(keys) => Source::new(CUDA_LINK, keys),
        Origin::Registry => Source::new(CUDA_LINK, origin::VERSION),
        Origin::Checkout(dir) => from_checkout(&dir, &project.dir)?,
    }))
}

/// Returns the source that `--git` or `--path` names, for the manifest in `manifest_dir`.
pub(super) fn from_flags(state: &State<'_>, manifest_dir: &Path) -> Result<Option<Source>> {
    if let Some(url) = &state.options.git {
        let keys = InlineTable::from_iter([("git", url)]);
        return Ok(Some(Source::new(CUDA_LINK, keys)));
    }
    match &state.options.path {
        Some(dir) => from_checkout(&std::path::absolute(dir)?, manifest_dir).map(Some),
        None => Ok(None),
    }
}

/// Returns `workspace = true`, if `[workspace.dependencies]` has cuda-link under any name.
fn from_workspace(project: &Project) -> Result<Option<Source>> {
    let manifest = Document::open(&project.workspace_root.join("Cargo.toml"))?;
    for (key, entry) in entries(manifest.get("workspace", "dependencies")) {
        if entry.get("package").and_then(Item::as_str).unwrap_or(key) == CUDA_LINK {
            let keys = InlineTable::from_iter([("workspace", true)]);
            return Ok(Some(Source::new(key, keys)));
        }
    }
    Ok(None)
}

/// Returns the source that another member uses. Cargo cannot lock one version from two folders.
fn from_other_member(project: &Project) -> Result<Option<Source>> {
    for member in project.members.iter() {
        let Some(dependency) = declared(member).next() else {
            continue;
        };
        if let Some(dir) = &dependency.path {
            return from_checkout(dir.as_ref(), &project.dir).map(Some);
        }
        let manifest = Document::open(member.manifest_path.as_ref())?;
        return copy_entry(&manifest, dependency_key(dependency)).map(Some);
    }
    Ok(None)
}

/// Returns a `path` source. The path is relative if both folders are in one git repository.
fn from_checkout(checkout: &Path, manifest_dir: &Path) -> Result<Source> {
    let checkout = files::tidy(checkout);
    let manifest = Document::open(&checkout.join("Cargo.toml"))?;
    ensure!(
        manifest.get("package", "name").and_then(Item::as_str) == Some(CUDA_LINK),
        "{} is no checkout of cuda-link: name one with --path",
        checkout.display()
    );
    let source = |path: &str| Source::new(CUDA_LINK, InlineTable::from_iter([("path", path)]));
    let repository = manifest_dir
        .ancestors()
        .find(|dir| dir.join(".git").exists());
    if repository.is_some_and(|root| checkout.starts_with(root))
        && let Some(relative) = relative_path(manifest_dir, &checkout)
    {
        let relative = path_text(&relative)?.replace(std::path::MAIN_SEPARATOR, "/");
        return Ok(source(&relative));
    }
    let mut source = source(path_text(&checkout)?);
    source.external_dir = Some(checkout);
    Ok(source)
}

fn relative_path(from: &Path, to: &Path) -> Option<PathBuf> {
    from.ancestors().enumerate().find_map(|(steps_up, common)| {
        let down = to.strip_prefix(common).ok()?;
        Some(Path::new(&"../".repeat(steps_up)).join(down))
    })
}

/// Copies the first entry for `key`, without its comments and without `optional`.
fn copy_entry(manifest: &Document, key: &str) -> Result<Source> {
    let missing = || format!("cannot find `{key}` in {}", manifest.path.display());
    let entry = first_entry(manifest, key).cloned();
    let value = entry.and_then(|entry| entry.into_value().ok());
    let mut value = value.with_context(missing)?;
    if let Some(table) = value.as_inline_table_mut() {
        table.remove("optional");
        table.set_dotted(false);
        table.fmt();
    }
    value.decor_mut().clear();
    Ok(Source::new(key, value))
}

pub(super) fn first_entry<'a>(manifest: &'a Document, key: &str) -> Option<&'a Item> {
    manifest.at(entry_paths(manifest, key).first()?)
}

/// Returns the path of keys to each entry for the dependency `key`, per-target entries first.
pub(super) fn entry_paths(manifest: &Document, key: &str) -> Vec<Vec<String>> {
    let targets = entries(manifest.get("", "target")).map(|(target, _)| vec!["target", target]);
    let mut paths = Vec::new();
    for scope in targets.chain([Vec::new()]) {
        for table in DEPENDENCY_TABLES {
            let keys = scope.iter().copied().chain([table, key]);
            paths.push(keys.map(String::from).collect_vec());
        }
    }
    paths.retain(|path| manifest.at(path).is_some());
    paths
}

fn entries(table: Option<&Item>) -> impl Iterator<Item = (&str, &Item)> {
    let table = table.and_then(Item::as_table_like);
    table.into_iter().flat_map(|table| table.iter())
}
