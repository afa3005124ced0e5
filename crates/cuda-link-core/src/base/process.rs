//! Runs child processes with a time-out and a limit on their output.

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

/// The most bytes that a child may print.
const MAX_OUTPUT: usize = 32 << 20;
/// How often to check whether a silent child has exited.
const POLL: Duration = Duration::from_millis(50);
/// How long to wait for more output after a child has exited. A daemon that the child started, such
/// as sccache's server, keeps the pipes open for ever. The wait is long because our reader threads
/// can lag on a busy machine.
const DRAIN: Duration = Duration::from_secs(2);

/// The exit status and the output of a child, as text or as bytes.
pub struct Finished<T = String> {
    pub status: ExitStatus,
    pub stdout: T,
    pub stderr: T,
    /// The peak memory, in bytes, of the largest process among the child and its descendants.
    pub peak: Option<u64>,
}

impl Finished {
    /// Returns stdout followed by stderr.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Turns a failing exit status into an error that quotes the start of the output.
    pub fn require_success(self) -> io::Result<Finished> {
        if self.status.success() {
            return Ok(self);
        }
        let output: String = self.text().trim().chars().take(400).collect();
        let message = format!("it failed ({}): {output}", self.status);
        Err(io::Error::other(message))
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

/// Runs `command` with no input. Kills the child and its descendants if it runs past `timeout` or
/// prints too much.
pub fn run(command: &mut Command, timeout: Duration) -> io::Result<Finished> {
    Ok(run_raw(command, timeout)?.decode(Encoding::Utf8))
}

/// Like [`run`], but returns the output as bytes.
pub fn run_raw(command: &mut Command, timeout: Duration) -> io::Result<Finished<Vec<u8>>> {
    command.stdin(Stdio::null());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut tree = Tree::spawn(command)?;
    wait_for(&mut tree, timeout).inspect_err(|_| tree.kill())
}

/// Like [`run`], but a failing exit status is an error.
pub fn run_ok(command: &mut Command, timeout: Duration) -> io::Result<Finished> {
    run(command, timeout)?.require_success()
}

/// Makes the child ignore `SIGPIPE`, so that it can clean up after Ctrl-C. This process has exited
/// by then, and the child's next write to its pipes would otherwise kill it.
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

/// Collects the child's output until it exits.
fn wait_for(tree: &mut Tree, timeout: Duration) -> io::Result<Finished<Vec<u8>>> {
    let (sender, chunks) = mpsc::channel();
    if let (Some(stdout), Some(stderr)) = (tree.root.stdout.take(), tree.root.stderr.take()) {
        forward(Box::new(stdout), Chunk::Stdout, sender.clone())?;
        forward(Box::new(stderr), Chunk::Stderr, sender)?;
    }
    let started = Instant::now();
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let mut exit = None;
    let (status, peak) = loop {
        match chunks.recv_timeout(if exit.is_some() { DRAIN } else { POLL }) {
            Ok(Chunk::Stdout(bytes)) => stdout.extend_from_slice(&bytes),
            Ok(Chunk::Stderr(bytes)) => stderr.extend_from_slice(&bytes),
            Err(RecvTimeoutError::Timeout) => match exit {
                Some(exit) => break exit,
                None => exit = tree.try_wait()?,
            },
            // Both pipes are closed, so the child is probably about to exit.
            Err(RecvTimeoutError::Disconnected) => {
                if exit.is_none() {
                    exit = tree.try_wait()?;
                }
                if let Some(exit) = exit {
                    break exit;
                }
                thread::sleep(Duration::from_micros(200).max(started.elapsed() / 1000));
            }
        }
        if stdout.len() + stderr.len() > MAX_OUTPUT {
            let limit = MAX_OUTPUT >> 20;
            let message = format!("it printed more than {limit} MiB and was stopped");
            return Err(io::Error::other(message));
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
    let message = format!("it did not finish in {} s", timeout.as_secs());
    io::Error::new(io::ErrorKind::TimedOut, message)
}

/// Starts a thread that sends what it reads from `pipe`, and drops `sender` when the pipe closes.
fn forward(
    pipe: Box<dyn Read + Send>,
    chunk: fn(Vec<u8>) -> Chunk,
    sender: Sender<Chunk>,
) -> io::Result<()> {
    thread::Builder::new().spawn(move || {
        let mut pipe = pipe.take(MAX_OUTPUT as u64 + 1);
        let mut buffer = vec![0; 64 << 10];
        while let Ok(count @ 1..) = pipe.read(&mut buffer) {
            let _ = sender.send(chunk(buffer[..count].to_vec()));
        }
    })?;
    Ok(())
}

/// Runs `call` on a thread, with a time-out. This is for libraries, such as `cc`, that run tools
/// without one. A panic in `call` becomes an error.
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
            if let Ok(children) = children.try_recv() {
                children.kill();
            }
            Err(timed_out(timeout))
        }
    }
}

/// The error for a thread that panicked. The panic's message is already on stderr.
pub fn crashed() -> io::Error {
    io::Error::other("the thread that ran it crashed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_on_a_worker_is_an_error_at_once() {
        let started = Instant::now();
        let call = || -> Result<(), String> { panic!("on purpose") };
        let error = within(Duration::from_secs(60), call).unwrap_err();
        assert!(error.to_string().contains("crashed"));
        assert!(started.elapsed().as_secs() < 30);
    }
}
