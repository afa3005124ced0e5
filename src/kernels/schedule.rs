//! Runs commands in parallel, within cargo's jobserver.

use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use jobserver::{Acquired, Client};

use crate::base::process::{self, Finished};

pub(super) struct Ended {
    /// The command's position.
    pub index: usize,
    pub started: SystemTime,
    pub outcome: io::Result<Finished>,
}

enum Event {
    Token(io::Result<Acquired>),
    Done(Ended),
}

#[allow(unsafe_code)]
fn jobserver() -> Option<&'static Client> {
    static CLIENT: OnceLock<Option<Client>> = OnceLock::new();
    // SAFETY: cargo opened these descriptors for this process, and the client only duplicates them.
    CLIENT.get_or_init(|| unsafe { Client::from_env() }).as_ref()
}

/// How many of `wanted` further threads may run right now, and the tokens to hold while they do.
pub(super) fn spare_threads(wanted: usize) -> (usize, Vec<Acquired>) {
    let Some(client) = jobserver() else { return (wanted, Vec::new()) };
    let tokens: Vec<_> = std::iter::from_fn(|| client.try_acquire().ok()?).take(wanted).collect();
    (tokens.len(), tokens)
}

/// Runs the commands in order, at most `limit` at a time, and calls `ended` for each.
/// Once that returns false nothing new is started.
pub(super) fn run(commands: Vec<Command>, limit: usize, timeout: Duration, ended: &mut dyn FnMut(Ended) -> bool) {
    let limit = limit.clamp(1, commands.len().max(1));
    let (sender, events) = mpsc::channel();
    let token_sender = sender.clone();
    let on_token = move |token| drop(token_sender.send(Event::Token(token)));
    let helper = jobserver().filter(|_| limit > 1).and_then(|client| client.clone().into_helper_thread(on_token).ok());
    (1..limit).for_each(|_| helper.iter().for_each(jobserver::HelperThread::request_token));

    let mut pending: Vec<_> = commands.into_iter().enumerate().rev().collect();
    let (mut tokens, mut running) = (Vec::new(), 0);
    loop {
        // The script itself holds one token.
        let allowed = if helper.is_some() { 1 + tokens.len() } else { limit };
        while running < allowed
            && let Some((index, command)) = pending.pop()
        {
            start(index, command, timeout, &sender);
            running += 1;
        }
        if running == 0 {
            return;
        }
        tokens.truncate(running - 1);
        match events.recv() {
            Ok(Event::Token(token)) => tokens.extend(token),
            Ok(Event::Done(done)) => {
                running -= 1;
                if !ended(done) {
                    pending.clear();
                }
            }
            Err(mpsc::RecvError) => return,
        }
    }
}

/// Sends exactly one event, even if the thread panics or cannot be started.
fn start(index: usize, mut command: Command, timeout: Duration, events: &mpsc::Sender<Event>) {
    let (started, sender) = (SystemTime::now(), events.clone());
    let done = move |outcome| Event::Done(Ended { index, started, outcome });
    let work = move || {
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| process::run(&mut command, timeout)));
        let _ = sender.send(done(outcome.unwrap_or_else(|_| Err(process::crashed()))));
    };
    if let Err(error) = thread::Builder::new().spawn(work) {
        let _ = events.send(done(Err(error)));
    }
}
