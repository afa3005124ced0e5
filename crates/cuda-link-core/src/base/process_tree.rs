//! Kills a child process together with its descendants, on Unix.
//!
//! A process group would be simpler, but the terminal's Ctrl-C and Ctrl-Z would then no longer
//! reach the child.

use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::SystemTime;
use std::{fs, io, thread};

use super::watchdog::{MARK, mark_prefix};

/// The unit of `ru_maxrss`, in bytes.
const RSS_UNIT: u64 = if cfg!(target_vendor = "apple") {
    1
} else {
    1024
};

/// A child and its descendants.
pub(super) struct Tree {
    pub root: Child,
    /// The value of [`MARK`] in the child's environment, which identifies orphaned descendants.
    mark: String,
}

impl Tree {
    pub fn spawn(command: &mut Command) -> io::Result<Tree> {
        let thread = thread::current().id();
        let mark = format!("{}{thread:?}-{:?}", mark_prefix(), SystemTime::now());
        let root = command.env(MARK, &mark).spawn()?;
        Ok(Tree { root, mark })
    }

    /// Like `Child::try_wait`, but also returns the peak memory in bytes. Must not be called again
    /// after it has returned `Some`.
    #[allow(unsafe_code)]
    pub fn try_wait(&mut self) -> io::Result<Option<(ExitStatus, Option<u64>)>> {
        let id = self.root.id() as libc::pid_t;
        let mut status = 0;
        // SAFETY: zeroes are a valid `rusage`.
        let mut usage: libc::rusage = unsafe { MaybeUninit::zeroed().assume_init() };
        // SAFETY: both pointers outlive the call.
        match unsafe { libc::wait4(id, &mut status, libc::WNOHANG, &mut usage) } {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(None),
            _ => {
                let peak = usage.ru_maxrss as u64 * RSS_UNIT;
                Ok(Some((ExitStatus::from_raw(status), Some(peak))))
            }
        }
    }

    pub fn kill(&mut self) {
        if let Ok(None) = self.root.try_wait() {
            kill_all(vec![self.root.id()], Some(&self.mark));
            let _ = self.root.kill().and_then(|()| self.root.wait());
        } else {
            // The child has been reaped, so its id may now belong to another process.
            kill_all(Vec::new(), Some(&self.mark));
        }
    }
}

/// The file in `/proc` that lists the children of one thread. Only Linux has one.
pub(super) struct ThreadChildren(Option<PathBuf>);

impl ThreadChildren {
    pub fn of_caller() -> ThreadChildren {
        ThreadChildren(fs::canonicalize("/proc/thread-self/children").ok())
    }

    pub fn kill(&self) {
        if let Some(path) = &self.0 {
            let list = fs::read_to_string(path).unwrap_or_default();
            kill_all(parse_ids(&list), None);
        }
    }
}

/// Kills the `roots`, their descendants, and on Linux the processes that have `mark`.
fn kill_all(roots: Vec<u32>, mark: Option<&str>) {
    let mut stopped = Vec::new();
    let mut generation = roots;
    loop {
        // Stop each process before listing its children, so that it cannot start more.
        for id in generation {
            signal(id, libc::SIGSTOP);
            stopped.push(id);
        }
        generation = children(&stopped, mark);
        generation.retain(|child| !stopped.contains(child));
        if generation.is_empty() {
            break;
        }
    }
    for id in stopped {
        signal(id, libc::SIGKILL);
    }
}

#[allow(unsafe_code)]
fn signal(id: u32, signal: libc::c_int) {
    if let Ok(id @ 1..) = libc::pid_t::try_from(id) {
        // SAFETY: the call takes no pointer, and a positive id names one process.
        unsafe { libc::kill(id, signal) };
    }
}

/// Lists the children of `parents`, and the processes of our session that have `mark`. Reads
/// `/proc`, since a small container has no `ps`.
#[cfg(target_os = "linux")]
fn children(parents: &[u32], mark: Option<&str>) -> Vec<u32> {
    const PARENT: usize = 1;
    const SESSION: usize = 3;
    let read = |id: u32, file| {
        let bytes = fs::read(format!("/proc/{id}/{file}")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    // The line is `id (name) state parent group session ...`, and the name may hold anything.
    let stat = |id, field| {
        let line = read(id, "stat");
        let (_, fields) = line.rsplit_once(')')?;
        fields.split_whitespace().nth(field)?.parse::<u32>().ok()
    };
    let is_child = |id| stat(id, PARENT).is_some_and(|parent| parents.contains(&parent));
    let has_mark =
        |id| mark.is_some_and(|mark| read(id, "environ").contains(&format!("{MARK}={mark}\0")));
    // A daemon, such as sccache's server, has its own session. It serves other builds, so it stays.
    let is_orphan = |id| has_mark(id) && stat(id, SESSION) == stat(std::process::id(), SESSION);
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(|&id| is_child(id) || is_orphan(id)).collect()
}

/// Lists the children of `parents`.
#[cfg(not(target_os = "linux"))]
fn children(parents: &[u32], _mark: Option<&str>) -> Vec<u32> {
    let parents = Vec::from_iter(parents.iter().map(u32::to_string)).join(",");
    match Command::new("pgrep").args(["-P", &parents]).output() {
        Ok(output) => parse_ids(&String::from_utf8_lossy(&output.stdout)),
        Err(_) => Vec::new(),
    }
}

fn parse_ids(list: &str) -> Vec<u32> {
    let words = list.split_whitespace();
    words.filter_map(|id| id.parse().ok()).collect()
}
