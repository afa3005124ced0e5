//! Detects which kind of linker rustc will run, since each takes its arguments differently.

use std::path::Path;

use crate::base::files;
use crate::context::Variables;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linker {
    /// A C compiler, which passes the argument after `-Xlinker` on to the linker.
    Driver,
    /// The linker itself, which would reject `-Xlinker`.
    Bare,
    /// `zig cc`, which parses linker flags and scripts itself, and supports only some.
    Zig,
}

impl Linker {
    /// Judges by the file name in the last `-Clinker=` flag, or else in cargo's `linker` setting.
    pub fn detect(env: &Variables) -> Linker {
        let mut flags = env.cargo("CARGO_ENCODED_RUSTFLAGS").rsplit('\x1f');
        let in_flags = flags.find_map(|flag| flag.trim_start_matches("-C").strip_prefix("linker="));
        let path = Path::new(in_flags.unwrap_or(env.cargo("RUSTC_LINKER")));
        let name = files::name(path).to_ascii_lowercase();
        let stem = name.split('.').next().unwrap_or_default();
        match stem.rsplit('-').next() {
            Some("ld" | "lld" | "ld64" | "mold") => Linker::Bare,
            _ if is_zig(&name) => Linker::Zig,
            _ => Linker::Driver,
        }
    }
}

/// Whether a file name is that of zig or of a wrapper, such as cargo-zigbuild's
/// `zigcc-x86_64-unknown-linux-gnu.sh`.
pub fn is_zig(name: &str) -> bool {
    name.split(['-', '_', '.', ' '])
        .any(|word| ["zig", "zigcc", "zigcxx"].contains(&word))
}
