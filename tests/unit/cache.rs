//! The kernel cache's readers of sources and of its variables.

use super::{LINUX, context, for_seeds, hostile};
use crate::kernels::cache::includes::{Form, scan};
use crate::kernels::cache::location::Location;

#[test]
fn a_scan_finds_every_name_that_a_compiler_may_seek() {
    let cases = [
        ("#include <a b.h>", vec![(Form::Angled, "a b.h")]),
        (" # \tinclude_next \\\r\n \"a.h\"\n\"no.h\"", vec![(Form::Quoted, "a.h")]),
        ("#import <a.h>", vec![(Form::Angled, "a.h")]),
        ("#if A < 1 && B > 2 && __has_include(<a.h>)", vec![(Form::Angled, "a.h")]),
        ("#elif __has_include(\"a.h\")", vec![(Form::Quoted, "a.h")]),
        ("#line 1 \"a.in\"\n# 2 \"b.in\"", vec![(Form::Label, "a.in"), (Form::Label, "b.in")]),
        ("#define A \"a.h\"\n#pragma message(\"no.h\")\n#include \"\"", vec![(Form::InMacro, "a.h")]),
    ];
    for (text, expected) in cases {
        let found = scan(text, false);
        assert_eq!(Vec::from_iter(found.names.iter().map(|(form, name)| (*form, name.as_str()))), expected, "{text}");
        assert!(!found.computes_name && found.unknowable.is_none(), "{text}");
    }
    assert!(scan("#include _NAME\n#include <a.h>", false).computes_name);
    for text in ["#embed \"a.bin\"", "x\n  #embed<a>", "__DATE__", "asm(\".incbin \");", "#if __has_include(A)"] {
        assert!(scan(text, false).unknowable.is_some(), "{text}");
    }
    let installed = scan("#define A \"a.h\"\n__DATE__", true);
    assert!(installed.names.is_empty() && installed.unknowable.is_none());
    for_seeds(|rng| {
        let found = scan(&hostile(rng, &["#include", "#define", "#line", "<", ">", "\0"]), false);
        assert!(found.names.iter().all(|(_, name)| !name.is_empty() && !name.contains(['\n', '\r', '\0'])));
    });
}

#[test]
fn a_size_has_a_unit() {
    let dir = std::env::temp_dir();
    let limit = |size: &str| {
        let context = context(LINUX, &[("CUDA_LINK_CACHE", dir.to_str().unwrap()), ("CUDA_LINK_CACHE_SIZE", size)]);
        Location::find(&context.env, &context.machine).ok().map(|location| location.unwrap().limit)
    };
    let sizes =
        [("", 5_000_000_000), ("7b", 7), ("500M", 500_000_000), (" \"1.5 gb\"", 1_500_000_000), ("2GiB", 2 << 30)];
    for (text, bytes) in sizes {
        assert_eq!(limit(text), Some(bytes), "{text}");
    }
    for text in ["5", "0G", "-1G", "G", "1,5G", "5 apples", "nanG"] {
        assert_eq!(limit(text), None, "{text}");
    }
}
