//! Selects the packages that a subcommand works on, and reads them with `cargo metadata`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use cargo_metadata::{Dependency, Metadata, MetadataCommand, Package};
use clap::Args;
use cuda_link_core::base::files;
use cuda_link_core::base::process::{self, Finished};
use cuda_link_core::context::{Context, PROBE_TIMEOUT, Variables};
use cuda_link_core::package;
use cuda_link_core::package::lockfile::Lockfile;
use cuda_link_core::package::script::Script;
use cuda_link_core::package::workspace::Workspace;
use itertools::Itertools;

pub(crate) const NO_MANIFEST: &str =
    "there is no Cargo.toml here or above: run `cargo init` first, or pass --manifest-path";

/// Cargo may have to fetch an index or a repository.
const UPDATE_TIMEOUT: Duration = Duration::from_secs(120);

// Cargo's flags for choosing packages, features, the target and the profile.
// A doc comment here would show in `--help`.
#[derive(Args, Default)]
pub(crate) struct Selector {
    /// Path to Cargo.toml
    #[arg(long, global = true, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// The package of a workspace to work on; doctor and bundle take several
    #[arg(long, short, global = true, value_name = "NAME")]
    pub package: Vec<String>,
    /// The target to build or check for
    #[arg(long, global = true, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// Features to turn on, separated by commas or spaces
    #[arg(long, short = 'F', global = true)]
    pub features: Vec<String>,
    /// Turn all features on
    #[arg(long, global = true)]
    pub all_features: bool,
    /// Leave the default features off
    #[arg(long, global = true)]
    pub no_default_features: bool,
    /// Cargo's folder for what it builds
    #[arg(long, global = true, value_name = "DIR")]
    pub target_dir: Option<PathBuf>,
    /// Build, or check what was built, with the release profile
    #[arg(long, short, global = true, conflicts_with = "profile")]
    pub release: bool,
    /// Build, or check what was built, with this profile
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Option<String>,
}

impl Selector {
    pub fn profile(&self) -> Option<&str> {
        match &self.profile {
            None if self.release => Some("release"),
            profile => profile.as_deref(),
        }
    }

    pub fn feature_names(&self) -> impl Iterator<Item = &str> {
        let names = self.features.iter().flat_map(|list| list.split([',', ' ']));
        names.filter(|name| !name.is_empty())
    }
}

/// One package, with what is known of its workspace.
pub(crate) struct Project {
    pub package: Package,
    pub dir: PathBuf,
    pub workspace_root: PathBuf,
    /// All packages of the workspace.
    pub members: Rc<[Package]>,
    /// The workspace, in the form that the library uses in a build script.
    workspace: Rc<Workspace>,
    pub lockfile: Rc<Lockfile>,
    /// Where cargo keeps the build scripts' output.
    pub build_dir: PathBuf,
    pub target_dir: PathBuf,
    /// Flags such as `--locked` and `--offline`, for the cargo commands that resolve the graph.
    pub restrictions: Vec<&'static str>,
}

/// Which packages are selected when there is no `-p`.
#[derive(Clone, Copy)]
pub(crate) enum DefaultPackages {
    /// The package of the nearest manifest, or all packages if that manifest is virtual.
    Nearest,
    /// Like `Nearest`, but all packages at the workspace's root even if the root is a package.
    AllAtRoot,
    All,
}

/// Returns the cargo that started this command, or else the one on `PATH`.
pub(crate) fn cargo() -> OsString {
    let env = Variables::current();
    env.untracked("CARGO").unwrap_or("cargo".as_ref()).into()
}

/// Returns the name under which a manifest lists `dependency`.
pub(crate) fn dependency_key(dependency: &Dependency) -> &str {
    dependency.rename.as_ref().unwrap_or(&dependency.name)
}

impl Project {
    /// Returns the one selected package, or `None` if there is no Cargo.toml here or above.
    pub fn find(selector: &Selector) -> Result<Option<Project>> {
        let mut projects = Project::select(selector, DefaultPackages::Nearest)?;
        if projects.len() > 1 {
            let names = projects.iter().map(Project::name).join(", ");
            bail!("choose one package with -p: there are {names}");
        }
        Ok(projects.pop())
    }

