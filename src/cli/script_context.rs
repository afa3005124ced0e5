//! The surroundings that a project's build script would have, worked out from outside a build.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};
use toml_edit::{DocumentMut, Item};

use super::project::{self, Project, Selector};
use crate::base::{Target, files, process};
use crate::context::{Context, Derived, PROBE_TIMEOUT, Variables};
use crate::package::feature_variable;
use crate::view;

/// Cargo reads the name without an extension first.
pub(super) fn config_file(cargo_dir: &Path) -> PathBuf {
    Some(cargo_dir.join("config")).filter(|path| path.is_file()).unwrap_or_else(|| cargo_dir.join("config.toml"))
}

/// One entry of cargo's `[env]`.
pub(super) struct EnvEntry {
    pub value: OsString,
    overrides_shell: bool,
}

impl EnvEntry {
    /// `config` is the file that has it.
    pub fn read(config: &Path, entry: &Item) -> Option<EnvEntry> {
        let is_set = |key| entry.get(key).and_then(Item::as_bool) == Some(true);
        let value = entry.as_str().or_else(|| entry.get("value")?.as_str())?;
        let value = if is_set("relative") { files::parent(files::parent(config)).join(value) } else { value.into() };
        Some(EnvEntry { value: value.into(), overrides_shell: is_set("force") })
    }
}

/// What cargo's configuration files say together. The nearest file wins.
#[derive(Default)]
struct CargoConfig {
    target: Option<String>,
    env: BTreeMap<String, Option<EnvEntry>>,
}

impl CargoConfig {
    fn read(start: &Path, shell: &Variables) -> Result<CargoConfig> {
        let home = shell.folder("CARGO_HOME").or(shell.home().map(|home| home.join(".cargo")));
        let folders = start.ancestors().map(|dir| dir.join(".cargo")).chain(home);
        let mut merged = CargoConfig::default();
        for path in folders.map(|dir| config_file(&dir)).filter(|path| path.exists()) {
            let parse = || anyhow::Ok(files::read_text(&path)?.parse::<DocumentMut>()?);
            let config = parse().with_context(|| format!("cannot read {}", path.display()))?;
            let target = config.get("build").and_then(|build| build.get("target")?.as_str());
            merged.target = merged.target.or(target.map(String::from));
            for (name, entry) in config.get("env").and_then(Item::as_table_like).iter().flat_map(|own| own.iter()) {
                merged.env.entry(name.to_owned()).or_insert(EnvEntry::read(&path, entry));
            }
        }
        Ok(merged)
    }
}

/// The shell's variables, cargo's `[env]` and cargo's own.
pub(super) fn variables(project: Option<&Project>, selector: &Selector, sysroot: Option<&Path>) -> Result<Variables> {
    let start = project.map_or_else(std::env::current_dir, |project| Ok(project.dir.clone()))?;
    merge(Variables::of_process(), CargoConfig::read(&start, &Variables::current())?, project, selector, sysroot)
}

/// [`variables`] outside a project, without what an earlier `exec` has set or printed.
pub(super) fn users_own(selector: &Selector) -> Result<Variables> {
    let mut shell = Variables::of_process();
    view::variables::forget_earlier(&mut shell);
    let manifest = std::path::absolute(selector.manifest_path.as_deref().unwrap_or("Cargo.toml".as_ref()))?;
    let mut config = CargoConfig::read(&files::tidy(files::parent(&manifest)), &Variables::current())?;
    let derived = Derived::read(config.env.remove(Derived::VARIABLE).flatten().map(|entry| entry.value).as_deref());
    config.env.retain(|name, entry| !entry.as_ref().is_some_and(|entry| derived.has(name, &entry.value)));
    merge(shell, config, None, selector, None)
}

fn merge(
    mut variables: HashMap<String, OsString>,
    config: CargoConfig,
    project: Option<&Project>,
    selector: &Selector,
    sysroot: Option<&Path>,
) -> Result<Variables> {
    let shell = Variables::current();
    let per_package = ["CARGO_FEATURE_", "CARGO_PKG_", "CARGO_MANIFEST_", "DEP_"];
    variables.retain(|name, _| name != "OUT_DIR" && !per_package.iter().any(|own| name.starts_with(own)));
    for (name, entry) in config.env {
        if let Some(entry) = entry.filter(|entry| entry.overrides_shell || !variables.contains_key(&name)) {
            variables.insert(name, entry.value);
        }
    }
    variables.insert("CARGO".into(), project::cargo());
    if let Some(sysroot) = sysroot {
        variables.insert("CUDA_LINK_SYSROOT".into(), std::path::absolute(sysroot)?.into());
    }
    if let Some(project) = project {
        variables.insert("CARGO_MANIFEST_DIR".into(), project.dir.clone().into());
        variables.insert("CARGO_PKG_NAME".into(), project.package.name.as_str().into());
        variables
            .extend(project.features_on(&selector.features).iter().map(|name| (feature_variable(name), "1".into())));
    }
    let host = project.and_then(|_| host_of_rustc(&shell)).unwrap_or_else(Target::running);
    let from_shell = shell.untracked("CARGO_BUILD_TARGET").map(|name| name.to_string_lossy().into_owned());
    let triple = selector.target.clone().or(from_shell).or(config.target);
    let target = triple.map_or(host.clone(), |triple| Target::parse(&triple));
    Ok(Variables::new(variables, host, target))
}

/// For a command that cannot go on with a bad setting.
pub(super) fn require(project: &Project, selector: &Selector) -> Result<Context> {
    checked(variables(Some(project), selector, None)?)
}

pub(super) fn checked(variables: Variables) -> Result<Context> {
    let (context, bad_settings) = Context::new(variables);
    bad_settings.into_iter().next().map_or(Ok(context), |fault| Err(fault.into()))
}

fn host_of_rustc(shell: &Variables) -> Option<Target> {
    let mut rustc = Command::new(shell.untracked("RUSTC").unwrap_or("rustc".as_ref()));
    let answer = process::run_ok(rustc.arg("-vV"), PROBE_TIMEOUT).ok()?;
    answer.stdout.lines().find_map(|line| line.strip_prefix("host: ")).map(Target::parse)
}
