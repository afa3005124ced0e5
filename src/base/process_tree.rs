//! Ends a process together with all that it started.
//!
//! A process group would be simpler, but the terminal's Ctrl-C and Ctrl-Z would then no longer reach the tool.

use std::fs;
use std::path::{Path, PathBuf};

#[cfg(unix)]
pub(crate) fn kill(root: u32) {
    // Each process is frozen before its children are listed, so that none is born or orphaned unseen.
    let (mut tree, mut generation) = (Vec::new(), vec![root]);
    while !generation.is_empty() {
        generation.iter().for_each(|&id| signal(id, libc::SIGSTOP));
        tree.append(&mut generation);
        let children = processes().into_iter().filter(|own| tree.contains(&own.parent) && !tree.contains(&own.id));
        generation = children.map(|child| child.id).collect();
    }
    tree.iter().for_each(|&id| signal(id, libc::SIGKILL));
}

#[cfg(not(unix))]
pub(crate) fn kill(root: u32) {
    let _ = std::process::Command::new("taskkill").args(["/F", "/T", "/PID", &root.to_string()]).output();
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn signal(id: u32, signal: libc::c_int) {
    if let Ok(id @ 1..) = libc::pid_t::try_from(id) {
        // SAFETY: the call takes no pointer, and a positive id names one process.
        unsafe { libc::kill(id, signal) };
    }
}

#[cfg(unix)]
struct Process {
    id: u32,
    parent: u32,
}

/// From `/proc`, since a small container has no `ps`.
#[cfg(target_os = "linux")]
fn processes() -> Vec<Process> {
    let read = |dir: PathBuf| {
        let id = dir.file_name()?.to_str()?.parse().ok()?;
        // The line is `id (name) state parent …`, and the name may hold anything.
        let stat = fs::read(dir.join("stat")).ok()?;
        let parent = String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)?.parse().ok()?;
        Some(Process { id, parent })
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| read(entry.path())).collect()
}

#[cfg(all(unix, not(target_os = "linux")))]
fn processes() -> Vec<Process> {
    let listed = std::process::Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid="]).output();
    let read = |line: &str| {
        let (id, parent) = line.trim().split_once(' ')?;
        Some(Process { id: id.parse().ok()?, parent: parent.trim().parse().ok()? })
    };
    String::from_utf8_lossy(&listed.map(|output| output.stdout).unwrap_or_default()).lines().filter_map(read).collect()
}

/// Where Linux lists the children that the calling thread has started. No other system tells threads apart.
pub(crate) fn children_list() -> Option<PathBuf> {
    fs::canonicalize("/proc/thread-self/children").ok()
}

pub(crate) fn kill_listed(list: &Path) {
    fs::read_to_string(list).unwrap_or_default().split_whitespace().filter_map(|id| id.parse().ok()).for_each(kill);
}
