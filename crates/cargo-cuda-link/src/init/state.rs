//! The state of one run of `init`: the project as it was read, and the unsaved edits.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cuda_link_compile::arch::LocalGpus;
use cuda_link_core::base::{Finding, files};
use cuda_link_core::context::Context;
use cuda_link_core::link::torch_sys;
use cuda_link_core::package::{Package, TorchSys, cargo_layout, pyproject};
use semver::Version;

use super::document::Document;
use super::link::{self, Link};
use super::options::Options;
use crate::cargo_config::{self, LOCAL_CONFIG};
use crate::project::{Project, Selector};
use crate::script_context;

#[derive(Default)]
pub(crate) struct Outcome {
    /// What was done, or in a dry run would be done.
    changes: Vec<String>,
    /// What is left for the user to do, since `init` does not rewrite their code or values.
    advice: Vec<String>,
    /// What still keeps the project from building, and as warnings, from using this machine's GPU.
    pub faults: Vec<Finding>,
}

impl Outcome {
    pub fn summary(&self, dry_run: bool) -> String {
        let prefix = if dry_run { "would" } else { "done:" };
        let mut text = String::new();
        if self.changes.is_empty() {
            text += "Nothing to change.\n";
        }
        for change in &self.changes {
            text += &format!("{prefix} {change}\n");
        }
        for advice in &self.advice {
            text += &format!("\n{advice}\n");
        }
        text
    }
}

pub(super) struct State<'a> {
    selector: &'a Selector,
    pub options: &'a Options,
    pub project: Project,
    pub context: Context,
    pub package: Package,
    /// Has none if nvidia-smi fails.
    pub gpus: LocalGpus,
    /// Why nvidia-smi failed.
    pub gpu_error: Option<String>,
    /// The folder that gets `.cargo`, `.cuda-link` and a new `.venv`.
    pub root: PathBuf,
    /// The package's Cargo.toml.
    pub manifest: Document,
    /// `.cargo/config.toml` in `root`.
    pub config: Document,
    /// The untracked file that `config` may include.
    pub local_config: Document,
    pub pyproject: Option<Document>,
    /// The workspace's Cargo.toml, if that is a separate file and has edits.
    pub workspace_manifest: Option<Document>,
    pub link: Option<Link>,
    /// Another version or backend of libtorch has been recorded, perhaps at the same path.
    pub has_new_torch_build: bool,
    /// The code of a build.rs to create.
    pub new_script: Option<String>,
    /// The Python files to write, with their code.
    python_files: Vec<(PathBuf, String)>,
    pub outcome: Outcome,
}

impl<'a> State<'a> {
    pub fn read(selector: &'a Selector, options: &'a Options) -> Result<Self> {
        let project = Project::require(selector)?;
        let context = script_context::require(&project, selector)?;
        let answer = LocalGpus::ask(&context);
        let package = project.describe(&context);
        if let Some(fault) = package.faults.first() {
            return Err(fault.clone().into());
        }
        let manifest = Document::open(project.package.manifest_path.as_ref())?;
        let root = choose_root(&project, &package)?;
        Ok(State {
            selector,
            options,
            project,
            context,
            package,
            manifest,
            config: open_config(&root)?,
            local_config: Document::open(&root.join(LOCAL_CONFIG))?,
            root,
            pyproject: None,
            workspace_manifest: None,
            link: None,
            python_files: Vec::new(),
            gpu_error: answer.clone().err(),
            gpus: answer.unwrap_or_default(),
            has_new_torch_build: false,
            new_script: None,
            outcome: Outcome::default(),
        })
    }

    /// Reads the project again after a download, during which the user may have edited it.
    pub fn reload(&mut self) -> Result<()> {
        let outcome = std::mem::take(&mut self.outcome);
        *self = State::read(self.selector, self.options)?;
        self.outcome = outcome;
        Ok(())
    }

    pub fn report_change(&mut self, change: String) {
        self.outcome.changes.push(change);
    }

    pub fn has_changes(&self) -> bool {
        !self.outcome.changes.is_empty()
    }

    pub fn advise(&mut self, advice: impl Into<String>) {
        self.outcome.advice.push(advice.into());
    }

    /// Returns the version of tch, if this package depends on it.
    pub fn tch(&self) -> Option<&Version> {
        match self.package.torch_sys {
            TorchSys::Absent => None,
            _ => self.package.tch_version.as_ref(),
        }
    }

    pub fn needs_libtorch(&self) -> bool {
        self.package.torch_sys.may_be_linked() || self.package.choices.libtorch == Some(true)
    }

    /// Returns whether the package is as `cargo new` leaves it. `init` adds tch to such a package.
    pub fn is_new_package(&self) -> bool {
        self.project.package.dependencies.is_empty() && self.project.build_script().is_none()
    }

    pub fn new_script_path(&self) -> PathBuf {
        self.project.dir.join("build.rs")
    }

    pub fn write_later(&mut self, path: PathBuf, code: String) {
        self.report_change(format!("write {}", path.display()));
        self.python_files.push((path, code));
    }

    pub fn save(&self) -> Result<()> {
        if let Some(link) = &self.link {
            link.make()?;
        }
        if self.has_new_torch_build {
            for dir in cargo_layout::profile_dirs(&self.project.build_dir) {
                torch_sys::mark_for_rebuild(&dir);
            }
        }
        self.manifest.save()?;
        self.config.save()?;
        self.save_local_config()?;
        for document in self.pyproject.iter().chain(&self.workspace_manifest) {
            document.save()?;
        }
        for (path, code) in &self.python_files {
            // In place, so that the file's owner, mode and links stay.
            std::fs::write(path, code).map_err(|error| Finding::unwritable(path, &error))?;
        }
        if let Some(code) = &self.new_script {
            let path = self.new_script_path();
            File::create_new(&path)
                .and_then(|mut file| file.write_all(code.as_bytes()))
                .map_err(|error| Finding::unwritable(&path, &error))?;
        }
        Ok(())
    }

    pub fn save_local_config(&self) -> Result<()> {
        if self.local_config.is_changed() {
            let dir = files::parent(&self.local_config.path);
            link::ignore_in_git(dir).map_err(|error| Finding::unwritable(dir, &error))?;
        }
        self.local_config.save()
    }
}

fn open_config(root: &Path) -> Result<Document> {
    Document::open(&cargo_config::config_file(&root.join(".cargo")))
}

/// Returns the workspace's root, or the folder of an extension's pyproject.toml if that is higher.
/// A Python build runs cargo in that folder, and cargo reads its configuration from where it runs.
fn choose_root(project: &Project, package: &Package) -> Result<PathBuf> {
    let workspace = &project.workspace_root;
    let config = open_config(workspace)?;
    let is_set_up = config.get("env", "LIBTORCH").is_some()
        || cargo_config::includes_local(config.get("", "include"));
    if !is_set_up
        && package.has_cdylib
        && let Some(pyproject) = pyproject::find(&project.dir)
        && workspace.starts_with(files::parent(&pyproject.path))
    {
        return Ok(files::parent(&pyproject.path).to_owned());
    }
    Ok(workspace.clone())
}
