//! A Windows-hosted build script with NVIDIA's real nvcc.exe, under wine. cl.exe and its headers are stand-ins, with
//! clang behind them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::support::installs::installed;
use crate::support::*;
use crate::wine::{DRIVER_EXE, STAND_IN_EXE, WINE, in_wine, wine};

const DEFAULT: &str = "14.44.35207";
const OLDER: &str = "14.29.30133";
const HEADERS: &str = "assert.h corecrt.h crtdefs.h ctype.h limits.h math.h new.h stddef.h stdio.h stdlib.h string.h \
    time.h cmath cstdarg cstdlib new utility";
const KERNEL: &str = "extern \"C\" __global__ void k(int *p) { *p = VALUE; }\n";

static WHEELS: LazyLock<PathBuf> = LazyLock::new(|| installed("windows-nvcc", 1));

/// Installed so that `cc` finds it as it finds a real one: through vswhere and the registry.
static STUDIO: LazyLock<PathBuf> = LazyLock::new(|| {
    let programs = WINE.join("prefix/drive_c/Program Files (x86)");
    let (studio, kits) = (
        programs.join("Microsoft Visual Studio/2022"),
        programs.join("Windows Kits/10"),
    );
    for version in [DEFAULT, OLDER] {
        let cl = studio::toolset(&STAND_IN_EXE, &studio, version);
        write(
            cl.with_file_name("zig.txt"),
            in_wine(&WHEELS.join("zig/ziglang/zig.exe")),
        );
        let include = cl.ancestors().nth(4).unwrap().join("include");
        write(
            include.join("crt.h"),
            read(format!("{REPOSITORY}/tests/installs/windows/crt.h")),
        );
        HEADERS
            .split_whitespace()
            .for_each(|name| drop(write(include.join(name), "#include \"crt.h\"\n")));
    }
    write(
        studio.join("VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt"),
        DEFAULT,
    );
    let vswhere = studio::play(
        &STAND_IN_EXE,
        studio.with_file_name("Installer").join("vswhere.exe"),
    );
    write(vswhere.with_file_name("studio.txt"), in_wine(&studio));
    write(kits.join("lib/10.0.26100.0/ucrt/x64/ucrt.lib"), "");
    let key = r"HKLM\SOFTWARE\Microsoft\Windows Kits\Installed Roots";
    for view in ["/reg:32", "/reg:64"] {
        wine("reg".as_ref())
            .args([
                "add",
                key,
                "/v",
                "KitsRoot10",
                "/f",
                view,
                "/d",
                &in_wine(&kits),
            ])
            .ok();
    }
    studio
});

fn toolset(version: &str) -> String {
    in_wine(&STUDIO.join("VC/Tools/MSVC").join(version))
}

struct Package {
    dir: Dir,
    root: PathBuf,
    out_dir: PathBuf,
}

/// One run of cl.exe.
struct Call {
    program: String,
    include: String,
    /// One on each line.
    arguments: String,
}

impl Package {
    fn at(name: &str, target: &str) -> Package {
        LazyLock::force(&STUDIO);
        let dir = dir();
        let (root, out_dir) = (
            dir.join(name),
            dir.join(target).join("debug/build/app-0/out"),
        );
        fs::create_dir_all(&out_dir).unwrap();
        write(root.join("k.cu"), KERNEL);
        Package { dir, root, out_dir }
    }

    /// Outside a developer prompt, with only the venv active.
    fn run(&self, words: &[&str]) -> Run {
        self.run_by(wine(&DRIVER_EXE), words)
    }

    fn run_by(&self, driver: Run, words: &[&str]) -> Run {
        let log = self.dir.join("log");
        let _ = fs::remove_dir_all(&log);
        fs::create_dir(&log).unwrap();
        let folders = [
            ("CL_LOG", log),
            ("OUT_DIR", self.out_dir.clone()),
            ("CARGO_MANIFEST_DIR", self.root.clone()),
            ("VIRTUAL_ENV", WHEELS.join("venv")),
            // One for all tests, so that the compiler is hashed once.
            ("CUDA_LINK_CACHE", CACHE.to_path_buf()),
        ];
        let run = driver
            .args(words)
            .cwd(&self.root)
            .envs(folders.map(|(name, dir)| (name, in_wine(&dir))));
        let of_cargo = [
            ("HOST", WINDOWS),
            ("TARGET", WINDOWS),
            ("OPT_LEVEL", "0"),
            ("DEBUG", "false"),
            ("NUM_JOBS", "2"),
        ];
        run.envs(of_cargo)
            .env("TORCH_CUDA_ARCH_LIST", "8.6")
            .env("CUDA_LINK_DEBUG", "1")
    }

