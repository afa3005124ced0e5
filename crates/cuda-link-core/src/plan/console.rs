//! The build script's standard output, which cargo reads.

use std::io::Write;

use crate::base::text;
use crate::context::Variables;

/// The lines of a message, none of which can pass for an instruction.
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
    if oldest.is_some_and(|own| (own.major, own.minor) < (1, 77)) {
        "cargo:"
    } else {
        "cargo::"
    }
}

pub(super) fn write(lines: impl Iterator<Item = String>) {
    // The script may have left a line unfinished, which would swallow our first.
    let text = format!("\n{}", String::from_iter(lines.map(|line| line + "\n")));
    // If cargo has stopped reading, there is nobody left to tell.
    let _ = std::io::stdout().lock().write_all(text.as_bytes());
}