    /// Like [`Project::find`], but a missing Cargo.toml is an error.
    pub fn require(selector: &Selector) -> Result<Project> {
        Project::find(selector)?.context(NO_MANIFEST)
    }

    /// Returns the selected packages, or none if there is no Cargo.toml here or above.
    pub fn select(selector: &Selector, default: DefaultPackages) -> Result<Vec<Project>> {
        let here = std::env::current_dir().context("the current folder is gone")?;
        let mut manifests = here.ancestors().map(|dir| dir.join("Cargo.toml"));
        let nearest = manifests.find(|manifest| manifest.is_file());
        let Some(manifest) = selector.manifest_path.clone().or(nearest) else {
            if let Some(name) = selector.package.first() {
                bail!("there is no Cargo.toml here to find `{name}` in");
            }
            return Ok(Vec::new());
        };

        let json = cargo_metadata(&manifest, selector)?;
        let metadata = MetadataCommand::parse(&json)?;
        let selected = select_packages(&metadata, &manifest, selector, default)?;
        let members: Rc<[_]> = metadata.workspace_packages().into_iter().cloned().collect();
        let workspace = Rc::new(Workspace::parse(&json)?);
        let lockfile = Rc::new(Lockfile::read(metadata.workspace_root.as_ref()));
        let target_dir = &metadata.target_directory;
        let build_dir = metadata.build_directory.as_ref().unwrap_or(target_dir);
        let project = |package: &Package| Project {
            package: package.clone(),
            dir: files::parent(package.manifest_path.as_ref()).to_owned(),
            workspace_root: metadata.workspace_root.clone().into(),
            members: members.clone(),
            workspace: workspace.clone(),
            lockfile: lockfile.clone(),
            build_dir: build_dir.into(),
            target_dir: target_dir.into(),
            restrictions: Vec::new(),
        };
        Ok(selected.into_iter().map(project).collect())
    }

    pub fn name(&self) -> &str {
        &self.package.name
    }

    /// Returns the target folder that `bundle` builds in.
    pub fn bundle_dir(&self) -> PathBuf {
        self.target_dir.join("cuda-link").join("bundle")
    }

    /// Returns the workspace's whole graph for one target, with all of its features on. Cargo may
    /// have to download crates for that.
    pub fn resolve(&self, triple: &str) -> Result<Metadata> {
        let mut command = MetadataCommand::new()
            .cargo_path(cargo())
            .manifest_path(&self.package.manifest_path)
            .cargo_command();
        command
            .args(["--all-features", "--filter-platform", triple])
            .args(&self.restrictions);
        Ok(MetadataCommand::parse(
            process::run_ok(&mut command, UPDATE_TIMEOUT)?.stdout,
        )?)
    }

    /// Adds the workspace's new dependencies to Cargo.lock, as a build would. Versions that are
    /// locked already stay.
    pub fn update_lock(&self, more_flags: &[&str]) -> io::Result<Finished> {
        let mut command = Command::new(cargo());
        command.args(["update", "--workspace", "--manifest-path"]);
        command.arg(&self.package.manifest_path).args(more_flags);
        process::run(&mut command, UPDATE_TIMEOUT)
    }

    /// Makes sure that `lockfile` has every package that the workspace names. A failure is for the
    /// build to report.
    pub fn complete_lock(&mut self) {
        let mut dependencies = self.members.iter().flat_map(|member| &member.dependencies);
        if dependencies.any(|dependency| !self.lockfile.has(&dependency.name)) {
            let _ = self.update_lock(&self.restrictions);
            self.lockfile = Lockfile::read(&self.workspace_root).into();
        }
    }

    /// Returns the package as its build script would see it, without running cargo again.
    pub fn describe(&self, context: &Context) -> package::Package {
        let described = package::metadata::describe(context, &self.workspace, &self.lockfile);
        package::complete(context, described)
    }