    /// The runs that had this text among their arguments.
    fn calls(&self, text: &str) -> Vec<Call> {
        let logs = fs::read_dir(self.dir.join("log"))
            .unwrap()
            .map(|entry| read(entry.unwrap().path()));
        let call = |log: String| {
            let mut parts = log.splitn(3, '\n').map(String::from);
            Call {
                program: parts.next().unwrap(),
                include: parts.next().unwrap(),
                arguments: parts.next().unwrap(),
            }
        };
        let calls = Vec::from_iter(logs.map(call).filter(|call| call.arguments.contains(text)));
        assert!(!calls.is_empty(), "cl never got {text}");
        calls
    }

    fn ptx(&self) -> String {
        read(self.out_dir.join("kernels/k.ptx"))
    }

    fn symbols(&self, library: &str) -> Outcome {
        Run::new("llvm-nm").arg(self.out_dir.join(library)).ok()
    }
}

static CACHE: LazyLock<PathBuf> =
    LazyLock::new(|| Path::new(env!("CARGO_TARGET_TMPDIR")).join("windows-cache"));

#[test]
fn a_kernel_under_an_accented_name_is_compiled_watched_and_cached() {
    let package = Package::at(
        "José O'Brien (x86), a&b $c",
        "José O'Brien (x86), a&b $c/target",
    );
    write(
        package.root.join("k.cu"),
        format!("#define NAME \"höhe.cuh\"\n#include NAME\n{KERNEL}"),
    );
    let header = write(
        package.root.join("höhe.cuh"),
        "#include \"last.cuh\"\nstatic_assert(__cplusplus >= 201703L);",
    );
    let last = write(package.root.join("last.cuh"), "#define VALUE 41");
    let compile = || package.run(&["compile", "ptx", "file=k.cu"]);
    let first = compile()
        .ok()
        .has("1 of 1 to compile")
        .lacks("not kept")
        .lacks("warning[");
    assert!(
        [&header, &last].iter().all(|input| first
            .values("cargo:rerun-if-changed=")
            .contains(&&*in_wine(input))),
        "{first}"
    );
    assert!(package.ptx().contains(".target sm_86") && package.ptx().contains(", 41;"));

    fs::remove_dir_all(&package.out_dir).unwrap();
    compile().ok().has("0 of 1 to compile");
    assert!(package.ptx().contains(", 41;"));
    // Two of these change how cl spells the headers' names.
    for (value, flags) in [
        (42, "/utf-8"),
        (43, "/execution-charset:utf-8"),
        (44, "/Itiny-utf-8"),
    ] {
        write(&last, format!("#define VALUE {value}"));
        compile()
            .env("CXXFLAGS", flags)
            .ok()
            .has("1 of 1 to compile")
            .lacks("not kept");
        assert!(package.ptx().contains(&format!(", {value};")));
    }
}

#[test]
fn a_chosen_compiler_runs_with_its_own_path_and_headers() {
    let package = Package::at("app", "target");
    let older = format!(r"{}\bin\Hostx64\x64\cl.exe", toolset(OLDER));
    let in_prompt = [
        ("WINEPATH", format!(r"{}\bin\Hostx64\x64", toolset(DEFAULT))),
        ("INCLUDE", format!(r"{}\include;C:\sdk", toolset(DEFAULT))),
        ("VCINSTALLDIR", in_wine(&STUDIO.join("VC"))),
    ];
    let compile = |value| package.run(&["compile", "ptx", "file=k.cu", value]);
    for (variable, is_in_prompt, sdk) in [
        ("NVCC_CCBIN", false, "Windows Kits"),
        ("CUDAHOSTCXX", true, r"C:\sdk"),
    ] {
        let run = compile(if is_in_prompt { "define=1" } else { "define=2" }).env(variable, &older);
        run.envs(in_prompt.clone().into_iter().filter(|_| is_in_prompt))
            .ok();
        for Call {
            program, include, ..
        } in package.calls("VALUE")
        {
            assert!(program.eq_ignore_ascii_case(&older), "{program}");
            assert!(
                include.starts_with(&toolset(OLDER))
                    && include.contains(sdk)
                    && !include.contains(DEFAULT),
                "{include}"
            );
        }
    }
    compile("define=3")
        .env("CXX", "clang-cl")
        .fails()
        .has("CXX is \"clang-cl\"")
        .has("$env:NVCC_CCBIN = 'cl'");
    compile("define=3")
        .env("CXX", "clang-cl")
        .env("NVCC_CCBIN", "cl")
        .ok();
}

