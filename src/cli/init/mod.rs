//! Takes a project to working: the build dependency, build.rs, and the libtorch or toolkit that every build will use.

pub(crate) mod edit;
mod environment;
mod toolkit;
pub(crate) mod torch;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use cargo_metadata::DependencyKind;
use clap::Args;
use semver::Version;
use toml_edit::{InlineTable, Value};

use super::project::{Project, Selector};
use super::script_context::{self, EnvEntry};
use crate::base::{self, Code, Finding, files, text};
use crate::check::tch;
use crate::context::{Context, Variables};
use crate::discover::cuda::named;
use crate::discover::torch::layout::{self, Location};
use crate::discover::torch::search;
use crate::discover::{Libtorch, Source};
use crate::package::{self, Package, TorchSys};
use crate::plan::path_text;
use edit::Document;
use environment::Environment;
use toolkit::ToolkitInstall;
use torch::TorchInstall;

const BUILD_SCRIPT: &str = "fn main() {\n    cuda_link::configure();\n}\n";
const USING_TOOLKIT: &str = "Build crates such as cudarc and candle with:
    cargo cuda-link exec -- cargo build
For the program to start outside cargo, name the libraries that it uses in Cargo.toml:
    [package.metadata.cuda-link]
    cuda-libs = [\"cudart\", \"nvrtc\", \"cublas\", \"curand\"]";

#[derive(Args)]
pub(crate) struct Options {
    /// Also install the torch that the project's tch needs, or with --cuda a toolkit
    #[arg(long)]
    install: bool,
    /// Also install the nvcc that goes with that torch
    #[arg(long, requires = "install")]
    nvcc: bool,
    /// Install this release of the CUDA toolkit, such as 13.2, and no torch
    #[arg(long, requires = "install", value_name = "VERSION", value_parser = toolkit::parse_release)]
    cuda: Option<String>,
    /// Where to install [default: .venv in the workspace]
    #[arg(long, requires = "install", value_name = "DIR")]
    venv: Option<PathBuf>,
    /// The package index to install from
    #[arg(long, requires = "install", value_name = "URL")]
    index_url: Option<String>,
    /// Show the changes without making them
    #[arg(long)]
    pub dry_run: bool,
    /// Depend on cuda-link from this git repository
    #[arg(long, value_name = "URL", conflicts_with = "path")]
    git: Option<String>,
    /// Depend on cuda-link from this folder
    #[arg(long, value_name = "DIR")]
    path: Option<PathBuf>,
}

#[derive(Default)]
pub(crate) struct Outcome {
    /// What was done, or would be.
    pub changes: Vec<String>,
    /// What is left for the user, because it would have meant changing their own text.
    pub advice: Vec<String>,
}

/// The project as it stands at one moment.
struct State {
    project: Project,
    context: Context,
    package: Package,
    manifest: Document,
    config: Document,
}

impl State {
    fn read(selector: &Selector) -> Result<State> {
        let project = Project::require(selector)?;
        let context = script_context::require(&project, selector)?;
        let package = package::read(&context);
        if let Some(fault) = package.faults.first() {
            return Err(fault.clone().into());
        }
        let manifest = Document::open(project.package.manifest_path.as_std_path())?;
        let config = Document::open(&script_context::config_file(&project.workspace_root.join(".cargo")))?;
        Ok(State { project, context, package, manifest, config })
    }

    fn tch(&self) -> Option<&Version> {
        self.package.tch_version.as_ref().filter(|_| self.package.torch_sys != TorchSys::Absent)
    }

    fn needs_libtorch(&self) -> bool {
        self.package.torch_sys.may_be_linked() || self.package.choices.libtorch == Some(true)
    }

    fn environment(&self, options: &Options) -> Result<Environment<'_>> {
        Environment::open(&self.context, options.venv.as_deref(), &self.project.workspace_root)
    }

    /// Such a package also gets tch.
    fn is_new(&self) -> bool {
        self.project.package.dependencies.is_empty() && self.project.build_script().is_none()
    }
}

