//! How much memory a machine, or a container on it, can still give.

use super::Root;
use crate::kernels::schedule::board::Claim;
use crate::kernels::schedule::budget::Situation;
use crate::kernels::schedule::memory::available;

fn on(files: &[(&str, &str)]) -> Option<u64> {
    let root = Root::new();
    root.write(
        "proc/meminfo",
        b"MemTotal: 900 kB\nMemAvailable:    800 kB\n",
    );
    files
        .iter()
        .for_each(|(name, contents)| drop(root.write(name, contents.as_bytes())));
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

#[test]
fn the_room_is_what_is_neither_reserved_nor_taken_by_others() {
    let (old, new) = (
        Claim {
            bytes: 3,
            total: 20,
            since: 0,
        },
        Claim {
            bytes: 3,
            total: 20,
            since: 60_000,
        },
    );
    let room = |stated, available, running: &[Claim]| {
        Situation {
            stated,
            available,
            running: running.to_vec(),
            now: 60_001,
        }
        .room()
    };
    assert_eq!(
        room(None, Some(18), &[old, old]),
        14,
        "they have used less than they reserved"
    );
    assert_eq!(
        room(None, Some(4), &[old]),
        4,
        "another program has taken the rest"
    );
    assert_eq!(
        room(None, Some(4), &[old, new]),
        1,
        "one has only just started"
    );
    assert_eq!(
        room(Some(10), Some(4), &[old, new]),
        4,
        "the user knows better"
    );
    assert_eq!(room(None, None, &[]), u64::MAX);
}
