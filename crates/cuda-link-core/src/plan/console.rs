//! Writes to the build script's standard output, which cargo reads.
//!
//! Instructions start with `cargo:`. Cargo refuses `cargo::` from a package whose `rust-version` is
//! below 1.77.

use std::io::Write;

/// Splits a message into lines, each with a prefix so that cargo cannot take it for an instruction.
pub(super) fn labelled(message: &str) -> impl Iterator<Item = String> {
    message
        .split("\r\n")
        .flat_map(|part| part.split(['\n', '\r']))
        .map(|line| format!("cuda-link: {line}"))
}

/// Prints a message at once. Cargo shows it under `-vv`.
pub fn say(message: &str) {
    write(labelled(message.trim_end()));
}

pub(super) fn write(lines: impl IntoIterator<Item = String>) {
    // Start with a line break, in case the script has left a line unfinished.
    let mut text = String::from("\n");
    text.extend(lines.into_iter().map(|line| line + "\n"));
    // If cargo has stopped reading, the error cannot be reported either.
    let _ = std::io::stdout().lock().write_all(text.as_bytes());
}
