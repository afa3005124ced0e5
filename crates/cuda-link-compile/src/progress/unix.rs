//! The terminal that cargo draws on. Cargo hides a build script's own output.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::os::unix::process::parent_id;
use std::path::PathBuf;

pub(super) struct Terminal(File);

impl Terminal {
    /// The terminal of a build script's parent.
    pub fn of_cargo() -> Option<Terminal> {
        Terminal::of_process(parent_id())
    }

    /// The terminal of the nearest cargo among this process's ancestors.
    pub fn of_cargo_above() -> Option<Terminal> {
        let mut id = parent_id();
        loop {
            let status = std::fs::read_to_string(format!("/proc/{id}/status")).ok()?;
            let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
            if field("Name:")?.trim() == "cargo" {
                return Terminal::of_process(id);
            }
            id = field("PPid:")?.trim().parse().ok()?;
        }
    }

    /// The process's standard error, if that is a terminal. `/dev/tty` would also be an editor's
    /// screen, or that of a build whose output goes to a file. Only Linux lets another process's
    /// file be opened.
    fn of_process(id: u32) -> Option<Terminal> {
        let cargo = PathBuf::from(format!("/proc/{id}"));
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
