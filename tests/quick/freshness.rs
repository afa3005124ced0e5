//! Through real cargo: every change reaches the program, and no change reruns nothing.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::kernels::Bench;
use crate::support::fixtures::*;
use crate::support::project::{CONFIGURE, PROBE};
use crate::support::*;

const PRINTS_A: &str =
    "unsafe extern \"C\" { safe fn a() -> i32; }\nfn main() { print!(\"{}\", a()); }";

/// As `tar x` and `cp -p` leave a file.
fn backdate(path: &Path) {
    File::open(path)
        .unwrap()
        .set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000))
        .unwrap();
}

/// A program that prints what its kernel's `a()` returns. nvcc is a stand-in, with the real gcc behind it.
pub struct KernelApp {
    pub bench: Bench,
    pub project: Project,
}

impl KernelApp {
    /// `calls` name the sources and the folders.
    pub fn new(calls: &str) -> KernelApp {
        let bench = Bench::new("13.2");
        fs::create_dir(bench.cache()).unwrap();
        let script = format!("cuda_link::Kernels::new(){calls}.compile(\"kernels\");");
        KernelApp {
            project: Project::new(&bench.script.dir, "app", "")
                .script(&script)
                .main(PRINTS_A),
            bench,
        }
    }

    /// With cargo's default, a target folder inside the package.
    fn with_own_target(mut self) -> KernelApp {
        self.project.target_dir = self.project.dir.join("target");
        self
    }

    fn at(&self, name: &str) -> PathBuf {
        self.project.dir.join(name)
    }

    pub fn source(&self, name: &str, includes: &str) {
        write(
            self.at(name),
            format!("{includes}\nint a(void) {{ return V; }}"),
        );
    }

    /// A header with an old time.
    pub fn header(&self, name: &str, value: i32) {
        backdate(&write(self.at(name), format!("#define V {value}\n")));
    }

    pub fn with_toolkit(&self, run: Run) -> Run {
        let run = run
            .env("CUDA_HOME", &self.bench.cuda)
            .env("CXX", "cc")
            .env("CXXSTDLIB", "");
        run.env("CUDA_LINK_CACHE", self.bench.cache())
            .env("TORCH_CUDA_ARCH_LIST", "9.0")
    }

    /// The program's value after a build, which a second build must leave alone.
    #[track_caller]
    pub fn value(&self) -> i32 {
        self.with_toolkit(self.project.build())
            .ok()
            .lacks("warning");
        self.with_toolkit(self.project.cargo(&["build", "-v"]))
            .ok()
            .lacks("Running");
        start(&self.project.program()).stdout.parse().unwrap()
    }

    fn shell(&self, command: &str) {
        Run::new("sh")
            .args(["-ec", command])
            .cwd(&self.project.dir)
            .ok();
    }
}

#[test]
fn a_header_among_rust_sources_or_beside_the_target_folder_is_followed() {
    let app =
        KernelApp::new(".file(\"src/a.cu\").glob(\"**/*.cu\").include(\".\").include(\"include\")")
            .with_own_target();
    app.source("src/a.cu", "#include \"v.h\"");
    for (name, value) in [("include/v.h", 1), ("v.h", 2), ("src/v.h", 3)] {
        app.header(name, value);
        assert_eq!(app.value(), value, "{name}");
    }
    app.header("../v.h.bak", 4);
    app.shell("mv ../v.h.bak src/v.h");
    assert_eq!(app.value(), 4);

    app.project
        .file("src/main.rs", &PRINTS_A.replace("a())", "a() + 1)"));
    app.with_toolkit(app.project.cargo(&["build", "-v"]))
        .ok()
        .lacks("build-script-build");
    for name in ["b.cu", "extra/c.cu"] {
        app.bench.commands();
        backdate(&write(app.at(name), ""));
        app.with_toolkit(app.project.cli(&["doctor"]))
            .fails()
            .has("[stale-kernel]")
            .has(app.at(name));
        app.value();
        assert!(app.bench.commands().concat().contains(name), "{name}");
    }
}

#[test]
fn another_release_of_a_library_is_followed_however_it_arrives() {
    let app = KernelApp::new(
        ".file(\"k/a.cu\").include(\"../later/include\").include(\"vendor/lib/include\")",
    );
    app.source("k/a.cu", "#include <v.h>");
    for value in 1..=4 {
        app.header(&format!("../releases/{value}/include/v.h"), value);
    }
    app.shell("find ../releases -exec touch -d 2001-01-01 {} +; mkdir vendor");
    for (command, value) in [
        ("ln -s ../../releases/1 vendor/lib", 1),
        ("ln -sfn ../../releases/2 vendor/lib", 2),
        (
            "mv ../releases/2 ../releases/old; mv ../releases/3 ../releases/2",
            3,
        ),
        (
            "rm vendor/lib; mkdir vendor/lib; tar c -C ../releases/1 . | tar x -C vendor/lib",
            1,
        ),
        ("mv ../releases/4 ../later", 4),
    ] {
        app.shell(command);
        assert_eq!(app.value(), value, "{command}");
    }
}

