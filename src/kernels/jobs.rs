//! Runs commands in parallel, within cargo's jobserver.

use std::io;
use std::process::Command;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use jobserver::{Acquired, Client};

use crate::lean::{self, Gather, Mailbox};
use crate::process::{self, Finished};

enum Event {
    Token(io::Result<Acquired>),
    Done(usize, SystemTime, io::Result<Finished>),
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
    let tokens = std::iter::from_fn(|| client.try_acquire().ok()?).take(wanted).gather();
    (tokens.len(), tokens)
}

/// Runs the commands in order, at most `limit` at a time, and calls `finished` for each with its start time.
/// Once that returns false nothing new is started.
pub(super) fn run(
    commands: Vec<Command>,
    limit: usize,
    timeout: Duration,
    finished: &mut dyn FnMut(usize, SystemTime, io::Result<Finished>) -> bool,
) {
    let limit = limit.clamp(1, commands.len().max(1));
    let events = Mailbox::new();
    let token_sender = events.clone();
    let on_token = move |token| token_sender.post(Event::Token(token));
    let helper = jobserver().filter(|_| limit > 1).and_then(|client| client.clone().into_helper_thread(on_token).ok());
    (1..limit).for_each(|_| helper.iter().for_each(jobserver::HelperThread::request_token));

    let mut pending = commands.into_iter().enumerate().rev().gather();
    let (mut tokens, mut running) = (Vec::new(), 0);
    loop {
        // The script itself holds one token.
        let allowed = if helper.is_some() { 1 + tokens.len() } else { limit };
        while running < allowed
            && let Some((index, mut command)) = pending.pop()
        {
            let sender = events.clone();
            lean::spawn(Box::new(move || {
                let started = SystemTime::now();
                let outcome =
                    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| process::run(&mut command, timeout)));
                sender.post(Event::Done(index, started, outcome.unwrap_or_else(|_| Err(process::crashed()))));
            }));
            running += 1;
        }
        if running == 0 {
            return;
        }
        tokens.truncate(running - 1);
        match events.take(timeout) {
            Some(Event::Token(token)) => tokens.extend(token),
            Some(Event::Done(index, started, outcome)) => {
                running -= 1;
                if !finished(index, started, outcome) {
                    pending.clear();
                }
            }
            // Each command is stopped at its own time-out, and reports that.
            None => {}
        }
    }
}
