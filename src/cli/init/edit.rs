//! Adds keys to a user's TOML file, and leaves the rest of it as it was.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use toml_edit::{DocumentMut, Item, Value};

use crate::base::{Finding, files};

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub(crate) struct Document {
    pub path: PathBuf,
    original: String,
    toml: DocumentMut,
    is_changed: bool,
}

/// A file that is not there yet is empty.
fn read(path: &Path) -> Result<String> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        other => other.with_context(|| format!("cannot read {}", path.display())),
    }
}

impl Document {
    pub fn open(path: &Path) -> Result<Document> {
        if let Some(link) = path.ancestors().take(2).find(|own| own.is_symlink() && !own.exists()) {
            anyhow::bail!("{} is a link to nothing: restore what it leads to, or remove it", link.display());
        }
        let original = read(path)?;
        let toml = original.parse().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Document { path: path.to_owned(), original, toml, is_changed: false })
    }

    pub fn get(&self, table: &str, key: &str) -> Option<&Item> {
        self.toml.get(table)?.get(key)
    }

    /// Adds a key that is not there yet, and describes the change.
    pub fn insert(&mut self, table: &str, key: &str, value: Value) -> Result<String> {
        // Before edition 2024 cargo also reads `[build_dependencies]`, and drops it if the other spelling is there.
        let older = table.replace('-', "_");
        let table = if self.toml.contains_key(&older) && !self.toml.contains_key(table) { &older } else { table };
        let description = format!("add `{key} = {value}` to [{table}] in {}", self.path.display());
        // Root could open a read-only file. Nothing is written until every file has passed this.
        let is_read_only = fs::metadata(&self.path).is_ok_and(|file| file.permissions().readonly());
        let is_denied =
            File::options().write(true).open(&self.path).is_err_and(|own| own.kind() != ErrorKind::NotFound);
        ensure!(
            !is_read_only && !is_denied,
            "cannot {description}: the file is read-only. Make it writable, or add that line"
        );

        self.give_header(table);
        let entries = self.toml[table].as_table_like_mut().filter(|entries| !entries.contains_key(key));
        entries.with_context(|| format!("cannot {description}: something else is there"))?.insert(key, value.into());
        self.is_changed = true;
        Ok(description)
    }

    /// A new header goes at the very end, where it comes between no comment and the table that has it.
    fn give_header(&mut self, name: &str) {
        let mut closing_lines = self.toml.trailing().as_str().unwrap_or_default().to_owned();
        let is_new = !self.toml.contains_key(name);
        let Some(table) = self.toml.entry(name).or_insert_with(toml_edit::table).as_table_mut() else { return };
        if !is_new && (!table.is_implicit() || table.is_dotted()) {
            return;
        }
        table.set_implicit(false);
        table.set_position(Some(isize::MAX));
        if !closing_lines.trim().is_empty() {
            closing_lines += if closing_lines.ends_with('\n') { "\n" } else { "\n\n" };
            table.decor_mut().set_prefix(closing_lines);
            self.toml.set_trailing("");
        }
    }

    pub fn save(&self) -> Result<()> {
        if !self.is_changed {
            return Ok(());
        }
        let mut text = self.toml.to_string().trim_start_matches(BYTE_ORDER_MARK).to_owned();
        if self.original.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        if self.original.starts_with(BYTE_ORDER_MARK) {
            text.insert_str(0, BYTE_ORDER_MARK);
        }
        ensure!(read(&self.path)? == self.original, "{} was changed just now: run this again", self.path.display());
        Ok(overwrite(&self.path, text.as_bytes()).map_err(|error| Finding::unwritable(&self.path, &error))?)
    }
}

/// Writes into the file itself, so that its owner, its mode and every link to it stay.
fn overwrite(path: &Path, contents: &[u8]) -> io::Result<()> {
    fs::create_dir_all(files::parent(path))?;
    let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
    // The file grows first, so that a full disk stops this before any of the old text is touched.
    let old_size = file.seek(io::SeekFrom::End(0))?;
    let growth = vec![b' '; contents.len().saturating_sub(old_size as usize)];
    file.write_all(&growth).or_else(|error| file.set_len(old_size).and(Err(error)))?;
    file.rewind()?;
    file.write_all(contents)?;
    file.set_len(contents.len() as u64)
}
