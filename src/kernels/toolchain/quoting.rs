//! Gets text through nvcc, which splits lists at commas and hands each step to a shell in double quotes.

use crate::base::{Os, text};

/// An argument that reaches the host compiler whole: quoted for the shell, then escaped for nvcc's list syntax.
pub(super) fn for_host(host_os: Os, argument: &str) -> String {
    let quoted = match host_os {
        Os::Windows if argument.contains(' ') => format!("\"{argument}\""),
        Os::Windows => argument.to_owned(),
        _ => text::shell_quote(argument),
    };
    format!("-Xcompiler={}", quoted.replace('\\', r"\\").replace(',', r"\,").replace('"', "\\\""))
}

/// `-I` or `-D` arguments. The host compiler preprocesses device code too, so those that nvcc would mangle can go
/// straight to it. Their order matters, so they all go one way or the other.
pub(super) fn for_preprocessor(host_os: Os, arguments: Vec<String>) -> Vec<String> {
    let special: &[char] = if host_os == Os::Windows { &[','] } else { &[',', '$', '`', '"', '\\', '\'', '\n'] };
    if arguments.iter().any(|argument| argument.contains(special)) {
        return arguments.iter().map(|argument| for_host(host_os, argument)).collect();
    }
    arguments
}

/// Whether nvcc and its shell both take this text as it stands.
pub(crate) fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c))
}
