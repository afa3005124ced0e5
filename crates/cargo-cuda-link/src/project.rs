//! A cargo project seen from outside a build.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context as _, Result, bail, ensure};
use cargo_metadata::{MetadataCommand, Package};
use clap::Args;
use cuda_link_core::base::{files, process};
use cuda_link_core::context::{Context, PROBE_TIMEOUT, Variables};
use cuda_link_core::package;
use cuda_link_core::package::lockfile::Lockfile;
use cuda_link_core::package::script::Script;
use cuda_link_core::package::workspace::Workspace;

pub(crate) const NO_MANIFEST: &str =
    "there is no Cargo.toml here or above: run `cargo init` first, or pass --manifest-path";

// Cargo's own ways to say which package is meant. A doc comment here would show in `--help`.
#[derive(Args)]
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
        self.profile
            .as_deref()
            .or(self.release.then_some("release"))
    }

    pub fn feature_names(&self) -> impl Iterator<Item = &str> {
        self.features
            .iter()
            .flat_map(|list| list.split([',', ' ']))
            .filter(|name| !name.is_empty())
    }
}

pub(crate) struct Project {
    pub package: Package,
    pub dir: PathBuf,
    pub workspace_root: PathBuf,
    /// All packages of its workspace.
    pub members: Rc<[Package]>,
    /// The same, as a build script reads them.
    description: Rc<Workspace>,
    pub lockfile: Rc<Lockfile>,
    /// Where cargo keeps the build scripts' output.
    pub build_dir: PathBuf,
    pub target_dir: PathBuf,
}

/// What no `-p` means where there are several packages.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unnamed {
    /// The package whose manifest is the nearest, or else all.
    Nearest,
    /// The same, but at the workspace's root always all.
    AllAtRoot,
    All,
}

pub(crate) fn cargo() -> OsString {
    Variables::current()
        .untracked("CARGO")
        .unwrap_or("cargo".as_ref())
        .to_owned()
}

impl Project {
    /// The selected package, or nothing where there is no Cargo.toml at or above the current folder.
    pub fn find(selector: &Selector) -> Result<Option<Project>> {
        let mut found = Project::several(selector, Unnamed::Nearest)?;
        let names = Vec::from_iter(found.iter().map(|own| own.package.name.as_str())).join(", ");
        ensure!(
            found.len() < 2,
            "choose one package with -p: there are {names}"
        );
        Ok(found.pop())
    }

    pub fn several(selector: &Selector, unnamed: Unnamed) -> Result<Vec<Project>> {
        let here = std::env::current_dir().context("the current folder is gone")?;
        let nearest = here
            .ancestors()
            .map(|dir| dir.join("Cargo.toml"))
            .find(|manifest| manifest.is_file());
        let Some(manifest) = selector.manifest_path.clone().or(nearest) else {
            let Some(name) = selector.package.first() else {
                return Ok(Vec::new());
            };
            bail!("there is no Cargo.toml here to find `{name}` in");
        };
        let mut command = MetadataCommand::new()
            .cargo_path(cargo())
            .no_deps()
            .manifest_path(&manifest)
            .cargo_command();
        if let Some(dir) = &selector.target_dir {
            command.env("CARGO_TARGET_DIR", std::path::absolute(dir)?);
        }
        let output =
            process::run(command.arg("--offline"), PROBE_TIMEOUT).context("cannot run cargo")?;
        if !output.status.success() {
            bail!(
                "cargo cannot read {}\n{}",
                manifest.display(),
                output.stderr.trim_end()
            );
        }
        let metadata = MetadataCommand::parse(&output.stdout)?;
        let members = metadata.workspace_packages();
        let names = Vec::from_iter(members.iter().map(|member| member.name.as_str())).join(", ");
        let named = |name: &String| {
            let member = members
                .iter()
                .copied()
                .find(|member| member.name == name.as_str());
            member
                .with_context(|| format!("there is no package `{name}`: the workspace has {names}"))
        };
        let is_at_root = files::same(
            metadata.workspace_root.join("Cargo.toml").as_std_path(),
            &manifest,
        );
        let wants_all = unnamed == Unnamed::All || (unnamed == Unnamed::AllAtRoot && is_at_root);
        let nearest = members
            .iter()
            .find(|member| files::same(member.manifest_path.as_std_path(), &manifest));
        let chosen = match nearest.filter(|_| !wants_all) {
            _ if !selector.package.is_empty() => {
                selector.package.iter().map(named).collect::<Result<_>>()?
            }
            Some(nearest) => vec![*nearest],
            None => members.clone(),
        };
        let all = Rc::from_iter(members.iter().copied().cloned());
        let description = Rc::new(Workspace::parse(&output.stdout)?);
        let lockfile = Rc::new(Lockfile::read(metadata.workspace_root.as_std_path()));
        let project = |package: &Package| Project {
            description: description.clone(),
            lockfile: lockfile.clone(),
            package: package.clone(),
            dir: files::parent(package.manifest_path.as_std_path()).to_owned(),
            workspace_root: metadata.workspace_root.clone().into(),
            members: all.clone(),
            build_dir: metadata
                .build_directory
                .as_ref()
                .unwrap_or(&metadata.target_directory)
                .into(),
            target_dir: metadata.target_directory.clone().into(),
        };
        Ok(chosen.into_iter().map(project).collect())
    }

