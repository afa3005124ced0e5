//! Seeded property tests of the parsers, the binary readers and the link plan. They run on any host.
//! `FUZZ_ROUNDS` and `FUZZ_SEED` make a longer or another run.

mod binaries;
#[path = "../support/images.rs"]
mod images;
mod manual;
mod parsers;
mod plans;
mod threads;

use fastrand::Rng;

use crate::context::Variables;

/// Calls `check` once for each seed, and names the seed if it panics.
fn for_seeds(check: impl Fn(&mut Rng) + std::panic::RefUnwindSafe) {
    let env = Variables::current();
    let (first, rounds) =
        (env.cargo("FUZZ_SEED").parse().unwrap_or(0_u64), env.cargo("FUZZ_ROUNDS").parse().unwrap_or(600));
    for seed in first..first + rounds {
        assert!(std::panic::catch_unwind(|| check(&mut Rng::with_seed(seed))).is_ok(), "FUZZ_SEED={seed}");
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
