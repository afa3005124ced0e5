//! File-system access with limits: reads that end, and writes that are whole or absent.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use crate::lean::{self, Gather};
use crate::text;

/// The largest text file that is read. The largest real one, `cuda.h`, has about 1 MiB.
pub(crate) const MAX_TEXT: u64 = 16 << 20;

/// Opens a regular file. Opening a pipe would wait for ever.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

/// Reads text as editors and Windows shells save it: UTF-8 or UTF-16, with or without a byte-order mark.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    open(path)?.take(MAX_TEXT + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_TEXT {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", MAX_TEXT >> 20)));
    }
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]])).gather())
    };
    Ok(match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    })
}

/// A name beside `path` that no other process uses.
pub(crate) fn temporary(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.{}.tmp", name(path), std::process::id()))
}

/// Replaces `path` in one step, and leaves it untouched if it already holds `contents`.
pub(crate) fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(());
    }
    fs::create_dir_all(parent(path))?;
    let partial = temporary(path);
    fs::write(&partial, contents).and_then(|()| fs::rename(&partial, path)).inspect_err(|_| {
        let _ = fs::remove_file(&partial);
    })
}

/// The entries of a folder, sorted. A folder that cannot be read has none.
pub(crate) fn list(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).gather();
    lean::sorted_by(entries, PathBuf::clone)
}

/// The existing paths under `root` that match a `/`-separated pattern, highest version first.
/// `root` is never read as a pattern, and wildcard parts ignore letter case.
pub(crate) fn matching(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let options = glob::MatchOptions { case_sensitive: false, ..Default::default() };
    let mut found = vec![root.to_owned()];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        let wildcard = part.contains(['*', '[', '?']).then(|| glob::Pattern::new(part).ok()).flatten();
        let step = |dir: &PathBuf| match &wildcard {
            None if part == ".." => vec![parent(dir).to_owned()],
            None => vec![dir.join(part)],
            Some(wildcard) => {
                let entries = fs::read_dir(dir).into_iter().flatten().flatten();
                let hits = entries.filter(|entry| wildcard.matches_with(&entry.file_name().to_string_lossy(), options));
                let newest_first = |path: &PathBuf| (std::cmp::Reverse(text::numbers(&name(path))), path.clone());
                lean::sorted_by(hits.map(|entry| entry.path()).gather(), newest_first)
            }
        };
        found = found.iter().flat_map(step).gather();
    }
    found.retain(|path| path.exists());
    found
}

/// The path with links resolved, and without the `\\?\` prefix that linkers and nvcc reject.
pub(crate) fn real(path: &Path) -> PathBuf {
    tidy(&fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()))
}

/// The path in its plainest spelling. `..` is resolved only where no link makes that wrong.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let plain = match path.to_str().and_then(|text| text.strip_prefix(r"\\?\")) {
        Some(rest) => rest.strip_prefix(r"UNC\").map_or_else(|| rest.into(), |share| format!(r"\\{share}").into()),
        None => path.to_owned(),
    };
    let mut tidied = PathBuf::new();
    for component in plain.components() {
        if component == Component::ParentDir && tidied.file_name().is_some() && !tidied.is_symlink() {
            tidied.pop();
        } else {
            tidied.push(component);
        }
    }
    tidied
}

pub(crate) fn same(a: &Path, b: &Path) -> bool {
    a == b || real(a) == real(b)
}

pub(crate) fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Size and modification time, which tell one version of a large file from another without reading it.
pub(crate) fn stamp(path: &Path) -> Option<String> {
    let metadata = fs::metadata(path).ok()?;
    let modified = metadata.modified().ok()?.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    Some(format!("{}-{}", metadata.len(), modified.as_nanos()))
}

/// Drops repeats and keeps the order.
pub(crate) fn unique(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    paths.retain(|path| seen.insert(path.clone()));
    paths
}

/// Cargo locks each profile's folder with a file. That marks the folder in every layout that it has had.
pub(crate) fn is_profile_dir(dir: &Path) -> bool {
    [".cargo-lock", ".cargo-build-lock", ".cargo-artifact-lock"].iter().any(|lock| dir.join(lock).exists())
}

/// Whether a shell would run this file when it meets it on `PATH`.
pub(crate) fn is_program(path: &Path) -> bool {
    #[cfg(unix)]
    let can_run = |file: &fs::Metadata| std::os::unix::fs::PermissionsExt::mode(&file.permissions()) & 0o111 != 0;
    #[cfg(not(unix))]
    let can_run = |_: &fs::Metadata| true;
    fs::metadata(path).is_ok_and(|file| file.is_file() && can_run(&file))
}
