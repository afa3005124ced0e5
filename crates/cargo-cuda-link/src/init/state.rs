//! One run of `init`: the project as it stands, and the changes that are waiting to be made to it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cuda_link_core::base::{Finding, files};
use cuda_link_core::context::Context;
use cuda_link_core::package::{Package, TorchSys, pyproject};
use semver::Version;

use super::edit::Document;
use super::link::Link;
use super::options::Options;
use crate::project::{Project, Selector};
use crate::{cargo_config, script_context};

/// Shows a verb and its object.
pub(super) type Progress<'a> = &'a dyn Fn(&str, &str);

#[derive(Default)]
pub(crate) struct Outcome {
    /// What was done, or would be.
    pub changes: Vec<String>,
    /// What is left for the user, because it would have meant changing their own text.
    pub advice: Vec<String>,
    /// What still keeps the project from building.
    pub faults: Vec<Finding>,
}

pub(super) struct State<'a> {
    pub selector: &'a Selector,
    pub options: &'a Options,
    pub progress: Progress<'a>,
    pub project: Project,
    pub context: Context,
    pub package: Package,
    /// The folder that gets `.cargo`, the link and a new environment.
    pub home: PathBuf,
    pub manifest: Document,
    pub config: Document,
    pub pyproject: Option<Document>,
    /// The workspace's own Cargo.toml, if that is another file and is to change.
    pub workspace_manifest: Option<Document>,
    pub link: Option<Link>,
    /// A file that is not there yet, and its text.
    pub new_script: Option<(PathBuf, String)>,
    pub outcome: Outcome,
}

fn config_in(dir: &Path) -> Result<Document> {
    Document::open(&cargo_config::config_file(&dir.join(".cargo")))
}

/// Cargo reads its settings from where it is run, and a Python build runs it beside pyproject.toml.
fn home(project: &Project, package: &Package) -> Result<PathBuf> {
    let workspace = &project.workspace_root;
    let python = package
        .has_cdylib
        .then(|| pyproject::find(&project.dir))
        .flatten();
    let above = python
        .as_ref()
        .map(|own| files::parent(&own.path))
        .filter(|dir| workspace.starts_with(dir));
    let is_set_up = config_in(workspace)?.get("env", "LIBTORCH").is_some();
    Ok(above.filter(|_| !is_set_up).unwrap_or(workspace).to_owned())
}

impl<'a> State<'a> {
    pub fn read(
        selector: &'a Selector,
        options: &'a Options,
        progress: Progress<'a>,
    ) -> Result<Self> {
        let project = Project::require(selector)?;
        let context = script_context::require(&project, selector)?;
        let package = project.describe(&context);
        if let Some(fault) = package.faults.first() {
            return Err(fault.clone().into());
        }
        let manifest = Document::open(project.package.manifest_path.as_std_path())?;
        let home = home(&project, &package)?;
        let config = config_in(&home)?;
        let (pyproject, workspace_manifest, link, new_script, outcome) = Default::default();
        Ok(State {
            selector,
            options,
            progress,
            project,
            context,
            package,
            home,
            manifest,
            config,
            pyproject,
            workspace_manifest,
            link,
            new_script,
            outcome,
        })
    }

    /// For after a download, which takes minutes in which the user may have edited the project.
    pub fn read_again(&mut self) -> Result<()> {
        let outcome = std::mem::take(&mut self.outcome);
        *self = State {
            outcome,
            ..State::read(self.selector, self.options, self.progress)?
        };
        Ok(())
    }

    pub fn tch(&self) -> Option<&Version> {
        self.package
            .tch_version
            .as_ref()
            .filter(|_| self.package.torch_sys != TorchSys::Absent)
    }

    pub fn needs_libtorch(&self) -> bool {
        self.package.torch_sys.may_be_linked() || self.package.choices.libtorch == Some(true)
    }

    /// Such a package also gets tch.
    pub fn is_new(&self) -> bool {
        self.project.package.dependencies.is_empty() && self.project.build_script().is_none()
    }

    pub fn save(&self) -> Result<()> {
        if let Some(link) = &self.link {
            link.make()?;
        }
        for document in [&self.manifest, &self.config]
            .into_iter()
            .chain(&self.pyproject)
            .chain(&self.workspace_manifest)
        {
            document.save()?;
        }
        if let Some((path, code)) = &self.new_script {
            let written =
                File::create_new(path).and_then(|mut file| file.write_all(code.as_bytes()));
            written.map_err(|error| Finding::unwritable(path, &error))?;
        }
        Ok(())
    }
}