pub(crate) fn run(selector: &Selector, options: &Options, progress: &dyn Fn(&str, &str)) -> Result<Outcome> {
    // The files are read before anything is installed, so a broken one stops the run cleanly.
    let mut state = State::read(selector)?;
    let mut outcome = Outcome::default();
    match &options.cuda {
        Some(release) => set_up_toolkit(&mut state, selector, options, release, &mut outcome, progress)?,
        None => set_up_libtorch(&mut state, selector, options, &mut outcome, progress)?,
    }
    let dependencies = &state.project.package.dependencies;
    if !dependencies.iter().any(|own| own.name == "cuda-link" && own.kind == DependencyKind::Build) {
        outcome.changes.push(state.manifest.insert("build-dependencies", "cuda-link", source(options)?)?);
    }
    let script = build_script(&state.project, &state.manifest, &mut outcome);
    if !options.dry_run {
        state.manifest.save()?;
        state.config.save()?;
        if let Some(path) = script {
            let written = File::create_new(&path).and_then(|mut file| file.write_all(BUILD_SCRIPT.as_bytes()));
            written.map_err(|error| Finding::unwritable(&path, &error))?;
        }
    }
    Ok(outcome)
}

fn set_up_libtorch(
    state: &mut State,
    selector: &Selector,
    options: &Options,
    outcome: &mut Outcome,
    progress: &dyn Fn(&str, &str),
) -> Result<()> {
    let is_needed = state.is_new() || state.needs_libtorch();
    let libtorch = if options.install {
        let (host, index) = (state.context.machine.host.os, options.index_url.as_deref());
        let install =
            TorchInstall::new(state.environment(options)?, host, torch_for(state.tch())?, index, options.nvcc)?;
        outcome.changes.extend((!install.is_whole()).then(|| format!("install {}", install.summary())));
        if !is_needed && !install.is_whole() {
            progress("Note", "this package has no tch. `--install --cuda 13.2` installs a toolkit without torch");
        }
        if options.dry_run && !install.is_whole() {
            outcome.changes.push(format!("record it as LIBTORCH in {}", state.config.path.display()));
            None
        } else {
            let location = Location::new(&install.ensure(progress)?, Source::Guess("--install"));
            // The download takes minutes, in which the user may have edited the project.
            *state = State::read(selector)?;
            Some(layout::read(&state.context.machine.target, &state.context.journal, location)?)
        }
    } else if state.package.downloads {
        None
    } else {
        found(&state.context, state.tch(), is_needed)?
    };
    let tch = if state.is_new() { Some(add_tch(state, libtorch.as_ref(), outcome)?) } else { state.tch() };
    if let Some(libtorch) = &libtorch {
        let expected = Package { tch_version: tch.cloned(), torch_sys: TorchSys::Certain, ..Package::default() };
        tch::version(&state.context.env, &expected, libtorch).map_or(Ok(()), Err)?;
        record_libtorch(state, libtorch, outcome)?;
    }
    Ok(())
}

fn set_up_toolkit(
    state: &mut State,
    selector: &Selector,
    options: &Options,
    release: &str,
    outcome: &mut Outcome,
    progress: &dyn Fn(&str, &str),
) -> Result<()> {
    ensure!(
        !state.needs_libtorch(),
        "this package uses libtorch, which brings its own CUDA: pass --nvcc in place of --cuda for its compiler"
    );
    let install =
        ToolkitInstall::new(&state.context, state.environment(options)?, release, options.index_url.as_deref())?;
    let dir = install.environment.dir.clone();
    if !install.is_whole() {
        outcome.changes.push(format!("install {}", install.summary()));
        if !options.dry_run {
            progress("Installing", &install.summary());
            install.install()?;
            *state = State::read(selector)?;
        }
    }
    let value = folder_value(&state.project, &dir)?;
    record(&mut state.config, named::OWN_VARIABLE, value, &dir, &format!("CUDA {release}"), outcome)?;

    let mut stronger = named::COMPILER_VARIABLES.iter().chain(named::ROOT_VARIABLES);
    if let Some(name) = stronger.find(|name| state.context.env.folder(name).is_some()) {
        outcome.advice.push(format!("{name} is set, and wins over the recorded toolkit. Unset it to use that."));
    }
    if !outcome.changes.is_empty() {
        outcome.advice.push(USING_TOOLKIT.to_owned());
    }
    Ok(())
}

