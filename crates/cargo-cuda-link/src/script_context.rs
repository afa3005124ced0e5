//! Works out, from outside a build, the environment that a package's build script would get.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, absolute};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::Result;
use cuda_link_compile::toolkit_dir::{self, ARCHITECTURE_VARIABLES};
use cuda_link_core::base::{Target, files, process};
use cuda_link_core::context::{Context, Derived, PROBE_TIMEOUT, Variables};
use cuda_link_core::package::feature_variable;

use super::cargo_config::CargoConfig;
use super::project::{self, Project, Selector};

/// Prefixes of the variables that cargo sets for one package. They leak in under `cargo run`.
const PER_PACKAGE: [&str; 4] = ["CARGO_FEATURE_", "CARGO_PKG_", "CARGO_MANIFEST_", "DEP_"];

static RUSTC_HOST: LazyLock<Target> =
    LazyLock::new(|| ask_rustc_for_host().unwrap_or_else(Target::running));

/// Returns the shell's variables, merged with cargo's `[env]` and with those that cargo sets.
pub(super) fn variables(
    project: Option<&Project>,
    selector: &Selector,
    sysroot: Option<&Path>,
) -> Result<Variables> {
    // Cargo reads its configuration from the folder that it is run in. A user who names a
    // workspace from outside is assumed to build from inside it.
    let here = files::real(&std::env::current_dir()?);
    let start = match project {
        Some(project) if !here.starts_with(files::real(&project.workspace_root)) => &project.dir,
        _ => &here,
    };
    let config = CargoConfig::read(start, &Variables::current())?;
    merge(Variables::of_process(), config, project, selector, sysroot)
}

/// Like [`variables`] without a project, but leaves out what an earlier `exec` or `init` has set.
pub(super) fn users_own(selector: &Selector) -> Result<Variables> {
    let mut shell = Variables::of_process();
    toolkit_dir::forget_earlier(&mut shell);
    let manifest = selector.manifest_path.as_deref();
    let manifest = absolute(manifest.unwrap_or("Cargo.toml".as_ref()))?;
    let start = files::tidy(files::parent(&manifest));
    let mut config = CargoConfig::read(&start, &Variables::current())?;
    let list = config.env.remove(Derived::VARIABLE).flatten();
    let derived = Derived::read(list.as_ref().map(|entry| &*entry.value));
    // The architectures that `init` has remembered give way to any that the shell names.
    let is_architecture = |name: &str| ARCHITECTURE_VARIABLES.contains(&name);
    let names_architectures = shell.keys().any(|name| is_architecture(name));
    config.env.retain(|name, entry| match entry {
        Some(entry) if entry.is_local && names_architectures && is_architecture(name) => false,
        Some(entry) if name == "PATH" => toolkit_dir::without_views(&entry.value) == entry.value,
        Some(entry) => !derived.has(name, &entry.value),
        None => true,
    });
    merge(shell, config, None, selector, None)
}

fn merge(
    mut variables: HashMap<String, OsString>,
    config: CargoConfig,
    project: Option<&Project>,
    selector: &Selector,
    sysroot: Option<&Path>,
) -> Result<Variables> {
    variables.remove("OUT_DIR");
    variables.retain(|name, _| !PER_PACKAGE.iter().any(|prefix| name.starts_with(prefix)));
    for (name, entry) in config.env {
        if let Some(entry) = entry
            && (entry.force || !variables.contains_key(&name))
        {
            variables.insert(name, entry.value);
        }
    }
    variables.insert("CARGO".into(), project::cargo());
    if let Some(sysroot) = sysroot {
        variables.insert("CUDA_LINK_SYSROOT".into(), absolute(sysroot)?.into());
    }
    let mut host = Target::running();
    if let Some(project) = project {
        host = RUSTC_HOST.clone();
        variables.insert("CARGO_MANIFEST_DIR".into(), project.dir.clone().into());
        variables.insert("CARGO_PKG_NAME".into(), project.name().into());
        for feature in project.enabled_features(selector) {
            variables.insert(feature_variable(&feature), "1".into());
        }
    }

    let shell = Variables::current();
    let from_shell = shell.untracked("CARGO_BUILD_TARGET");
    let from_shell = from_shell.map(|triple| triple.to_string_lossy().into_owned());
    let target = match selector.target.clone().or(from_shell).or(config.target) {
        Some(triple) if triple != "host-tuple" => Target::parse(&triple),
        _ => host.clone(),
    };
    Ok(Variables::new(variables, host, target))
}

/// Returns the context of the project's build script. Fails if a variable has a bad value.
pub(super) fn require(project: &Project, selector: &Selector) -> Result<Context> {
    checked(variables(Some(project), selector, None)?)
}

/// Makes a context from `variables`. Fails if one has a bad value.
pub(super) fn checked(variables: Variables) -> Result<Context> {
    let (context, faults) = Context::new(variables);
    match faults.into_iter().next() {
        Some(fault) => Err(fault.into()),
        None => Ok(context),
    }
}

/// Returns a context like `context`, with only the variables whose names `keep` accepts.
pub(super) fn filtered(context: &Context, keep: impl Fn(&str) -> bool) -> Context {
    let mut variables = context.env.all.clone();
    variables.retain(|name, _| keep(name));
    let machine = &context.machine;
    let variables = Variables::new(variables, machine.host.clone(), machine.target.clone());
    Context::new(variables).0
}

fn ask_rustc_for_host() -> Option<Target> {
    let shell = Variables::current();
    let mut rustc = Command::new(shell.untracked("RUSTC").unwrap_or("rustc".as_ref()));
    let output = process::run_ok(rustc.arg("-vV"), PROBE_TIMEOUT).ok()?;
    let mut lines = output.stdout.lines();
    let triple = lines.find_map(|line| line.strip_prefix("host: "))?;
    Some(Target::parse(triple))
}
