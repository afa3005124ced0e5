//! Runs child processes that may hang, crash or print without end.

use std::io::{self, Read};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::encoding::Encoding;
#[cfg(unix)]
use super::process_tree::{ThreadChildren, Tree};
#[cfg(windows)]
use super::windows::process_tree::{ThreadChildren, Tree};

/// The most that a child may print.
const MAX_OUTPUT: usize = 32 << 20;
/// How often a silent child is checked for having ended.
const POLL: Duration = Duration::from_millis(50);
/// How long the pipes of a child that has ended may stay open and silent. A daemon that it started, such as
/// sccache's server, holds them for ever; but on a busy machine our own readers can also lag far behind.
const DRAIN: Duration = Duration::from_secs(2);

/// A child that has ended, with what it printed as text or as bytes.
pub struct Finished<T = String> {
    pub status: ExitStatus,
    pub stdout: T,
    pub stderr: T,
    /// The most bytes of memory that it, or any one of its descendants, held.
    pub peak: Option<u64>,
}

impl Finished {
    /// Everything that the child printed.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    pub fn require_success(self) -> io::Result<Finished> {
        if self.status.success() {
            return Ok(self);
        }
        let said: String = self.text().trim().chars().take(400).collect();
        Err(io::Error::other(format!(
            "it failed ({}): {said}",
            self.status
        )))
    }
}

impl Finished<Vec<u8>> {
    pub fn decode(&self, encoding: Encoding) -> Finished {
        Finished {
            status: self.status,
            stdout: encoding.decode(&self.stdout),
            stderr: encoding.decode(&self.stderr),
            peak: self.peak,
        }
    }
}

enum Chunk {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
}

/// Runs `command` with no input. Past `timeout` or the output limit it is ended, with all that it started.
pub fn run(command: &mut Command, timeout: Duration) -> io::Result<Finished> {
    Ok(run_raw(command, timeout)?.decode(Encoding::Utf8))
}

/// Like [`run`], and leaves the output as bytes.
pub fn run_raw(command: &mut Command, timeout: Duration) -> io::Result<Finished<Vec<u8>>> {
    let mut tree = Tree::spawn(
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped()),
    )?;
    wait_for(&mut tree, timeout).inspect_err(|_| tree.end())
}

/// Like [`run`], where only success is of use.
pub fn run_ok(command: &mut Command, timeout: Duration) -> io::Result<Finished> {
    run(command, timeout)?.require_success()
}

/// Lets a tool clean up after Ctrl-C. We are gone by then, so its last words would else end it with `SIGPIPE`.
#[allow(unsafe_code)]
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn let_outlive_pipes(command: &mut Command) {
    #[cfg(unix)]
    // SAFETY: `signal` may be called between `fork` and `exec`, and nothing is allocated.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            Ok(())
        })
    };
}

fn wait_for(tree: &mut Tree, timeout: Duration) -> io::Result<Finished<Vec<u8>>> {
    let (sender, chunks) = mpsc::channel();
    if let (Some(stdout), Some(stderr)) = (tree.root.stdout.take(), tree.root.stderr.take()) {
        forward(Box::new(stdout), Chunk::Stdout, sender.clone())?;
        forward(Box::new(stderr), Chunk::Stderr, sender)?;
    }
    let started = Instant::now();
    let (mut stdout, mut stderr, mut ended) = (Vec::new(), Vec::new(), None);
    let (status, peak) = loop {
        match chunks.recv_timeout(if ended.is_some() { DRAIN } else { POLL }) {
            Ok(Chunk::Stdout(bytes)) => stdout.extend_from_slice(&bytes),
            Ok(Chunk::Stderr(bytes)) => stderr.extend_from_slice(&bytes),
            Err(RecvTimeoutError::Timeout) => match ended {
                Some(end) => break end,
                None => ended = tree.try_wait()?,
            },
            Err(RecvTimeoutError::Disconnected) => {
                match ended.map_or_else(|| tree.try_wait(), |end| Ok(Some(end)))? {
                    Some(end) => break end,
                    None => thread::sleep(Duration::from_micros(200).max(started.elapsed() / 1000)),
                }
            }
        }
        if stdout.len() + stderr.len() > MAX_OUTPUT {
            return Err(io::Error::other(format!(
                "it printed more than {} MiB and was stopped",
                MAX_OUTPUT >> 20
            )));
        }
        if started.elapsed() > timeout {
            return Err(timed_out(timeout));
        }
    };
    Ok(Finished {
        status,
        stdout,
        stderr,
        peak,
    })
}

fn timed_out(timeout: Duration) -> io::Error {
    io::Error::new(
        io::ErrorKind::TimedOut,
        format!("it did not finish in {} s", timeout.as_secs()),
    )
}

/// Sends on what comes through a pipe. The sender is dropped at its end.
fn forward(
    pipe: Box<dyn Read + Send>,
    chunk: fn(Vec<u8>) -> Chunk,
    sender: Sender<Chunk>,
) -> io::Result<()> {
    let copy = move || {
        let (mut pipe, mut buffer) = (pipe.take(MAX_OUTPUT as u64 + 1), vec![0; 64 << 10]);
        while let Ok(count @ 1..) = pipe.read(&mut buffer) {
            let _ = sender.send(chunk(buffer[..count].to_vec()));
        }
    };
    thread::Builder::new().spawn(copy).map(drop)
}

/// Gives a time-out to a library call that runs tools without one. A panic in it is an error at once.
pub fn within<T: Send + 'static, E: ToString>(
    timeout: Duration,
    call: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> io::Result<T> {
    let (sender, answer) = mpsc::channel();
    let (list_sender, children) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        let _ = list_sender.send(ThreadChildren::of_caller());
        let _ = sender.send(call().map_err(|error| io::Error::other(error.to_string())));
    })?;
    match answer.recv_timeout(timeout) {
        Ok(outcome) => outcome,
        Err(RecvTimeoutError::Disconnected) => Err(crashed()),
        Err(RecvTimeoutError::Timeout) => {
            children.try_iter().for_each(|own| own.end());
            Err(timed_out(timeout))
        }
    }
}

/// What is said of a thread that panicked. The panic's own message is already on stderr.
pub fn crashed() -> io::Error {
    io::Error::other("the thread that ran it crashed")
}