/// Adds the tch that goes with `libtorch`, or else the newest, and returns its version.
fn add_tch(state: &mut State, libtorch: Option<&Libtorch>, outcome: &mut Outcome) -> Result<&'static Version> {
    let fitting = libtorch.and_then(|libtorch| libtorch.version.as_ref()).and_then(tch::tch_for);
    let version = fitting.map_or(tch::NEWEST_TCH, |(tch, _)| tch);
    // One release of tch changed its torch in a patch version.
    let is_exact = tch::torch_for(version) != tch::torch_for(&Version { patch: u64::MAX, ..version.clone() });
    let requirement = if is_exact { format!("={version}") } else { text::release(version) };
    outcome.changes.push(state.manifest.insert("dependencies", "tch", requirement.into())?);
    Ok(version)
}

/// The selected libtorch, or else an installed one, preferring the version that tch needs.
fn found(context: &Context, tch: Option<&Version>, is_needed: bool) -> Result<Option<Libtorch>> {
    // What is recorded will be spelled as torch-sys needs it, so the variables are read without its rules.
    let selected = search::selected(context, TorchSys::Absent)?;
    if selected.is_some() || !is_needed {
        return Ok(selected);
    }
    let wanted = tch.and_then(tch::torch_for);
    let fitting = search::installed(context).into_iter().find(|libtorch| libtorch.version.as_ref() == wanted);
    Ok(Some(fitting.map_or_else(|| search::guess(context, TorchSys::Absent), Ok)?))
}

fn torch_for(tch: Option<&Version>) -> base::Result<&'static Version> {
    let tch = tch.unwrap_or(tch::NEWEST_TCH);
    tch::torch_for(tch).ok_or_else(|| {
        Finding::fault(Code::TchVersion, format!("this cuda-link does not know which torch goes with tch {tch}"))
            .fix("install the torch that tch's README names, activate its environment, and run `cargo cuda-link init`")
    })
}

/// A folder as `[env]` names it: from the workspace's root, if it is below that.
fn folder_value(project: &Project, dir: &Path) -> Result<Value> {
    let text = |path: &Path| path_text(path).map(String::from);
    let Ok(within) = dir.strip_prefix(&project.workspace_root) else { return Ok(text(dir)?.into()) };
    let within = within.iter().map(|part| text(part.as_ref())).collect::<Result<Vec<_>, _>>()?.join("/");
    Ok(InlineTable::from_iter([("value", Value::from(within)), ("relative", true.into())]).into())
}

/// Adds a variable to `[env]`, so that an editor and a shell build the same thing. `meant` is what `value` stands for.
fn record(
    config: &mut Document,
    name: &str,
    value: Value,
    meant: &Path,
    subject: &str,
    outcome: &mut Outcome,
) -> Result<()> {
    match config.get("env", name).map(|entry| EnvEntry::read(&config.path, entry)) {
        None => outcome.changes.push(config.insert("env", name, value)?),
        Some(Some(entry)) if files::same(entry.value.as_ref(), meant) => {}
        Some(_) => outcome.advice.push(format!(
            "{} already sets {name}. To use {subject}, change that line to:\n    {name} = {value}",
            config.path.display()
        )),
    }
    Ok(())
}

fn record_libtorch(state: &mut State, libtorch: &Libtorch, outcome: &mut Outcome) -> Result<()> {
    let State { project, context, config, .. } = state;
    let summary = libtorch.summary();
    record(config, "LIBTORCH", folder_value(project, &libtorch.root)?, &libtorch.root, &summary, outcome)?;
    if libtorch.cxx11_abi == Some(false) {
        record(config, "LIBTORCH_CXX11_ABI", "0".into(), "0".as_ref(), &summary, outcome)?;
    }
    let shell = Variables::current();
    let differs = shell.raw("LIBTORCH").is_some_and(|root| !files::same(root.as_ref(), &libtorch.root));
    if differs || context.env.raw("LIBTORCH_USE_PYTORCH").is_some() {
        let name = if differs { "LIBTORCH" } else { "LIBTORCH_USE_PYTORCH" };
        let fix = "Unset it, so that every build uses the same libtorch.";
        outcome.advice.push(format!("{name} is set, and wins over the recorded value. {fix}"));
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
        (None, Some(path)) => InlineTable::from_iter([("path", path_text(&path)?)]).into(),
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
            "Add this line to `main` in {}, in place of any linker flags for libtorch:\n    cuda_link::configure();\n\
             Cargo then no longer reruns it for every file of the package. If it reads any, print `rerun-if-changed` \
             for them,\nor set `watch-package = true` in [package.metadata.cuda-link].",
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
