//! The console that cargo draws on. Cargo hides a build script's own output.

use cuda_link_core::base::windows::console::Console;

pub(super) struct Terminal(Console);

impl Terminal {
    pub fn of_cargo() -> Option<Terminal> {
        Console::open().map(Terminal)
    }

    /// Puts a line above cargo's bar. Without a bar, cargo is quiet or writes elsewhere, and
    /// nothing is shown.
    pub fn insert(&mut self, line: &str) {
        let Some(row) = self
            .0
            .current_row()
            .filter(|row| row.trim_start().starts_with("Building ["))
        else {
            return;
        };
        // The last column would wrap.
        let width = row.chars().count() - 1;
        self.0
            .write(&format!("\r{line:width$.width$}\r\n{row:.width$}\r"));
    }
}
