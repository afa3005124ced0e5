//! Has cargo watch all that the compiles looked at, and lists it for doctor, which can compare contents.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{digest, files};
use cuda_link_core::context::{Journal, Machine};

use super::scope::Scope;
use super::view::View;
use crate::kernels::folder_watch::FolderWatch;

/// The list for doctor, in each output's folder. Each line is a file's digest or one of the words below, then a path.
pub const LIST: &str = "inputs-v2";
/// A place where a header was sought in vain.
const ABSENT: &str = "absent";
/// A folder on the include path.
const FOLDER: &str = "folder";
/// The first part of a name that was sought there, in lower case.
const NAME: &str = "name";
/// An entry of such a folder that has such a name.
const PRESENT: &str = "present";

#[derive(Default)]
pub(super) struct Watchlist {
    /// The files that were read, with their digests.
    files: BTreeMap<String, String>,
    /// The user's paths that were looked at, and whether each was absent.
    sought: BTreeMap<String, bool>,
    /// The folders of the toolkit's, libtorch's and the system's paths that were looked at.
    installed_folders: BTreeSet<String>,
    names: BTreeSet<String>,
}

impl Watchlist {
    /// Views are to be absorbed in the order that they were taken in.
    pub fn absorb(&mut self, view: &View) {
        for (path, seen) in view.seen() {
            let text = path.to_string_lossy().into_owned();
            if let Some(digest) = &seen.digest {
                self.files.insert(text.clone(), digest.clone());
            }
            if seen.is_installed {
                self.installed_folders
                    .insert(files::parent(path).to_string_lossy().into_owned());
            } else {
                self.sought.insert(text, seen.is_absent());
            }
        }
        self.names.extend(view.first_parts().cloned());
    }

    /// Tells cargo, and writes the list for doctor into `dir`.
    pub fn close(self, scope: &Scope, machine: &Machine, journal: &Journal, dir: &Path) {
        let (mut folders, mut list) = (FolderWatch::new(machine, journal), String::new());
        for folder in scope
            .search
            .iter()
            .map(|folder| machine.package_dir.join(folder))
        {
            if scope.is_installed(&folder) {
                folders.add_installed(&folder);
                continue;
            }
            folders.add_named(&files::tidy(&folder));
            list += &format!("{FOLDER} {}\n", folder.display());
            list.extend(
                sought_entries(&folder, &self.names)
                    .map(|entry| format!("{PRESENT} {}\n", entry.display())),
            );
        }
        list.extend(self.names.iter().map(|name| format!("{NAME} {name}\n")));
        self.installed_folders
            .iter()
            .for_each(|folder| folders.add_installed(folder.as_ref()));

        let present = self.sought.iter().filter(|(_, is_absent)| !**is_absent);
        let present_names =
            BTreeSet::from_iter(present.map(|(path, _)| files::name(path.as_ref())));
        let mut added = BTreeSet::new();
        for (path, &is_absent) in &self.sought {
            let path = files::tidy(path.as_ref());
            let would_hide_header = is_absent && present_names.contains(&files::name(&path));
            if added.insert((
                files::parent(&path).as_os_str().to_owned(),
                would_hide_header,
            )) {
                if would_hide_header {
                    folders.add_awaiting(files::parent(&path));
                } else {
                    folders.add(files::parent(&path));
                }
            }
            folders.follow(&path);
            if is_absent {
                list += &format!("{ABSENT} {}\n", path.display());
            }
        }

        let out_dir = files::real(machine.out_dir().unwrap_or(dir));
        for (path, digest) in &self.files {
            let mut path = PathBuf::from(path);
            if machine.is_generated(&path) {
                // A link in `OUT_DIR` may lead back to the user's files.
                path = files::real(&path);
                if path.starts_with(&out_dir) {
                    continue;
                }
                folders.add(files::parent(&path));
            }
            list += &format!("{digest} {}\n", path.display());
            journal.watch(path);
        }
        // Without the list doctor only loses this check.
        let _ = fs::write(dir.join(LIST), list);
    }
}

fn sought_entries(folder: &Path, names: &BTreeSet<String>) -> impl Iterator<Item = PathBuf> {
    files::list(folder)
        .into_iter()
        .filter(|entry| names.contains(&files::name(entry).to_lowercase()))
}

/// A file that has changed, come or gone since the list was written.
pub fn first_change(list: &Path) -> Option<PathBuf> {
    let text = files::read_text(list).ok()?;
    let (mut folders, mut names, mut present) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for (word, rest) in text.lines().filter_map(|line| line.split_once(' ')) {
        let path = Path::new(rest);
        match word {
            FOLDER => folders.push(path),
            NAME => _ = names.insert(rest.to_owned()),
            PRESENT => _ = present.insert(path),
            ABSENT if path.is_file() => return Some(path.to_owned()),
            ABSENT => {}
            digest if digest::of_file(path).is_ok_and(|now| now == digest) => {}
            _ => return Some(path.to_owned()),
        }
    }
    folders
        .iter()
        .flat_map(|folder| sought_entries(folder, &names))
        .find(|entry| !present.contains(&**entry))
}
