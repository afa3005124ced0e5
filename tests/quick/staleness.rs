//! No kernel is stale: each result is linked and run. nvcc is a stand-in, with the real gcc behind it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::kernels::Bench;
use crate::support::*;

const LONG_AGO: Duration = Duration::from_secs(1_000_000_000);

/// A package whose `k/a.cu` has this text, and a function that returns `V`.
pub fn bench(text: &str) -> Bench {
    let bench = Bench::new("13.2");
    fs::remove_dir_all(bench.script.package.join("k")).unwrap();
    bench.file("k/a.cu", &format!("{text}\nint a(void) {{ return V; }}"));
    bench
}

fn define(value: i32) -> String {
    format!("#define V {value}\n")
}

fn date(path: &Path, time: SystemTime) {
    File::open(path).unwrap().set_modified(time).unwrap();
}

impl Bench {
    pub fn file(&self, name: &str, text: &str) -> PathBuf {
        write(self.script.package.join(name), text)
    }

    pub fn cache(&self) -> PathBuf {
        self.script.dir.join("cache")
    }

    pub fn cached(&self, words: &[&str]) -> Run {
        self.compile(words)
            .env("CUDA_LINK_CACHE", self.cache())
            .env("CUDA_LINK_DEBUG", "1")
    }

    pub fn clean(&self) {
        let _ = fs::remove_dir_all(self.script.out_dir().join("cuda-link"));
    }

    /// What `a()` in the library returns.
    pub fn built_value(&self) -> i32 {
        let dir = &self.script.dir;
        let main = write(
            dir.join("main.c"),
            "int a(void), printf(const char *, ...);\nint main() { printf(\"%d\", a()); }",
        );
        let library = self
            .script
            .out_dir()
            .join("cuda-link/kernels/kernels/libkernels.a");
        Run::new("cc")
            .arg(main)
            .arg(library)
            .args(["-o", "main"])
            .cwd(dir)
            .ok();
        Run::new(dir.join("main")).ok().stdout.parse().unwrap()
    }

    /// The value after a rerun, which must also be that after a clean.
    #[track_caller]
    pub fn value(&self, words: &[&str]) -> i32 {
        self.cached(words).ok();
        let value = self.built_value();
        self.clean();
        self.cached(words).ok();
        assert_eq!(
            self.built_value(),
            value,
            "the shared cache differs from the target folder"
        );
        value
    }
}

#[test]
fn headers_after_a_line_directive_count() {
    let bench = bench("#line 1 \"a.cu.in\"\n#include \"v.h\"");
    for value in [1, 2] {
        bench.file("k/v.h", &define(value));
        assert_eq!((bench.value(&[]), bench.commands().len()), (value, 1));
    }
}

#[test]
fn a_header_outside_the_package_counts_whatever_its_size_and_time() {
    let bench = bench("#include <v.h>");
    let folder = bench.script.dir.join("outside");
    for value in [1, 2] {
        date(
            &write(folder.join("v.h"), define(value)),
            SystemTime::UNIX_EPOCH + LONG_AGO,
        );
        // By then its digest is remembered.
        std::thread::sleep(Duration::from_millis(2100));
        assert_eq!(
            bench.value(&[&format!("include={}", folder.display())]),
            value
        );
    }
}

#[test]
fn a_header_whose_absence_mattered_counts() {
    let bench = bench("#include \"v.h\"\n#if __has_include(<more.h>)\n#include <more.h>\n#endif");
    let words = ["include=first", "include=second"];
    bench.file("first/other.h", "");
    for (name, value) in [
        ("second/v.h", 1),
        ("first/v.h", 2),
        ("k/v.h", 3),
        ("second/more.h", 4),
    ] {
        bench.file(name, &format!("#undef V\n{}", define(value)));
        assert_eq!(bench.value(&words), value, "{name}");
    }
    bench
        .cached(&words)
        .ok()
        .has(folder_watch(bench.script.package.join("first")));
}

