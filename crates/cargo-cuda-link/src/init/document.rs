//! Edits a user's TOML file, and preserves its comments, layout and line endings.
//!
//! Each edit returns a description of itself for the user. A `table` argument is a dotted path
//! such as `tool.maturin`, or empty for the top level.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use cuda_link_core::base::{Finding, files};
use toml_edit::{Array, Decor, DocumentMut, InlineTable, Item, Table, TableLike, Value};

const BYTE_ORDER_MARK: &str = "\u{feff}";
/// A table position that sorts after every table in a file.
const END: isize = isize::MAX / 2;

pub(super) struct Document {
    pub path: PathBuf,
    original: String,
    toml: DocumentMut,
    edit_count: isize,
}

impl Document {
    /// Reads a file. A missing file counts as empty.
    pub fn open(path: &Path) -> Result<Document> {
        for link in path.ancestors().take(2) {
            ensure!(
                !link.is_symlink() || link.exists(),
                "{} is a link to nothing: restore what it leads to, or remove it",
                link.display()
            );
        }
        let original = read_or_empty(path)?;
        let unreadable = || format!("cannot read {}", path.display());
        Ok(Document {
            path: path.to_owned(),
            toml: original.parse().with_context(unreadable)?,
            original,
            edit_count: 0,
        })
    }

    pub fn get(&self, table: &str, key: &str) -> Option<&Item> {
        self.at(&self.resolve(table))?.get(key)
    }

    /// Returns the item that the keys in `path` lead to.
    pub fn at(&self, path: &[String]) -> Option<&Item> {
        let root = self.toml.as_item();
        path.iter().try_fold(root, |item, name| item.get(name))
    }

    /// Returns the strings in a list.
    pub fn strings(&self, table: &str, key: &str) -> Vec<String> {
        let list = self.get(table, key).and_then(Item::as_array);
        let items = list.into_iter().flatten();
        items.filter_map(Value::as_str).map(String::from).collect()
    }

    /// Splits `table` into keys, spelled as this file spells them. Cargo also accepts
    /// `[build_dependencies]`, and would ignore that table if `[build-dependencies]` were added.
    fn resolve(&self, table: &str) -> Vec<String> {
        let mut path = Vec::new();
        for name in table.split_terminator('.') {
            let parent = self.at(&path);
            let has = |key: &str| parent.is_some_and(|parent| parent.get(key).is_some());
            let underscored = name.replace('-', "_");
            if has(&underscored) && !has(name) {
                path.push(underscored);
            } else {
                path.push(name.to_owned());
            }
        }
        path
    }

    /// Adds a key. Fails if the key exists.
    pub fn insert(&mut self, table: &str, key: &str, value: Value) -> Result<String> {
        let edit = format!("add `{key} = {value}` to {}", self.location(table));
        let entries = self.table_for_edit(table, &edit)?;
        ensure!(!entries.contains_key(key), occupied(&edit));
        entries.insert(key, value.into());
        Ok(edit)
    }

