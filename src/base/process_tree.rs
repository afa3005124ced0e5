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
        generation = children_of(&tree).into_iter().filter(|child| !tree.contains(child)).collect();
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

/// From `/proc`, since a small container has no `ps`.
#[cfg(target_os = "linux")]
fn children_of(parents: &[u32]) -> Vec<u32> {
    let is_child = |id: &u32| {
        // The line is `id (name) state parent …`, and the name may hold anything.
        let stat = String::from_utf8_lossy(&fs::read(format!("/proc/{id}/stat")).unwrap_or_default()).into_owned();
        let parent = stat.rsplit_once(')').and_then(|(_, rest)| rest.split_whitespace().nth(1)?.parse().ok());
        parent.is_some_and(|parent| parents.contains(&parent))
    };
    let entries = super::files::list("/proc".as_ref());
    entries.iter().filter_map(|dir| super::files::name(dir).parse().ok()).filter(is_child).collect()
}

#[cfg(all(unix, not(target_os = "linux")))]
fn children_of(parents: &[u32]) -> Vec<u32> {
    let parents: Vec<_> = parents.iter().map(u32::to_string).collect();
    let listed = std::process::Command::new("pgrep").args(["-P", &parents.join(",")]).output();
    ids(&String::from_utf8_lossy(&listed.map(|output| output.stdout).unwrap_or_default()))
}

fn ids(list: &str) -> Vec<u32> {
    list.split_whitespace().filter_map(|id| id.parse().ok()).collect()
}

/// Where Linux lists the children that the calling thread has started. No other system tells threads apart.
pub(crate) fn children_list() -> Option<PathBuf> {
    fs::canonicalize("/proc/thread-self/children").ok()
}

pub(crate) fn kill_listed(list: &Path) {
    ids(&fs::read_to_string(list).unwrap_or_default()).into_iter().for_each(kill);
}
