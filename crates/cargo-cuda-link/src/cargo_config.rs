//! Reads `build.target` and `[env]` from cargo's configuration files.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use cuda_link_core::base::files;
use cuda_link_core::context::Variables;
use toml_edit::{DocumentMut, Item, Value};

/// Returns the configuration file of a `.cargo` folder. Cargo prefers `config` to `config.toml`.
pub(super) fn config_file(cargo_dir: &Path) -> PathBuf {
    let legacy = cargo_dir.join("config");
    if legacy.is_file() {
        return legacy;
    }
    cargo_dir.join("config.toml")
}

/// The untracked file that `init` writes, and that the committed configuration includes.
pub(super) const LOCAL_CONFIG: &str = ".cuda-link/config.toml";

/// `init` commits this variable for a package that uses libtorch without tch. Nothing else would
/// tell `init` in a fresh clone to look for one.
pub(super) const USES_LIBTORCH: &str = "CUDA_LINK_USES_LIBTORCH";

/// [`LOCAL_CONFIG`] as the committed configuration spells it.
pub(super) fn local_include_path() -> String {
    format!("../{LOCAL_CONFIG}")
}

/// Whether a configuration's `include` has [`LOCAL_CONFIG`].
pub(super) fn includes_local(include: Option<&Item>) -> bool {
    includes(include).contains(&local_include_path())
}

/// One entry of cargo's `[env]`.
pub(super) struct EnvEntry {
    pub value: OsString,
    /// The entry overrides a variable that the shell has set.
    pub force: bool,
    /// It is in [`LOCAL_CONFIG`].
    pub is_local: bool,
}

impl EnvEntry {
    /// Reads an entry of the file `config`. Returns `None` if the entry has no string value.
    pub fn read(config: &Path, entry: &Item) -> Option<EnvEntry> {
        let is_set = |key| entry.get(key).and_then(Item::as_bool) == Some(true);
        let text = entry.as_str().or_else(|| entry.get("value")?.as_str())?;
        let value = if is_set("relative") {
            files::parent(files::parent(config)).join(text).into()
        } else {
            text.into()
        };
        let force = is_set("force");
        let is_local = config.ends_with(LOCAL_CONFIG);
        Some(EnvEntry {
            value,
            force,
            is_local,
        })
    }
}

/// All configuration files, merged. The nearest file wins, and a file wins over its includes.
#[derive(Default)]
pub(super) struct CargoConfig {
    pub target: Option<String>,
    /// A malformed entry is `None`, and still hides the entries of farther files.
    pub env: BTreeMap<String, Option<EnvEntry>>,
    /// The text of the `build` and `target` tables, which may name a linker.
    pub link_settings: String,
    /// The [`LOCAL_CONFIG`] among the files.
    pub local_file: Option<PathBuf>,
    /// For each variable that another file than that one has, whether its value is a table.
    pub is_table_elsewhere: BTreeMap<String, bool>,
    visited: HashSet<PathBuf>,
}

impl CargoConfig {
    /// Reads the files that cargo would read if it were run in `start`.
    pub fn read(start: &Path, shell: &Variables) -> Result<CargoConfig> {
        let default_home = shell.home().map(|home| home.join(".cargo"));
        let home = shell.folder("CARGO_HOME").or(default_home);
        let mut merged = CargoConfig::default();
        for dir in start.ancestors().map(|dir| dir.join(".cargo")).chain(home) {
            merged.merge_file(&config_file(&dir))?;
        }
        Ok(merged)
    }

    /// Adds the keys that are not set yet. Skips a missing file, which is for cargo to report.
    fn merge_file(&mut self, path: &Path) -> Result<()> {
        if !path.exists() || !self.visited.insert(files::real(path)) {
            return Ok(());
        }
        let parse = || anyhow::Ok(files::read_text(path)?.parse::<DocumentMut>()?);
        let config = parse().with_context(|| format!("cannot read {}", path.display()))?;
        if self.target.is_none() {
            self.target = build_target(&config).map(String::from);
        }
        for table in ["build", "target"]
            .into_iter()
            .filter_map(|name| config.get(name))
        {
            self.link_settings
                .extend(table.clone().into_value().map(|value| value.to_string()));
        }
        let is_local = path.ends_with(LOCAL_CONFIG);
        if is_local {
            self.local_file.get_or_insert(files::tidy(path));
        }
        if let Some(env) = config.get("env").and_then(Item::as_table_like) {
            for (name, entry) in env.iter() {
                if !is_local {
                    self.is_table_elsewhere
                        .insert(name.to_owned(), entry.is_table_like());
                }
                let entry = EnvEntry::read(path, entry);
                self.env.entry(name.to_owned()).or_insert(entry);
            }
        }
        // A later include wins over an earlier one.
        for include in includes(config.get("include")).iter().rev() {
            self.merge_file(&files::parent(path).join(include))?;
        }
        Ok(())
    }
}

/// Returns `build.target`, or its first item if it is a list.
fn build_target(config: &DocumentMut) -> Option<&str> {
    let target = config.get("build")?.get("target")?;
    target.as_str().or_else(|| target.get(0)?.as_str())
}

/// Returns the paths in `include`. Each item is a string, or a table with `path`.
fn includes(include: Option<&Item>) -> Vec<String> {
    let Some(Ok(Value::Array(list))) = include.cloned().map(Item::into_value) else {
        return Vec::new();
    };
    let path = |item: &Value| match item {
        Value::InlineTable(table) => table.get("path")?.as_str().map(String::from),
        _ => item.as_str().map(String::from),
    };
    list.iter().filter_map(path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_wins_over_its_includes_and_a_later_include_over_an_earlier_one() {
        let dir = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| std::fs::write(dir.path().join(name), text).unwrap();
        write("top", "include = ['a', { path = 'b' }]\nenv.X = 'top'");
        write("a", "include = ['top']\nenv = { Y = 'a', Z = 'a' }");
        write("b", "build.target = ['t']\nenv = { X = 'b', Y = 'b' }");

        let mut config = CargoConfig::default();
        config.merge_file(&dir.path().join("top")).unwrap();
        for (name, value) in [("X", "top"), ("Y", "b"), ("Z", "a")] {
            assert_eq!(config.env[name].as_ref().unwrap().value, value);
        }
        assert_eq!(config.target.as_deref(), Some("t"));
    }
}
