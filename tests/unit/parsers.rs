use semver::Version;

use super::{for_seeds, hostile, pick};
use crate::base::{Os, Target, files, text};
use crate::binary::names::{self, short_name};
use crate::context::Setting;
use crate::discover::cuda::nvcc;
use crate::kernels::cache::depfile;
use crate::kernels::toolchain::arch::{self, Arch, Item};
use crate::kernels::toolchain::host::Family;
use crate::kernels::toolchain::host_limit;
use crate::package::lockfile::{Lockfile, TCH};

#[test]
fn no_text_panics_a_parser() {
    for_seeds(|rng| {
        let words = [
            "#$ INCLUDES=",
            "#if __GNUC__ >",
            "\n#error",
            "[[package]]\nname",
            "#define X ",
            "sm_",
            "+ptx",
            ".dll",
            "64_",
            "gfx",
            "..",
            "/",
        ];
        let input = hostile(rng, &words) + &hostile(rng, &words);
        let _ = (
            text::version(&input),
            text::defined_number(&input, "X"),
            text::assigned(&input, "a"),
            short_name(&input),
        );
        let _ = (
            nvcc::parse_dry_run(&input),
            names::cudart_version(&input),
            Target::parse(&input),
            files::tidy(input.as_ref()),
        );
        let _ = (
            host_limit::newest_accepted(&input, Family::Gcc),
            Lockfile::parse(&input).reaches("a", TCH, &|_, _| true),
        );
        let _ = (
            Setting::new("A".into(), &input).list_hint(),
            arch::parse(&input, true),
        );
        assert!(
            text::words(&input)
                .iter()
                .chain(&depfile::parse(&input))
                .chain(&arch::split(&input))
                .all(|word| !word.is_empty())
        );
    });
}

#[test]
fn a_version_is_read_through_any_suffix_header_or_assignment() {
    for_seeds(|rng| {
        let version = Version::new(rng.u64(..100), rng.u64(..100), rng.u64(..100));
        let spelled = format!(
            "{}{version}{}",
            pick(rng, &["", " ", "v"]),
            pick(rng, &["", "+cu132", "a0+git1", ".dev20260101", "\r\n"])
        );
        assert_eq!(text::version(&spelled).as_ref(), Some(&version));
        let module = format!(
            "__all__ = ['cuda']\r\ncuda{}= {1}{version}{1} # built\n",
            pick(rng, &["", " ", ": Optional[str] "]),
            pick(rng, &["'", "\""])
        );
        assert_eq!(text::assigned(&module, "cuda"), Some(&*version.to_string()));
        let header = format!(
            "#if X > 1\n#define MAX_X 3\n#define X_OLD 4\n#{}define X\t{}\n",
            pick(rng, &["", "  "]),
            version.major
        );
        assert_eq!(text::defined_number(&header, "X"), Some(version.major));
    });
}

#[test]
fn a_value_is_the_same_in_quotes_and_spaces() {
    for_seeds(|rng| {
        let value = format!("/{}x", hostile(rng, &[]).replace(['"', '\''], ""));
        let typed = format!(
            "{}{1}{value}{1}{2}",
            pick(rng, &["", " "]),
            pick(rng, &["", "\"", "'"]),
            pick(rng, &["", " ", "\r\n"])
        );
        assert_eq!(Setting::new("A".into(), &typed).value, value);
    });
}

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
fn a_depfile_and_a_dry_run_give_back_their_paths() {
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
        // On Windows a colon would make a drive of a name.
        let paths = Vec::from_iter(
            paths
                .iter()
                .map(|path| path.replace(':', if cfg!(windows) { "" } else { ":" })),
        );
        let described = nvcc::parse_dry_run(&format!(
            "#$ LIBRARIES=  \"-L{}\" \"-L{}\"\n",
            paths[0], paths[1]
        ));
        assert_eq!(
            described.lib_dirs,
            [
                files::tidy(paths[0].as_ref()),
                files::tidy(paths[1].as_ref())
            ]
        );
    });
}

#[test]
fn a_lock_file_s_chain_is_followed_to_torch_sys() {
    for_seeds(|rng| {
        let (length, cut, end) = (rng.usize(1..8), rng.usize(..12), pick(rng, &["\n", "\r\n"]));
        let next = |index: usize| {
            if index == cut {
                "p0".to_owned()
            } else if index + 1 == length {
                "tch 0.27.0".to_owned()
            } else {
                format!("p{}", index + 1)
            }
        };
        let text: String = (0..length)
            .map(|index| {
                format!(
                    "[[package]]\nname = \"p{index}\"\ndependencies = [\n \"{}\",\n]\n\n",
                    next(index)
                )
            })
            .collect();
        assert_eq!(
            Lockfile::parse(&text.replace('\n', end)).reaches("p0", TCH, &|_, _| true),
            cut >= length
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
fn names_are_matched_by_pattern() {
    for name in [
        "cupti64_2031.1.0.dll",
        "CUPTI64_13.DLL",
        "libcupti.so.13",
        "/a/libcupti.dylib",
        "cupti_130_0.dll",
    ] {
        assert_eq!(short_name(name), "cupti");
    }
    assert_eq!(
        ["c10.dll", "torch_cuda_cu.dll"].map(short_name),
        ["c10", "torch_cuda_cu"]
    );
    assert_eq!(
        [
            "cudart64_110.dll",
            "cudart64_13.dll",
            "libcudart.so.12.9.79"
        ]
        .map(|name| names::cudart_version(name).unwrap().major),
        [11, 13, 12]
    );
}

#[test]
fn only_windows_asks_pytorch_s_own_index() {
    let index = |os| crate::cli::init::torch::default_index(os, &Version::new(2, 15, 0));
    assert!(index(Os::Windows).unwrap().ends_with("/whl/cu132"));
    assert_eq!(index(Os::Linux), None);
}

#[test]
fn any_text_stays_one_toml_string() {
    for_seeds(|rng| {
        let (dir, value) = (
            tempfile::tempdir().unwrap(),
            hostile(rng, &["\"\"\"", "'''", "\r\n[env]"]),
        );
        let path = dir.path().join("config.toml");
        std::fs::write(
            &path,
            pick(rng, &["", "# note\r\n", "[env]\n", "env = {}\n"]),
        )
        .unwrap();
        let mut document = crate::cli::init::edit::Document::open(&path).unwrap();
        document
            .insert("env", "LIBTORCH", value.as_str().into())
            .unwrap();
        document.save().unwrap();
        let saved: toml_edit::DocumentMut = std::fs::read_to_string(path).unwrap().parse().unwrap();
        assert_eq!(
            (saved.len(), saved["env"].as_table_like().unwrap().len()),
            (1, 1)
        );
        // A path with a line break is refused before it gets here.
        assert!(value.contains('\n') || saved["env"]["LIBTORCH"].as_str() == Some(&value));
    });
}
