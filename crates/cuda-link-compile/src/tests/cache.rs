//! The kernel cache's readers of sources and of its variables, and its ledger.

use std::time::{Duration, UNIX_EPOCH};

use super::{LINUX, Root, context, for_seeds, hostile};
use crate::kernels::cache::includes::{Form, scan};
use crate::kernels::cache::ledger::{self, Totals};
use crate::kernels::cache::location::Location;

#[test]
fn a_scan_finds_every_name_that_a_compiler_may_seek() {
    let cases = [
        ("#include <a b.h>", vec![(Form::Angled, "a b.h")]),
        (
            " # \tinclude_next \\\r\n \"a.h\"\n\"no.h\"",
            vec![(Form::Quoted, "a.h")],
        ),
        ("#import <a.h>", vec![(Form::Angled, "a.h")]),
        (
            "#if A < 1 && B > 2 && __has_include(<a.h>)",
            vec![(Form::Angled, "a.h")],
        ),
        ("#elif __has_include(\"a.h\")", vec![(Form::Quoted, "a.h")]),
        (
            "#line 1 \"a.in\"\n# 2 \"b.in\"",
            vec![(Form::Label, "a.in"), (Form::Label, "b.in")],
        ),
        (
            "#define A \"a.h\"\n#pragma message(\"no.h\")\n#include \"\"",
            vec![(Form::InMacro, "a.h")],
        ),
    ];
    for (text, expected) in cases {
        let found = scan(text, false);
        assert_eq!(
            Vec::from_iter(
                found
                    .names
                    .iter()
                    .map(|(form, name)| (*form, name.as_str()))
            ),
            expected,
            "{text}"
        );
        assert!(!found.computes_name && found.unknowable.is_none(), "{text}");
    }
    assert!(scan("#include _NAME\n#include <a.h>", false).computes_name);
    for text in [
        "#embed \"a.bin\"",
        "x\n  #embed<a>",
        "__DATE__",
        "asm(\".incbin \");",
        "#if __has_include(A)",
    ] {
        assert!(scan(text, false).unknowable.is_some(), "{text}");
    }
    let installed = scan("#define A \"a.h\"\n__DATE__", true);
    assert!(installed.names.is_empty() && installed.unknowable.is_none());
    for_seeds(|rng| {
        let found = scan(
            &hostile(rng, &["#include", "#define", "#line", "<", ">", "\0"]),
            false,
        );
        assert!(
            found
                .names
                .iter()
                .all(|(_, name)| !name.is_empty() && !name.contains(['\n', '\r', '\0']))
        );
    });
}

#[test]
fn a_size_has_a_unit() {
    let dir = std::env::temp_dir();
    let limit = |size: &str| {
        let context = context(
            LINUX,
            &[
                ("CUDA_LINK_CACHE", dir.to_str().unwrap()),
                ("CUDA_LINK_CACHE_SIZE", size),
            ],
        );
        Location::find(&context.env, &context.machine)
            .ok()
            .map(|location| location.unwrap().limit)
    };
    let sizes = [
        ("", 5_000_000_000),
        ("7b", 7),
        ("500M", 500_000_000),
        (" \"1.5 gb\"", 1_500_000_000),
        ("2GiB", 2 << 30),
    ];
    for (text, bytes) in sizes {
        assert_eq!(limit(text), Some(bytes), "{text}");
    }
    for text in ["5", "0G", "-1G", "G", "1,5G", "5 apples", "nanG"] {
        assert_eq!(limit(text), None, "{text}");
    }
}

const BLOCK: u64 = 4096;

/// A cache of ten blocks. It has one entry of a block for each of these times of last use.
fn filled(root: &Root, used: &[u64]) -> Location {
    for (index, &seconds) in used.iter().enumerate() {
        let entry = std::fs::File::options()
            .write(true)
            .open(root.write(&format!("00/{index:062x}.result"), b"x"));
        entry
            .unwrap()
            .set_modified(UNIX_EPOCH + Duration::from_secs(seconds))
            .unwrap();
    }
    Location {
        dir: root.path(""),
        files: root.path(""),
        limit: 10 * BLOCK,
        is_default: false,
    }
}

fn blocks_after_adding(location: &Location, blocks: u64) -> u64 {
    ledger::add(
        location,
        Totals {
            bytes: blocks * BLOCK,
            hits: 1,
            misses: 2,
        },
    )
    .unwrap();
    ledger::measure(location).bytes / BLOCK
}

#[test]
fn a_cache_is_trimmed_only_when_full_and_no_further_than_needed() {
    let root = Root::new();
    let location = filled(&root, &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
    assert_eq!(
        (
            blocks_after_adding(&location, 0),
            blocks_after_adding(&location, 1)
        ),
        (10, 8)
    );
    assert!(
        !root.path(&format!("00/{:062x}.result", 1)).exists()
            && root.path(&format!("00/{:062x}.result", 2)).exists()
    );
    let Totals { hits, misses, .. } = ledger::measure(&location);
    assert_eq!((hits, misses), (2, 4));

    let root = Root::new();
    let location = filled(&root, &[5; 10]);
    assert_eq!(
        blocks_after_adding(&location, 1),
        8,
        "entries of one age are not all dropped"
    );
    for _ in 0..2 {
        ledger::clear(&location).unwrap();
    }
    assert_eq!(ledger::measure(&location).bytes, 0);
}
