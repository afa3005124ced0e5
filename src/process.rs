//! Runs child processes that may hang, crash or print without end.

use std::io::{self, Read};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::lean::{self, Mailbox};

/// The most that a child may print.
const MAX_OUTPUT: usize = 32 << 20;
/// How often a silent child is checked for having ended.
const POLL: Duration = Duration::from_millis(50);

pub(crate) struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Everything that the child printed.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

/// Runs `command` with no input, and ends it if it passes `timeout` or the output limit.
pub(crate) fn run(command: &mut Command, timeout: Duration) -> io::Result<Finished> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let chunks = Mailbox::new();
    if let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) {
        forward(Box::new(stdout), 0, chunks.clone());
        forward(Box::new(stderr), 1, chunks.clone());
    }
    let started = Instant::now();
    let mut streams = [Vec::new(), Vec::new()];
    let (mut open_pipes, mut ended) = (2, None);
    let outcome = loop {
        if open_pipes == 0 {
            ended = child.try_wait()?;
        }
        // A daemon that the child started, such as sccache's server, may hold the pipes open for ever.
        let patience = match (open_pipes, ended) {
            (0, Some(status)) => break Ok(status),
            (0, None) => Duration::from_micros(200).max(started.elapsed() / 1000),
            _ => POLL,
        };
        match (chunks.take(patience), ended) {
            (Some((_, chunk)), _) if chunk.is_empty() => open_pipes -= 1,
            (Some((stream, chunk)), _) => streams[stream].extend_from_slice(&chunk),
            (None, Some(status)) => break Ok(status),
            (None, None) => ended = child.try_wait()?,
        }
        if streams[0].len() + streams[1].len() > MAX_OUTPUT {
            break Err(format!("it printed more than {} MiB and was stopped", MAX_OUTPUT >> 20));
        }
        if started.elapsed() > timeout {
            break Err(format!("it did not finish in {} s and was stopped (see CUDA_LINK_TIMEOUT)", timeout.as_secs()));
        }
    };
    let status = outcome.map_err(|reason| {
        let _ = child.kill().and_then(|()| child.wait());
        io::Error::other(reason)
    })?;
    let [stdout, stderr] = streams.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Finished { status, stdout, stderr })
}

/// Like [`run`], where only success is of use.
pub(crate) fn run_ok(command: &mut Command, timeout: Duration) -> io::Result<Finished> {
    let output = run(command, timeout)?;
    if output.status.success() {
        return Ok(output);
    }
    let said: String = output.text().trim().chars().take(400).collect();
    Err(io::Error::other(format!("it failed ({}): {said}", output.status)))
}

/// Posts what comes through a pipe, and an empty chunk at its end.
fn forward(pipe: Box<dyn Read + Send>, stream: usize, chunks: Arc<Mailbox<(usize, Vec<u8>)>>) {
    lean::spawn(Box::new(move || {
        let (mut pipe, mut buffer) = (pipe.take(MAX_OUTPUT as u64 + 1), vec![0; 64 << 10]);
        while let Ok(count @ 1..) = pipe.read(&mut buffer) {
            chunks.post((stream, buffer[..count].to_vec()));
        }
        chunks.post((stream, Vec::new()));
    }));
}

/// Gives a time-out to a library call that runs tools without one.
pub(crate) fn within<T: Send + 'static>(
    timeout: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    let answer = Mailbox::new();
    let sender = answer.clone();
    lean::spawn(Box::new(move || sender.post(call())));
    answer.take(timeout).ok_or_else(|| format!("it gave no answer in {} s (see CUDA_LINK_TIMEOUT)", timeout.as_secs()))
}
