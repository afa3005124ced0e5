use super::{for_seeds, hostile, pick};
use crate::kernels::cache::depfile;
use crate::kernels::toolchain::arch::{self, Arch, Item};
use crate::kernels::toolchain::host::Family;
use crate::kernels::toolchain::host_limit;

#[test]
fn an_architecture_list_is_the_same_in_any_spelling_and_separator() {
    for_seeds(|rng| {
        let numbers: Vec<_> = (0..rng.usize(1..5)).map(|_| rng.u32(30..200)).collect();
        let mut spell = |&number: &u32| {
            pick(
                rng,
                &[
                    arch::dotted(number),
                    number.to_string(),
                    format!("SM_{number}"),
                    format!("{number}-real"),
                ],
            )
        };
        let list = numbers
            .iter()
            .map(&mut spell)
            .collect::<Vec<_>>()
            .join(pick(rng, &[" ", ";", ",", ", ", ";;", "\n"]));
        let parsed: Vec<_> = arch::split(&list)
            .iter()
            .map(|item| arch::parse(item, false))
            .collect();
        assert_eq!(
            parsed,
            numbers
                .iter()
                .map(|&number| Some(Item::Exact(vec![Arch::machine(number)])))
                .collect::<Vec<_>>()
        );
    });
}

#[test]
fn the_general_compiler_limit_is_the_last_one() {
    for_seeds(|rng| {
        let newest = rng.u64(10..40);
        let header = format!(
            "#if GRCO && (__clang_major__ > 9)\n#error a\n#if __GNUC__ > {newest}\n\n#error b\n#if (__clang_major__ >= {}) || (__clang_major__ < 3)\n#error c\n#if __GNUC__ > 4\n#define D",
            newest + 1
        );
        assert_eq!(
            [Family::Gcc, Family::Clang, Family::Msvc]
                .map(|family| host_limit::newest_accepted(&header, family)),
            [Some(newest), Some(newest), None]
        );
    });
}

#[test]
fn a_depfile_gives_back_its_paths() {
    for_seeds(|rng| {
        let paths: Vec<_> = (0..3)
            .map(|_| {
                format!(
                    "/{}.h",
                    hostile(rng, &[]).replace(['\n', '\r', '\t', '\\', '"'], "")
                )
            })
            .collect();
        let escaped: Vec<_> = paths
            .iter()
            .map(|path| path.replace(' ', "\\ ").replace('#', "\\#"))
            .collect();
        let rule = format!(
            "{} {}\n",
            pick(rng, &["k.o :", r"C:\k.o:"]),
            escaped.join(pick(rng, &[" \\\n    ", " \\\r\n ", " "]))
        );
        assert_eq!(depfile::parse(&rule), paths);
    });
}

#[test]
fn no_text_panics_a_parser() {
    for_seeds(|rng| {
        let words = [
            "#if __GNUC__ >",
            "\n#error",
            "sm_",
            "+ptx",
            "gfx",
            "..",
            "/",
        ];
        let input = hostile(rng, &words) + &hostile(rng, &words);
        host_limit::newest_accepted(&input, Family::Gcc);
        arch::parse(&input, true);
        assert!(
            depfile::parse(&input)
                .iter()
                .chain(&arch::split(&input))
                .all(|word| !word.is_empty())
        );
    });
}
