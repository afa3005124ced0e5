//! Has cargo watch all that the compiles looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use cuda_link_compile::engine::cache::Inputs;
use cuda_link_compile::input_list;
use cuda_link_core::base::files;
use cuda_link_core::context::Context;

use super::folder_watch::FolderWatch;

/// Also writes the list for doctor into `dir`, the output's folder.
pub(super) fn inputs(
    Context {
        machine, journal, ..
    }: &Context,
    inputs: &Inputs,
    dir: &Path,
) {
    let mut folders = FolderWatch::new(machine, journal);
    for dir in &inputs.user_include_dirs {
        folders.add_include_dir(&files::tidy(dir.as_ref()));
    }
    for dir in &inputs.installed_dirs {
        folders.add_installed(dir.as_ref());
    }
    watch_user_paths(&mut folders, &inputs.user_paths);
    for part in &inputs.compiler_parts {
        journal.watch(part);
    }

    let out_dir = files::real(machine.out_dir().unwrap_or(dir));
    let mut digests = Vec::new();
    for (path, digest) in &inputs.files {
        let mut path = PathBuf::from(path);
        if machine.is_generated(&path) {
            // A link in `OUT_DIR` may lead back to the user's files.
            path = files::real(&path);
            if path.starts_with(&out_dir) {
                continue;
            }
            folders.add(files::parent(&path));
        }
        journal.watch(&path);
        digests.push((path, digest.as_str()));
    }
    // Without the list, doctor only loses this check.
    let _ = fs::write(
        dir.join(input_list::FILE_NAME),
        input_list::text(inputs, &digests),
    );
}

/// `paths` are those at which a header was sought, each with whether one is there.
fn watch_user_paths(folders: &mut FolderWatch<'_>, paths: &BTreeMap<String, bool>) {
    let existing = paths.iter().filter(|(_, exists)| **exists);
    let header_names = BTreeSet::from_iter(existing.map(|(path, _)| files::name(path.as_ref())));
    let mut added = BTreeSet::new();
    for (path, &exists) in paths {
        let path = files::tidy(path.as_ref());
        let dir = files::parent(&path);
        let would_hide_header = !exists && header_names.contains(&files::name(&path));
        if added.insert((dir.as_os_str().to_owned(), would_hide_header)) {
            if would_hide_header {
                folders.add_awaiting(dir);
            } else {
                folders.add(dir);
            }
        }
        folders.follow(&path);
    }
}
