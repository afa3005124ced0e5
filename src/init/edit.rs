//! Adds keys to a user's TOML file, and leaves the rest of it as it was.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use toml_edit::{DocumentMut, Item, Value};

use crate::check::Finding;
use crate::files;

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(crate) struct Document {
    path: PathBuf,
    original: String,
    toml: DocumentMut,
    is_changed: bool,
}

impl Document {
    pub fn open(path: &Path) -> Result<Document> {
        let original = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            other => other.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let toml = original
            .trim_start_matches(BYTE_ORDER_MARK)
            .parse()
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Document { path: path.to_owned(), original, toml, is_changed: false })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn get(&self, table: &str, key: &str) -> Option<&Item> {
        self.toml.get(table)?.get(key)
    }

    /// Adds a key that is not there yet, and describes the change.
    pub fn insert(&mut self, table: &str, key: &str, value: Value) -> Result<String> {
        let place = format!("[{table}] in {}", self.path.display());
        let description = format!("add `{key} = {value}` to {place}");
        let entries = self.toml.entry(table).or_insert_with(toml_edit::table).as_table_like_mut();
        let entries = entries
            .filter(|entries| !entries.contains_key(key))
            .with_context(|| format!("cannot {description}: something else is there"))?;
        entries.insert(key, Item::Value(value));
        self.is_changed = true;
        Ok(description)
    }

    pub fn save(&self) -> Result<()> {
        if !self.is_changed {
            return Ok(());
        }
        let mut text = self.toml.to_string();
        if self.original.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        if self.original.starts_with(BYTE_ORDER_MARK) {
            text.insert_str(0, BYTE_ORDER_MARK);
        }
        // A link stays a link, and the file keeps its permissions.
        let real = files::real(&self.path);
        let permissions = fs::metadata(&real).map(|metadata| metadata.permissions()).ok();
        let written = files::write(&real, text.as_bytes())
            .and_then(|()| permissions.map_or(Ok(()), |own| fs::set_permissions(&real, own)));
        Ok(written.map_err(|error| Finding::unwritable(&real, &error))?)
    }
}
