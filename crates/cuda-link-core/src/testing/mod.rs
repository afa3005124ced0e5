//! Fixtures for unit tests. Set `FUZZ_ROUNDS` for a longer run of the seeded tests, and `FUZZ_SEED`
//! for other seeds.
#![allow(clippy::unwrap_used, clippy::new_without_default)]

#[cfg(test)]
pub(crate) mod checks;
#[cfg(test)]
pub(crate) mod closures;
#[cfg(test)]
pub(crate) mod elf_image;
pub mod images;
#[cfg(test)]
pub(crate) mod ld_cache;

use std::path::PathBuf;

use fastrand::Rng;

use crate::base::{Target, files};
use crate::context::{Context, Variables};

pub const LINUX: &str = "x86_64-unknown-linux-gnu";
pub const WINDOWS: &str = "x86_64-pc-windows-msvc";
pub const MACOS: &str = "aarch64-apple-darwin";

/// Returns the context of a Linux host that has only these variables.
pub fn context(target: &str, variables: &[(&str, &str)]) -> Context {
    let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.into());
    let variables = variables.iter().map(owned).collect();
    let env = Variables::new(variables, Target::parse(LINUX), Target::parse(target));
    let (context, faults) = Context::new(env);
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
        let root = self.path("");
        context(target, &[("CUDA_LINK_SYSROOT", root.to_str().unwrap())])
    }

    /// Removes the temporary folder from the paths in `text`, and gives them forward slashes.
    pub fn inside(&self, text: impl ToString) -> String {
        text.to_string()
            .replace(self.path("").to_str().unwrap(), "")
            .replace('\\', "/")
    }
}

/// Calls `check` once for each seed, and names the seed if `check` panics.
pub fn for_seeds(check: impl Fn(&mut Rng) + std::panic::RefUnwindSafe) {
    let env = Variables::current();
    let first = env.cargo("FUZZ_SEED").parse().unwrap_or(0_u64);
    let rounds = env.cargo("FUZZ_ROUNDS").parse().unwrap_or(600);
    for seed in first..first + rounds {
        let outcome = std::panic::catch_unwind(|| check(&mut Rng::with_seed(seed)));
        assert!(outcome.is_ok(), "FUZZ_SEED={seed}");
    }
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// Returns text made of pieces that break parsers and quoting, and of the `extra` pieces.
pub fn hostile(rng: &mut Rng, extra: &[&str]) -> String {
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "a", "lib", "7", "99999999999999999999999", ".", " ", ",", ";", ":", "=", "\"", "'", "\\",
        "$", "%", "é", "\n", "\r", "(", ")", "*/", "#", "-", "+", "`",
        "cargo::rustc-link-lib=evil", "-Wl,", "$ORIGIN", "\t",
    ];
    let pieces = [PIECES, extra].concat();
    (0..rng.usize(..7)).map(|_| pick(rng, &pieces)).collect()
}

/// Returns [`hostile`] text with fragments of the formats that this crate parses.
#[cfg(test)]
pub(crate) fn parser_input(rng: &mut Rng) -> String {
    #[rustfmt::skip]
    let fragments = [
        "#$ INCLUDES=", "#if __GNUC__ >", "\n#error", "[[package]]\nname", "#define X ", "sm_",
        "+ptx", ".dll", "64_", "gfx", "..", "/",
    ];
    hostile(rng, &fragments) + &hostile(rng, &fragments)
}
