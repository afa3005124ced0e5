//! Fixtures for unit tests. `FUZZ_ROUNDS` and `FUZZ_SEED` make a longer or another run of the seeded ones.
#![allow(clippy::unwrap_used, clippy::new_without_default)]

pub mod images;

use std::path::PathBuf;

use fastrand::Rng;

use crate::base::{Target, files};
use crate::context::{Context, Variables};

pub const LINUX: &str = "x86_64-unknown-linux-gnu";
pub const WINDOWS: &str = "x86_64-pc-windows-msvc";
pub const MACOS: &str = "aarch64-apple-darwin";

/// A Linux host that has only these variables.
pub fn context(target: &str, variables: &[(&str, &str)]) -> Context {
    let variables = variables
        .iter()
        .map(|&(name, value)| (name.to_owned(), value.into()))
        .collect();
    let (context, faults) = Context::new(Variables::new(
        variables,
        Target::parse(LINUX),
        Target::parse(target),
    ));
    assert_eq!(faults, []);
    context
}

/// A temporary folder that stands for a machine's root.
pub struct Root(pub tempfile::TempDir);

impl Root {
    pub fn new() -> Root {
        Root(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        files::tidy(&self.0.path().join(name))
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> PathBuf {
        let path = self.path(name);
        files::write(&path, contents).unwrap();
        path
    }

    pub fn context(&self, target: &str) -> Context {
        context(
            target,
            &[("CUDA_LINK_SYSROOT", self.path("").to_str().unwrap())],
        )
    }

    /// The text with its paths as that machine would spell them, on any host.
    pub fn inside(&self, text: impl ToString) -> String {
        text.to_string()
            .replace(self.path("").to_str().unwrap(), "")
            .replace('\\', "/")
    }
}

/// Calls `check` once for each seed, and names the seed if it panics.
pub fn for_seeds(check: impl Fn(&mut Rng) + std::panic::RefUnwindSafe) {
    let env = Variables::current();
    let (first, rounds) = (
        env.cargo("FUZZ_SEED").parse().unwrap_or(0_u64),
        env.cargo("FUZZ_ROUNDS").parse().unwrap_or(600),
    );
    for seed in first..first + rounds {
        assert!(
            std::panic::catch_unwind(|| check(&mut Rng::with_seed(seed))).is_ok(),
            "FUZZ_SEED={seed}"
        );
    }
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// Text made of the pieces that break parsers and quoting.
pub fn hostile(rng: &mut Rng, extra: &[&str]) -> String {
    const PIECES: &[&str] = &[
        "a",
        "lib",
        "7",
        "99999999999999999999999",
        ".",
        " ",
        ",",
        ";",
        ":",
        "=",
        "\"",
        "'",
        "\\",
        "$",
        "%",
        "é",
        "\n",
        "\r",
        "(",
        ")",
        "*/",
        "#",
        "-",
        "+",
        "`",
        "cargo::rustc-link-lib=evil",
        "-Wl,",
        "$ORIGIN",
        "\t",
    ];
    let pieces = [PIECES, extra].concat();
    (0..rng.usize(..7)).map(|_| pick(rng, &pieces)).collect()
}
