//! The record: a TOML file in `OUT_DIR` that says what each call found and chose.
//! `cargo cuda-link doctor` and `bundle` read it. docs/design/architecture.md lists the keys.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use toml_writer::ToTomlValue;

/// Raise this only for a change that could break a reader. Adding a key is not such a change.
const VERSION: u32 = 1;

/// One call's dotted keys, with their values as TOML text.
#[derive(Clone, Debug, Default)]
pub struct Record(BTreeMap<&'static str, String>);

impl Record {
    pub fn set(&mut self, key: &'static str, value: impl ToTomlValue) {
        self.0.insert(key, value.to_toml_value());
    }

    /// Leaves the key out if `value` is `None`.
    pub fn set_known(&mut self, key: &'static str, value: Option<impl ToTomlValue>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    pub fn set_path(&mut self, key: &'static str, path: &Path) {
        self.set(key, &*path.to_string_lossy());
    }

    pub fn set_paths(&mut self, key: &'static str, paths: &[PathBuf]) {
        let texts = paths.iter().map(|path| path.to_string_lossy());
        self.set(key, Vec::from_iter(texts));
    }

    pub fn append(&mut self, mut other: Record) {
        self.0.append(&mut other.0);
    }
}

/// Returns the file's text for one run of a build script, with a table for each call.
pub(super) fn document(calls: &[Record]) -> String {
    let release = env!("CARGO_PKG_VERSION");
    let mut text = format!("# Written by cuda-link {release}.\nversion = {VERSION}\n");
    for Record(entries) in calls {
        text += "\n[[call]]\n";
        for (key, value) in entries {
            text += &format!("{key} = {value}\n");
        }
    }
    text
}