    /// Gives an existing key another value, and keeps the comments around it.
    pub fn replace(&mut self, table: &str, key: &str, mut value: Value) -> Result<String> {
        let edit = format!("set `{key} = {value}` in {}", self.location(table));
        self.begin_edit(&edit)?;
        let path = self.resolve(table);
        match descend(&mut self.toml, &path).and_then(|table| table.get_mut(key)) {
            Some(Item::Value(old)) => {
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            // The old value is a table with its own header, so set its fields one by one.
            Some(Item::Table(old)) => {
                for (name, field) in value.as_inline_table().into_iter().flatten() {
                    let decor = old.get(name).and_then(Item::as_value).map(Value::decor);
                    let mut field = field.clone();
                    *field.decor_mut() = decor.cloned().unwrap_or_default();
                    old[name] = field.into();
                }
            }
            _ => bail!(occupied(&edit)),
        }
        Ok(edit)
    }

    /// Removes a key. Comment lines above the key move to the end of the file.
    pub fn remove(&mut self, table: &str, key: &str) -> Result<String> {
        let edit = format!("remove `{key}` from {}", self.location(table));
        let entries = self.table_for_edit(table, &edit)?;
        let above = entries.key(key).map(|key| prefix(key.leaf_decor()));
        entries.remove(key);
        if let Some(above) = above.filter(|text| text.contains('#')) {
            self.toml.set_trailing(above + &self.trailing_text());
        }
        Ok(edit)
    }

    /// Changes the source of the dependency at `path`, and keeps the entry's other keys.
    pub fn replace_source(&mut self, path: &[String], source: &InlineTable) -> Result<String> {
        let file = self.path.display();
        let edit = format!("set `{}` to `{source}` in {file}", path.join("."));
        self.begin_edit(&edit)?;
        let entry = descend(&mut self.toml, path).with_context(|| format!("cannot {edit}"))?;
        if let Item::Value(version @ Value::String(_)) = entry {
            let decor = version.decor().clone();
            *version = InlineTable::new().into();
            *version.decor_mut() = decor;
        }
        let fields = entry.as_table_like_mut().context(occupied(&edit))?;
        for key in ["version", "registry", "path", "git", "branch", "tag", "rev"] {
            fields.remove(key);
        }
        for (key, value) in source {
            fields.insert(key, value.clone().into());
        }
        if let Some(table) = entry.as_inline_table_mut() {
            table.fmt();
        }
        Ok(edit)
    }

    /// Adds an item at the start of a list, where it disturbs no comment and no trailing comma.
    pub fn prepend(&mut self, table: &str, key: &str, item: impl Into<Value>) -> Result<String> {
        let item = item.into();
        let edit = format!("add {item} to `{key}` in {}", self.location(table));
        let entry = self.table_for_edit(table, &edit)?.entry(key);
        let Some(list) = entry.or_insert(Array::new().into()).as_array_mut() else {
            bail!("cannot {edit}: that is not a list");
        };
        let mut new_prefix = String::new();
        if let Some(first) = list.get_mut(0) {
            // A comment on the bracket's line stays there. Later lines stay with the old item.
            let old_prefix = prefix(first.decor());
            let line_end = old_prefix.find('\n').unwrap_or(old_prefix.len());
            let (bracket_line, rest) = old_prefix.split_at(line_end);
            let indent = &rest[rest.rfind('\n').unwrap_or(0)..];
            new_prefix = format!("{bracket_line}{indent}");
            let rest = if rest.is_empty() { " " } else { rest };
            first.decor_mut().set_prefix(rest);
        }
        list.insert_formatted(0, item.decorated(new_prefix, ""));
        Ok(edit)
    }

    fn location(&self, table: &str) -> String {
        if table.is_empty() {
            return self.path.display().to_string();
        }
        let header = self.resolve(table).join(".");
        format!("[{header}] in {}", self.path.display())
    }

    /// Returns the comments and blank lines after the file's last key.
    fn trailing_text(&self) -> String {
        self.toml.trailing().as_str().unwrap_or_default().to_owned()
    }

    /// Fails if the file is read-only, so that the run stops before any file has been written.
    fn begin_edit(&mut self, edit: &str) -> Result<()> {
        // Root can open a read-only file for writing, so check the mode too.
        let is_read_only = fs::metadata(&self.path).is_ok_and(|file| file.permissions().readonly());
        let opened = File::options().write(true).open(&self.path);
        let is_denied = opened.is_err_and(|error| error.kind() != ErrorKind::NotFound);
        ensure!(
            !is_read_only && !is_denied,
            "cannot {edit}: the file is read-only. Make it writable, or make that change"
        );
        self.edit_count += 1;
        Ok(())
    }

    /// Begins an edit of `table`, and creates the table if it is missing.
    fn table_for_edit(&mut self, table: &str, edit: &str) -> Result<&mut dyn TableLike> {
        self.begin_edit(edit)?;
        let path = self.resolve(table);
        let mut trailing = self.trailing_text();
        // A new header goes at the very end, below any trailing comments. Anywhere else it could
        // separate a comment from its table.
        if let Some(Item::Table(table)) = descend(&mut self.toml, &path)
            && table.is_implicit()
            && !table.is_dotted()
        {
            table.set_implicit(false);
            table.set_position(Some(END + self.edit_count));
            if !trailing.trim().is_empty() {
                if !trailing.ends_with('\n') {
                    trailing.push('\n');
                }
                table.decor_mut().set_prefix(trailing + "\n");
                self.toml.set_trailing("");
            }
        }
        let table = descend(&mut self.toml, &path).and_then(Item::as_table_like_mut);
        table.context(occupied(edit))
    }

    pub fn is_changed(&self) -> bool {
        self.edit_count > 0
    }

    /// Writes the file if it has edits. Fails if something else has changed it since it was read.
    pub fn save(&self) -> Result<()> {
        if !self.is_changed() {
            return Ok(());
        }
        let text = self.toml.to_string();
        let mut text = text.trim_start_matches(BYTE_ORDER_MARK).to_owned();
        if self.original.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        if self.original.starts_with(BYTE_ORDER_MARK) {
            text.insert_str(0, BYTE_ORDER_MARK);
        }
        let path = &self.path;
        if read_or_empty(path)? != self.original {
            bail!("{} was changed just now: run this again", path.display());
        }
        overwrite(path, text.as_bytes()).map_err(|error| Finding::unwritable(path, &error))?;
        Ok(())
    }
}

fn occupied(edit: &str) -> String {
    format!("cannot {edit}: something else is there")
}

/// Returns the white space and comments before a key or value.
fn prefix(decor: &Decor) -> String {
    let text = decor.prefix().and_then(|prefix| prefix.as_str());
    text.unwrap_or_default().to_owned()
}

/// Returns the item at `path`, and creates each missing table on the way without a header.
fn descend<'a>(toml: &'a mut DocumentMut, path: &[String]) -> Option<&'a mut Item> {
    let mut item = toml.as_item_mut();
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

