//! A cargo project seen from outside a build, and the environment that its build script would get.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result, anyhow, bail};
use cargo_metadata::{MetadataCommand, Package};
use toml_edit::{DocumentMut, Item};

use crate::context::{Context, PROBE_TIMEOUT};
use crate::environment::Environment;
use crate::target::Target;
use crate::{files, process};

/// Cargo's own ways to say which package is meant.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selector {
    pub manifest_path: Option<PathBuf>,
    pub package: Option<String>,
    pub target: Option<String>,
    pub features: Vec<String>,
}

pub(crate) struct Project {
    pub package: Package,
    pub dir: PathBuf,
    pub workspace_root: PathBuf,
}

pub(crate) fn cargo() -> OsString {
    Environment::current().untracked("CARGO").unwrap_or("cargo".as_ref()).to_owned()
}

impl Project {
    /// The selected package, or nothing where there is no Cargo.toml at or above the current folder.
    pub fn find(selector: &Selector) -> Result<Option<Project>> {
        let here = std::env::current_dir().context("the current folder is gone")?;
        let nearest = here.ancestors().map(|dir| dir.join("Cargo.toml")).find(|manifest| manifest.is_file());
        let Some(manifest) = selector.manifest_path.clone().or(nearest) else {
            return selector
                .package
                .as_ref()
                .map_or(Ok(None), |name| Err(anyhow!("there is no Cargo.toml here to find `{name}` in")));
        };
        let mut command = MetadataCommand::new().cargo_path(cargo()).no_deps().manifest_path(&manifest).cargo_command();
        let output = process::run(command.arg("--offline"), PROBE_TIMEOUT).context("cannot run cargo")?;
        if !output.status.success() {
            bail!("cargo cannot read {}\n{}", manifest.display(), output.stderr.trim_end());
        }
        let metadata = MetadataCommand::parse(&output.stdout)?;
        let members = metadata.workspace_packages();
        let package = match (&selector.package, members.as_slice()) {
            (Some(name), _) => members.iter().find(|member| member.name == name.as_str()),
            (None, [only]) => Some(only),
            (None, _) => members.iter().find(|member| files::same(member.manifest_path.as_std_path(), &manifest)),
        };
        let names: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
        let package =
            package.with_context(|| format!("choose a package with -p: the workspace has {}", names.join(", ")))?;
        let dir = files::parent(package.manifest_path.as_std_path()).to_owned();
        Ok(Some(Project { package: (*package).clone(), dir, workspace_root: metadata.workspace_root.clone().into() }))
    }

    pub fn require(selector: &Selector) -> Result<Project> {
        Project::find(selector)?
            .context("there is no Cargo.toml here or above: run `cargo init` first, or pass --manifest-path")
    }

    pub fn build_script(&self) -> Option<PathBuf> {
        self.package.targets.iter().find(|target| target.is_custom_build()).map(|target| target.src_path.clone().into())
    }

    /// The build script's code, without its line comments.
    pub fn build_script_code(&self) -> String {
        let text = self.build_script().and_then(|path| files::read_text(&path).ok()).unwrap_or_default();
        text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
    }

    fn features_on(&self, asked: &[String]) -> BTreeSet<String> {
        let mut pending: Vec<_> = asked.iter().flat_map(|list| list.split([',', ' '])).chain(["default"]).collect();
        let mut on = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if let Some(enables) = self.package.features.get(name).filter(|_| on.insert(name.to_owned())) {
                pending.extend(enables.iter().map(String::as_str));
            }
        }
        on
    }
}

/// Cargo reads the name without an extension first.
pub(crate) fn config_file(cargo_dir: &Path) -> PathBuf {
    Some(cargo_dir.join("config")).filter(|path| path.is_file()).unwrap_or_else(|| cargo_dir.join("config.toml"))
}

/// The value of one `[env]` entry in the file at `config`, and whether it overrides the shell's.
pub(crate) fn env_entry(config: &Path, entry: &Item) -> Option<(OsString, bool)> {
    let is_set = |key| entry.get(key).and_then(Item::as_bool) == Some(true);
    let value = entry.as_str().or_else(|| entry.get("value")?.as_str())?;
    let value = if is_set("relative") { files::parent(files::parent(config)).join(value).into() } else { value.into() };
    Some((value, is_set("force")))
}

/// What a build script of `project` would see: the shell's variables, cargo's `[env]`, and cargo's own.
pub(crate) fn context(project: Option<&Project>, selector: &Selector, sysroot: Option<&Path>) -> Result<Context> {
    let mut variables = Environment::process_variables();
    variables.retain(|name, _| {
        name != "OUT_DIR"
            && !["CARGO_FEATURE_", "CARGO_PKG_", "CARGO_MANIFEST_", "DEP_"].iter().any(|own| name.starts_with(own))
    });
    let shell = Environment::current();
    let start = project.map_or_else(std::env::current_dir, |project| Ok(project.dir.clone()))?;
    let home = shell.folder("CARGO_HOME").or(shell.home().map(|home| home.join(".cargo")));
    let mut target = selector
        .target
        .clone()
        .or(shell.untracked("CARGO_BUILD_TARGET").map(|name| name.to_string_lossy().into_owned()));
    let mut from_config = BTreeMap::new();
    for path in start
        .ancestors()
        .map(|dir| dir.join(".cargo"))
        .chain(home)
        .map(|dir| config_file(&dir))
        .filter(|path| path.exists())
    {
        let parse = || anyhow::Ok(files::read_text(&path)?.parse::<DocumentMut>()?);
        let config = parse().with_context(|| format!("cannot read {}", path.display()))?;
        target = target.or(config.get("build").and_then(|build| build.get("target")?.as_str()).map(String::from));
        for (name, entry) in config.get("env").and_then(Item::as_table_like).iter().flat_map(|table| table.iter()) {
            from_config.entry(name.to_owned()).or_insert(env_entry(&path, entry));
        }
    }
    for (name, (value, force)) in from_config.into_iter().filter_map(|(name, entry)| Some((name, entry?))) {
        if force || !variables.contains_key(&name) {
            variables.insert(name, value);
        }
    }
    variables.insert("CARGO".into(), cargo());
    if let Some(sysroot) = sysroot {
        variables.insert("CUDA_LINK_SYSROOT".into(), std::path::absolute(sysroot)?.into());
    }
    if let Some(project) = project {
        variables.insert("CARGO_MANIFEST_DIR".into(), project.dir.clone().into());
        variables.insert("CARGO_PKG_NAME".into(), project.package.name.as_str().into());
        let on = project.features_on(&selector.features);
        variables.extend(on.iter().map(|name| (crate::package::feature_variable(name), "1".into())));
    }
    let host = project.and_then(|_| host_of_rustc(&shell)).unwrap_or_else(Target::running);
    let target = target.map_or(host.clone(), |triple| Target::parse(&triple));
    Ok(Context::new(Environment::new(variables, host, target)))
}

fn host_of_rustc(shell: &Environment) -> Option<Target> {
    let answer =
        process::run_ok(Command::new(shell.untracked("RUSTC").unwrap_or("rustc".as_ref())).arg("-vV"), PROBE_TIMEOUT)
            .ok()?;
    answer.stdout.lines().find_map(|line| line.strip_prefix("host: ")).map(Target::parse)
}