#[test]
fn a_header_that_a_macro_names_can_be_hidden() {
    let bench = bench("#define TEXT(x) #x\n#define NAME(x) TEXT(x.h)\n#include NAME(v)");
    let words = ["include=first", "include=second"];
    bench.file("first/other.h", "");
    for (name, value) in [("second/v.h", 1), ("first/v.h", 2), ("k/v.h", 3)] {
        bench.file(name, &define(value));
        std::thread::sleep(Duration::from_millis(20));
        assert_eq!(bench.value(&words), value, "{name}");
    }
}

#[test]
fn a_header_can_be_hidden_however_its_include_is_spelled() {
    let cases = [
        ("/* #12 */ #include \"v.h\"", "std=c++17", "k/v.h"),
        ("#define A 1\r#include \"v.h\"\r", "std=c++17", "k/v.h"),
        (
            "# /* a\nb */ include /* c\nd */ \"v.h\"",
            "std=c++17",
            "k/v.h",
        ),
        ("#inc\\\nlude \"v.\\\r\nh\"", "std=c++17", "k/v.h"),
        ("%:include \"v.h\"", "std=c++17", "k/v.h"),
        ("", "flag=-includev.h", "v.h"),
    ];
    for (text, word, hiding) in cases {
        let bench = bench(text);
        for (name, value) in [("include/v.h", 1), (hiding, 2)] {
            bench.file(name, &define(value));
            assert_eq!(
                bench.value(&["include=include", word]),
                value,
                "{text:?} {word}"
            );
        }
        assert_eq!(bench.commands().len(), 2, "{text:?} {word}");
    }
}

#[test]
fn files_and_variables_that_feed_the_compiler_count() {
    let bench = bench("#ifndef V\n#include <v.h>\n#endif");
    for value in [1, 2] {
        bench.file("flags.txt", &format!("-DV={value}"));
        assert_eq!(bench.value(&["flag=@flags.txt"]), value);
    }
    for value in [3, 4] {
        let header = bench.file(&format!("path{value}/v.h"), &define(value));
        bench
            .cached(&[])
            .env("CPATH", header.parent().unwrap())
            .ok();
        assert_eq!(bench.built_value(), value);
    }
}

#[test]
fn each_part_of_both_compilers_counts() {
    let bench = bench("#define V 1");
    let gcc = bench.script.gcc("c++", 12);
    let compiled = || {
        bench.clean();
        bench.cached(&[]).ok();
        bench.commands().len()
    };
    assert_eq!((compiled(), compiled()), (1, 0));
    let parts = [
        "bin/nvcc",
        "bin/ptxas",
        "nvvm/bin/cicc",
        "bin/nvcc.profile",
        "nvvm/libdevice/libdevice.10.bc",
    ];
    for part in parts
        .map(|part| bench.cuda.join(part))
        .into_iter()
        .chain([gcc])
    {
        let text = fs::read_to_string(&part).unwrap_or_default();
        let _ = fs::remove_file(&part);
        shell_script(
            &part,
            &format!("{text}\n# another build of the same version"),
        );
        assert_eq!((compiled(), compiled()), (1, 0), "{}", part.display());
    }
    for name in [
        "NVCC_APPEND_FLAGS",
        "NVVM_FLAGS",
        "OCG_FLAGS",
        "PTXAS_FLAGS",
    ] {
        bench
            .cached(&[])
            .env(name, "-O0")
            .ok()
            .has("the compiler or its variables changed");
    }
    write(
        bench.cuda.join("meanwhile"),
        "echo upgraded >>$top/bin/ptxas",
    );
    bench
        .cached(&["define=1"])
        .ok()
        .has("the compiler changed during the build")
        .has("inputs-changed");
}

