//! Takes tokens from the jobserver that cargo or make shares among its children.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jobserver::{Acquired, Client, HelperThread};

#[allow(unsafe_code)]
fn jobserver() -> Option<&'static Client> {
    static CLIENT: OnceLock<Option<Client>> = OnceLock::new();
    // SAFETY: the parent opened these descriptors for this process, and the client only duplicates
    // them.
    CLIENT
        .get_or_init(|| unsafe { Client::from_env() })
        .as_ref()
}

/// Cores that nothing else is using. They are ours until this is dropped.
pub struct SpareCores {
    pub count: usize,
    _tokens: Vec<Acquired>,
}

/// Takes as many of the `wanted` cores as are free right now.
pub fn spare_cores(wanted: usize) -> SpareCores {
    let Some(client) = jobserver() else {
        return SpareCores {
            count: wanted,
            _tokens: Vec::new(),
        };
    };
    let tokens = Vec::from_iter(std::iter::from_fn(|| client.try_acquire().ok()?).take(wanted));
    SpareCores {
        count: tokens.len(),
        _tokens: tokens,
    }
}

/// The right to run one job, until it is dropped.
pub(super) struct Token {
    _acquired: Option<Acquired>,
    /// Each process has one token without asking. That one goes back to our own pool.
    pool: Option<Sender<Option<Acquired>>>,
}

impl Drop for Token {
    fn drop(&mut self) {
        if let Some(pool) = &self.pool {
            let _ = pool.send(None);
        }
    }
}

#[derive(Default)]
struct Flags {
    is_requested: AtomicBool,
    is_awaited: AtomicBool,
}

pub(super) struct Tokens {
    /// `None` if there is no jobserver, and so no limit.
    helper: Option<HelperThread>,
    flags: Arc<Flags>,
    /// `None` stands for this process's own token.
    sender: Sender<Option<Acquired>>,
    free: Receiver<Option<Acquired>>,
}

impl Tokens {
    pub fn new(uses_jobserver: bool) -> Tokens {
        let (sender, free) = mpsc::channel();
        let _ = sender.send(None);
        let flags = Arc::new(Flags::default());
        let (helper_flags, helper_sender) = (flags.clone(), sender.clone());
        let on_token = move |token| {
            // After a failure the request stays open, so that it is not repeated for ever.
            let Ok(token) = token else { return };
            helper_flags.is_requested.store(false, Ordering::SeqCst);
            // A token that comes too late goes straight back.
            if helper_flags.is_awaited.load(Ordering::SeqCst) {
                let _ = helper_sender.send(Some(token));
            }
        };
        let client = if uses_jobserver { jobserver() } else { None };
        let helper = client.and_then(|client| client.clone().into_helper_thread(on_token).ok());
        Tokens {
            helper,
            flags,
            sender,
            free,
        }
    }

    /// Returns `None` if none has come within `timeout`.
    pub fn acquire(&self, timeout: Duration) -> Option<Token> {
        let Some(helper) = &self.helper else {
            return Some(Token {
                _acquired: None,
                pool: None,
            });
        };
        let acquired = match self.free.try_recv() {
            Ok(acquired) => acquired,
            Err(_) => {
                self.flags.is_awaited.store(true, Ordering::SeqCst);
                if !self.flags.is_requested.swap(true, Ordering::SeqCst) {
                    helper.request_token();
                }
                self.free.recv_timeout(timeout).ok()?
            }
        };
        self.flags.is_awaited.store(false, Ordering::SeqCst);
        let pool = acquired.is_none().then(|| self.sender.clone());
        Some(Token {
            _acquired: acquired,
            pool,
        })
    }
}
