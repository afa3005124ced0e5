//! Says how far a long compile has come, so that it does not look like a hang.

use std::time::{Duration, Instant};

use cuda_link_core::context::Variables;

#[cfg(unix)]
use super::unix::Terminal;
#[cfg(windows)]
use super::windows::Terminal;

/// When the first line comes, and the least and the most time between lines.
pub(super) const FIRST: Duration = Duration::from_secs(4);
const SOONEST: Duration = Duration::from_secs(10);
const LATEST: Duration = Duration::from_secs(30);

pub struct Progress {
    terminal: Option<Terminal>,
    label: String,
    pub total: usize,
    pub done: usize,
    started: Instant,
    /// When the last line was shown, and how many files were done by then.
    shown: Option<(Instant, usize)>,
}

impl Progress {
    pub fn new(env: &Variables, name: &str, total: usize) -> Progress {
        let label = format!("{} ({name})", env.cargo("CARGO_PKG_NAME"));
        let terminal = if is_off(env) {
            None
        } else {
            Terminal::of_cargo()
        };
        Progress {
            terminal,
            label,
            total,
            done: 0,
            started: Instant::now(),
            shown: None,
        }
    }

    pub fn is_due(&self) -> bool {
        let has_waited = match self.shown {
            None => self.started.elapsed() > FIRST,
            Some((when, done)) if done == self.done => when.elapsed() > LATEST,
            Some((when, _)) => when.elapsed() > SOONEST,
        };
        self.terminal.is_some() && has_waited
    }

    /// `running` compiles are under way, and the rest will take about `left`.
    pub fn show(&mut self, running: usize, left: Option<Duration>) {
        let outlook = match left {
            _ if running == 0 => ", waiting for another build".to_owned(),
            Some(left) => format!(", about {} left", duration_text(left)),
            None => String::new(),
        };
        let Progress {
            label, done, total, ..
        } = &*self;
        let line = format!(
            "{:>12} {label}: {done} of {total} done in {}{outlook}",
            "Kernels",
            duration_text(self.started.elapsed())
        );
        if let Some(terminal) = &mut self.terminal {
            terminal.insert(&line);
        }
        self.shown = Some((Instant::now(), self.done));
    }
}

pub(super) fn is_off(env: &Variables) -> bool {
    env.cargo("TERM") == "dumb"
        || env.cargo("CARGO_TERM_PROGRESS_WHEN") == "never"
        || env.cargo("CARGO_TERM_QUIET") == "true"
}

pub(super) fn duration_text(time: Duration) -> String {
    match time.as_secs().max(1) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds => format!("{} min", (seconds + 30) / 60),
    }
}
