//! Kills a child process together with its descendants, on Windows.

use std::io;
use std::process::{Child, Command, ExitStatus};

use super::job::Job;

/// A child and its descendants.
pub struct Tree {
    pub root: Child,
    job: Option<Job>,
}

impl Tree {
    pub fn spawn(command: &mut Command) -> io::Result<Tree> {
        let root = command.spawn()?;
        let job = Job::for_child(&root);
        if let Some(job) = &job {
            job.end_with_us(true);
        }
        Ok(Tree { job, root })
    }

    /// Like `Child::try_wait`, but also returns the peak memory in bytes.
    pub fn try_wait(&mut self) -> io::Result<Option<(ExitStatus, Option<u64>)>> {
        let status = self.root.try_wait()?;
        Ok(status.map(|status| (status, self.job.as_ref().and_then(Job::peak))))
    }

    pub fn kill(&mut self) {
        if let Some(job) = &self.job {
            job.terminate();
        }
        let _ = self.root.kill();
        let _ = self.root.wait();
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        // A server that the child has started, such as sccache's, must keep running.
        if let Some(job) = &self.job {
            job.end_with_us(false);
        }
    }
}

/// Does nothing, since Windows does not record which thread started a process. Cargo's job object
/// kills such children when the build is interrupted.
pub struct ThreadChildren;

impl ThreadChildren {
    pub fn of_caller() -> ThreadChildren {
        ThreadChildren
    }

    pub fn kill(&self) {}
}
