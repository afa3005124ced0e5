//! Reads the dependency graph in Cargo.lock. Asking cargo for the graph could block on the locks
//! that the running build holds.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use semver::Version;

use super::toml_value;
use crate::base::{files, text};

pub const CUDA_LINK: &str = "cuda-link";
pub const TORCH_SYS: &str = "torch-sys";
/// The packages that link libtorch.
pub const TCH: &[&str] = &["tch", TORCH_SYS];

#[derive(Default)]
struct Entry {
    version: String,
    dependencies: Vec<String>,
    /// Whether the package comes from a path, and not from a registry or git.
    is_local: bool,
}

/// Packages by name. Several versions of one package are merged. That is exact for torch-sys, whose
/// `links` key allows only one version.
#[derive(Default)]
pub struct Lockfile(HashMap<String, Entry>);

impl Lockfile {
    /// Reads the nearest Cargo.lock at or above `dir` that lists `package`.
    pub fn find(dir: &Path, package: &str) -> Lockfile {
        dir.ancestors()
            .map(Lockfile::read)
            .find(|lock| lock.has(package))
            .unwrap_or_default()
    }

    /// Reads the Cargo.lock in `dir`. The result is empty if there is none.
    pub fn read(dir: &Path) -> Lockfile {
        Lockfile::parse(&files::read_text(&dir.join("Cargo.lock")).unwrap_or_default())
    }

    /// The result is empty if `text` is not TOML.
    pub fn parse(text: &str) -> Lockfile {
        let Some(document) = toml_value::parse(text) else {
            return Lockfile::default();
        };
        let mut packages: HashMap<String, Entry> = HashMap::new();
        for table in toml_value::items(&document, &["package"]) {
            let Some(name) = toml_value::string(table, &["name"]) else {
                continue;
            };
            let version = toml_value::string(table, &["version"]);
            let entry = packages.entry(name.to_owned()).or_default();
            entry.version = version.unwrap_or_default().to_owned();
            entry.is_local |= table.get("source").is_none();
            for listed in toml_value::items(table, &["dependencies"]) {
                // A version and a source may follow the name.
                let name = listed.as_str().and_then(|listed| listed.split(' ').next());
                entry.dependencies.extend(name.map(String::from));
            }
        }
        Lockfile(packages)
    }

    /// Whether `start` is or depends on one of `goals`, along the edges that `follows` accepts.
    pub fn reaches(
        &self,
        start: &str,
        goals: &[&str],
        follows: &dyn Fn(&str, &str) -> bool,
    ) -> bool {
        let mut pending = vec![start];
        let mut seen = HashSet::new();
        while let Some(name) = pending.pop() {
            if goals.contains(&name) {
                return true;
            }
            if seen.insert(name) {
                pending.extend(self.dependencies(name).filter(|next| follows(name, next)));
            }
        }
        false
    }

    /// Returns the `starts` and all packages that they depend on, at any depth.
    pub fn below<'a>(&'a self, starts: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
        let mut pending = Vec::from_iter(starts);
        let mut seen = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if seen.insert(name) {
                pending.extend(self.dependencies(name));
            }
        }
        seen
    }

    /// Returns the direct dependencies of `package`.
    pub fn dependencies(&self, package: &str) -> impl Iterator<Item = &str> {
        let names = self.0.get(package).map(|entry| &entry.dependencies);
        names.into_iter().flatten().map(String::as_str)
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

    /// Returns the packages that depend directly on `package`.
    pub fn dependents(&self, package: &str) -> impl Iterator<Item = &str> {
        let names = self.0.keys().map(String::as_str);
        names.filter(move |name| self.dependencies(name).any(|used| used == package))
    }

    /// This is also tch's version, since the two are released together.
    pub fn torch_sys_version(&self) -> Option<Version> {
        text::version(&self.0.get(TORCH_SYS)?.version)
    }

    /// Whether torch-sys may have `download-libtorch` on. Only that feature needs an HTTP client.
    pub fn torch_sys_downloads(&self) -> bool {
        self.dependencies(TORCH_SYS).any(|name| name == "ureq")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{for_seeds, parser_input, pick};

    #[test]
    fn no_text_panics_the_parser() {
        for_seeds(|rng| {
            let input = parser_input(rng);
            Lockfile::parse(&input).reaches("a", TCH, &|_, _| true);
        });
    }

    #[test]
    fn a_lock_file_s_chain_is_followed_to_torch_sys() {
        for_seeds(|rng| {
            let length = rng.usize(1..8);
            // The package at this index, if there is one, depends on the first, which cuts the
            // chain.
            let cut = rng.usize(..12);
            let end = pick(rng, &["\n", "\r\n"]);
            let next = |index: usize| {
                if index == cut {
                    "p0".to_owned()
                } else if index + 1 == length {
                    "tch 0.27.0".to_owned()
                } else {
                    format!("p{}", index + 1)
                }
            };
            let text: String = (0..length)
                .map(|index| {
                    format!(
                        "[[package]]\nname = \"p{index}\"\ndependencies = [\n \"{}\",\n]\n\n",
                        next(index)
                    )
                })
                .collect();
            assert_eq!(
                Lockfile::parse(&text.replace('\n', end)).reaches("p0", TCH, &|_, _| true),
                cut >= length
            );
        });
    }
}