    pub fn require(selector: &Selector) -> Result<Project> {
        Project::find(selector)?.context(NO_MANIFEST)
    }

    /// What the package's build script would learn of it, without asking cargo again.
    pub fn describe(&self, context: &Context) -> package::Package {
        package::complete(
            context,
            package::metadata::describe(context, &self.description, &self.lockfile),
        )
    }

    pub fn build_script(&self) -> Option<PathBuf> {
        self.package
            .targets
            .iter()
            .find(|target| target.is_custom_build())
            .map(|target| target.src_path.clone().into())
    }

    /// Whether the build script's code has one of these identifiers.
    pub fn build_script_mentions(&self, words: &[&str]) -> bool {
        self.build_script()
            .and_then(|path| Script::read(&path))
            .is_some_and(|script| script.mentions(words))
    }

    /// The features on the command line that are this package's to pass to cargo.
    pub fn own_features<'a>(&self, selector: &'a Selector) -> Vec<&'a str> {
        let is_dependency = |key: &str| {
            self.package
                .dependencies
                .iter()
                .any(|own| own.rename.as_ref().unwrap_or(&own.name) == key)
        };
        let own = |name: &'a str| match name.split_once('/') {
            Some((package, feature)) if package == self.package.name.as_str() => Some(feature),
            Some((key, _)) => is_dependency(key).then_some(name),
            None => self.package.features.contains_key(name).then_some(name),
        };
        selector.feature_names().filter_map(own).collect()
    }

    /// Cargo's flags for this package with the features that were asked for.
    pub fn cargo_flags(&self, selector: &Selector) -> Vec<String> {
        let mut flags = vec![format!("--manifest-path={}", self.package.manifest_path)];
        flags.extend(
            self.own_features(selector)
                .iter()
                .map(|name| format!("--features={name}")),
        );
        flags.extend(selector.all_features.then(|| "--all-features".to_owned()));
        flags.extend(
            selector
                .no_default_features
                .then(|| "--no-default-features".to_owned()),
        );
        flags.extend(
            selector
                .target
                .iter()
                .map(|triple| format!("--target={triple}")),
        );
        flags
    }

    pub fn features_on(&self, selector: &Selector) -> BTreeSet<String> {
        if selector.all_features {
            return self.package.features.keys().cloned().collect();
        }
        let mut pending = self.own_features(selector);
        pending.extend((!selector.no_default_features).then_some("default"));
        let mut on = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if let Some(enables) = self
                .package
                .features
                .get(name)
                .filter(|_| on.insert(name.to_owned()))
            {
                pending.extend(enables.iter().map(String::as_str));
            }
        }
        on
    }
}
