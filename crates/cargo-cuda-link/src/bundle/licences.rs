//! The licence files of the package that a library came in. Nothing outside that package is ever taken.

use std::path::{Component, Path, PathBuf};

use cuda_link_core::base::files;
use cuda_link_core::context::{Machine, Tools};

use super::contents::files_under;
use crate::owner::{Owner, Owners};

const WORDS: [&str; 6] = [
    "license",
    "licence",
    "copying",
    "copyright",
    "notice",
    "eula",
];
/// One of these marks the top of an unpacked archive that no package manager knows.
const ARCHIVE_MARKS: [&str; 4] = [
    "include/torch",
    "include/cuda_runtime.h",
    "include/cudnn.h",
    "include/nccl.h",
];
const ARCHIVE_LIBRARY_FOLDERS: [&str; 5] = ["lib", "lib64", "bin", "bin/x64", "targets/*/lib"];
/// Many packages share these, so a licence there may be anybody's.
const SHARED_PREFIXES: [&str; 3] = ["usr", "usr/local", ".local"];

pub(super) struct Licence {
    /// Its path in the bundle's `licenses` folder.
    pub name: PathBuf,
    pub source: PathBuf,
}

pub(super) struct Finder<'a> {
    machine: &'a Machine,
    pub owners: Owners<'a>,
}

/// The licence files and folders in `dir`, which a package manager made for `package` alone.
fn in_metadata(package: &str, dir: &Path) -> Vec<Licence> {
    let is_licence = |entry: &PathBuf| {
        WORDS
            .iter()
            .any(|word| files::name(entry).to_ascii_lowercase().contains(word))
    };
    let mut licences = Vec::new();
    for source in files::list(dir)
        .into_iter()
        .filter(is_licence)
        .flat_map(|entry| files_under(&entry))
    {
        let within = source
            .strip_prefix(dir.join("licenses"))
            .or(source.strip_prefix(dir));
        // A link may lead out of the package.
        let is_inside = source.is_file() && files::real(&source).starts_with(files::real(dir));
        if let Some(within) = within.ok().filter(|_| is_inside) {
            licences.push(Licence {
                name: Path::new(package).join(within),
                source,
            });
        }
    }
    licences
}

/// `LICENSE`, `EULA.txt` or `LICENSE-MIT.md`. A user may keep other files in an unpacked archive.
fn has_plain_licence_name(path: &Path) -> bool {
    let name = files::name(path).to_ascii_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, "txt"));
    ["txt", "md", "rst"].contains(&extension)
        && WORDS.contains(&stem.split('-').next().unwrap_or(stem))
}

fn in_wheel(info: &Path, owners: &mut Owners<'_>) -> Vec<Licence> {
    let (site, package) = (files::parent(info), files::name(&info.with_extension("")));
    let mut licences = in_metadata(&package, info);
    if licences.is_empty() {
        // Some wheels keep theirs among their files.
        for entry in owners.entries(&info.join("RECORD")) {
            let source = site.join(entry);
            let is_below = entry
                .components()
                .all(|part| matches!(part, Component::Normal(_)));
            if is_below && has_plain_licence_name(entry) && source.is_file() && !source.is_symlink()
            {
                licences.push(Licence {
                    name: Path::new(&package).join(entry),
                    source,
                });
            }
        }
    }
    licences
}

fn in_conda(record: &Path) -> Option<Vec<Licence>> {
    let package: serde_json::Value = serde_json::from_str(&files::read_text(record).ok()?).ok()?;
    let unpacked = package["extracted_package_dir"]
        .as_str()
        .or(package["link"]["source"].as_str())?;
    Some(in_metadata(
        &files::name(&record.with_extension("")),
        &Path::new(unpacked).join("info"),
    ))
}

impl<'a> Finder<'a> {
    pub fn new(machine: &'a Machine, tools: &'a Tools) -> Finder<'a> {
        Finder {
            machine,
            owners: Owners::new(tools),
        }
    }

    pub fn for_library(&mut self, library: &Path) -> Vec<Licence> {
        let managed = self.owners.of(library).and_then(|owner| match owner {
            Owner::Wheel(info) => Some(in_wheel(&info, &mut self.owners)),
            Owner::Conda(record) => in_conda(&record),
            Owner::Debian(name) => {
                Some(in_metadata(&name, &Path::new("/usr/share/doc").join(&name)))
                    .filter(|found| !found.is_empty())
            }
        });
        managed
            .or_else(|| self.in_archive(&files::real(library)))
            .unwrap_or_default()
    }

    fn in_archive(&self, library: &Path) -> Option<Vec<Licence>> {
        let folder = files::parent(library);
        let is_top = |root: &&Path| {
            let mut library_folders = ARCHIVE_LIBRARY_FOLDERS
                .iter()
                .flat_map(|pattern| files::matching(root, pattern));
            ARCHIVE_MARKS.iter().any(|mark| root.join(mark).exists())
                && library_folders.any(|own| own == folder)
        };
        // A toolkit's `targets/<cpu>` looks like a top too, so the outermost counts.
        let root = folder.ancestors().take(4).filter(is_top).last()?;
        let is_home = self
            .machine
            .home
            .as_ref()
            .is_some_and(|home| files::same(home, root));
        if is_home || SHARED_PREFIXES.iter().any(|prefix| root.ends_with(prefix)) {
            return None;
        }
        let is_licence =
            |path: &PathBuf| has_plain_licence_name(path) && path.is_file() && !path.is_symlink();
        let licence = |source: PathBuf| Licence {
            name: Path::new(&files::name(root)).join(files::name(&source)),
            source,
        };
        Some(
            files::list(root)
                .into_iter()
                .filter(is_licence)
                .map(licence)
                .collect(),
        )
    }
}