#[test]
fn a_temporary_folder_with_a_space_serves_and_its_namesake_is_kept() {
    for target in ["target", "a target"] {
        let package = Package::at("app", target);
        let (namesake, folder) = (
            write(package.dir.join("A"), "mine"),
            package.dir.join("A User"),
        );
        fs::create_dir(&folder).unwrap();
        // Wine does not take these two from outside.
        let (folder, driver) = (in_wine(&folder), in_wine(&DRIVER_EXE));
        let batch =
            format!("@set \"TMP={folder}\"\r\n@set \"TEMP={folder}\"\r\n@\"{driver}\" %*\r\n");
        let batch = in_wine(&write(package.dir.join("driver.bat"), batch));
        let driver = wine("cmd".as_ref()).args(["/c", &batch]);
        package
            .run_by(driver, &["compile", "separate", "file=k.cu", "define=1"])
            .ok()
            .has("1 of 1 to compile");
        assert_eq!(read(namesake), "mine");
    }
}

#[test]
fn cl_s_flag_among_nvcc_s_is_named() {
    let package = Package::at("app", "target");
    package
        .run(&["compile", "file=k.cu", "flag=/W4"])
        .fails()
        .has("give it to .host_flag()");
}

#[test]
fn any_text_reaches_cl_as_it_is_written() {
    let package = Package::at("app", "target");
    write(package.root.join("k.cu"), "__global__ void k() {}");
    for seed in 0..12 {
        let case = quoting::case(seed, r"Z:\nowhere\");
        let run = package
            .run(&["compile", "separate", "file=k.cu"])
            .args(&case.words);
        // Most runs stop at nvcc's first real step, which has all the text.
        drop(if seed < 2 {
            run.ok()
        } else {
            run.env("CL_FAILS_AT", "D0=").fails()
        });
        package
            .calls("D0=")
            .iter()
            .for_each(|call| case.check(&call.arguments));
    }
    // So long a command goes through files, which nvcc reads by other rules.
    for seed in [12, 14, 16] {
        // A define that ends in a space needs quotes, which such a file cannot hold.
        let mut case = quoting::case_ending(seed, r"Z:\nowhere\", ".");
        case.add_host_flag(r"-DPATH=C:\new\\table");
        let run = package
            .run(&["compile", "file=k.cu", "defines=1200"])
            .args(&case.words);
        run.env("CL_FAILS_AT", "D0=").fails();
        package
            .calls("D0=")
            .iter()
            .for_each(|call| case.check(&call.arguments));
    }
    package
        .run(&["compile", "file=k.cu", "define=Ж"])
        .fails()
        .has("\"-DVALUE=Ж\" cannot be passed")
        .has("has no 'Ж'");
}

#[test]
fn a_library_is_made_past_the_limits_on_paths_and_commands() {
    let deep = ["a deep folder, 100% of it"; 7].join("/");
    let package = Package::at("app", &deep);
    write(
        package.root.join("%PATH%.cu"),
        "__device__ int helper() { return 1; }",
    );
    write(
        package.root.join("k.cu"),
        "extern __device__ int helper();\nextern \"C\" __global__ void k(int *p) { *p = helper(); }",
    );
    package
        .run(&[
            "compile",
            "separate",
            "glob=*.cu",
            "defines=1200",
            r"host_flag=-DVALUE=C:\a,b",
        ])
        .ok()
        .has("static=kernels");
    assert!(
        package
            .calls("ONE_OF_MANY_1199=some long text\n")
            .iter()
            .all(|call| call.arguments.contains("-DVALUE=C:\\a,b\n"))
    );
    package
        .symbols("cuda-link/kernels/kernels/kernels.lib")
        .has(" T k\n")
        .has(" T __cudaRegisterLinkedBinary");

    package
        .run(&["compile", "file=k.cu", "defines=1200", "define=1,2"])
        .fails()
        .has("longer than Windows allows");
    write(package.root.join(&deep).join(&deep).join("far.cu"), "");
    package
        .run(&["compile", "glob=**/far.cu"])
        .fails()
        .has("far.cu is too long a path")
        .has("subst");
}

#[test]
fn a_plain_cc_build_takes_msvc_s_flags() {
    let package = Package::at("app", "target");
    package
        .run(&["cc_build"])
        .env("CXXFLAGS", "/utf-8 /DVALUE=7")
        .ok();
    package.calls("/utf-8\n");
    package.symbols("kernels.lib").has(" T k\n");
}
