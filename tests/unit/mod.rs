//! Tests of the parsers, the binary readers, the checks and the link plan. They run on any host.
//! `FUZZ_ROUNDS` and `FUZZ_SEED` make a longer or another run of the seeded ones.

mod binaries;
mod cache;
mod checks;
mod closures;
mod deployments;
mod elf_image;
#[path = "../support/images.rs"]
mod images;
mod ld_cache;
mod manual;
mod memory;
mod parsers;
mod plans;
mod platforms;
mod threads;

use std::path::PathBuf;

use fastrand::Rng;

use crate::base::{Target, files};
use crate::context::{Context, Variables};

const LINUX: &str = "x86_64-unknown-linux-gnu";
const WINDOWS: &str = "x86_64-pc-windows-msvc";
const MACOS: &str = "aarch64-apple-darwin";

/// A Linux host that has only these variables.
fn context(target: &str, variables: &[(&str, &str)]) -> Context {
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
struct Root(tempfile::TempDir);

impl Root {
    fn new() -> Root {
        Root(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        files::tidy(&self.0.path().join(name))
    }

    fn write(&self, name: &str, contents: &[u8]) -> PathBuf {
        let path = self.path(name);
        files::write(&path, contents).unwrap();
        path
    }

    fn context(&self, target: &str) -> Context {
        context(
            target,
            &[("CUDA_LINK_SYSROOT", self.path("").to_str().unwrap())],
        )
    }

    /// The text with its paths as that machine would spell them, on any host.
    fn inside(&self, text: impl ToString) -> String {
        text.to_string()
            .replace(self.path("").to_str().unwrap(), "")
            .replace('\\', "/")
    }
}

/// Calls `check` once for each seed, and names the seed if it panics.
fn for_seeds(check: impl Fn(&mut Rng) + std::panic::RefUnwindSafe) {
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

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// Text made of the pieces that break parsers and quoting.
fn hostile(rng: &mut Rng, extra: &[&str]) -> String {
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
