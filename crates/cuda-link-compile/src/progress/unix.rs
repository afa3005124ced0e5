//! The terminal that cargo draws on. Cargo hides a build script's own output.

use std::fs::File;
use std::io::{IsTerminal, Write};

pub(super) struct Terminal(File);

impl Terminal {
    /// Cargo's standard error, if that is a terminal. `/dev/tty` would also be an editor's screen,
    /// or that of a build whose output goes to a file. Only Linux lets another process's file be
    /// opened.
    pub fn of_cargo() -> Option<Terminal> {
        let cargo =
            std::path::PathBuf::from(format!("/proc/{}", std::os::unix::process::parent_id()));
        let command = std::fs::read(cargo.join("cmdline")).ok()?;
        let mut options = command
            .split(|&byte| byte == 0)
            .take_while(|word| *word != b"--");
        let is_quiet = options.any(|word| word == b"-q" || word == b"--quiet");
        let stderr = std::fs::read_link(cargo.join("fd/2")).ok()?;
        let is_device =
            stderr.starts_with("/dev/pts") || stderr.to_string_lossy().starts_with("/dev/tty");
        if is_quiet || !is_device {
            return None;
        }
        let file = File::options().append(true).open(stderr).ok()?;
        file.is_terminal().then_some(Terminal(file))
    }

    /// Puts a line above cargo's bar, which stays whole, with the cursor at its start as cargo left
    /// it.
    pub fn insert(&mut self, line: &str) {
        // Make room below, go back up, push the bar down, and write without wrapping.
        let _ = self
            .0
            .write_all(format!("\r\n\x1b[A\x1b[L\x1b[?7l{line}\x1b[?7h\r\n").as_bytes());
    }
}
