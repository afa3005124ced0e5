//! Finds the licence files of the package that a library came in.
//!
//! No file outside that package is ever taken, since it could be private to the user.

use std::path::{Component, Path, PathBuf};

use cuda_link_core::base::files;
use cuda_link_core::context::Machine;

use super::contents::files_under;
use crate::owner::{Owner, Owners};

/// The bundle's folder of licences.
pub(super) const LICENCES_DIR: &str = "licenses";

/// A licence file has one of these words in its name.
const WORDS: [&str; 6] = [
    "license",
    "licence",
    "copying",
    "copyright",
    "notice",
    "eula",
];
/// One of these marks the root of an unpacked archive, which no package manager knows.
const ARCHIVE_MARKERS: [&str; 4] = [
    "include/torch",
    "include/cuda_runtime.h",
    "include/cudnn.h",
    "include/nccl.h",
];
const ARCHIVE_LIB_DIRS: [&str; 5] = ["lib", "lib64", "bin", "bin/x64", "targets/*/lib"];
/// Many packages share these prefixes, so a licence there could belong to any of them.
const SHARED_PREFIXES: [&str; 3] = ["usr", "usr/local", ".local"];

pub(super) struct Licence {
    /// The file's path in the bundle's folder of licences.
    pub name: PathBuf,
    pub source: PathBuf,
}

pub(super) fn find(library: &Path, machine: &Machine, owners: &mut Owners<'_>) -> Vec<Licence> {
    let in_package = match owners.of(library) {
        Some(Owner::Wheel(dist_info)) => Some(in_wheel(&dist_info, owners)),
        Some(Owner::Conda(record)) => in_conda(&record),
        Some(Owner::Debian(name)) => {
            let licences = in_metadata(&name, &Path::new("/usr/share/doc").join(&name));
            (!licences.is_empty()).then_some(licences)
        }
        None => None,
    };
    in_package
        .or_else(|| in_archive(&files::real(library), machine))
        .unwrap_or_default()
}

/// Returns the licences in `dir`, a folder that a package manager made for `package` alone.
fn in_metadata(package: &str, dir: &Path) -> Vec<Licence> {
    let mut entries = files::list(dir);
    entries.retain(|entry| {
        let name = files::name(entry).to_ascii_lowercase();
        WORDS.iter().any(|word| name.contains(word))
    });
    let mut licences = Vec::new();
    for source in entries.iter().flat_map(|entry| files_under(entry)) {
        // A link may lead out of the package.
        if source.is_file()
            && files::real(&source).starts_with(files::real(dir))
            && let Ok(relative) = source.strip_prefix(dir)
        {
            let name =
                Path::new(package).join(relative.strip_prefix("licenses").unwrap_or(relative));
            licences.push(Licence { name, source });
        }
    }
    licences
}

fn in_wheel(dist_info: &Path, owners: &mut Owners<'_>) -> Vec<Licence> {
    let package = files::name(&dist_info.with_extension(""));
    let mut licences = in_metadata(&package, dist_info);
    if !licences.is_empty() {
        return licences;
    }
    // Some wheels keep their licence among their other files.
    for entry in owners.entries(&dist_info.join("RECORD")) {
        let source = files::parent(dist_info).join(entry);
        let mut parts = entry.components();
        if parts.all(|part| matches!(part, Component::Normal(_))) && is_plain_licence(&source) {
            let name = Path::new(&package).join(entry);
            licences.push(Licence { name, source });
        }
    }
    licences
}

/// Conda keeps a package's licences in its cache, in the folder that `record` names.
fn in_conda(record: &Path) -> Option<Vec<Licence>> {
    let json: serde_json::Value = serde_json::from_str(&files::read_text(record).ok()?).ok()?;
    let dir = json["extracted_package_dir"].as_str();
    let dir = dir.or(json["link"]["source"].as_str())?;
    let package = files::name(&record.with_extension(""));
    Some(in_metadata(&package, &Path::new(dir).join("info")))
}

/// Returns the licences at the root of the unpacked archive that has `library`.
fn in_archive(library: &Path, machine: &Machine) -> Option<Vec<Licence>> {
    let lib_dir = files::parent(library).to_owned();
    let is_root = |root: &&Path| {
        let has_marker = |marker| root.join(marker).exists();
        let has_lib_dir = |pattern| files::matching(root, pattern).contains(&lib_dir);
        ARCHIVE_MARKERS.into_iter().any(has_marker) && ARCHIVE_LIB_DIRS.into_iter().any(has_lib_dir)
    };
    // A toolkit's `targets/CPU` looks like a root too, so take the outermost.
    let root = lib_dir.ancestors().take(4).filter(is_root).last()?;
    let is_home = matches!(&machine.home, Some(home) if files::same(home, root));
    if is_home || SHARED_PREFIXES.iter().any(|prefix| root.ends_with(prefix)) {
        return None;
    }
    let mut licences = Vec::new();
    for source in files::list(root) {
        if is_plain_licence(&source) {
            let name = Path::new(&files::name(root)).join(files::name(&source));
            licences.push(Licence { name, source });
        }
    }
    Some(licences)
}

/// Returns whether this is a regular file with a name like `LICENSE`, `EULA.txt` or
/// `LICENSE-MIT.md`. The rule is strict, since the folder may also hold the user's files.
fn is_plain_licence(path: &Path) -> bool {
    let name = files::name(path).to_ascii_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, "txt"));
    ["txt", "md", "rst"].contains(&extension)
        && WORDS.contains(&stem.split('-').next().unwrap_or(stem))
        && path.is_file()
        && !path.is_symlink()
}
