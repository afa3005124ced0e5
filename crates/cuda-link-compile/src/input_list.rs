//! The list of what a build's kernels were made from. Doctor compares it with the files' contents,
//! where cargo compares only their times.
//!
//! Each line is a file's digest or one of the words below, and then a path.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{digest, files};

use crate::engine::cache::Inputs;

/// Its name, in each output's folder.
pub const FILE_NAME: &str = "inputs-v2";
/// A path at which a header was sought in vain.
const ABSENT: &str = "absent";
/// A folder on the include path.
const FOLDER: &str = "folder";
/// The first component of a name that was sought in those folders, in lower case.
const NAME: &str = "name";
/// An entry of such a folder that has such a name.
const PRESENT: &str = "present";

/// `digests` are those of the files to list.
pub fn text(inputs: &Inputs, digests: &[(PathBuf, &str)]) -> String {
    let mut list = String::new();
    for dir in &inputs.user_include_dirs {
        list += &format!("{FOLDER} {dir}\n");
        for entry in sought_entries(dir.as_ref(), &inputs.sought_entries) {
            list += &format!("{PRESENT} {}\n", entry.display());
        }
    }
    for name in &inputs.sought_entries {
        list += &format!("{NAME} {name}\n");
    }
    for (path, _) in inputs.user_paths.iter().filter(|(_, exists)| !**exists) {
        list += &format!("{ABSENT} {}\n", files::tidy(path.as_ref()).display());
    }
    for (path, digest) in digests {
        list += &format!("{digest} {}\n", path.display());
    }
    list
}

fn sought_entries(dir: &Path, names: &BTreeSet<String>) -> impl Iterator<Item = PathBuf> {
    files::list(dir)
        .into_iter()
        .filter(|entry| names.contains(&files::name(entry).to_lowercase()))
}

/// A file that has changed, come or gone since the list was written.
pub fn first_change(list: &Path) -> Option<PathBuf> {
    let text = files::read_text(list).ok()?;
    let (mut dirs, mut names, mut present) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for (word, rest) in text.lines().filter_map(|line| line.split_once(' ')) {
        let path = Path::new(rest);
        match word {
            FOLDER => dirs.push(path),
            NAME => _ = names.insert(rest.to_owned()),
            PRESENT => _ = present.insert(path),
            ABSENT if !path.is_file() => {}
            digest if digest::of_file(path).is_ok_and(|now| now == digest) => {}
            _ => return Some(path.to_owned()),
        }
    }
    let mut entries = dirs.iter().flat_map(|dir| sought_entries(dir, &names));
    entries.find(|entry| !present.contains(entry.as_path()))
}
