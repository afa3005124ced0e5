//! A cargo project seen from outside a build.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use cargo_metadata::{MetadataCommand, Package};
use clap::Args;

use crate::base::{files, process};
use crate::context::{PROBE_TIMEOUT, Variables};

// Cargo's own ways to say which package is meant. A doc comment here would show in `--help`.
#[derive(Args)]
pub(crate) struct Selector {
    /// Path to Cargo.toml
    #[arg(long, global = true, value_name = "PATH")]
    pub manifest_path: Option<PathBuf>,
    /// The package of a workspace to work on
    #[arg(long, short, global = true, value_name = "NAME")]
    pub package: Option<String>,
    /// The target to build or check for
    #[arg(long, global = true, value_name = "TRIPLE")]
    pub target: Option<String>,
    /// Features to turn on, separated by commas or spaces
    #[arg(long, short = 'F', global = true)]
    pub features: Vec<String>,
}

pub(crate) struct Project {
    pub package: Package,
    pub dir: PathBuf,
    pub workspace_root: PathBuf,
    /// Where cargo keeps the build scripts' output.
    pub build_dir: PathBuf,
}

pub(crate) fn cargo() -> OsString {
    Variables::current().untracked("CARGO").unwrap_or("cargo".as_ref()).to_owned()
}

impl Project {
    /// The selected package, or nothing where there is no Cargo.toml at or above the current folder.
    pub fn find(selector: &Selector) -> Result<Option<Project>> {
        let here = std::env::current_dir().context("the current folder is gone")?;
        let nearest = here.ancestors().map(|dir| dir.join("Cargo.toml")).find(|manifest| manifest.is_file());
        let Some(manifest) = selector.manifest_path.clone().or(nearest) else {
            let Some(name) = &selector.package else { return Ok(None) };
            bail!("there is no Cargo.toml here to find `{name}` in");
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
        let workspace_root = metadata.workspace_root.clone().into();
        let build_dir = metadata.build_directory.as_ref().unwrap_or(&metadata.target_directory).into();
        Ok(Some(Project { package: (*package).clone(), dir, workspace_root, build_dir }))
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

    pub fn features_on(&self, asked: &[String]) -> BTreeSet<String> {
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
