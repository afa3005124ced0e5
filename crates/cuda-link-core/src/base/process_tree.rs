//! Ends a process together with all that it started.
//!
//! A process group would be simpler, but the terminal's Ctrl-C and Ctrl-Z would then no longer reach the tool.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::SystemTime;
use std::{fs, io, thread};

use super::watchdog::{MARK, mark_prefix};

/// A child, and all that it starts.
pub(super) struct Tree {
    pub root: Child,
    mark: String,
}

impl Tree {
    pub fn spawn(command: &mut Command) -> io::Result<Tree> {
        let mark = format!(
            "{}{:?}-{:?}",
            mark_prefix(),
            thread::current().id(),
            SystemTime::now()
        );
        Ok(Tree {
            root: command.env(MARK, &mark).spawn()?,
            mark,
        })
    }

    /// Like `Child::try_wait`, with the peak of memory. It must not be called again once it has answered.
    #[allow(unsafe_code)]
    pub fn try_wait(&mut self) -> io::Result<Option<(ExitStatus, Option<u64>)>> {
        let (mut status, mut usage) = (0, std::mem::MaybeUninit::<libc::rusage>::zeroed());
        // SAFETY: both pointers outlive the call, and zeroes are a valid `rusage`.
        let (id, usage) = unsafe {
            (
                libc::wait4(
                    self.root.id() as _,
                    &mut status,
                    libc::WNOHANG,
                    usage.as_mut_ptr(),
                ),
                usage.assume_init(),
            )
        };
        let unit = if cfg!(target_vendor = "apple") {
            1
        } else {
            1024
        };
        match id {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(None),
            _ => Ok(Some((
                ExitStatus::from_raw(status),
                Some(usage.ru_maxrss as u64 * unit),
            ))),
        }
    }

    pub fn end(&mut self) {
        // Once a child has been waited for, its id may be another process's.
        let is_running = matches!(self.root.try_wait(), Ok(None));
        kill(
            Vec::from_iter(is_running.then(|| self.root.id())),
            Some(&self.mark),
        );
        if is_running {
            let _ = self.root.kill().and_then(|()| self.root.wait());
        }
    }
}

/// The children that one thread has started. No system but Linux tells threads apart.
pub(super) struct ThreadChildren(Option<PathBuf>);

impl ThreadChildren {
    pub fn of_caller() -> ThreadChildren {
        ThreadChildren(fs::canonicalize("/proc/thread-self/children").ok())
    }

    pub fn end(&self) {
        let list = self
            .0
            .as_ref()
            .and_then(|list| fs::read_to_string(list).ok());
        kill(ids(&list.unwrap_or_default()), None);
    }
}

/// Ends the `roots`, their descendants, and on Linux the processes that have `mark`.
fn kill(roots: Vec<u32>, mark: Option<&str>) {
    // Each process is frozen before its children are listed, so that none is born or orphaned unseen.
    let (mut tree, mut generation) = (Vec::new(), roots);
    loop {
        generation.iter().for_each(|&id| signal(id, libc::SIGSTOP));
        tree.append(&mut generation);
        generation = offspring(&tree, mark)
            .into_iter()
            .filter(|child| !tree.contains(child))
            .collect();
        if generation.is_empty() {
            return tree.iter().for_each(|&id| signal(id, libc::SIGKILL));
        }
    }
}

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
        String::from_utf8_lossy(&fs::read(format!("/proc/{id}/{file}")).unwrap_or_default())
            .into_owned()
    };
    // The line is `id (name) state parent group session …`, and the name may hold anything.
    let stat = |id, field| {
        read(id, "stat")
            .rsplit_once(')')?
            .1
            .split_whitespace()
            .nth(field)?
            .parse::<u32>()
            .ok()
    };
    let is_child = |id| stat(id, 1).is_some_and(|parent| parents.contains(&parent));
    let has_mark =
        |id| mark.is_some_and(|mark| read(id, "environ").contains(&format!("{MARK}={mark}\0")));
    // A daemon, such as sccache's server, has a session of its own and serves other builds too.
    let is_orphan = |id| has_mark(id) && stat(id, 3) == stat(std::process::id(), 3);
    let all = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    all.filter(|&id| is_child(id) || is_orphan(id)).collect()
}

#[cfg(not(target_os = "linux"))]
fn offspring(parents: &[u32], _mark: Option<&str>) -> Vec<u32> {
    let parents: Vec<_> = parents.iter().map(u32::to_string).collect();
    let listed = std::process::Command::new("pgrep")
        .args(["-P", &parents.join(",")])
        .output();
    ids(&String::from_utf8_lossy(
        &listed.map(|output| output.stdout).unwrap_or_default(),
    ))
}

fn ids(list: &str) -> Vec<u32> {
    list.split_whitespace()
        .filter_map(|id| id.parse().ok())
        .collect()
}
