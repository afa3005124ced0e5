//! The target system's own library folders.

use std::path::{Path, PathBuf};

use super::provider::is_driver_folder;
use crate::base::{Os, Target, files};
use crate::binary::ld_cache::{self, LdCache};
use crate::context::Machine;

pub struct System {
    pub target: Target,
    /// Whether the target's own files can be seen from here.
    pub visible: bool,
    /// The folders that the linker and the loader search without being told.
    folders: Vec<PathBuf>,
    cache: Option<LdCache>,
    /// The folders in `ld.so.conf`, which stand in for a cache that has not been made.
    configured: Vec<PathBuf>,
    root: PathBuf,
}

impl System {
    pub fn new(machine: &Machine, target: &Target) -> System {
        let root = machine.system_path("/");
        let visible = machine.sysroot.is_some() || machine.host.runs(target);
        let folders = match target.os {
            Os::Windows if machine.sysroot.is_some() => {
                machine.system_matches("[W]indows/[S]ystem32")
            }
            Os::Windows => machine
                .windows_dir
                .iter()
                .map(|dir| dir.join("System32"))
                .collect(),
            Os::Apple => vec![root.join("usr/lib")],
            Os::Linux | Os::Other => {
                let names = [
                    format!("lib/{}", target.multiarch()),
                    "lib64".to_owned(),
                    "lib".to_owned(),
                ];
                names
                    .iter()
                    .flat_map(|name| [root.join(name), root.join("usr").join(name)])
                    .collect()
            }
        };
        let uses_cache = visible && matches!(target.os, Os::Linux | Os::Other);
        let cache = uses_cache
            .then(|| ld_cache::read(&root.join("etc/ld.so.cache")))
            .flatten();
        let configured = if uses_cache && cache.is_none() {
            configured_folders(machine)
        } else {
            Vec::new()
        };
        System {
            target: target.clone(),
            visible,
            folders,
            cache,
            configured,
            root,
        }
    }

    pub fn is_default_folder(&self, dir: &Path) -> bool {
        self.folders.iter().any(|folder| folder == dir) || self.folders.contains(&files::real(dir))
    }

    /// The files that the loader tries for `name` when nothing else leads to it.
    pub fn candidates(&self, name: &str) -> Vec<PathBuf> {
        let cached = self
            .cache
            .iter()
            .filter_map(|cache| cache.get(name))
            .flatten();
        let cached = cached.map(|path| self.root.join(path.trim_start_matches('/')));
        cached
            .chain(
                self.configured
                    .iter()
                    .chain(&self.folders)
                    .map(|dir| dir.join(name)),
            )
            .collect()
    }

    /// Whether what is in this folder is the machine's own business.
    pub fn owns(&self, dir: &Path) -> bool {
        is_driver_folder(dir) || self.is_default_folder(dir)
    }

    /// Those of `dirs` that may go in an rpath.
    pub fn usable(&self, mut dirs: Vec<PathBuf>) -> Vec<PathBuf> {
        dirs.retain(|dir| dir.has_root() && dir.is_dir() && !self.owns(dir));
        files::unique(dirs)
    }
}

fn configured_folders(machine: &Machine) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for list in ["etc/ld.so.conf.d/*.conf", "etc/ld.so.conf"]
        .iter()
        .flat_map(|name| machine.system_matches(name))
    {
        let text = files::read_text(&list).unwrap_or_default();
        let lines = text
            .lines()
            .map(str::trim)
            .filter(|line| line.starts_with('/'));
        folders.extend(lines.map(|line| machine.system_path(line)));
    }
    folders
}