#[test]
fn a_header_counts_under_every_name_that_leads_to_it() {
    let bench = bench("#include <v.h>");
    let outside = bench.script.dir.join("outside");
    for value in [1, 2] {
        write(outside.join(format!("{value}/v.h")), define(value));
        let _ = fs::remove_file(outside.join("current"));
        link(value.to_string(), outside.join("current"));
        assert_eq!(
            bench.value(&[&format!("flag=-isystem{}/current", outside.display())]),
            value
        );
    }

    bench.file("k/a.cu", "#include <1/v.h>\nint a(void) { return V; }");
    for (value, inner) in [(2, "1"), (3, "2")] {
        write(outside.join("1/v.h"), define(value));
        assert_eq!(
            bench.value(&["include=../outside", &format!("include=../outside/{inner}")]),
            value
        );
    }

    bench.file(
        "k/a.cu",
        "#include \"x.h\"\n#include \"y.h\"\nint a(void) { return V; }",
    );
    let once =
        |name, value| bench.file(name, &format!("#pragma once\n#undef V\n{}", define(value)));
    for value in [4, 5] {
        [once("k/x.h", 4), once("k/y.h", value)]
            .iter()
            .for_each(|file| date(file, SystemTime::UNIX_EPOCH + LONG_AGO));
        assert_eq!(bench.value(&[]), value);
    }
}

#[test]
fn what_only_looks_like_an_input_is_none() {
    let bench = bench(
        "// # embedding\n// #embed\n#define A \"/proc/self/status\"\n#define B \"../run.log\"\n#define V 1",
    );
    for text in ["one", "two"] {
        bench.file("run.log", text);
        bench.cached(&[]).ok().lacks("run.log").lacks("/proc/");
    }
    assert_eq!(bench.commands().len(), 1);
}

#[test]
fn no_folder_is_watched_that_every_build_may_change() {
    let bench = bench("#include <app/v.h>");
    let (package, out) = (&bench.script.package, bench.script.out_dir());
    let watches = |path: &str| format!("rerun-if-changed={}\n", package.join(path).display());
    bench.file("v.h", &define(1));
    bench.file("k/bindings.rs", "");
    link("..", package.join("include/app"));
    link(package, out.join("bridge/app"));
    let compile = |folder: &Path| {
        bench.script.run(&[
            "compile",
            "file=k/a.cu",
            &format!("include={}", folder.display()),
        ])
    };
    compile("include".as_ref())
        .ok()
        .lacks(watches("k"))
        .lacks(watches("include"))
        .lacks(watches("include/app"));
    compile(&out.join("bridge")).ok().has(watches("v.h"));

    fs::remove_dir_all(package.join("include")).unwrap();
    bench.file("k/a.cu", "");
    for _ in 0..2 {
        bench
            .script
            .run(&["compile", "glob=**/*.cu"])
            .env("CUDA_LINK_CACHE", package.join("kept"))
            .ok()
            .lacks(watches("kept"));
    }
}

#[test]
fn an_edit_during_the_compile_is_not_recorded_as_compiled() {
    for edit in [
        "cp -p old.h k/v.h",
        "mv old.h k/v.h",
        "echo '#define V 2' >k/v.h; touch -d '+5 seconds' k/v.h",
    ] {
        let bench = bench("#include \"v.h\"");
        bench.file("k/v.h", &define(1));
        date(
            &bench.file("old.h", &define(2)),
            SystemTime::UNIX_EPOCH + LONG_AGO,
        );
        write(bench.cuda.join("meanwhile"), edit);
        bench.cached(&[]).ok().has("during the compile");
        assert_eq!((bench.built_value(), bench.value(&[])), (2, 2), "{edit}");
        bench.file("k/v.h", &define(1));
        assert_eq!(bench.value(&[]), 1, "{edit}");
    }
}