#[test]
fn a_bundle_rests_on_no_file_s_time() {
    let app = KernelApp::new(".file(\"a.cu\")");
    app.source("a.cu", "#include \"v.h\"");
    for (value, added) in [(1, 10), (2, 10), (2, 20)] {
        app.header("v.h", value);
        backdate(&write(
            app.at("src/main.rs"),
            PRINTS_A.replace("a())", &format!("a() + {added})")),
        ));
        app.with_toolkit(app.project.cli(&["bundle", "--out", "../dist"]))
            .ok();
        assert_eq!(
            start(&app.at("../dist").join(&app.project.name)).stdout,
            (value + added).to_string()
        );
    }
}

#[test]
fn any_history_of_file_operations_gives_what_a_clean_build_gives() {
    const FOLDERS: [&str; 7] = [
        ".",
        "src",
        "src/sub",
        "first",
        "first/sub",
        "../outside/a",
        "../outside/b",
    ];
    const NAMES: [&str; 3] = ["v.h", "w.h", "spare"];
    let flags = ["-I.", "-Ifirst", "-I../outside/current"];
    let app = KernelApp::new(
        ".file(\"src/a.cu\").include(\".\").include(\"first\").include(\"../outside/current\")",
    )
    .with_own_target();
    let optional = ["\"v.h\"", "<w.h>", "\"sub/v.h\""]
        .map(|name| format!("#if __has_include({name})\n#include {name}\n#endif\n"));
    app.project.file(
        "src/a.cu",
        &format!("int a(void) {{ return 0\n{}; }}", optional.concat()),
    );
    app.shell("mkdir -p first ../outside/a ../outside/b; ln -s a ../outside/current");
    let clean_value = || {
        let text = Run::new("cc")
            .args(flags)
            .args(["-E", "-P", "-xc", "src/a.cu"])
            .cwd(&app.project.dir)
            .ok()
            .stdout;
        text.split(|c: char| !c.is_ascii_digit())
            .filter_map(|number| number.parse::<i32>().ok())
            .sum::<i32>()
    };

    let seed = variable("FUZZ_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut random, mut history, mut values) =
        (fastrand::Rng::with_seed(seed), Vec::new(), Vec::new());
    for step in 1..=60 {
        let [dir, other_dir] = [(); 2].map(|()| random.choice(FOLDERS).unwrap());
        let [file, other] =
            [dir, other_dir].map(|dir| format!("{dir}/{}", random.choice(NAMES).unwrap()));
        let old = format!("echo + {step} >../new; touch -d 2001-01-01 ../new");
        let swapped = random
            .choice(["first", "first/sub", "src/sub", "../outside/a"])
            .unwrap();
        let command = match random.u8(..9) {
            0 | 1 => format!("echo + {step} >{file}"),
            2 | 3 => format!("{old}; mv ../new {file}"),
            4 => format!("mv {other} {file}"),
            5 => format!("rm -f {file}"),
            6 => format!("{old}; mv ../new ../linked-{step}; ln -sfn $PWD/../linked-{step} {file}"),
            7 => format!(
                "ln -sfn {} ../outside/current",
                random.choice(["a", "b"]).unwrap()
            ),
            _ => format!(
                "{old}; mkdir ../tree; mv ../new ../tree/v.h; touch -d 2001-01-01 ../tree; rm -rf {swapped}; mv ../tree {swapped}"
            ),
        };
        // One that names a file which is not there only fails.
        Run::new("sh")
            .args(["-c", &format!("mkdir -p {dir}; {command}")])
            .cwd(&app.project.dir)
            .outcome();
        history.push(command);
        values.push(app.value());
        assert_eq!(
            values[step - 1],
            clean_value(),
            "FUZZ_SEED={seed}: {history:#?}"
        );
    }
    values.dedup();
    assert!(
        values.len() > 15,
        "the operations changed too little: {values:?}"
    );
}

#[test]
fn kernels_are_built_for_the_gpu_that_is_there() {
    let app = KernelApp::new(".file(\"k/a.cu\")");
    app.project.file("k/a.cu", "").file(
        "src/main.rs",
        "fn main() { print!(env!(\"CUDA_LINK_ARCHS\")); }",
    );
    let (script, gpu) = (&app.bench.script, app.bench.script.dir.join("gpu"));
    shell_script(
        gpu.join("nvidia-smi"),
        &format!("cat {}/capability", gpu.display()),
    );
    let run = || {
        let run = app
            .with_toolkit(app.project.cargo(&["run", "-v"]))
            .env("TORCH_CUDA_ARCH_LIST", "");
        run.env(
            "PATH",
            format!("{}:{}", gpu.display(), variable("PATH").unwrap()),
        )
        .env("CUDA_LINK_SYSROOT", &script.root)
        .ok()
    };
    // Another machine, or this one after a restart, has nothing in /dev/shm.
    for (capability, expected) in [("9.0", "sm_90 compute_90"), ("8.6", "sm_86 compute_86")] {
        let _ = fs::remove_dir_all(script.root.join("dev/shm"));
        fs::create_dir_all(script.root.join("dev/shm")).unwrap();
        write(gpu.join("capability"), capability);
        assert_eq!(run().stdout, expected);
        run().lacks("build-script-build");
    }
}

/// A program that prints `data/value.txt` as its build script last read it.
fn reading_app(dir: &Path, more: &str) -> Project {
    let script = format!(
        r#"{CONFIGURE} println!("cargo::rustc-env=V={{}}", std::fs::read_to_string("data/value.txt").unwrap()); {more}"#
    );
    let app = Project::new(dir, "app", "")
        .script(&script)
        .main("fn main() { print!(env!(\"V\")); }");
    app.file("data/value.txt", "1");
    app
}

fn reruns(app: &Project) -> bool {
    app.cargo(&["build", "-v"])
        .ok()
        .contains("build-script-build`")
}

#[test]
fn a_script_that_reads_files_keeps_cargo_s_default() {
    for is_in_git in [false, true] {
        let dir = dir();
        let app = reading_app(&dir, "");
        app.file(".gitignore", "/logs").file("logs/run.log", "");
        if is_in_git {
            app.git(&["init", "-q"]);
            app.git(&["add", "."]);
        }
        assert_eq!((reruns(&app), reruns(&app)), (true, false));
        assert_eq!(
            app.file("data/value.txt", "2").cargo(&["run"]).ok().stdout,
            "2"
        );
        assert!(reruns(app.file("new.txt", "")));
        assert_eq!(reruns(app.file("logs/run.log", "more")), !is_in_git);
    }
}

#[test]
fn a_script_that_names_its_inputs_or_only_calls_us_is_not_rerun_for_other_files() {
    let line = r#"println!("cargo::rerun-if-changed=data");"#;
    let looped = format!("for _ in 0..1 {{ {line} }}");
    // A line in a loop shows only in the script's first output.
    for (script, needless_runs) in [(Some(line), 0), (Some(&looped), 1), (None, 0)] {
        let dir = dir();
        let app = script.map_or_else(
            || {
                Project::new(&dir, "app", "")
                    .script(CONFIGURE)
                    .main("fn main() {}")
            },
            |more| reading_app(&dir, more),
        );
        app.build().ok();
        assert_eq!(
            ["a", "b", "c"]
                .iter()
                .filter(|text| reruns(app.file("notes.txt", text)))
                .count(),
            needless_runs
        );
    }
}

#[test]
fn a_script_that_names_its_inputs_comes_to_rest_though_it_writes_into_its_package() {
    let dir = dir();
    let more = r#"std::fs::write("src/bindings.rs", "").unwrap();
        for line in ["changed=data", "env-changed=A"] { println!("cargo::rerun-if-{line}"); }"#;
    let app = reading_app(&dir, more);
    assert_eq!([(); 4].map(|()| reruns(&app)), [true, true, false, false]);
    assert_eq!(
        app.file("data/value.txt", "2").cargo(&["run"]).ok().stdout,
        "2"
    );
}

#[test]
fn a_script_that_stops_printing_rerun_lines_gets_cargo_s_default_back() {
    let for_file =
        r#"if std::fs::exists("local").unwrap() { println!("cargo::rerun-if-changed=local"); }"#;
    let for_variable =
        r#"if std::env::var("LOCAL").is_ok() { println!("cargo::rerun-if-env-changed=LOCAL"); }"#;
    for more in [for_file, for_variable] {
        let dir = dir();
        let app = reading_app(&dir, more);
        app.file("local", "").build().env("LOCAL", "1").ok();
        fs::remove_file(app.dir.join("local")).unwrap();
        app.build().ok();
        assert_eq!(
            app.file("data/value.txt", "2").cargo(&["run"]).ok().stdout,
            "2",
            "{more}"
        );
    }
}

#[test]
fn the_package_s_files_are_those_that_cargo_counts() {
    let names = [
        "empty/new",
        "ignored/new",
        "logs/new",
        "big/a",
        "src/big/a",
        "a.csv",
        "src/a.csv",
        ".hidden",
    ];
    for key in [
        "",
        r#"exclude = ["/big", "*.csv"]"#,
        r#"include = ["*.rs", "big/", "/a.csv", "data"]"#,
    ] {
        let verdicts = ["", CONFIGURE].map(|call| {
            let dir = dir();
            let app = Project::new(&dir, "app", "")
                .script(&format!("{call} std::env::args();"))
                .main("fn main() {}");
            app.file(
                "Cargo.toml",
                &read(app.dir.join("Cargo.toml"))
                    .replace("[package]", &format!("[package]\n{key}")),
            );
            app.file(".gitignore", "/ignored\n*.log")
                .file("logs/a.log", "")
                .file("ignored/a", "");
            fs::create_dir(app.dir.join("empty")).unwrap();
            app.git(&["init", "-q"]);
            app.git(&["add", "."]);
            app.build().ok();
            // A new file in a watched folder always reruns our script, so an edit tells more.
            let created = names.map(|name| reruns(app.file(name, "1")));
            (created, names.map(|name| reruns(app.file(name, "2"))))
        });
        let [(cargo_created, cargo_edited), (created, edited)] = verdicts;
        assert_eq!(edited, cargo_edited, "{key}");
        assert!(
            created
                .iter()
                .zip(cargo_created)
                .all(|(&ours, cargo)| ours || !cargo),
            "{key}: {created:?}"
        );
    }
}

#[test]
fn a_tree_in_the_home_folder_is_followed() {
    let app = KernelApp::new(".file(\"k/a.cu\").include(\"../home/lib\")");
    app.source("k/a.cu", "#include <v.h>");
    let value = || {
        let cargo_home = variable("CARGO_HOME").unwrap_or(variable("HOME").unwrap() + "/.cargo");
        let run = app
            .with_toolkit(app.project.cargo(&["run"]))
            .env("HOME", app.at("../home").canonicalize().unwrap());
        run.env("CARGO_HOME", cargo_home).ok().stdout
    };
    app.header("../home/lib/v.h", 1);
    app.header("../home/new/v.h", 2);
    assert_eq!(value(), "1");
    app.shell("cd ../home; touch -d 2001-01-01 new; mv lib old; mv new lib");
    assert_eq!(value(), "2");
}

#[test]
fn a_line_that_the_script_leaves_unfinished_swallows_no_directive() {
    let app = KernelApp::new("");
    let script = r#"fn main() { print!("wait... "); cuda_link::Kernels::new().file("k/a.cu").compile("k"); }"#;
    app.project.file("build.rs", script);
    app.source("k/a.cu", "#include \"v.h\"");
    for value in [1, 2, 1] {
        app.project.file("k/v.h", &format!("#define V {value}"));
        assert_eq!(app.value(), value);
    }
}

#[test]
fn a_script_that_fails_after_our_call_has_a_short_output() {
    let app = KernelApp::new(
        ".file(\"k/a.cu\").compile(\"first\"); std::process::exit(3); cuda_link::Kernels::new()",
    );
    app.project.file("k/a.cu", "");
    app.with_toolkit(app.project.build())
        .fails()
        .has("exit status: 3")
        .lacks("////");
}

#[test]
fn a_library_that_gains_a_program_still_serves_its_dependents() {
    let dir = dir();
    let root = CUDA.zip(dir.join("libtorch"));
    let library = Project::new(&dir, "library", "")
        .script(CONFIGURE)
        .library(PROBE);

    let is_pinned = |project: &Project| {
        project.build().env("LIBTORCH", &root).ok();
        start(&project.program()).has("libtorch_cuda.so");
        dynamic_section(&project.program())
            .contains(&format!("[{}/lib/libtorch_cpu.so]", root.display()))
    };
    library.file(
        "src/main.rs",
        &format!(
            "fn main() {{ print!(\"{{}}\", {}::report()); }}",
            library.name
        ),
    );
    let dependent = library.dependent();
    assert!(!is_pinned(&library) && is_pinned(&dependent));

    // Both in one workspace.
    write(
        dir.join("Cargo.toml"),
        "[workspace]\nresolver = \"3\"\nmembers = [\"library\"]",
    );
    fs::copy(library.dir.join("Cargo.lock"), dir.join("Cargo.lock")).unwrap();
    assert!(!is_pinned(&library));
    write(
        dir.join("Cargo.toml"),
        "[workspace]\nresolver = \"3\"\nmembers = [\"library\", \"dependent\"]",
    );
    assert!(is_pinned(&dependent));
}