    pub fn build_script(&self) -> Option<PathBuf> {
        let mut targets = self.package.targets.iter();
        let script = targets.find(|target| target.is_custom_build())?;
        Some(script.src_path.clone().into())
    }

    /// Returns whether the build script's code has one of these identifiers.
    pub fn build_script_mentions(&self, identifiers: &[&str]) -> bool {
        let script = self.build_script().and_then(|path| Script::read(&path));
        script.is_some_and(|script| script.mentions(identifiers))
    }

    /// Returns the features on the command line that belong to this package or its dependencies.
    pub fn requested_features<'a>(&self, selector: &'a Selector) -> Vec<&'a str> {
        let dependencies = &self.package.dependencies;
        let is_dependency = |key| dependencies.iter().map(dependency_key).contains(key);
        let mut features = Vec::new();
        for name in selector.feature_names() {
            match name.split_once('/') {
                Some((package, feature)) if package == self.name() => features.push(feature),
                Some((key, _)) if is_dependency(key) => features.push(name),
                None if self.package.features.contains_key(name) => features.push(name),
                _ => {}
            }
        }
        features
    }

    /// Returns the flags that select this package, its features and the target in a cargo command.
    pub fn cargo_flags(&self, selector: &Selector) -> Vec<String> {
        let mut flags = vec![format!("--manifest-path={}", self.package.manifest_path)];
        for feature in self.requested_features(selector) {
            flags.push(format!("--features={feature}"));
        }
        if selector.all_features {
            flags.push("--all-features".to_owned());
        }
        if selector.no_default_features {
            flags.push("--no-default-features".to_owned());
        }
        if let Some(triple) = &selector.target {
            flags.push(format!("--target={triple}"));
        }
        flags
    }

    /// Returns this package's features that the command line enables, directly or indirectly.
    pub fn enabled_features(&self, selector: &Selector) -> BTreeSet<String> {
        if selector.all_features {
            return self.package.features.keys().cloned().collect();
        }
        let mut pending = self.requested_features(selector);
        if !selector.no_default_features {
            pending.push("default");
        }
        let mut enabled = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if let Some(implied) = self.package.features.get(name)
                && enabled.insert(name.to_owned())
            {
                pending.extend(implied.iter().map(String::as_str));
            }
        }
        enabled
    }
}

/// Runs `cargo metadata --no-deps`, and returns its JSON.
fn cargo_metadata(manifest: &Path, selector: &Selector) -> Result<String> {
    let mut command = MetadataCommand::new()
        .cargo_path(cargo())
        .no_deps()
        .manifest_path(manifest)
        .cargo_command();
    command.arg("--offline");
    if let Some(dir) = &selector.target_dir {
        command.env("CARGO_TARGET_DIR", std::path::absolute(dir)?);
    }
    let output = process::run(&mut command, PROBE_TIMEOUT).context("cannot run cargo")?;
    ensure!(
        output.status.success(),
        "cargo cannot read {}\n{}",
        manifest.display(),
        output.stderr.trim_end()
    );
    Ok(output.stdout)
}

fn select_packages<'a>(
    metadata: &'a Metadata,
    manifest: &Path,
    selector: &Selector,
    default: DefaultPackages,
) -> Result<Vec<&'a Package>> {
    let members = metadata.workspace_packages();
    if !selector.package.is_empty() {
        let names = members.iter().map(|member| &member.name).join(", ");
        let find = |name: &String| {
            let member = members.iter().copied().find(|member| *member.name == *name);
            member
                .with_context(|| format!("there is no package `{name}`: the workspace has {names}"))
        };
        return selector.package.iter().map(find).collect();
    }
    let root_manifest = metadata.workspace_root.join("Cargo.toml");
    let wants_all = match default {
        DefaultPackages::Nearest => false,
        DefaultPackages::AllAtRoot => files::same(root_manifest.as_ref(), manifest),
        DefaultPackages::All => true,
    };
    let is_nearest = |member: &&Package| files::same(member.manifest_path.as_ref(), manifest);
    match members.iter().copied().find(is_nearest) {
        Some(nearest) if !wants_all => Ok(vec![nearest]),
        _ => Ok(members),
    }
}
