//! The folders that the target system's loader searches by default.

use std::path::{Path, PathBuf};

use super::provider::is_driver_folder;
use crate::base::{Os, Target, files};
use crate::binary::ld_cache::{self, LdCache};
use crate::context::Machine;

pub struct System {
    pub target: Target,
    /// Whether the target's system files are at hand: the build is native, or has a sysroot.
    pub visible: bool,
    /// The folders that the linker and the loader search without being told.
    folders: Vec<PathBuf>,
    cache: Option<LdCache>,
    /// The folders in `ld.so.conf`. They are read only if there is no cache.
    configured: Vec<PathBuf>,
    root: PathBuf,
}

impl System {
    pub fn new(machine: &Machine, target: &Target) -> System {
        let mut system = System {
            target: target.clone(),
            visible: machine.sysroot.is_some() || machine.host.runs(target),
            folders: default_folders(machine, target),
            cache: None,
            configured: Vec::new(),
            root: machine.system_path("/"),
        };
        if system.visible && matches!(target.os, Os::Linux | Os::Other) {
            system.cache = ld_cache::read(&system.root.join("etc/ld.so.cache"));
            if system.cache.is_none() {
                system.configured = configured_folders(machine);
            }
        }
        system
    }

    pub fn is_default_folder(&self, dir: &Path) -> bool {
        self.folders.iter().any(|folder| folder == dir) || self.folders.contains(&files::real(dir))
    }

    /// Returns the files that the loader tries for `name` when no search path leads to it.
    pub fn candidates(&self, name: &str) -> Vec<PathBuf> {
        let cached = self.cache.iter().filter_map(|cache| cache.get(name));
        let in_root = |path: &String| self.root.join(path.trim_start_matches('/'));
        let mut paths = Vec::from_iter(cached.flatten().map(in_root));
        let dirs = self.configured.iter().chain(&self.folders);
        paths.extend(dirs.map(|dir| dir.join(name)));
        paths
    }

    /// Whether the libraries in `dir` belong to the system or to the GPU driver.
    pub fn owns(&self, dir: &Path) -> bool {
        is_driver_folder(dir) || self.is_default_folder(dir)
    }

    /// Returns those of `dirs` that may go in an rpath: absolute, existing, and not the system's.
    pub fn usable(&self, mut dirs: Vec<PathBuf>) -> Vec<PathBuf> {
        dirs.retain(|dir| dir.has_root() && dir.is_dir() && !self.owns(dir));
        files::unique(dirs)
    }
}

fn default_folders(machine: &Machine, target: &Target) -> Vec<PathBuf> {
    let root = machine.system_path("/");
    match target.os {
        // The brackets make these parts globs, which ignore letter case.
        Os::Windows if machine.sysroot.is_some() => machine.system_matches("[W]indows/[S]ystem32"),
        Os::Windows => Vec::from_iter(machine.windows_dir.iter().map(|dir| dir.join("System32"))),
        Os::Apple => vec![root.join("usr/lib")],
        Os::Linux | Os::Other => [&format!("lib/{}", target.multiarch()), "lib64", "lib"]
            .iter()
            .flat_map(|name| [root.join(name), root.join("usr").join(name)])
            .collect(),
    }
}

fn configured_folders(machine: &Machine) -> Vec<PathBuf> {
    let mut lists = machine.system_matches("etc/ld.so.conf.d/*.conf");
    lists.extend(machine.system_matches("etc/ld.so.conf"));
    let mut folders = Vec::new();
    for list in lists {
        for line in files::read_text(&list).unwrap_or_default().lines() {
            if line.trim().starts_with('/') {
                folders.push(machine.system_path(line.trim()));
            }
        }
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::System;
    use crate::testing::ld_cache::new_format;
    use crate::testing::{LINUX, Root};

    #[test]
    fn the_loader_tries_the_cache_first_and_ld_so_conf_only_without_one() {
        let root = Root::new();
        let before_the_defaults = |name: &str| {
            let machine = root.context(LINUX).machine;
            let all: Vec<_> = System::new(&machine, &machine.target).candidates(name);
            let all: Vec<_> = all.iter().map(|path| root.inside(path.display())).collect();
            let first_default = all
                .iter()
                .position(|path| *path == format!("/lib/x86_64-linux-gnu/{name}"));
            all[..first_default.unwrap()].to_vec()
        };
        root.write(
            "etc/ld.so.conf",
            b"include /etc/ld.so.conf.d/*.conf\n/opt/listed\n",
        );
        root.write("etc/ld.so.conf.d/cuda.conf", b"# CUDA\n/opt/included\n");
        assert_eq!(
            before_the_defaults("libblas.so.3"),
            ["/opt/included/libblas.so.3", "/opt/listed/libblas.so.3"]
        );
        root.write("etc/ld.so.cache", &new_format());
        assert_eq!(
            before_the_defaults("libblas.so.3"),
            ["/opt/first/libblas.so.3", "/opt/second/libblas.so.3"]
        );
        assert_eq!(before_the_defaults("libtuned.so.1"), [""; 0]);
    }
}
