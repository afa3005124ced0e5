//! The dependency graph in Cargo.lock. Reading it takes none of cargo's locks, which a full resolve would.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use semver::Version;
use toml::de::DeTable;

use crate::base::{files, text};

pub const CUDA_LINK: &str = "cuda-link";
const TORCH_SYS: &str = "torch-sys";
pub const TCH: &[&str] = &["tch", TORCH_SYS];

#[derive(Default)]
struct Entry {
    version: String,
    dependencies: Vec<String>,
    /// It comes from a path, and not from a registry or git.
    is_local: bool,
}

/// Packages by name. Versions of one name are merged: torch-sys, with its `links` key, can only be there once.
#[derive(Default)]
pub struct Lockfile(HashMap<String, Entry>);

impl Lockfile {
    /// The nearest lock file at or above `dir` that lists `package`.
    pub fn find(dir: &Path, package: &str) -> Lockfile {
        dir.ancestors()
            .map(Lockfile::read)
            .find(|lock| lock.has(package))
            .unwrap_or_default()
    }

    /// The lock file in `dir`. A missing one lists nothing.
    pub fn read(dir: &Path) -> Lockfile {
        Lockfile::parse(&files::read_text(&dir.join("Cargo.lock")).unwrap_or_default())
    }

    /// A file that is not TOML lists nothing.
    pub fn parse(text: &str) -> Lockfile {
        let document = DeTable::parse(text)
            .map(|parsed| parsed.into_inner())
            .unwrap_or_default();
        let mut packages: HashMap<String, Entry> = HashMap::new();
        for table in document
            .get("package")
            .and_then(|list| list.get_ref().as_array())
            .into_iter()
            .flatten()
        {
            let field = |key: &str| table.get_ref().get(key).map(|value| value.get_ref());
            let Some(name) = field("name").and_then(|name| name.as_str()) else {
                continue;
            };
            let entry = packages.entry(name.to_owned()).or_default();
            entry.version = field("version")
                .and_then(|version| version.as_str())
                .unwrap_or_default()
                .to_owned();
            entry.is_local |= field("source").is_none();
            for listed in field("dependencies")
                .and_then(|list| list.as_array())
                .into_iter()
                .flatten()
            {
                // A version and a source may follow the name.
                let name = listed
                    .get_ref()
                    .as_str()
                    .and_then(|own| own.split(' ').next());
                entry.dependencies.extend(name.map(String::from));
            }
        }
        Lockfile(packages)
    }

    /// Whether one of `goals` is `start` or below it, along the edges that `follows` allows.
    pub fn reaches(
        &self,
        start: &str,
        goals: &[&str],
        follows: &dyn Fn(&str, &str) -> bool,
    ) -> bool {
        let (mut pending, mut seen) = (vec![start], HashSet::new());
        while let Some(name) = pending.pop() {
            if goals.contains(&name) {
                return true;
            }
            if let Some(entry) = self.0.get(name).filter(|_| seen.insert(name)) {
                pending.extend(
                    entry
                        .dependencies
                        .iter()
                        .map(String::as_str)
                        .filter(|next| follows(name, next)),
                );
            }
        }
        false
    }

    /// The `starts` and all packages below them.
    pub fn below<'a>(&'a self, starts: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
        let (mut pending, mut seen) = (Vec::from_iter(starts), BTreeSet::new());
        while let Some(name) = pending.pop() {
            if seen.insert(name) {
                pending.extend(self.dependencies(name));
            }
        }
        seen
    }

    pub fn dependencies(&self, package: &str) -> impl Iterator<Item = &str> {
        self.0
            .get(package)
            .into_iter()
            .flat_map(|entry| &entry.dependencies)
            .map(String::as_str)
    }

    pub fn uses_cuda_link(&self, package: &str) -> bool {
        self.dependencies(package).any(|name| name == CUDA_LINK)
    }

    pub fn has(&self, package: &str) -> bool {
        self.0.contains_key(package)
    }

    pub fn is_local(&self, package: &str) -> bool {
        self.0.get(package).is_some_and(|entry| entry.is_local)
    }

    /// The packages that depend on this one themselves.
    pub fn dependents(&self, package: &str) -> impl Iterator<Item = &str> {
        let depends = move |entry: &Entry| entry.dependencies.iter().any(|name| name == package);
        self.0
            .iter()
            .filter(move |(_, entry)| depends(entry))
            .map(|(name, _)| name.as_str())
    }

    /// tch and torch-sys are released together, under one version.
    pub fn torch_sys_version(&self) -> Option<Version> {
        text::version(&self.0.get(TORCH_SYS)?.version)
    }

    /// torch-sys has an HTTP client only for `download-libtorch`.
    pub fn torch_sys_downloads(&self) -> bool {
        self.0
            .get(TORCH_SYS)
            .is_some_and(|entry| entry.dependencies.iter().any(|name| name == "ureq"))
    }
}
