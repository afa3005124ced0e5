//! Writes to the build script's standard output, which cargo reads.

use std::io::Write;

use crate::base::text;
use crate::context::Variables;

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

/// `cargo::`, or the older `cargo:` for a package whose `rust-version` makes cargo refuse that.
pub(super) fn prefix(env: &Variables) -> &'static str {
    let oldest = text::version(env.cargo("CARGO_PKG_RUST_VERSION"));
    if oldest.is_some_and(|rust| (rust.major, rust.minor) < (1, 77)) {
        "cargo:"
    } else {
        "cargo::"
    }
}

pub(super) fn write(lines: impl IntoIterator<Item = String>) {
    // Start with a line break, in case the script has left a line unfinished.
    let mut text = String::from("\n");
    text.extend(lines.into_iter().map(|line| line + "\n"));
    // If cargo has stopped reading, the error cannot be reported either.
    let _ = std::io::stdout().lock().write_all(text.as_bytes());
}
