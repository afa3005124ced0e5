//! Lists, matches, normalises and compares paths.

use std::cmp::Reverse;
use std::fs;
use std::path::{Component, Path, PathBuf};

use crate::base::text;

/// Returns the entries of a folder, sorted. Returns none if the folder cannot be read.
pub fn list(dir: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(entries(dir).map(|entry| entry.path()));
    paths.sort();
    paths
}

fn entries(dir: &Path) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}

/// Returns the existing paths under `root` that match a `/`-separated glob, highest version first.
/// `root` is taken literally. The parts of `pattern` that have a wildcard ignore letter case.
pub fn matching(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![root.to_owned()];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        found = if part.contains(['*', '[', '?'])
            && let Ok(glob) = glob::Pattern::new(part)
        {
            found.iter().flat_map(|dir| globbed(dir, &glob)).collect()
        } else if part == ".." {
            found.iter().map(|dir| parent(dir).to_owned()).collect()
        } else {
            found.iter().map(|dir| dir.join(part)).collect()
        };
    }
    found.retain(|path| path.exists());
    found
}

/// Returns the result of [`matching`] for each of `patterns` in turn.
pub(crate) fn matching_any(root: &Path, patterns: &[impl AsRef<str>]) -> Vec<PathBuf> {
    let matches = |pattern| matching(root, AsRef::as_ref(pattern));
    patterns.iter().flat_map(matches).collect()
}

/// Whether any path under `root` matches `pattern`.
pub(crate) fn has_match(root: &Path, pattern: &str) -> bool {
    !matching(root, pattern).is_empty()
}

/// Returns the file `name` in the first of `dirs` that has it.
pub(crate) fn find_in(dirs: &[PathBuf], name: &str) -> Option<PathBuf> {
    let mut paths = dirs.iter().map(|dir| dir.join(name));
    paths.find(|path| path.is_file())
}

/// Returns the entries of `dir` whose names match `glob`, highest version first.
fn globbed(dir: &Path, glob: &glob::Pattern) -> Vec<PathBuf> {
    let options = glob::MatchOptions {
        case_sensitive: false,
        ..Default::default()
    };
    let mut hits: Vec<_> = entries(dir)
        .filter(|entry| glob.matches_with(&entry.file_name().to_string_lossy(), options))
        .map(|entry| entry.path())
        .collect();
    hits.sort_by_key(|path| (Reverse(text::numbers(&name(path))), path.clone()));
    hits
}

/// Resolves symlinks, if the path exists, and applies [`tidy`].
pub fn real(path: &Path) -> PathBuf {
    tidy(&fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()))
}

/// Removes `.`, repeated separators and Windows' `\\?\` prefix, which linkers and nvcc reject.
/// Resolves `..` unless it follows a symlink.
pub fn tidy(path: &Path) -> PathBuf {
    let text = path.to_str().unwrap_or_default();
    let plain = if let Some(share) = text.strip_prefix(r"\\?\UNC\") {
        PathBuf::from(format!(r"\\{share}"))
    } else if let Some(local) = text.strip_prefix(r"\\?\") {
        PathBuf::from(local)
    } else {
        path.to_owned()
    };
    let mut tidied = PathBuf::new();
    for part in plain.components() {
        if part == Component::ParentDir && tidied.file_name().is_some() && !tidied.is_symlink() {
            tidied.pop();
        } else {
            tidied.push(part);
        }
    }
    tidied
}

/// Whether two paths are equal once symlinks are resolved.
pub fn same(a: &Path, b: &Path) -> bool {
    a == b || real(a) == real(b)
}

/// Returns the file name, or an empty string if the path has none.
pub fn name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// Returns the parent folder, or `path` itself if it is a root.
pub fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{for_seeds, parser_input};

    #[test]
    fn no_text_panics_tidy() {
        for_seeds(|rng| {
            let input = parser_input(rng);
            tidy(input.as_ref());
        });
    }
}
