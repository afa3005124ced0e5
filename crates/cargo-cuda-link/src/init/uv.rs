//! Reads a Python project that uv manages.
//!
//! `uv sync` removes every package that such a project does not list, so `init` must list whatever
//! it installs there.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cuda_link_core::base::{files, text};
use cuda_link_core::context::Context;
use cuda_link_core::package::pyproject;
use itertools::Itertools;
use semver::Version;
use toml_edit::Item;

use super::document::Document;

pub(super) struct UvProject {
    /// The folder of the nearest pyproject.toml.
    pub dir: PathBuf,
    pub environment: PathBuf,
    /// False for a workspace root without `[project]`, which can have only dependency groups.
    pub is_package: bool,
    /// The dependencies and the `dev` group of the nearest pyproject.toml.
    pub requirements: Vec<String>,
    lock: Document,
}

impl UvProject {
    /// Returns `None` if there is no pyproject.toml above the package, or uv does not manage it.
    pub fn find(context: &Context) -> Result<Option<UvProject>> {
        let mut pyprojects = Vec::new();
        for dir in pyproject::project_folders(&context.machine.package_dir) {
            let path = dir.join("pyproject.toml");
            if path.is_file() {
                pyprojects.push(Document::open(&path)?);
            }
        }
        let Some(nearest) = pyprojects.first() else {
            return Ok(None);
        };
        if nearest.get("tool.uv", "managed").and_then(Item::as_bool) == Some(false) {
            return Ok(None);
        }
        let dir = files::parent(&nearest.path);
        let root = match pyprojects.iter().find(|file| has_member(file, dir)) {
            Some(workspace) => files::parent(&workspace.path),
            None if dir.join("uv.lock").is_file() || nearest.get("tool", "uv").is_some() => dir,
            None => return Ok(None),
        };
        let environment = context.env.folder("UV_PROJECT_ENVIRONMENT");
        let mut requirements = nearest.strings("project", "dependencies");
        requirements.extend(nearest.strings("dependency-groups", "dev"));
        Ok(Some(UvProject {
            dir: dir.to_owned(),
            environment: root.join(environment.unwrap_or(".venv".into())),
            is_package: nearest.get("project", "name").is_some(),
            requirements,
            lock: Document::open(&root.join("uv.lock"))?,
        }))
    }

    /// Returns whether pyproject.toml has a requirement on `package`.
    pub fn lists(&self, package: &str) -> bool {
        let mut requirements = self.requirements.iter();
        requirements.any(|requirement| pyproject::specifier(requirement, package).is_some())
    }

    /// Returns whether pyproject.toml has `requirement`, ignoring spaces and the order of extras.
    pub fn lists_exactly(&self, requirement: &str) -> bool {
        let normalise = |text: &str| {
            let text = text.replace(' ', "");
            text.split(['[', ',', ']']).sorted().join(",")
        };
        let mut requirements = self.requirements.iter();
        requirements.any(|listed| normalise(listed) == normalise(requirement))
    }

    /// Returns whether the project lists `package`, or gets it through another package.
    pub fn depends_on(&self, package: &str) -> bool {
        self.lists(package) || !self.locked_versions(package).is_empty()
    }

    /// Returns the package's versions in uv.lock, which may have one for each platform.
    pub fn locked_versions(&self, package: &str) -> Vec<Version> {
        let Some(Item::ArrayOfTables(entries)) = self.lock.get("", "package") else {
            return Vec::new();
        };
        entries
            .iter()
            .filter(|entry| entry.get("name").and_then(Item::as_str) == Some(package))
            .filter_map(|entry| text::version(entry.get("version")?.as_str()?))
            .collect()
    }
}

/// Returns whether `pyproject` defines a uv workspace that has `dir` as a member.
fn has_member(pyproject: &Document, dir: &Path) -> bool {
    let root = files::parent(&pyproject.path);
    let is_listed = |key| {
        let patterns = pyproject.strings("tool.uv.workspace", key);
        let mut dirs = patterns.iter().flat_map(|glob| files::matching(root, glob));
        dirs.any(|listed| listed == dir)
    };
    is_listed("members") && !is_listed("exclude")
}
