//! Gives the build script cuda-link, from wherever the project gets it already.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use cargo_metadata::DependencyKind;
use toml_edit::{InlineTable, Item, Value};

use super::edit::Document;
use super::state::State;
use crate::base::files;
use crate::plan::path_text;

const NAME: &str = "cuda-link";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const TABLE: &str = "build-dependencies";

/// How a build script reaches cuda-link.
pub(super) struct Dependency {
    pub crate_name: String,
    /// Those that turn it on, if it is optional.
    pub features: Vec<String>,
}

/// An entry for `[build-dependencies]`.
pub(super) struct Source {
    key: String,
    value: Value,
    /// It names a folder that another machine will not have.
    local: Option<PathBuf>,
}

impl Source {
    fn new(key: &str, value: impl Into<Value>) -> Source {
        Source { key: key.to_owned(), value: value.into(), local: None }
    }
}

fn declared<'a>(state: &'a State<'_>) -> impl Iterator<Item = &'a cargo_metadata::Dependency> {
    state.project.package.dependencies.iter().filter(|own| own.name == NAME)
}

fn for_every_build<'a>(state: &'a State<'_>) -> Option<&'a cargo_metadata::Dependency> {
    declared(state).find(|own| own.kind == DependencyKind::Build && own.target.is_none())
}

/// What has to be added, if anything.
pub(super) fn source(state: &State<'_>) -> Result<Option<Source>> {
    if for_every_build(state).is_some() {
        return Ok(None);
    }
    // Cargo allows a dependency only one source, whichever tables it is in.
    if let Some(key) = declared(state).next().map(|own| own.rename.as_deref().unwrap_or(NAME)) {
        return copied(&state.manifest, key).map(Some);
    }
    let source = match (&state.options.git, &state.options.path) {
        (Some(url), _) => Source::new(NAME, InlineTable::from_iter([("version", VERSION), ("git", url)])),
        (_, Some(dir)) => folder(&state.project.dir, &std::path::absolute(dir)?)?,
        _ => match inherited(&state.project.workspace_root)? {
            Some(shared) => shared,
            None => of_other_member(state)?.map_or_else(|| own_origin(&state.project.dir), Ok)?,
        },
    };
    Ok(Some(source))
}

fn copied(manifest: &Document, key: &str) -> Result<Source> {
    let mut value =
        entry(manifest, key).with_context(|| format!("cannot find `{key}` in {}", manifest.path.display()))?;
    if let Some(table) = value.as_inline_table_mut() {
        table.remove("optional");
        table.set_dotted(false);
        table.fmt();
    }
    value.decor_mut().clear();
    Ok(Source::new(key, value))
}

/// Cargo cannot lock one version from two folders.
fn of_other_member(state: &State<'_>) -> Result<Option<Source>> {
    for member in state.project.members.iter() {
        let Some(own) = member.dependencies.iter().find(|own| own.name == NAME) else { continue };
        return Ok(Some(match &own.path {
            Some(dir) => folder(&state.project.dir, dir.as_std_path())?,
            None => {
                copied(&Document::open(member.manifest_path.as_std_path())?, own.rename.as_deref().unwrap_or(NAME))?
            }
        }));
    }
    Ok(None)
}

fn entry(manifest: &Document, key: &str) -> Option<Value> {
    let per_target = manifest.get("", "target").and_then(Item::as_table_like).into_iter().flat_map(|all| all.iter());
    let tables = ["build-dependencies", "build_dependencies", "dependencies", "dev-dependencies", "dev_dependencies"];
    let for_targets = per_target.flat_map(|(_, target)| tables.iter().filter_map(|name| target.get(name)));
    let mut all = for_targets.chain(tables.iter().filter_map(|name| manifest.get("", name)));
    all.find_map(|table| table.get(key))?.clone().into_value().ok()
}

fn inherited(workspace: &Path) -> Result<Option<Source>> {
    let manifest = Document::open(&workspace.join("Cargo.toml"))?;
    let shared = manifest.get("workspace", "dependencies").and_then(Item::as_table_like);
    let is_ours = |(key, entry): &(&str, &Item)| entry.get("package").and_then(Item::as_str).unwrap_or(key) == NAME;
    let own = shared.and_then(|table| table.iter().find(is_ours));
    Ok(own.map(|(key, _)| Source::new(key, InlineTable::from_iter([("workspace", true)]))))
}