fn read_or_empty(path: &Path) -> Result<String> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        other => other.with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Writes a file in place, which keeps its owner, its mode and every link to it.
fn overwrite(path: &Path, contents: &[u8]) -> io::Result<()> {
    fs::create_dir_all(files::parent(path))?;
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    // Grow the file first, so that a full disk fails before any of the old text is overwritten.
    let old_size = file.seek(io::SeekFrom::End(0))?;
    let padding = vec![b' '; contents.len().saturating_sub(old_size as usize)];
    if let Err(error) = file.write_all(&padding) {
        file.set_len(old_size)?;
        return Err(error);
    }
    file.rewind()?;
    file.write_all(contents)?;
    file.set_len(contents.len() as u64)
}

#[cfg(test)]
mod tests {
    use cuda_link_core::testing::{for_seeds, hostile, pick};

    use super::*;

    /// Returns the text of a file that held `before`, after `edit`.
    fn edited(before: &str, edit: impl FnOnce(&mut Document) -> Result<String>) -> String {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("config.toml");
        fs::write(&path, before).unwrap();
        let mut document = Document::open(&path).unwrap();
        edit(&mut document).unwrap();
        document.save().unwrap();
        fs::read_to_string(path).unwrap()
    }

    #[test]
    fn any_text_stays_one_toml_string() {
        for_seeds(|rng| {
            let value = hostile(rng, &["\"\"\"", "'''", "\r\n[env]"]);
            let before = pick(rng, &["", "# note\r\n", "[env]\n", "env = {}\n"]);
            let after = edited(before, |file| {
                file.insert("env", "LIBTORCH", (&value).into())
            });
            let saved: DocumentMut = after.parse().unwrap();
            assert_eq!(saved.len(), 1);
            assert_eq!(saved["env"].as_table_like().unwrap().len(), 1);
            // A path with a line break is refused before it gets here.
            assert!(value.contains('\n') || saved["env"]["LIBTORCH"].as_str() == Some(&value));
        });
    }

    #[test]
    fn a_replaced_value_keeps_its_comments_and_its_form() {
        let value = InlineTable::from_iter([("value", 2)]);
        let replace = |file: &mut Document| file.replace("env", "A", value.clone().into());
        assert_eq!(
            edited("[env]\n# above\nA = 1 # beside\n", replace),
            "[env]\n# above\nA = { value = 2 } # beside\n"
        );
        assert_eq!(
            edited("[env.A]\nvalue = 1 # beside\nforce = true\n", replace),
            "[env.A]\nvalue = 2 # beside\nforce = true\n"
        );
    }
}
