//! Changes keys in a user's TOML file, and leaves the rest of it as it was.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use cuda_link_core::base::{Finding, files};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value};

const BYTE_ORDER_MARK: &str = "\u{feff}";
/// A position after that of any table in a file.
const END: isize = isize::MAX / 2;

pub(crate) struct Document {
    pub path: PathBuf,
    original: String,
    toml: DocumentMut,
    changes: isize,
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
        if let Some(link) = path
            .ancestors()
            .take(2)
            .find(|own| own.is_symlink() && !own.exists())
        {
            anyhow::bail!(
                "{} is a link to nothing: restore what it leads to, or remove it",
                link.display()
            );
        }
        let original = read(path)?;
        let toml = original
            .parse()
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Document {
            path: path.to_owned(),
            original,
            toml,
            changes: 0,
        })
    }

    /// `table` is a dotted path of plain names, and empty for the top level.
    pub fn get(&self, table: &str, key: &str) -> Option<&Item> {
        self.at(&self.path_of(table))?.get(key)
    }

    pub fn at(&self, path: &[String]) -> Option<&Item> {
        path.iter()
            .try_fold(self.toml.as_item(), |item, name| item.get(name))
    }

    pub fn strings(&self, table: &str, key: &str) -> Vec<String> {
        let items = self
            .get(table, key)
            .and_then(Item::as_array)
            .into_iter()
            .flatten();
        items.filter_map(Value::as_str).map(String::from).collect()
    }

    /// The names as this file spells them. Cargo also reads `[build_dependencies]`, and drops it beside the other.
    fn path_of(&self, table: &str) -> Vec<String> {
        let (mut path, mut item) = (Vec::new(), Some(self.toml.as_item()));
        for name in table.split_terminator('.') {
            let spellings = [name.to_owned(), name.replace('-', "_")];
            let used = spellings
                .iter()
                .find(|own| item.is_some_and(|item| item.get(own).is_some()));
            let name = used.unwrap_or(&spellings[0]);
            item = item.and_then(|item| item.get(name));
            path.push(name.clone());
        }
        path
    }

    /// Adds a key that is not there yet, and describes the change.
    pub fn insert(&mut self, table: &str, key: &str, value: Value) -> Result<String> {
        let description = format!("add `{key} = {value}` to {}", self.place(table));
        let entries = self.edit(table, &description)?;
        ensure!(
            !entries.contains_key(key),
            "cannot {description}: something else is there"
        );
        entries.insert(key, value.into());
        Ok(description)
    }

    /// Gives a key another value. The comments around it stay.
    pub fn replace(&mut self, table: &str, key: &str, mut value: Value) -> Result<String> {
        let description = format!("set `{key} = {value}` in {}", self.place(table));
        self.begin_change(&description)?;
        let path = self.path_of(table);
        match descend(self.toml.as_item_mut(), &path).and_then(|table| table.get_mut(key)) {
            Some(Item::Value(old)) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            Some(Item::Table(old)) => {
                for (name, mut part) in value
                    .as_inline_table()
                    .into_iter()
                    .flatten()
                    .map(|(a, b)| (a, b.clone()))
                {
                    *part.decor_mut() = old
                        .get(name)
                        .and_then(Item::as_value)
                        .map(Value::decor)
                        .cloned()
                        .unwrap_or_default();
                    old[name] = part.into();
                }
            }
            _ => anyhow::bail!("cannot {description}: something else is there"),
        }
        Ok(description)
    }

    /// Takes a key out. Comment lines above it stay, at the end of the file.
    pub fn remove(&mut self, table: &str, key: &str) -> Result<String> {
        let description = format!("remove `{key}` from {}", self.place(table));
        let entries = self.edit(table, &description)?;
        let above = entries
            .key(key)
            .and_then(|key| key.leaf_decor().prefix()?.as_str())
            .unwrap_or_default()
            .to_owned();
        entries.remove(key);
        if above.contains('#') {
            let closing_lines = self.toml.trailing().as_str().unwrap_or_default();
            self.toml.set_trailing(format!("{above}{closing_lines}"));
        }
        Ok(description)
    }

    /// Changes where a dependency comes from, and keeps the rest of its entry. `path` leads to the entry.
    pub fn replace_source(&mut self, path: &[String], source: &InlineTable) -> Result<String> {
        let description = format!(
            "set `{}` to `{source}` in {}",
            path.join("."),
            self.path.display()
        );
        self.begin_change(&description)?;
        let entry = descend(self.toml.as_item_mut(), path)
            .with_context(|| format!("cannot {description}"))?;
        if let Item::Value(version @ Value::String(_)) = entry {
            let decor = version.decor().clone();
            *version = InlineTable::new().into();
            *version.decor_mut() = decor;
        }
        let fields = entry
            .as_table_like_mut()
            .with_context(|| format!("cannot {description}: something else is there"))?;
        for key in ["version", "registry", "path", "git", "branch", "tag", "rev"] {
            fields.remove(key);
        }
        for (key, value) in source {
            fields.insert(key, value.clone().into());
        }
        entry
            .as_inline_table_mut()
            .into_iter()
            .for_each(InlineTable::fmt);
        Ok(description)
    }

    /// Adds to a list, at its start: the comments on its items and its last comma then stay as they are.
    pub fn push(&mut self, table: &str, key: &str, item: &str) -> Result<String> {
        let description = format!("add {item:?} to `{key}` in {}", self.place(table));
        let list = self
            .edit(table, &description)?
            .entry(key)
            .or_insert(Value::from(Array::new()).into())
            .as_array_mut();
        let list = list.with_context(|| format!("cannot {description}: that is not a list"))?;
        let mut lead = String::new();
        if let Some(first) = list.get_mut(0) {
            lead = first
                .decor()
                .prefix()
                .and_then(|own| own.as_str())
                .unwrap_or_default()
                .to_owned();
            // What is on the bracket's own line stays there, and the rest stays with the item.
            let (own_line, rest) = lead.split_at(lead.find('\n').unwrap_or(lead.len()));
            first
                .decor_mut()
                .set_prefix(if rest.is_empty() { " " } else { rest });
            lead = format!("{own_line}{}", &rest[rest.rfind('\n').unwrap_or(0)..]);
        }
        list.insert_formatted(0, Value::from(item).decorated(lead, ""));
        Ok(description)
    }

    fn place(&self, table: &str) -> String {
        format!(
            "[{}] in {}",
            self.path_of(table).join("."),
            self.path.display()
        )
    }

    /// Nothing is written until every file has passed this.
    fn begin_change(&mut self, description: &str) -> Result<()> {
        // Root could open a read-only file.
        let is_read_only = fs::metadata(&self.path).is_ok_and(|file| file.permissions().readonly());
        let is_denied = File::options()
            .write(true)
            .open(&self.path)
            .is_err_and(|own| own.kind() != ErrorKind::NotFound);
        ensure!(
            !is_read_only && !is_denied,
            "cannot {description}: the file is read-only. Make it writable, or make that change"
        );
        self.changes += 1;
        Ok(())
    }

    /// A table to add to, which is made if need be.
    fn edit(&mut self, table: &str, description: &str) -> Result<&mut dyn TableLike> {
        self.begin_change(description)?;
        let (path, position) = (self.path_of(table), END + self.changes);
        let closing_lines = self.toml.trailing().as_str().unwrap_or_default().to_owned();
        let occupied = || format!("cannot {description}: something else is there");
        let table = descend(self.toml.as_item_mut(), &path)
            .with_context(occupied)?
            .as_table_mut();
        if table.is_some_and(|table| give_header(table, position, closing_lines)) {
            self.toml.set_trailing("");
        }
        descend(self.toml.as_item_mut(), &path)
            .and_then(Item::as_table_like_mut)
            .with_context(occupied)
    }

    pub fn is_changed(&self) -> bool {
        self.changes > 0
    }

    pub fn save(&self) -> Result<()> {
        if !self.is_changed() {
            return Ok(());
        }
        let mut text = self
            .toml
            .to_string()
            .trim_start_matches(BYTE_ORDER_MARK)
            .to_owned();
        if self.original.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        if self.original.starts_with(BYTE_ORDER_MARK) {
            text.insert_str(0, BYTE_ORDER_MARK);
        }
        ensure!(
            read(&self.path)? == self.original,
            "{} was changed just now: run this again",
            self.path.display()
        );
        Ok(overwrite(&self.path, text.as_bytes())
            .map_err(|error| Finding::unwritable(&self.path, &error))?)
    }
}