/// The source that this command was built from. With a version beside it, the project can be packaged.
fn own_origin(package: &Path) -> Result<Source> {
    let built_from = Path::new(env!("CARGO_MANIFEST_DIR"));
    let is_in_cargo_home = |folder: &str| built_from.ancestors().any(|dir| dir.ends_with(folder));
    if let Some(git) = installed_from_git() {
        return Ok(Source::new(NAME, git));
    }
    ensure!(!is_in_cargo_home("git/checkouts"), "cargo has no record of this command's repository: pass --git URL");
    if is_in_cargo_home("registry/src") || !built_from.join("Cargo.toml").is_file() {
        return Ok(Source::new(NAME, VERSION));
    }
    folder(package, built_from)
}

/// `cargo install` lists what it installed as `NAME VERSION (git+URL?branch=main#COMMIT)`.
fn installed_from_git() -> Option<InlineTable> {
    let list = Document::open(&std::env::current_exe().ok()?.parent()?.with_file_name(".crates.toml")).ok()?;
    let start = format!("{NAME} {VERSION} (git+");
    let source = list.get("", "v1")?.as_table_like()?.iter().find_map(|(key, _)| key.strip_prefix(&start))?;
    let source = source.rsplit_once('#')?.0;
    let (url, query) = source.split_once('?').unwrap_or((source, ""));
    let mut table = InlineTable::from_iter([("version", VERSION), ("git", url)]);
    table.extend(form_urlencoded::parse(query.as_bytes()).map(|(key, value)| (key.into_owned(), value.into_owned())));
    Some(table)
}

fn relative(from: &Path, to: &Path) -> Option<PathBuf> {
    let steps_up = from.ancestors().position(|common| to.starts_with(common))?;
    let down = to.strip_prefix(from.ancestors().nth(steps_up)?).ok()?;
    Some(Path::new(&"../".repeat(steps_up)).join(down))
}

fn folder(package: &Path, dir: &Path) -> Result<Source> {
    let dir = files::tidy(dir);
    let manifest = Document::open(&dir.join("Cargo.toml"))?;
    let field = |key| manifest.get("package", key).and_then(Item::as_str);
    let version = field("version").filter(|_| field("name") == Some(NAME));
    let version =
        version.with_context(|| format!("{} is no checkout of cuda-link: name one with --path", dir.display()))?;

    let repository = package.ancestors().find(|folder| folder.join(".git").exists());
    let is_in_repository = repository.is_some_and(|root| dir.starts_with(root));
    let path = match relative(package, &dir).filter(|_| is_in_repository) {
        Some(way) => path_text(&way)?.replace(std::path::MAIN_SEPARATOR, "/"),
        None => path_text(&dir)?.to_owned(),
    };
    let source = Source::new(NAME, InlineTable::from_iter([("version", version), ("path", &path)]));
    Ok(Source { local: (!is_in_repository).then_some(dir), ..source })
}

pub(super) fn set_up(state: &mut State<'_>, source: Option<Source>) -> Result<Dependency> {
    if declared(state).next().is_some() && (state.options.git.is_some() || state.options.path.is_some()) {
        state.outcome.advice.push("Cargo.toml already says where cuda-link comes from, and that stays.".to_owned());
    }
    let (key, features) = match (for_every_build(state), source) {
        (Some(own), _) => {
            let key = own.rename.as_deref().unwrap_or(NAME);
            let turns_on = |item: &String| item.strip_prefix("dep:") == Some(key);
            let enabling = state.project.package.features.iter().filter(|(_, items)| items.iter().any(turns_on));
            (key.to_owned(), enabling.map(|(name, _)| name.clone()).filter(|_| own.optional).collect())
        }
        (None, source) => {
            let Source { key, value, local } = source.context("Cargo.toml was changed just now: run this again")?;
            state.outcome.changes.push(state.manifest.insert(TABLE, &key, value)?);
            let advise = |dir: PathBuf| {
                let dir = dir.display();
                format!(
                    "cuda-link comes from {dir}. Before you commit, give it a source that others have, such as `git`."
                )
            };
            state.outcome.advice.extend(local.map(advise));
            (key, Vec::new())
        }
    };
    Ok(Dependency { crate_name: key.replace('-', "_"), features })
}
