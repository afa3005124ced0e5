//! How much memory the machine can still give, within the limits of a container.

use std::path::Path;

use cuda_link_core::base::{files, text};

/// The files of one version of control groups.
struct Hierarchy {
    /// As `/proc/self/cgroup` lists it.
    controller: &'static str,
    limits: &'static [&'static str],
    usage: &'static str,
    /// The lines of `memory.stat` that count cached files, which the system frees when memory is
    /// needed.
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
        let group = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers
                .split(',')
                .any(|name| name == self.controller)
                .then_some(path)
        })?;
        let top = root.join("sys/fs/cgroup").join(self.controller);
        Path::new(group)
            .ancestors()
            .filter_map(|group| self.room_in(&top.join(group)))
            .min()
    }
}

/// In bytes. Returns `None` where that is not known.
pub(super) fn of_machine() -> Option<u64> {
    #[cfg(windows)]
    if let Some(bytes) = cuda_link_core::base::windows::memory::available() {
        return Some(bytes);
    }
    available(Path::new("/"))
}

/// In bytes, on the Linux system whose files are under `root`. Returns `None` where that is not
/// known.
fn available(root: &Path) -> Option<u64> {
    let of_machine =
        number_in(&root.join("proc/meminfo"), "MemAvailable:").map(|kib| kib.saturating_mul(1024));
    let memberships = files::read_text(&root.join("proc/self/cgroup")).unwrap_or_default();
    HIERARCHIES
        .iter()
        .filter_map(|hierarchy| hierarchy.room(root, &memberships))
        .chain(of_machine)
        .min()
}

#[cfg(test)]
mod tests {
    use cuda_link_core::testing::Root;

    use super::*;

    fn on(files: &[(&str, &str)]) -> Option<u64> {
        let root = Root::new();
        root.write(
            "proc/meminfo",
            b"MemTotal: 900 kB\nMemAvailable:    800 kB\n",
        );
        for (name, contents) in files {
            root.write(name, contents.as_bytes());
        }
        available(&root.path(""))
    }

    #[test]
    fn without_a_limit_the_machine_s_figure_counts() {
        assert_eq!(available(&Root::new().path("")), None);
        assert_eq!(
            on(&[
                ("proc/self/cgroup", "0::/job\n"),
                ("sys/fs/cgroup/job/memory.max", "max\n")
            ]),
            Some(800 * 1024)
        );
    }

    #[test]
    fn the_tightest_group_counts_and_cached_files_give_way() {
        let files = [
            ("proc/self/cgroup", "0::/pod/job\n"),
            ("sys/fs/cgroup/pod/job/memory.max", "9000\n"),
            ("sys/fs/cgroup/pod/memory.max", "8000\n"),
            ("sys/fs/cgroup/pod/memory.high", "5000\n"),
            ("sys/fs/cgroup/pod/memory.current", "3000\n"),
            (
                "sys/fs/cgroup/pod/memory.stat",
                "anon 2300\ninactive_file 500\nactive_file 200\n",
            ),
        ];
        assert_eq!(on(&files), Some(2700));
    }

    #[test]
    fn a_container_of_the_first_version_sees_only_its_top_group() {
        let files = [
            (
                "proc/self/cgroup",
                "5:cpu:/other\n4:blkio,memory:/docker/f00\n",
            ),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n"),
        ];
        assert_eq!(on(&files), Some(3000));
    }
}
