//! What one call resolved and chose, for tools that look at a build afterwards. docs/architecture.md lists the keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml_writer::ToTomlValue;

/// Raised only for a change that could break a reader. Adding a key is not one.
const VERSION: u32 = 1;

/// Dotted keys, and their values as TOML spells them.
#[derive(Clone, Debug, Default)]
pub struct Record(BTreeMap<&'static str, String>);

impl Record {
    pub fn set(&mut self, key: &'static str, value: impl ToTomlValue) {
        self.0.insert(key, value.to_toml_value());
    }

    /// What is not known has no key.
    pub fn set_known(&mut self, key: &'static str, value: Option<impl ToTomlValue>) {
        value.into_iter().for_each(|value| self.set(key, value));
    }

    pub fn set_path(&mut self, key: &'static str, path: &Path) {
        self.set(key, &*path.to_string_lossy());
    }

    pub fn set_paths(&mut self, key: &'static str, paths: &[PathBuf]) {
        self.set(
            key,
            paths
                .iter()
                .map(|path| path.to_string_lossy())
                .collect::<Vec<_>>(),
        );
    }

    pub fn append(&mut self, mut other: Record) {
        self.0.append(&mut other.0);
    }
}

/// The file that holds the records of one run of a build script, in the order of its calls.
pub(super) fn document(calls: &[Record]) -> String {
    let mut text = format!(
        "# Written by cuda-link {}.\nversion = {VERSION}\n",
        env!("CARGO_PKG_VERSION")
    );
    for Record(entries) in calls {
        text += "\n[[call]]\n";
        text.extend(
            entries
                .iter()
                .map(|(key, value)| format!("{key} = {value}\n")),
        );
    }
    text
}
