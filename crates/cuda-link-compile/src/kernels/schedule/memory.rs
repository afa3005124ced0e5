//! How much memory the machine can still give, within the limits of a container.

use std::path::Path;

use cuda_link_core::base::{files, text};

/// The files of one version of control groups.
struct Hierarchy {
    /// As `/proc/self/cgroup` lists it.
    controller: &'static str,
    limits: &'static [&'static str],
    usage: &'static str,
    /// The lines of `memory.stat` that count cached files, which give way.
    cached: [&'static str; 2],
}

const HIERARCHIES: [Hierarchy; 2] = [
    Hierarchy {
        controller: "",
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        cached: ["active_file ", "inactive_file "],
    },
    Hierarchy {
        controller: "memory",
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        cached: ["total_active_file ", "total_inactive_file "],
    },
];

/// The number on the first line that starts with `label`.
fn number_in(file: &Path, label: &str) -> Option<u64> {
    text::numbers(
        files::read_text(file)
            .ok()?
            .lines()
            .find_map(|line| line.strip_prefix(label))?,
    )
    .first()
    .copied()
}

impl Hierarchy {
    fn room_in(&self, group: &Path) -> Option<u64> {
        let limit = self
            .limits
            .iter()
            .filter_map(|name| number_in(&group.join(name), ""))
            .min()?;
        let cached: u64 = self
            .cached
            .iter()
            .filter_map(|label| number_in(&group.join("memory.stat"), label))
            .sum();
        Some(
            limit.saturating_sub(
                number_in(&group.join(self.usage), "")
                    .unwrap_or(0)
                    .saturating_sub(cached),
            ),
        )
    }

    /// Any group around ours may have a limit. In a container only the top one may be visible.
    fn room(&self, root: &Path, memberships: &str) -> Option<u64> {
        let own = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers
                .split(',')
                .any(|name| name == self.controller)
                .then_some(path)
        })?;
        let top = root.join("sys/fs/cgroup").join(self.controller);
        Path::new(own)
            .ancestors()
            .filter_map(|group| self.room_in(&top.join(group)))
            .min()
    }
}

/// In bytes. Nothing where that is not known.
pub(super) fn of_machine() -> Option<u64> {
    #[cfg(windows)]
    if let Some(bytes) = cuda_link_core::base::windows::memory::available() {
        return Some(bytes);
    }
    available(Path::new("/"))
}

/// In bytes, on the Linux system whose files are under `root`. Nothing where that is not known.
pub fn available(root: &Path) -> Option<u64> {
    let of_machine =
        number_in(&root.join("proc/meminfo"), "MemAvailable:").map(|kib| kib.saturating_mul(1024));
    let memberships = files::read_text(&root.join("proc/self/cgroup")).unwrap_or_default();
    HIERARCHIES
        .iter()
        .filter_map(|own| own.room(root, &memberships))
        .chain(of_machine)
        .min()
}
