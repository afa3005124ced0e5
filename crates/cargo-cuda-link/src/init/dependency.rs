//! Gives the build script cuda-link, from wherever the project gets it already.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use cargo_metadata::DependencyKind;
use cuda_link_core::base::files;
use cuda_link_core::package::lockfile::CUDA_LINK as NAME;
use cuda_link_core::plan::path_text;
use toml_edit::{InlineTable, Item, Value};

use super::edit::Document;
use super::state::State;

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
        Source {
            key: key.to_owned(),
            value: value.into(),
            local: None,
        }
    }
}

fn declared<'a>(state: &'a State<'_>) -> impl Iterator<Item = &'a cargo_metadata::Dependency> {
    state
        .project
        .package
        .dependencies
        .iter()
        .filter(|own| own.name == NAME)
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
    if let Some(key) = declared(state)
        .next()
        .map(|own| own.rename.as_deref().unwrap_or(NAME))
    {
        return copied(&state.manifest, key).map(Some);
    }
    let source = match (
        asked_for(state, &state.project.dir)?,
        inherited(&state.project.workspace_root)?,
    ) {
        (Some(source), _) | (None, Some(source)) => source,
        (None, None) => {
            of_other_member(state)?.map_or_else(|| own_origin(&state.project.dir), Ok)?
        }
    };
    Ok(Some(source))
}

/// The source that `--git` or `--path` names, for the manifest in `dir`.
fn asked_for(state: &State<'_>, dir: &Path) -> Result<Option<Source>> {
    Ok(match (&state.options.git, &state.options.path) {
        (Some(url), _) => Some(Source::new(NAME, InlineTable::from_iter([("git", url)]))),
        (_, Some(checkout)) => Some(folder(dir, &std::path::absolute(checkout)?)?),
        (None, None) => None,
    })
}

/// Points the entries that are there at the source which `--git` or `--path` names.
fn mend(state: &mut State<'_>) -> Result<()> {
    let Some(key) = declared(state)
        .next()
        .map(|entry| entry.rename.clone().unwrap_or(NAME.to_owned()))
    else {
        return Ok(());
    };
    let is_inherited = entry(&state.manifest, &key).is_some_and(|value| {
        value
            .as_inline_table()
            .is_some_and(|table| table.contains_key("workspace"))
    });
    let dir = if is_inherited {
        &state.project.workspace_root
    } else {
        &state.project.dir
    };
    let Some(Source {
        value: Value::InlineTable(source),
        ..
    }) = asked_for(state, dir)?
    else {
        return Ok(());
    };
    let paths = match is_inherited {
        true => vec![vec!["workspace".to_owned(), "dependencies".to_owned(), key]],
        false => entry_paths(&state.manifest, &key),
    };
    let manifest = match *dir == state.project.dir {
        true => &mut state.manifest,
        false => state
            .workspace_manifest
            .insert(Document::open(&dir.join("Cargo.toml"))?),
    };
    for path in paths {
        let field = |name: &str| manifest.at(&path)?.get(name)?.as_str();
        let is_other_source = source
            .iter()
            .any(|(name, value)| field(name) != value.as_str());
        if is_other_source || field("version").is_some() {
            let mut source = source.clone();
            // The same repository keeps the commit that the user has chosen.
            for key in ["branch", "tag", "rev"] {
                if !is_other_source && let Some(value) = field(key) {
                    source.insert(key, value.into());
                }
            }
            state
                .outcome
                .changes
                .push(manifest.replace_source(&path, &source)?);
        }
    }
    Ok(())
}

fn copied(manifest: &Document, key: &str) -> Result<Source> {
    let mut value = entry(manifest, key)
        .with_context(|| format!("cannot find `{key}` in {}", manifest.path.display()))?;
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
        let Some(own) = member.dependencies.iter().find(|own| own.name == NAME) else {
            continue;
        };
        return Ok(Some(match &own.path {
            Some(dir) => folder(&state.project.dir, dir.as_std_path())?,
            None => copied(
                &Document::open(member.manifest_path.as_std_path())?,
                own.rename.as_deref().unwrap_or(NAME),
            )?,
        }));
    }
    Ok(None)
}

/// The keys that lead to each of a dependency's entries.
fn entry_paths(manifest: &Document, key: &str) -> Vec<Vec<String>> {
    let targets = manifest
        .get("", "target")
        .and_then(Item::as_table_like)
        .into_iter()
        .flat_map(|all| all.iter());
    let scopes = targets
        .map(|(target, _)| vec!["target", target])
        .chain([Vec::new()]);
    let tables = [
        "build-dependencies",
        "build_dependencies",
        "dependencies",
        "dev-dependencies",
        "dev_dependencies",
    ];
    let paths = scopes.flat_map(|scope| {
        tables.map(|table| {
            scope
                .iter()
                .chain(&[table, key])
                .map(|name| name.to_string())
                .collect()
        })
    });
    paths
        .filter(|path: &Vec<String>| manifest.at(path).is_some())
        .collect()
}

