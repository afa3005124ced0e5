use semver::Version;

use super::{for_seeds, hostile, pick};
use crate::base::{Target, files, text};
use crate::binary::names::{self, short_name};
use crate::context::Setting;
use crate::discover::cuda::nvcc;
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
        let _ = (Lockfile::parse(&input).reaches("a", TCH, &|_, _| true),);
        let _ = (Setting::new("A".into(), &input).list_hint(),);
        assert!(text::words(&input).iter().all(|word| !word.is_empty()));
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
fn a_dry_run_gives_back_its_paths() {
    for_seeds(|rng| {
        let paths: Vec<_> = (0..3)
            .map(|_| {
                format!(
                    "/{}.h",
                    hostile(rng, &[]).replace(['\n', '\r', '\t', '\\', '"'], "")
                )
            })
            .collect();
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
