//! The files and folders of a package, as cargo counts them when a build script prints no `rerun-if` line.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::cargo_layout::is_profile_dir;
use super::manifest::Manifest;
use crate::base::{files, process};
use crate::context::Context;

#[derive(Default)]
pub(crate) struct Contents {
    pub files: Vec<PathBuf>,
    pub folders: BTreeSet<PathBuf>,
}

/// Build output, our cache and environments may lie inside a package, but are no part of it.
pub(crate) fn is_foreign_folder(dir: &Path) -> bool {
    let marks = ["CACHEDIR.TAG", "cuda-link-v1/CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"];
    marks.iter().any(|mark| dir.join(mark).exists()) || is_profile_dir(dir)
}

pub(crate) fn list(context: &Context, manifest: &Manifest) -> Contents {
    let package = &context.machine.package_dir;
    let in_repository = package.ancestors().any(|dir| dir.join(".git").exists());
    let from_git = if in_repository && !manifest.has_include_list { ask_git(context) } else { None };
    // Cargo asks git only about a package that git tracks. Otherwise it skips hidden files.
    let is_untracked = from_git.as_ref().is_some_and(|listed| !listed.has_manifest);
    let counts_hidden = manifest.has_include_list || (in_repository && !is_untracked);
    let mut pending = match from_git {
        Some(listed) if listed.has_manifest => listed.paths,
        _ => files::list(package),
    };

    let out_dir = context.machine.out_dir().unwrap_or(Path::new(""));
    let is_outside = |dir: &Path| {
        dir.ends_with(".git") || dir.join("Cargo.toml").exists() || is_foreign_folder(dir) || out_dir.starts_with(dir)
    };
    let mut contents = Contents { files: Vec::new(), folders: BTreeSet::from([package.clone()]) };
    let mut entered = HashSet::from([files::real(package)]);
    while let Some(path) = pending.pop() {
        let above = Vec::from_iter(path.ancestors().skip(1).take_while(|dir| !contents.folders.contains(*dir)));
        if (!counts_hidden && files::name(&path).starts_with('.')) || above.iter().any(|dir| is_outside(dir)) {
            continue;
        }
        contents.folders.extend(above.into_iter().filter(|dir| dir.is_dir()).map(PathBuf::from));
        if path.is_file() {
            contents.files.push(path);
        } else if path.is_dir() && !is_outside(&path) && entered.insert(files::real(&path)) {
            pending.extend(files::list(&path));
            contents.folders.insert(path);
        }
    }
    contents
}

struct GitFiles {
    /// All that git does not ignore. A submodule is one folder.
    paths: Vec<PathBuf>,
    /// Cargo.toml is tracked.
    has_manifest: bool,
}

fn ask_git(context: &Context) -> Option<GitFiles> {
    let package = &context.machine.package_dir;
    let mut git = context.tools.command("git");
    git.args(["ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard"]).current_dir(package);
    let output = process::run_ok(&mut git, context.tools.probe_timeout()).ok()?.stdout;
    // Each entry is a letter, a space and a path. The letter of an untracked file is `?`.
    let entries = Vec::from_iter(output.split('\0').filter_map(|entry| entry.split_once(' ')));
    Some(GitFiles {
        paths: entries.iter().map(|(_, path)| files::tidy(&package.join(path))).collect(),
        has_manifest: entries.iter().any(|&(state, path)| path == "Cargo.toml" && state != "?"),
    })
}