fn entry(manifest: &Document, key: &str) -> Option<Value> {
    manifest
        .at(entry_paths(manifest, key).first()?)?
        .clone()
        .into_value()
        .ok()
}

fn inherited(workspace: &Path) -> Result<Option<Source>> {
    let manifest = Document::open(&workspace.join("Cargo.toml"))?;
    let shared = manifest
        .get("workspace", "dependencies")
        .and_then(Item::as_table_like);
    let is_ours = |(key, entry): &(&str, &Item)| {
        entry.get("package").and_then(Item::as_str).unwrap_or(key) == NAME
    };
    let own = shared.and_then(|table| table.iter().find(is_ours));
    Ok(own.map(|(key, _)| Source::new(key, InlineTable::from_iter([("workspace", true)]))))
}

/// The source that this command was built from. A version beside a path or a repository would make a published
/// package take that name from the registry, so it is written only for a command that came from there.
fn own_origin(package: &Path) -> Result<Source> {
    // The library is at the root of the repository, two folders above this package.
    let built_from = files::parent(files::parent(Path::new(env!("CARGO_MANIFEST_DIR"))));
    let is_in_cargo_home = |folder: &str| built_from.ancestors().any(|dir| dir.ends_with(folder));
    if let Some(git) = installed_from_git() {
        return Ok(Source::new(NAME, git));
    }
    ensure!(
        !is_in_cargo_home("git/checkouts"),
        "cargo has no record of this command's repository: pass --git URL"
    );
    if is_in_cargo_home("registry/src") {
        return Ok(Source::new(NAME, VERSION));
    }
    ensure!(
        built_from.join("Cargo.toml").is_file(),
        "this command was built from {}, which is gone: say where cuda-link is with --path DIR or --git URL",
        built_from.display()
    );
    folder(package, built_from)
}

/// `cargo install` lists what it installed as `NAME VERSION (git+URL?branch=main#COMMIT)`.
fn installed_from_git() -> Option<InlineTable> {
    let list = Document::open(
        &std::env::current_exe()
            .ok()?
            .parent()?
            .with_file_name(".crates.toml"),
    )
    .ok()?;
    let start = format!("{} {VERSION} (git+", env!("CARGO_PKG_NAME"));
    let source = list
        .get("", "v1")?
        .as_table_like()?
        .iter()
        .find_map(|(key, _)| key.strip_prefix(&start))?;
    let source = source.rsplit_once('#')?.0;
    let (url, query) = source.split_once('?').unwrap_or((source, ""));
    let mut table = InlineTable::from_iter([("git", url)]);
    table.extend(
        form_urlencoded::parse(query.as_bytes())
            .map(|(key, value)| (key.into_owned(), value.into_owned())),
    );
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
    let name = manifest.get("package", "name").and_then(Item::as_str);
    ensure!(
        name == Some(NAME),
        "{} is no checkout of cuda-link: name one with --path",
        dir.display()
    );

    let repository = package
        .ancestors()
        .find(|folder| folder.join(".git").exists());
    let is_in_repository = repository.is_some_and(|root| dir.starts_with(root));
    let path = match relative(package, &dir).filter(|_| is_in_repository) {
        Some(way) => path_text(&way)?.replace(std::path::MAIN_SEPARATOR, "/"),
        None => path_text(&dir)?.to_owned(),
    };
    let source = Source::new(NAME, InlineTable::from_iter([("path", &path)]));
    Ok(Source {
        local: (!is_in_repository).then_some(dir),
        ..source
    })
}

pub(super) fn set_up(state: &mut State<'_>, source: Option<Source>) -> Result<Dependency> {
    let (key, features) = match (for_every_build(state), source) {
        (Some(own), _) => {
            let key = own.rename.as_deref().unwrap_or(NAME);
            let turns_on = |item: &String| item.strip_prefix("dep:") == Some(key);
            let enabling = state
                .project
                .package
                .features
                .iter()
                .filter(|(_, items)| items.iter().any(turns_on));
            (
                key.to_owned(),
                enabling
                    .map(|(name, _)| name.clone())
                    .filter(|_| own.optional)
                    .collect(),
            )
        }
        (None, source) => {
            let Source { key, value, local } =
                source.context("Cargo.toml was changed just now: run this again")?;
            state
                .outcome
                .changes
                .push(state.manifest.insert(TABLE, &key, value)?);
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
    mend(state)?;
    Ok(Dependency {
        crate_name: key.replace('-', "_"),
        features,
    })
}