#[test]
fn what_cannot_be_known_is_compiled() {
    for (text, word) in [
        ("#define V sizeof __TIME__", "std=c++17"),
        ("#define V 1", "flag=--keep"),
        ("#define V 1", "flag=--time=t.csv"),
        (
            "#if __has_include(VALUE)\n#endif\n#define V 1",
            "define=<v.h>",
        ),
    ] {
        let bench = bench(text);
        bench.cached(&[word]).ok();
        bench.cached(&[word]).ok().has("1 of 1 to compile");
    }
}

#[test]
fn only_the_toolkit_s_own_headers_are_trusted_not_to_tell_the_time() {
    let large = format!("/*{}*/", " ".repeat(17 << 20));
    for (folder, contents, compiles) in [
        ("include", "// __DATE__", 1),
        ("include-mine", "// __DATE__", 2),
        ("large", &large, 2),
    ] {
        let bench = bench("#include <v.h>\n#define V 1");
        let folder = text(
            write(bench.cuda.join(folder).join("v.h"), contents)
                .parent()
                .unwrap(),
        );
        assert_eq!(
            [(); 2]
                .map(|()| bench.compiled(&[&format!("include={folder}")]))
                .iter()
                .sum::<usize>(),
            compiles
        );
    }
}

#[test]
fn a_missing_header_is_awaited_in_every_folder_that_may_get_it() {
    let bench = bench("#define V 1");
    bench.file("top.cu", "#include \"here.h\"\n#include \"late.h\"");
    bench.file("include/here.h", "");
    let package = &bench.script.package;
    let failed = bench
        .script
        .run(&["try_compile", "file=top.cu", "include=include"])
        .ok()
        .has("outcome: Err");
    let failed = failed
        .has(folder_watch(package))
        .has(folder_watch(package.join("include")));
    failed
        .has(folder_watch(bench.cuda.join("include")))
        .lacks("late.h");
}

#[test]
fn a_script_that_fell_back_reruns_when_the_cause_may_be_gone() {
    let bench = bench("#include \"v.h\"");
    let (script, package) = (&bench.script, &bench.script.package);
    let attempt = || {
        script
            .run(&["try_compile", "file=k/a.cu", "include=include"])
            .ok()
            .has("outcome: Err")
    };
    let watches = |path: PathBuf| format!("rerun-if-changed={}\n", path.display());
    bench.file("include/other.h", "");
    attempt()
        .has(folder_watch(package.join("k")))
        .has(folder_watch(package.join("include")));
    bench.file("k/v.h", "#error not yet");
    attempt().has(watches(package.join("k/v.h")));
    fs::remove_dir_all(&bench.cuda).unwrap();
    attempt()
        .has("rerun-if-env-changed=CUDA_HOME\n")
        .has(watches(script.bin.clone()));
}

#[test]
fn cargo_sees_renames_and_links_and_doctor_sees_the_rest() {
    let bench = Bench::new("13.2");
    let main =
        "unsafe extern \"C\" { safe fn a() -> i32; }\nfn main() { println!(\"value {}\", a()); }";
    let app = Project::new(&bench.script.dir, "app", "")
        .script("cuda_link::Kernels::new().file(\"k/a.cu\").arch(\"9.0\").compile(\"kernels\");")
        .main(main);
    app.file("k/a.cu", "#include \"v.h\"\nint a(void) { return V; }")
        .file("k/v.h", &define(1));
    let [second, third, fourth] =
        [2, 3, 4].map(|value| write(app.dir.join(format!("{value}.h")), define(value)));
    [&second, &third, &fourth]
        .into_iter()
        .for_each(|file| date(file, SystemTime::UNIX_EPOCH + LONG_AGO));
    let variables = [
        ("CUDA_HOME", text(&bench.cuda)),
        ("CXX", "cc".into()),
        ("CXXSTDLIB", String::new()),
    ];
    let built = || {
        app.build().envs(variables.clone()).ok();
        start(&app.program())
    };
    let doctor = || app.cli(&["doctor"]).envs(variables.clone()).outcome();
    let header = app.dir.join("k/v.h");
    built().has("value 1");
    fs::rename(second, &header).unwrap();
    built().has("value 2");
    fs::remove_file(&header).unwrap();
    link(&third, &header);
    built().has("value 3");
    doctor().lacks("stale-kernel");
    Run::new("cp").arg("-p").arg(fourth).arg(third).ok();
    built().has("value 3");
    doctor().has("[stale-kernel]").has(&header);
    app.cli(&["doctor"])
        .arg(app.program())
        .envs(variables.clone())
        .fails()
        .has("[stale-kernel]");
    date(&app.dir.join("k/a.cu"), SystemTime::now());
    built().has("value 4");
    doctor().lacks("stale-kernel");
}

