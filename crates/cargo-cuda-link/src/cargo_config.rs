//! What cargo's configuration files say of the target and of `[env]`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use cuda_link_core::base::files;
use cuda_link_core::context::Variables;
use toml_edit::{DocumentMut, Item, Value};

/// Cargo reads the name without an extension first.
pub(super) fn config_file(cargo_dir: &Path) -> PathBuf {
    Some(cargo_dir.join("config"))
        .filter(|path| path.is_file())
        .unwrap_or_else(|| cargo_dir.join("config.toml"))
}

/// One entry of cargo's `[env]`.
pub(super) struct EnvEntry {
    pub value: OsString,
    pub overrides_shell: bool,
}

impl EnvEntry {
    /// `config` is the file that has it.
    pub fn read(config: &Path, entry: &Item) -> Option<EnvEntry> {
        let is_set = |key| entry.get(key).and_then(Item::as_bool) == Some(true);
        let value = entry.as_str().or_else(|| entry.get("value")?.as_str())?;
        let value = if is_set("relative") {
            files::parent(files::parent(config)).join(value)
        } else {
            value.into()
        };
        Some(EnvEntry {
            value: value.into(),
            overrides_shell: is_set("force"),
        })
    }
}

/// The nearest file wins, and any file over those that it includes.
#[derive(Default)]
pub(super) struct CargoConfig {
    pub target: Option<String>,
    pub env: BTreeMap<String, Option<EnvEntry>>,
    read: Vec<PathBuf>,
}

impl CargoConfig {
    pub fn read(start: &Path, shell: &Variables) -> Result<CargoConfig> {
        let home = shell
            .folder("CARGO_HOME")
            .or(shell.home().map(|home| home.join(".cargo")));
        let mut merged = CargoConfig::default();
        for dir in start.ancestors().map(|dir| dir.join(".cargo")).chain(home) {
            merged.fill_from(&config_file(&dir))?;
        }
        Ok(merged)
    }

    /// Cargo itself reports a file that is missing, unless it is optional.
    fn fill_from(&mut self, path: &Path) -> Result<()> {
        if !path.exists() || self.read.contains(&files::real(path)) {
            return Ok(());
        }
        self.read.push(files::real(path));
        let parse = || anyhow::Ok(files::read_text(path)?.parse::<DocumentMut>()?);
        let config = parse().with_context(|| format!("cannot read {}", path.display()))?;
        let target = config.get("build").and_then(|build| build.get("target"));
        let target = target.and_then(|own| own.as_str().or_else(|| own.get(0)?.as_str()));
        self.target = self.target.take().or(target.map(String::from));
        for (name, entry) in config
            .get("env")
            .and_then(Item::as_table_like)
            .iter()
            .flat_map(|own| own.iter())
        {
            self.env
                .entry(name.to_owned())
                .or_insert(EnvEntry::read(path, entry));
        }
        let included = config
            .get("include")
            .and_then(|list| list.clone().into_value().ok());
        for entry in Vec::from_iter(included.iter().filter_map(Value::as_array).flatten())
            .into_iter()
            .rev()
        {
            if let Some(name) = entry
                .as_str()
                .or_else(|| entry.as_inline_table()?.get("path")?.as_str())
            {
                self.fill_from(&files::parent(path).join(name))?;
            }
        }
        Ok(())
    }
}
