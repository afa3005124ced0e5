//! Ends a process together with all that it started.
//!
//! A process group would be simpler, but the terminal's Ctrl-C and Ctrl-Z would then no longer reach the tool.

use std::fs;
use std::path::{Path, PathBuf};

/// A variable with a value of its own for each tool. Its descendants inherit it, even those that outlive their parent.
pub(crate) const MARK: &str = "__CUDA_LINK_TOOL";

/// Ends the `roots`, their descendants, and on Linux the processes that have `mark`.
#[cfg(unix)]
pub(crate) fn kill(roots: Vec<u32>, mark: Option<&str>) {
    // Each process is frozen before its children are listed, so that none is born or orphaned unseen.
    let (mut tree, mut generation) = (Vec::new(), roots);
    loop {
        generation.iter().for_each(|&id| signal(id, libc::SIGSTOP));
        tree.append(&mut generation);
        generation = offspring(&tree, mark).into_iter().filter(|child| !tree.contains(child)).collect();
        if generation.is_empty() {
            return tree.iter().for_each(|&id| signal(id, libc::SIGKILL));
        }
    }
}

#[cfg(not(unix))]
pub(crate) fn kill(roots: Vec<u32>, _mark: Option<&str>) {
    for root in roots {
        let _ = std::process::Command::new("taskkill").args(["/F", "/T", "/PID", &root.to_string()]).output();
    }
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
fn offspring(parents: &[u32], mark: Option<&str>) -> Vec<u32> {
    let read = |id: u32, file| {
        String::from_utf8_lossy(&fs::read(format!("/proc/{id}/{file}")).unwrap_or_default()).into_owned()
    };
    // The line is `id (name) state parent group session …`, and the name may hold anything.
    let stat = |id, field| read(id, "stat").rsplit_once(')')?.1.split_whitespace().nth(field)?.parse::<u32>().ok();
    let is_child = |id| stat(id, 1).is_some_and(|parent| parents.contains(&parent));
    let has_mark = |id| mark.is_some_and(|mark| read(id, "environ").contains(&format!("{MARK}={mark}\0")));
    // A daemon, such as sccache's server, has a session of its own and serves other builds too.
    let is_orphan = |id| has_mark(id) && stat(id, 3) == stat(std::process::id(), 3);
    let all =
        fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    all.filter(|&id| is_child(id) || is_orphan(id)).collect()
}

#[cfg(all(unix, not(target_os = "linux")))]
fn offspring(parents: &[u32], _mark: Option<&str>) -> Vec<u32> {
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
    kill(ids(&fs::read_to_string(list).unwrap_or_default()), None);
}
