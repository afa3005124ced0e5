//! Takes a project to working: the build dependency, build.rs, and the libtorch that every build will use.

pub(crate) mod edit;
pub(crate) mod install;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use cargo_metadata::DependencyKind;
use semver::Version;
use toml_edit::{InlineTable, Value};

use crate::check::{self, Code, Finding, tch};
use crate::context::Context;
use crate::discover::libtorch::Libtorch;
use crate::discover::libtorch_layout::{self, Location};
use crate::discover::libtorch_search;
use crate::package::{Package, TorchSys};
use crate::project::{self, Project};
use crate::{files, text};
use edit::Document;
use install::Install;

const BUILD_SCRIPT: &str = "fn main() {\n    cuda_link::configure();\n}\n";

pub(crate) struct Options {
    pub install: Option<Install>,
    pub dry_run: bool,
    /// Where the project gets cuda-link from, in place of where this command came from.
    pub git: Option<String>,
    pub path: Option<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Outcome {
    /// What was done, or would be.
    pub changes: Vec<String>,
    /// What is left for the user, because it would have meant changing their own text.
    pub advice: Vec<String>,
}

pub(crate) fn run(
    context: &Context,
    project: &Project,
    options: &Options,
    progress: &dyn Fn(&str, &str),
) -> Result<Outcome> {
    let package = Package::read(context);
    if let Some(fault) = context.findings().into_iter().find(Finding::is_fault) {
        return Err(fault.into());
    }
    let mut outcome = Outcome::default();
    // Both files are read before anything is installed or written, so a broken one stops the run cleanly.
    let mut manifest = Document::open(project.package.manifest_path.as_std_path())?;
    let mut config = Document::open(&project::config_file(&project.workspace_root.join(".cargo")))?;
    let is_empty = project.package.dependencies.is_empty() && project.build_script().is_none();
    let wanted_tch = package.tch_version.as_ref().filter(|_| package.torch_sys != TorchSys::Absent);

    let mut project = project;
    let current;
    let libtorch = match &options.install {
        Some(install) => {
            let environment = install.environment(context, &project.workspace_root, torch_for(wanted_tch)?)?;
            outcome.changes.extend((!environment.is_whole()).then(|| format!("install {}", environment.summary())));
            if options.dry_run && !environment.is_whole() {
                outcome.changes.push(format!("record it as LIBTORCH in {}", config.path().display()));
                None
            } else {
                let torch = environment.ensure(progress)?;
                // The download takes minutes, in which the user may have edited the project.
                (manifest, config) = (Document::open(manifest.path())?, Document::open(config.path())?);
                current = Project::require(&project::Selector {
                    manifest_path: Some(manifest.path().into()),
                    ..Default::default()
                })?;
                project = &current;
                Some(libtorch_layout::read(context, Location::new(&torch, "--install"))?)
            }
        }
        None if package.downloads => None,
        None => found(context, wanted_tch, is_empty || package.torch_sys.may_be_linked())?,
    };
    let new_tch = is_empty.then(|| {
        libtorch.as_ref().and_then(Libtorch::version).and_then(tch::tch_for).map_or(tch::NEWEST_TCH, |(tch, _)| tch)
    });
    if let Some(version) = new_tch {
        // One release of tch changed its torch in a patch version.
        let is_exact = tch::torch_for(version) != tch::torch_for(&Version { patch: u64::MAX, ..version.clone() });
        let requirement = if is_exact { format!("={version}") } else { text::release(version) };
        outcome.changes.push(manifest.insert("dependencies", "tch", requirement.into())?);
    }
    if let Some(libtorch) = &libtorch {
        let expected = Package {
            tch_version: wanted_tch.or(new_tch).cloned(),
            torch_sys: TorchSys::Certain,
            ..Package::default()
        };
        check::tch::version(context, &expected, libtorch);
        context.findings().into_iter().find(Finding::is_fault).map_or(Ok(()), Err)?;
        record(context, project, libtorch, &mut config, &mut outcome)?;
    }
    let dependencies = &project.package.dependencies;
    if !dependencies.iter().any(|dependency| dependency.name == "cuda-link" && dependency.kind == DependencyKind::Build)
    {
        outcome.changes.push(manifest.insert("build-dependencies", "cuda-link", source(options)?)?);
    }
    let script = build_script(project, &manifest, &mut outcome);
    if !options.dry_run {
        manifest.save()?;
        config.save()?;
        script.map_or(Ok(()), |path| {
            files::write(&path, BUILD_SCRIPT.as_bytes()).map_err(|error| Finding::unwritable(&path, &error))
        })?;
    }
    Ok(outcome)
}

/// The selected libtorch, or else an installed one, preferring the version that tch needs.
fn found(context: &Context, tch: Option<&Version>, is_needed: bool) -> Result<Option<Libtorch>> {
    let lenient = Package::default();
    let selected = libtorch_search::selected(context, &lenient)?;
    if selected.is_some() || !is_needed {
        return Ok(selected);
    }
    let fitting = libtorch_search::installed(context)
        .into_iter()
        .find(|libtorch| libtorch.version() == tch.and_then(tch::torch_for));
    Ok(Some(fitting.map_or_else(|| libtorch_search::guess(context, &lenient), Ok)?))
}

fn torch_for(tch: Option<&Version>) -> check::Result<&'static Version> {
    let tch = tch.unwrap_or(tch::NEWEST_TCH);
    tch::torch_for(tch).ok_or_else(|| {
        Finding::fault(Code::TchVersion, format!("this cuda-link does not know which torch goes with tch {tch}"))
            .fix("install the torch that tch's README names, activate its environment, and run `cargo cuda-link init`")
    })
}

