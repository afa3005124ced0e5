//! The surroundings that a project's build script would have, worked out from outside a build.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use anyhow::Result;
use cuda_link_compile::toolkit_dir;
use cuda_link_core::base::{Target, files, process};
use cuda_link_core::context::{Context, Derived, PROBE_TIMEOUT, Variables};
use cuda_link_core::package::feature_variable;

use super::cargo_config::CargoConfig;
use super::project::{self, Project, Selector};

/// The shell's variables, cargo's `[env]` and cargo's own.
pub(super) fn variables(
    project: Option<&Project>,
    selector: &Selector,
    sysroot: Option<&Path>,
) -> Result<Variables> {
    // Cargo reads its settings from where it is run. Whoever names a workspace from outside will build within it.
    let here = files::real(&std::env::current_dir()?);
    let elsewhere =
        project.filter(|project| !here.starts_with(files::real(&project.workspace_root)));
    let start = elsewhere.map_or(here, |project| project.dir.clone());
    merge(
        Variables::of_process(),
        CargoConfig::read(&start, &Variables::current())?,
        project,
        selector,
        sysroot,
    )
}

/// [`variables`] outside a project, without what an earlier `exec` has set or printed.
pub(super) fn users_own(selector: &Selector) -> Result<Variables> {
    let mut shell = Variables::of_process();
    toolkit_dir::forget_earlier(&mut shell);
    let manifest = std::path::absolute(
        selector
            .manifest_path
            .as_deref()
            .unwrap_or("Cargo.toml".as_ref()),
    )?;
    let mut config = CargoConfig::read(
        &files::tidy(files::parent(&manifest)),
        &Variables::current(),
    )?;
    let derived = Derived::read(
        config
            .env
            .remove(Derived::VARIABLE)
            .flatten()
            .map(|entry| entry.value)
            .as_deref(),
    );
    config.env.retain(|name, entry| {
        !entry
            .as_ref()
            .is_some_and(|entry| derived.has(name, &entry.value))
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
    static HOST: OnceLock<Option<Target>> = OnceLock::new();
    let shell = Variables::current();
    let per_package = ["CARGO_FEATURE_", "CARGO_PKG_", "CARGO_MANIFEST_", "DEP_"];
    variables.retain(|name, _| {
        name != "OUT_DIR" && !per_package.iter().any(|own| name.starts_with(own))
    });
    for (name, entry) in config.env {
        if let Some(entry) =
            entry.filter(|entry| entry.overrides_shell || !variables.contains_key(&name))
        {
            variables.insert(name, entry.value);
        }
    }
    variables.insert("CARGO".into(), project::cargo());
    if let Some(sysroot) = sysroot {
        variables.insert(
            "CUDA_LINK_SYSROOT".into(),
            std::path::absolute(sysroot)?.into(),
        );
    }
    if let Some(project) = project {
        variables.insert("CARGO_MANIFEST_DIR".into(), project.dir.clone().into());
        variables.insert(
            "CARGO_PKG_NAME".into(),
            project.package.name.as_str().into(),
        );
        variables.extend(
            project
                .features_on(selector)
                .iter()
                .map(|name| (feature_variable(name), "1".into())),
        );
    }
    let host = project
        .and_then(|_| HOST.get_or_init(|| host_of_rustc(&shell)).clone())
        .unwrap_or_else(Target::running);
    let from_shell = shell
        .untracked("CARGO_BUILD_TARGET")
        .map(|name| name.to_string_lossy().into_owned());
    let triple = selector.target.clone().or(from_shell).or(config.target);
    let target = triple
        .filter(|triple| triple != "host-tuple")
        .map_or(host.clone(), |triple| Target::parse(&triple));
    Ok(Variables::new(variables, host, target))
}

/// For a command that cannot go on with a bad setting.
pub(super) fn require(project: &Project, selector: &Selector) -> Result<Context> {
    checked(variables(Some(project), selector, None)?)
}

pub(super) fn checked(variables: Variables) -> Result<Context> {
    let (context, bad_settings) = Context::new(variables);
    bad_settings
        .into_iter()
        .next()
        .map_or(Ok(context), |fault| Err(fault.into()))
}

fn host_of_rustc(shell: &Variables) -> Option<Target> {
    let mut rustc = Command::new(shell.untracked("RUSTC").unwrap_or("rustc".as_ref()));
    let answer = process::run_ok(rustc.arg("-vV"), PROBE_TIMEOUT).ok()?;
    answer
        .stdout
        .lines()
        .find_map(|line| line.strip_prefix("host: "))
        .map(Target::parse)
}
