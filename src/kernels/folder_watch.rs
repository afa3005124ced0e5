//! Has cargo watch the folders that decide which file a path leads to.
//!
//! A rename, a new file or a retargeted link changes only the time of the folder that has it. That
//! may be any folder on the path, or on the path of a link's target.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use cuda_link_core::base::{Code, Finding, Os, files};
use cuda_link_core::context::{Journal, Machine};
use cuda_link_core::package::cargo_layout;

pub(super) struct FolderWatch<'a> {
    machine: &'a Machine,
    journal: &'a Journal,
    /// Folders that change all the time, and so are watched only if they hold a source or a header
    /// themselves.
    volatile: Vec<PathBuf>,
    followed: BTreeSet<OsString>,
}

impl<'a> FolderWatch<'a> {
    pub fn new(machine: &'a Machine, journal: &'a Journal) -> FolderWatch<'a> {
        let volatile = vec![
            std::env::temp_dir(),
            "/tmp".into(),
            "/var/tmp".into(),
            "/dev/shm".into(),
        ];
        FolderWatch {
            machine,
            journal,
            volatile,
            followed: BTreeSet::new(),
        }
    }

    /// Only on Linux can cargo watch a folder without all that is below it.
    fn can_watch_entries(&self) -> bool {
        self.machine.host.os == Os::Linux
    }

    /// Watches one of the user's folders, which need not exist yet, and the way to it.
    pub fn add(&mut self, dir: &Path) {
        self.follow(dir);
        if dir.is_dir() && !self.machine.is_generated(dir) {
            self.journal.watch_entries(dir);
        }
    }

    /// [`FolderWatch::add`] for a folder in which a new file would change the build.
    pub fn add_awaiting(&mut self, dir: &Path) {
        self.add(dir);
        let holds_target = self
            .machine
            .out_dir()
            .is_ok_and(|out_dir| out_dir.starts_with(dir));
        if !self.can_watch_entries() && holds_target && !self.machine.is_generated(dir) {
            let warning = Finding::warning(
                Code::KernelSource,
                "the build script runs again at every build",
            )
            .why(format!(
                "kernels or headers are sought in {}, which also holds the target folder",
                dir.display()
            ))
            .fix("move them to a folder of their own");
            self.journal.warn(warning);
            self.journal.rerun_next_build("sources-beside-target");
        }
    }

    /// [`FolderWatch::add`] for a folder on the include path. If it is missing and no watched
    /// folder would show it come, the script has to run at every build.
    pub fn add_include_dir(&mut self, dir: &Path) {
        self.add(dir);
        let is_unseen = |existing: &Path| {
            existing != dir && (!self.can_watch_entries() || self.is_volatile(existing))
        };
        if !self.machine.is_generated(dir)
            && dir
                .ancestors()
                .find(|dir| dir.is_dir())
                .is_some_and(is_unseen)
        {
            let warning = Finding::warning(
                Code::KernelSource,
                "the build script runs again at every build",
            )
            .why(format!(
                "headers are sought in {}, which does not exist",
                dir.display()
            ))
            .fix("create that folder, or take it off the include path");
            self.journal.warn(warning);
            self.journal.rerun_next_build("folder-awaited");
        }
    }

    /// Watches a folder of the toolkit, libtorch or the system. Their own searches watch the way to
    /// it.
    pub fn add_installed(&self, dir: &Path) {
        if let Some(existing) = dir.ancestors().find(|dir| dir.is_dir())
            && self.can_watch_entries()
            && !self.is_volatile(existing)
        {
            self.journal.watch_entries(existing);
        }
    }

    /// Watches the way to `path`, from where that leaves the way to the package.
    pub fn follow(&mut self, path: &Path) {
        for step in path.ancestors() {
            if self.machine.package_dir.starts_with(step) || !self.followed.insert(step.into()) {
                return;
            }
            let parent = files::parent(step);
            // The home folder changes often, and a hidden folder in it, such as `.cargo`, stays
            // where it is.
            let is_fixed =
                self.machine.home.as_deref() == Some(parent) && files::name(step).starts_with('.');
            let is_parent_watched = self.can_watch_entries()
                && parent.is_dir()
                && !is_fixed
                && !self.is_volatile(parent);
            if is_parent_watched {
                self.journal.watch_entries(parent);
            }
            if let Ok(target) = fs::read_link(step) {
                // Cargo also looks at the time of a link that it is told to watch.
                if !is_parent_watched && step.is_dir() && !self.machine.is_generated(step) {
                    self.journal.watch_entries(step);
                }
                self.follow(&files::tidy(&parent.join(target)));
            }
        }
    }

    fn is_volatile(&self, dir: &Path) -> bool {
        self.volatile.iter().any(|volatile| volatile == dir)
            || self.machine.is_generated(dir)
            || dir.join("CACHEDIR.TAG").exists()
            || cargo_layout::profile_dir(dir).is_some()
    }
}
