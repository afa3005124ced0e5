//! Ends a process together with all that it started.

use std::io;
use std::process::{Child, Command, ExitStatus};

use super::job::Job;

/// A child, and all that it starts.
pub struct Tree {
    pub root: Child,
    job: Option<Job>,
}

impl Tree {
    pub fn spawn(command: &mut Command) -> io::Result<Tree> {
        let root = command.spawn()?;
        let job = Job::around(&root);
        job.iter().for_each(|job| job.end_with_us(true));
        Ok(Tree { job, root })
    }

    /// Like `Child::try_wait`, with the peak of memory.
    pub fn try_wait(&mut self) -> io::Result<Option<(ExitStatus, Option<u64>)>> {
        Ok(self
            .root
            .try_wait()?
            .map(|status| (status, self.job.as_ref().and_then(Job::peak))))
    }

    pub fn end(&mut self) {
        self.job.iter().for_each(Job::end);
        let _ = self.root.kill();
        let _ = self.root.wait();
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        // A server that the tool has started, such as sccache's, is meant to stay.
        self.job.iter().for_each(|job| job.end_with_us(false));
    }
}

/// Windows does not tell which thread started a process. Cargo's own job ends these when the build is interrupted.
pub struct ThreadChildren;

impl ThreadChildren {
    pub fn of_caller() -> ThreadChildren {
        ThreadChildren
    }

    pub fn end(&self) {}
}
