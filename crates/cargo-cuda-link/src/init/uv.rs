//! A Python project that uv manages. `uv sync` removes whatever such a project does not list.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cuda_link_core::base::{files, text};
use cuda_link_core::context::Context;
use cuda_link_core::package::pyproject;
use semver::Version;

use super::edit::Document;

pub(super) struct UvProject {
    /// The folder of the nearest pyproject.toml.
    pub dir: PathBuf,
    pub environment: PathBuf,
    /// A workspace's root may be no package itself, and then has only dependency groups.
    pub is_package: bool,
    /// The requirements that the nearest pyproject.toml lists, for its package or for development.
    pub listed: Vec<String>,
    lock: Document,
}

fn has_member(pyproject: &Document, dir: &Path) -> bool {
    let matches = |pattern: &String| {
        files::matching(files::parent(&pyproject.path), pattern)
            .iter()
            .any(|own| own == dir)
    };
    let lists = |key| {
        pyproject
            .strings("tool.uv.workspace", key)
            .iter()
            .any(matches)
    };
    lists("members") && !lists("exclude")
}

impl UvProject {
    pub fn find(context: &Context) -> Result<Option<UvProject>> {
        let mut folders = pyproject::project_folders(&context.machine.package_dir);
        folders.retain(|dir| dir.join("pyproject.toml").is_file());
        let files = folders
            .iter()
            .map(|dir| Document::open(&dir.join("pyproject.toml")))
            .collect::<Result<Vec<_>>>()?;
        let (Some(dir), Some(nearest)) = (folders.first(), files.first()) else {
            return Ok(None);
        };

        let is_unmanaged = nearest
            .get("tool.uv", "managed")
            .and_then(|own| own.as_bool())
            == Some(false);
        let workspace = files
            .iter()
            .find(|file| has_member(file, dir))
            .map(|file| files::parent(&file.path));
        let is_own_root = dir.join("uv.lock").is_file() || nearest.get("tool", "uv").is_some();
        let Some(root) = workspace
            .or(is_own_root.then_some(*dir))
            .filter(|_| !is_unmanaged)
        else {
            return Ok(None);
        };
        let moved = context.env.folder("UV_PROJECT_ENVIRONMENT");
        Ok(Some(UvProject {
            dir: dir.to_path_buf(),
            environment: root.join(moved.as_deref().unwrap_or(Path::new(".venv"))),
            is_package: nearest.get("project", "name").is_some(),
            listed: [
                nearest.strings("project", "dependencies"),
                nearest.strings("dependency-groups", "dev"),
            ]
            .concat(),
            lock: Document::open(&root.join("uv.lock"))?,
        }))
    }

    pub fn lists(&self, package: &str) -> bool {
        self.listed
            .iter()
            .any(|requirement| pyproject::specifier(requirement, package).is_some())
    }

    /// Those of this very requirement's extras and version.
    pub fn lists_exactly(&self, requirement: &str) -> bool {
        let words = |text: &str| {
            let mut words = Vec::from_iter(
                text.replace(' ', "")
                    .split(['[', ',', ']'])
                    .map(String::from),
            );
            words.sort();
            words
        };
        self.listed
            .iter()
            .any(|own| words(own) == words(requirement))
    }

    /// A package may be locked in one version for each platform.
    pub fn locked_versions(&self, package: &str) -> Vec<Version> {
        let entries = self
            .lock
            .get("", "package")
            .and_then(|list| list.as_array_of_tables())
            .into_iter()
            .flatten();
        let own = entries
            .filter(|entry| entry.get("name").and_then(|name| name.as_str()) == Some(package));
        own.filter_map(|entry| text::version(entry.get("version")?.as_str()?))
            .collect()
    }
}
