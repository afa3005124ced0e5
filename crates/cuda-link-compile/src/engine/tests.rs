//! The whole engine in process. nvcc is a stand-in, with the real C compiler behind it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use cuda_link_core::base::Target;
use cuda_link_core::context::Variables;
use cuda_link_core::testing::{LINUX, Root};

use super::cache::Location;
use super::*;

/// STAND-IN for nvcc. Its output is the preprocessed source. It counts its runs, prints on both
/// streams, and runs the file `once` after its first compile.
const NVCC: &str = r#"#!/bin/sh
top=${0%/*}/..
echo run >>"$top/runs"
for word; do
    shift
    case "$word" in
    -Xcompiler=-MD,*) set -- "$@" -MD "${word#*,}" ;;
    -Xcompiler=*) set -- "$@" "${word#*=}" ;;
    -ccbin=* | -c | -ptx) ;;
    *) set -- "$@" "$word" ;;
    esac
done
printf 'out \377\n'
echo "in $PWD/" >&2
cc -E -P -x c "$@" || exit
[ ! -e "$top/once" ] || { mv "$top/once" "$top/done"; . "$top/done"; }
"#;

/// A machine with one toolkit and one cache.
struct Machine(Root);

impl Machine {
    fn new() -> Machine {
        let root = Root::new();
        let nvcc = root.write("cuda/bin/nvcc", NVCC.as_bytes());
        fs::set_permissions(nvcc, fs::Permissions::from_mode(0o755)).unwrap();
        Machine(root)
    }

    /// A checkout whose source yields the value in its header, and its own name.
    fn checkout(&self, name: &str, value: u32) -> PathBuf {
        self.0
            .write(&format!("{name}/src/a.cu"), b"#include <v.h>\nV __FILE__");
        self.0.write(
            &format!("{name}/include/v.h"),
            format!("#define V {value}").as_bytes(),
        );
        self.0.path(name)
    }

    fn compiler(&self, checkout: &str) -> Compiler {
        let path = Variables::current().cargo("PATH").into();
        Compiler {
            dialect: Dialect::Nvcc,
            program: self.0.path("cuda/bin/nvcc"),
            root: self.0.path("cuda"),
            view: None,
            version: "13.2".to_owned(),
            include_dirs: Vec::new(),
            host: Target::parse(LINUX),
            working_dir: self.0.path(checkout),
            env: [("PATH".into(), path)].into(),
        }
    }

    /// `$DIR` in the command line stands for the checkout's full path.
    fn parse(&self, checkout: &str, line: &str) -> Parsed {
        let line = line.replace("$DIR", self.0.path(checkout).to_str().unwrap());
        parse(
            &self.compiler(checkout),
            &Vec::from_iter(line.split(' ').map(String::from)),
        )
    }

    fn run(&self, checkout: &str, line: &str) -> Outcome {
        self.run_with(PathsInResults::Shortened, checkout, line)
    }

    fn run_with(&self, paths_in_results: PathsInResults, checkout: &str, line: &str) -> Outcome {
        let Parsed::Compile(compile) = self.parse(checkout, &format!("-ccbin=cc {line}")) else {
            panic!("{line} is not cacheable");
        };
        let cache = Location::new(self.0.path("cache"));
        cache.prepare().unwrap();
        let policy = Policy {
            cache: Some(cache),
            work_dir: self.0.path(checkout),
            fallback_temp_dir: None,
            writes_stamps: false,
            installed_dirs: Vec::new(),
            paths_in_results,
            launcher: None,
            forces_launcher: false,
            memory: Some(u64::MAX),
            max_running: usize::MAX,
            uses_jobserver: false,
            probe_timeout: Duration::from_secs(60),
        };
        let engine = Engine::new(self.compiler(checkout), policy);
        let outcome = engine.run(compile, || ()).unwrap();
        engine.close();
        outcome
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path(name)).unwrap()
    }

    fn runs(&self) -> usize {
        self.read("cuda/runs").lines().count()
    }
}

#[test]
fn another_checkout_gets_the_output_both_streams_and_a_depfile_of_its_own() {
    let machine = Machine::new();
    for (name, origin) in [("first", Origin::Compiler), ("second", Origin::Cache)] {
        let dir = machine.checkout(name, 1).display().to_string();
        let outcome = machine.run(
            name,
            "-I$DIR/include -MD -MT rule -MF deps -c $DIR/src/a.cu -o a.o",
        );
        assert_eq!(outcome.origin, origin);
        assert!(outcome.finished.status.success());
        assert_eq!(outcome.finished.stdout, b"out \xff\n");
        assert_eq!(outcome.finished.stderr, format!("in {dir}/\n").as_bytes());
        assert_eq!(
            machine.read(&format!("{name}/a.o")),
            "1 \"external-2/a.cu\"\n"
        );

        let depfile = machine.read(&format!("{name}/deps"));
        assert!(
            depfile.starts_with(&format!("rule : {dir}/src/a.cu \\\n")),
            "{depfile}"
        );
        assert!(
            depfile.ends_with(&format!("\n    {dir}/include/v.h\n")),
            "{depfile}"
        );
        assert_eq!(
            fs::read_dir(&dir).unwrap().count(),
            ["a.o", "deps", "include", "src"].len()
        );
    }
    assert_eq!(machine.runs(), 1);
}

#[test]
fn an_output_is_named_as_nvcc_names_it() {
    let machine = Machine::new();
    machine.checkout("app", 1);
    machine.run("app", "-Iinclude --ptx --output-directory include src/a.cu");
    machine.run("app", "-Iinclude -c src/a.cu");
    machine.run("app", "-Iinclude -MD -c src/a.cu -o b.obj");
    assert_eq!(machine.read("app/include/a.ptx"), machine.read("app/a.o"));
    assert!(machine.read("app/b.d").starts_with("b.obj : src/a.cu"));
}

#[test]
fn an_edited_or_hidden_header_misses_and_an_earlier_text_hits_again() {
    let machine = Machine::new();
    let value = || {
        machine.run("app", "-Isrc -Iinclude -c src/a.cu");
        machine.read("app/a.o")[..1].to_owned()
    };
    for (header, runs) in [(1, 1), (2, 2), (1, 2)] {
        machine.checkout("app", header);
        assert_eq!((value(), machine.runs()), (header.to_string(), runs));
    }
    machine.0.write("app/src/v.h", b"#define V 3");
    assert_eq!(value(), "3");
}

#[test]
fn a_failure_is_passed_on_and_never_stored() {
    let machine = Machine::new();
    machine.checkout("app", 1);
    for runs in [1, 2] {
        let outcome = machine.run("app", "-c src/a.cu");
        assert_eq!(
            (outcome.finished.status.code(), machine.runs()),
            (Some(1), runs)
        );
        assert!(String::from_utf8_lossy(&outcome.finished.stderr).contains("v.h"));
        assert!(!machine.0.path("app/a.o").exists());
    }
}

#[test]
fn a_compile_is_repeated_after_a_kill_or_an_edit() {
    for (event, value) in [
        ("kill -9 $$", "1"),
        ("echo '#define V 2' >include/v.h", "2"),
    ] {
        let machine = Machine::new();
        machine.checkout("app", 1);
        machine.0.write("cuda/once", event.as_bytes());
        let outcome = machine.run("app", "-Iinclude -c src/a.cu");
        assert_eq!((&machine.read("app/a.o")[..1], machine.runs()), (value, 2));
        assert_eq!(outcome.was_retried_alone, event.starts_with("kill"));
    }
}

#[test]
fn debug_information_is_not_shared_between_checkouts() {
    let machine = Machine::new();
    for name in ["first", "first", "second"] {
        machine.checkout(name, 1);
        machine.run(name, "-Iinclude -Xcompiler=-g -c src/a.cu");
    }
    assert_eq!(machine.runs(), 2);
}

#[test]
fn exact_paths_are_shared_only_where_a_result_holds_none() {
    let machine = Machine::new();
    let line = "-I$DIR/include -c $DIR/src/a.cu";
    for name in ["first", "second"] {
        let dir = machine.checkout(name, 1);
        machine.run_with(PathsInResults::Exact, name, line);
        let expected = format!("1 {:?}\n", dir.join("src/a.cu"));
        assert_eq!(machine.read(&format!("{name}/a.o")), expected);
    }
    for name in ["first", "second"] {
        let source = machine.0.write(
            &format!("{name}/src/a.cu"),
            b"#define J(a, b) a##b\nJ(__FI, LE__)",
        );
        machine.run_with(PathsInResults::Exact, name, line);
        assert_eq!(
            machine.read(&format!("{name}/a.o")),
            format!("{source:?}\n")
        );
    }
    for (name, origin) in [("first", Origin::Compiler), ("second", Origin::Cache)] {
        let source = b"#include <v.h>\nstatic_assert(V);";
        machine.0.write(&format!("{name}/src/a.cu"), source);
        let outcome = machine.run_with(PathsInResults::Exact, name, line);
        assert_eq!(outcome.origin, origin);
    }
}

#[test]
fn the_first_compile_s_paths_serve_every_copy_also_with_debug_information() {
    let machine = Machine::new();
    for (name, value, runs) in [("first", 1, 1), ("second", 1, 1), ("third", 2, 2)] {
        let dir = machine.checkout(name, value);
        let includes = format!("-I{:?}\n", dir.join("src/../include"));
        machine
            .0
            .write(&format!("{name}/a.rsp"), includes.as_bytes());
        let line = "--options-file a.rsp -g -MD -c $DIR/src/a.cu -o a.o";
        machine.run_with(PathsInResults::OfFirstCompile, name, line);
        assert_eq!(machine.runs(), runs);
        let output = machine.read(&format!("{name}/a.o"));
        assert!(output.starts_with(&value.to_string()), "{output}");
        let header = format!("{}/src/../include/v.h\n", dir.display());
        assert!(machine.read(&format!("{name}/a.d")).ends_with(&header));
    }
}

#[test]
fn only_a_command_that_is_fully_understood_is_cacheable() {
    let machine = Machine::new();
    for name in ["a.cu", "b.cu", "a.in", "a.ptx"] {
        machine.0.write(&format!("app/{name}"), b"");
    }
    machine.0.write("app/output.rsp", b"-o other.o");
    let kind = |line: &str| match machine.parse("app", line) {
        Parsed::Compile(_) => "compile",
        Parsed::NotCacheable(_) => "not cacheable",
        Parsed::NotACompile => "not a compile",
    };
    for line in [
        "-gencode=arch=compute_86,code=sm_86 -c -o a.o --default-stream per-thread -Xcompiler -fPIC a.cu",
        "-c a.cu --verbose",
        "-ccbin=c++ -Xcompiler -O3 -m64 -o a.o -c --device-c a.cu",
        "-forward-unknown-to-host-compiler -O3 -Wall -MD -MT a.o -MF a.d -x cu -c a.in -o a.o",
    ] {
        assert_eq!(kind(line), "compile", "{line}");
    }
    for line in [
        "-c a.cu b.cu",
        "-c a.cu --from-the-future",
        "-c a.cu -Xcompiler=-v",
        "-c a.cu -Xcompiler --coverage",
        "-c a.cu --keep",
        "-c a.cu -arch=native",
        "-c a.cu -DA=$HOME",
        "-c a.cu -MMD -o a.o",
        "-c a.cu -o /dev/null",
        "-c a.ptx",
        "-c gone.cu",
        "-c a.cu -o gone/a.o",
        "-c a.cu -o a.cu",
        "-c -x cu /dev/stdin -o a.o",
        "-c a.cu --options-file output.rsp",
    ] {
        assert_eq!(kind(line), "not cacheable", "{line}");
    }
    for line in [
        "--version",
        "--lib -o k.a a.o",
        "-dlink a.o",
        "a.cu",
        "-c -E a.cu",
        "-c -ptx a.cu",
    ] {
        assert_eq!(kind(line), "not a compile", "{line}");
    }
}