/// The item at `path`, with a table that has no header yet for each name that is missing.
fn descend<'a>(mut item: &'a mut Item, path: &[String]) -> Option<&'a mut Item> {
    for name in path {
        let mut table = Table::new();
        table.set_implicit(true);
        let new = if item.is_inline_table() {
            Item::Value(table.into_inline_table().into())
        } else {
            table.into()
        };
        item = item.as_table_like_mut()?.entry(name).or_insert(new);
    }
    Some(item)
}

/// A new header goes at the very end, where it comes between no comment and the table that has it.
/// Returns whether it now stands below the file's `closing_lines`.
fn give_header(table: &mut Table, position: isize, mut closing_lines: String) -> bool {
    if !table.is_implicit() || table.is_dotted() {
        return false;
    }
    table.set_implicit(false);
    table.set_position(Some(position));
    if closing_lines.trim().is_empty() {
        return false;
    }
    closing_lines += if closing_lines.ends_with('\n') {
        "\n"
    } else {
        "\n\n"
    };
    table.decor_mut().set_prefix(closing_lines);
    true
}

/// Writes into the file itself, so that its owner, its mode and every link to it stay.
fn overwrite(path: &Path, contents: &[u8]) -> io::Result<()> {
    fs::create_dir_all(files::parent(path))?;
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    // The file grows first, so that a full disk stops this before any of the old text is touched.
    let old_size = file.seek(io::SeekFrom::End(0))?;
    let growth = vec![b' '; contents.len().saturating_sub(old_size as usize)];
    file.write_all(&growth)
        .or_else(|error| file.set_len(old_size).and(Err(error)))?;
    file.rewind()?;
    file.write_all(contents)?;
    file.set_len(contents.len() as u64)
}

#[cfg(test)]
mod tests {
    use cuda_link_core::testing::{for_seeds, hostile, pick};

    use super::*;

    #[test]
    fn any_text_stays_one_toml_string() {
        for_seeds(|rng| {
            let (dir, value) = (
                tempfile::tempdir().unwrap(),
                hostile(rng, &["\"\"\"", "'''", "\r\n[env]"]),
            );
            let path = dir.path().join("config.toml");
            std::fs::write(
                &path,
                pick(rng, &["", "# note\r\n", "[env]\n", "env = {}\n"]),
            )
            .unwrap();
            let mut document = Document::open(&path).unwrap();
            document
                .insert("env", "LIBTORCH", value.as_str().into())
                .unwrap();
            document.save().unwrap();
            let saved: toml_edit::DocumentMut =
                std::fs::read_to_string(path).unwrap().parse().unwrap();
            assert_eq!(
                (saved.len(), saved["env"].as_table_like().unwrap().len()),
                (1, 1)
            );
            // A path with a line break is refused before it gets here.
            assert!(value.contains('\n') || saved["env"]["LIBTORCH"].as_str() == Some(&value));
        });
    }
}