/// What a package's files would give without any cache.
fn uncached(bench: &Bench, value: u64) -> i32 {
    let flags = [
        "-Ifirst",
        "-Isecond",
        &format!("-DVALUE={value}"),
        "-E",
        "-P",
        "-xc",
        "k/a.cu",
    ];
    let text = Run::new("cc")
        .args(flags)
        .cwd(&bench.script.package)
        .ok()
        .stdout;
    let terms = text
        .split(|c: char| !c.is_ascii_digit())
        .filter_map(|number| number.parse::<i32>().ok());
    terms.sum()
}

#[test]
fn any_history_gives_what_an_uncached_build_gives() {
    const HEADERS: [&str; 6] = [
        "k/v.h",
        "first/v.h",
        "second/v.h",
        "first/w.h",
        "second/w.h",
        "spare.h",
    ];
    for seed in 1..=3_u64 {
        let mut state = seed;
        let mut below = |bound: u64| {
            state = state
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            (state >> 33) % bound
        };
        let bench = Bench::new("13.2");
        let source = |own: u64| {
            let optional = ["\"v.h\"", "<w.h>"]
                .map(|name| format!("#if __has_include({name})\n#include {name}\n#endif\n"));
            format!(
                "int a(void) {{ return VALUE + {own}\n{}; }}",
                optional.concat()
            )
        };
        bench.file("k/a.cu", &source(0));
        ["first/.keep", "second/.keep"]
            .into_iter()
            .for_each(|name| drop(bench.file(name, "")));
        let (mut value, mut history) = (0, Vec::new());
        for _ in 0..40 {
            let [name, other] = [(); 2].map(|()| HEADERS[below(6) as usize]);
            let (path, term) = (
                bench.script.package.join(name),
                format!("+ {}\n", 100 + 100 * below(4)),
            );
            let step = below(10);
            history.push((step, name, other));
            let words = |value| {
                [
                    "include=first".to_owned(),
                    "include=second".into(),
                    format!("define={value}"),
                ]
            };
            match step {
                0 | 1 => drop(write(&path, term)),
                2 => date(&write(&path, term), SystemTime::UNIX_EPOCH + LONG_AGO),
                3 => date(&write(&path, term), SystemTime::now() + LONG_AGO),
                4 => drop(fs::rename(&path, bench.script.package.join(other))),
                5 => drop(fs::remove_file(&path)),
                6 => drop(bench.file("k/a.cu", &source(10 * below(3)))),
                7 => value = below(3),
                8 => bench.clean(),
                _ => {
                    // The compiler's parent is the script.
                    write(
                        bench.cuda.join("meanwhile"),
                        format!("echo '{term}' >{other}; kill -9 $PPID"),
                    );
                    write(&path, format!("+ {}\n", 1000 * history.len()));
                    bench.cached(&[]).args(words(value)).outcome();
                    let _ = fs::remove_file(bench.cuda.join("meanwhile"));
                }
            }
            bench.cached(&[]).args(words(value)).ok();
            assert_eq!(
                bench.built_value(),
                uncached(&bench, value),
                "seed {seed}: {history:?}"
            );
        }
        assert!(bench.commands().len() < 35, "the cache served nothing");
    }
}