/// Records the libtorch under `[env]`, so that an editor and a shell build the same thing.
fn record(
    context: &Context,
    project: &Project,
    libtorch: &Libtorch,
    config: &mut Document,
    outcome: &mut Outcome,
) -> Result<()> {
    let text = |path: &Path| crate::link::path_text(path).map(String::from);
    let value: Value = match libtorch.root.strip_prefix(&project.workspace_root) {
        Ok(within) => {
            let within = within.iter().map(|part| text(part.as_ref())).collect::<Result<Vec<_>, _>>()?.join("/");
            InlineTable::from_iter([("value", Value::from(within)), ("relative", true.into())]).into()
        }
        Err(_) => text(&libtorch.root)?.into(),
    };
    let old_abi = (libtorch.cxx11_abi == Some(false)).then(|| ("LIBTORCH_CXX11_ABI", Value::from("0"), "0".into()));
    for (name, value, meant) in [("LIBTORCH", value, libtorch.root.clone())].into_iter().chain(old_abi) {
        match config.get("env", name).map(|entry| project::env_entry(config.path(), entry)) {
            None => outcome.changes.push(config.insert("env", name, value)?),
            Some(Some((own, _))) if files::same(own.as_ref(), &meant) => {}
            Some(_) => outcome.advice.push(format!(
                "{} already sets {name}. To use {}, change that line to:\n    {name} = {value}",
                config.path().display(),
                libtorch.summary()
            )),
        }
    }
    let shell = crate::environment::Environment::current();
    let differs = shell.raw("LIBTORCH").is_some_and(|root| !files::same(root.as_ref(), &libtorch.root));
    if differs || context.env.raw("LIBTORCH_USE_PYTORCH").is_some() {
        let name = if differs { "LIBTORCH" } else { "LIBTORCH_USE_PYTORCH" };
        outcome.advice.push(format!(
            "{name} is set, and wins over the recorded value. Unset it, so that every build uses the same libtorch."
        ));
    }
    Ok(())
}

/// The dependency that gives the project the cuda-link that this command was built from.
fn source(options: &Options) -> Result<Value> {
    let built_from = Path::new(env!("CARGO_MANIFEST_DIR"));
    let is_checkout = built_from.join("Cargo.toml").is_file() && !built_from.iter().any(|part| part == "registry");
    let path =
        options.path.as_deref().map(std::path::absolute).transpose()?.or(is_checkout.then(|| built_from.to_owned()));
    Ok(match (&options.git, path) {
        (Some(url), _) => InlineTable::from_iter([("git", url.as_str())]).into(),
        (None, Some(path)) => {
            InlineTable::from_iter([("path", path.to_str().context("cuda-link's path is not UTF-8")?)]).into()
        }
        (None, None) => env!("CARGO_PKG_VERSION").into(),
    })
}

/// Where to write a new build script. The user's own is never touched.
fn build_script(project: &Project, manifest: &Document, outcome: &mut Outcome) -> Option<PathBuf> {
    let path = project.dir.join("build.rs");
    let code = project.build_script_code();
    match project.build_script() {
        Some(_) if code.contains("cuda_link") => {}
        Some(own) => outcome.advice.push(format!(
            "Add this line to `main` in {}, in place of any linker flags for libtorch:\n    cuda_link::configure();",
            own.display()
        )),
        None if manifest.get("package", "build").is_some() || path.symlink_metadata().is_ok() => {
            outcome.advice.push("Cargo runs no build script for this package. Remove `build = false` from Cargo.toml, and run this again.".to_owned());
        }
        None => {
            outcome.changes.push(format!("write {}", path.display()));
            return Some(path);
        }
    }
    None
}
