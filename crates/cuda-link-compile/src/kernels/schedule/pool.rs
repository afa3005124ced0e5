//! Runs commands in parallel, within cargo's jobserver.

use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{io, thread};

use cuda_link_core::base::Encoding;
use cuda_link_core::base::process::{self, Finished};
use jobserver::{Acquired, Client, HelperThread};

enum Event {
    Token(io::Result<Acquired>),
    Ended(usize, io::Result<Finished>),
}

#[allow(unsafe_code)]
fn jobserver() -> Option<&'static Client> {
    static CLIENT: OnceLock<Option<Client>> = OnceLock::new();
    // SAFETY: cargo opened these descriptors for this process, and the client only duplicates them.
    CLIENT
        .get_or_init(|| unsafe { Client::from_env() })
        .as_ref()
}

/// How many of `wanted` further threads may run right now, and the tokens to hold while they do.
pub(super) fn spare_threads(wanted: usize) -> (usize, Vec<Acquired>) {
    let Some(client) = jobserver() else {
        return (wanted, Vec::new());
    };
    let tokens: Vec<_> = std::iter::from_fn(|| client.try_acquire().ok()?)
        .take(wanted)
        .collect();
    (tokens.len(), tokens)
}

pub(super) struct Pool {
    limit: usize,
    timeout: Duration,
    running: usize,
    /// Fetches cargo's job tokens. The script itself holds one.
    helper: Option<HelperThread>,
    tokens: Vec<Acquired>,
    requested: usize,
    sender: Sender<Event>,
    events: Receiver<Event>,
}

impl Pool {
    /// Runs at most `limit` commands at a time, each for at most `timeout`.
    pub fn new(limit: usize, timeout: Duration) -> Pool {
        let (sender, events) = mpsc::channel();
        let token_sender = sender.clone();
        let on_token = move |token| drop(token_sender.send(Event::Token(token)));
        let helper = jobserver()
            .filter(|_| limit > 1)
            .and_then(|own| own.clone().into_helper_thread(on_token).ok());
        Pool {
            limit: limit.max(1),
            timeout,
            running: 0,
            helper,
            tokens: Vec::new(),
            requested: 0,
            sender,
            events,
        }
    }

    pub fn has_room(&self) -> bool {
        self.running < self.limit && (self.helper.is_none() || self.running <= self.tokens.len())
    }

    /// Its end is reported under `id` exactly once, even if its thread panics or cannot be started.
    pub fn start(&mut self, id: usize, mut command: Command, encoding: Encoding) {
        let (sender, timeout) = (self.sender.clone(), self.timeout);
        let work = move || {
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
                process::run_raw(&mut command, timeout).map(|output| output.decode(encoding))
            }));
            let _ = sender.send(Event::Ended(
                id,
                outcome.unwrap_or_else(|_| Err(process::crashed())),
            ));
        };
        if let Err(error) = thread::Builder::new().spawn(work) {
            let _ = self.sender.send(Event::Ended(id, Err(error)));
        }
        self.running += 1;
    }

    /// Waits, for at most `patience`, until a command ends or there is more room. `queued` more would like to start.
    pub fn wait(
        &mut self,
        queued: usize,
        patience: Duration,
    ) -> Option<(usize, io::Result<Finished>)> {
        let wanted = (self.running + queued).min(self.limit).saturating_sub(1);
        if self.has_room() {
            // Nothing could use the room, so other crates get it.
            self.tokens.truncate(self.running.saturating_sub(1));
        } else if let Some(helper) = &self.helper {
            while self.tokens.len() + self.requested < wanted {
                helper.request_token();
                self.requested += 1;
            }
        }
        match self.events.recv_timeout(patience).ok()? {
            Event::Token(token) => {
                // After a failure the request stays counted, so that it is not repeated for ever.
                self.requested -= usize::from(token.is_ok());
                self.tokens.extend(token);
                None
            }
            Event::Ended(id, outcome) => {
                self.running -= 1;
                Some((id, outcome))
            }
        }
    }
}
