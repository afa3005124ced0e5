//! The rules on libtorch, tch and the toolkit.

use semver::Version;

use super::{LINUX, MACOS, Root, WINDOWS, context};
use crate::base::{Code, Cpu, Finding, Os, Severity, Target, text};
use crate::binary::Binary;
use crate::check::{libtorch, tch, toolkit};
use crate::discover::{Backend, Libtorch, Source, Toolkit};
use crate::package::{Package, TorchSys};

const BYPASS: &str = "LIBTORCH_BYPASS_VERSION_CHECK";

fn version(text: &str) -> Version {
    text::version(text).unwrap()
}

fn torch(release: &str) -> Libtorch {
    Libtorch {
        root: "/torch".into(),
        lib_dir: "/torch/lib".into(),
        runtime_dir: "/torch/lib".into(),
        include_dirs: Vec::new(),
        version: text::version(release),
        cxx11_abi: Some(true),
        backend: Backend::Cpu,
        backend_version: None,
        backend_libraries: &[],
        is_static: false,
        source: Source::Variable,
        sites: Vec::new(),
    }
}

fn gpu_torch(backend: Backend, release: &str) -> Libtorch {
    Libtorch {
        backend,
        backend_version: Some(release.into()),
        ..torch("2.15.0")
    }
}

fn kind(finding: &Finding) -> (Severity, Code) {
    (finding.severity, finding.code)
}

/// The fix of a fault, which must have this code.
fn fix(finding: Option<Finding>, code: Code) -> Option<String> {
    finding
        .inspect(|finding| assert_eq!(kind(finding), (Severity::Fault, code)))
        .map(|finding| finding.fix)
}

#[test]
fn only_linux_msvc_and_apple_targets_are_supported() {
    for (triple, expected) in [
        (LINUX, None),
        (WINDOWS, None),
        (MACOS, None),
        (
            "aarch64-pc-windows-gnullvm",
            Some("build with --target aarch64-pc-windows-msvc"),
        ),
        (
            "wasm32-unknown-unknown",
            Some("test CARGO_CFG_TARGET_OS in build.rs, and leave the call out"),
        ),
    ] {
        let found = libtorch::supported_target(&Target::parse(triple)).err();
        assert_eq!(fix(found, Code::UnsupportedTarget).as_deref(), expected);
    }
}

#[test]
fn a_library_for_another_platform_is_named_with_what_differs() {
    for (os, cpu, built_for) in [
        (Os::Linux, Cpu::X86_64, None),
        (Os::Linux, Cpu::Aarch64, Some("aarch64")),
        (Os::Windows, Cpu::X86_64, Some("x86_64 on Windows")),
    ] {
        let binary = Binary {
            path: "c10".into(),
            os,
            cpu,
            ..Binary::default()
        };
        let found = libtorch::platform(&binary, &Target::parse(LINUX))
            .err()
            .map(|own| (kind(&own), own.what));
        let what =
            built_for.map(|own| format!("c10 is built for {own}, but the target is {LINUX}"));
        assert_eq!(
            found,
            what.map(|what| ((Severity::Fault, Code::WrongCpu), what))
        );
    }
}

#[test]
fn a_debug_build_is_known_by_its_c_runtime() {
    for (runtime, is_debug) in [
        ("MSVCP140D.dll", true),
        ("ucrtbased.dll", true),
        ("vcruntime140d.dll", true),
        ("MSVCP140.dll", false),
    ] {
        let binary = Binary {
            needed: vec!["kernel32.dll".into(), runtime.into()],
            ..Binary::default()
        };
        let found = libtorch::release_runtime(&binary)
            .err()
            .map(|own| (kind(&own), own.why.contains(runtime)));
        assert_eq!(
            found,
            is_debug.then_some(((Severity::Fault, Code::DebugRuntime), true))
        );
    }
}

#[test]
fn a_cpu_build_is_explained_by_what_chose_it() {
    let cpu = || torch("2.15.0");
    let gpu = Libtorch {
        root: "/gpu".into(),
        source: Source::Guess("the venv"),
        ..gpu_torch(Backend::Cuda, "13.2")
    };
    let (both, only_cpu) = (&[cpu(), gpu][..], &[cpu()][..]);
    let over = "chose it over libtorch 2.15.0 (CUDA 13.2) at /gpu, in the venv";
    let install = "`cargo cuda-link init --install`";
    for (target, chosen, installed, why, fix) in [
        (
            LINUX,
            cpu(),
            both,
            format!("LIBTORCH {over}"),
            "export LIBTORCH=/gpu".to_owned(),
        ),
        (
            LINUX,
            Libtorch {
                source: Source::Python,
                ..cpu()
            },
            both,
            format!("LIBTORCH_USE_PYTORCH {over}"),
            "export LIBTORCH=/gpu, and unset LIBTORCH_USE_PYTORCH".into(),
        ),
        (
            LINUX,
            Libtorch {
                is_static: true,
                ..cpu()
            },
            both,
            "LIBTORCH_STATIC is on, and torch-sys links only the CPU part that way".into(),
            "unset LIBTORCH_STATIC".into(),
        ),
        (
            LINUX,
            cpu(),
            only_cpu,
            "LIBTORCH chose it".into(),
            format!("install a GPU build of torch, for example with {install}"),
        ),
        (
            WINDOWS,
            cpu(),
            only_cpu,
            "LIBTORCH chose it; pip's default wheel for Windows is CPU-only".into(),
            format!("run {install}"),
        ),
    ] {
        let expected = Finding::fault(
            Code::CpuBuild,
            "libtorch 2.15.0 (CPU) at /torch has no GPU backend",
        );
        assert_eq!(
            libtorch::cpu_build(&context(target, &[]).machine, &chosen, installed),
            expected.why(why).fix(fix)
        );
    }
}

#[test]
fn tch_and_torch_are_matched_in_both_directions() {
    let future = Version::new(0, tch::NEWEST_TCH.minor + 1, 0).to_string();
    for (own, torch) in [
        ("0.6.1", None),
        ("0.13.0", Some("2.0.0")),
        ("0.18.0", Some("2.5.0")),
        ("0.18.2", Some("2.5.1")),
        ("0.27.9", Some("2.15.0")),
        (&future, None),
        ("1.0.0", None),
    ] {
        assert_eq!(
            tch::torch_for(&version(own)),
            torch.map(version).as_ref(),
            "tch {own}"
        );
    }
    for (torch, expected) in [
        ("2.5.0", Some(("0.18.0", "2.5.0"))),
        ("2.5.1", Some(("0.18.1", "2.5.1"))),
        ("2.5.2", Some(("0.18.1", "2.5.1"))),
        ("2.14.0", None),
    ] {
        let expected = expected.map(|(own, torch)| (version(own), version(torch)));
        assert_eq!(
            tch::tch_for(&version(torch)),
            expected.as_ref(),
            "torch {torch}"
        );
    }
}

fn with_tch(release: &str, torch_sys: TorchSys) -> Package {
    Package {
        tch_version: text::version(release),
        torch_sys,
        ..Package::default()
    }
}

#[test]
fn another_torch_than_tch_s_own_comes_with_the_ways_out() {
    let root = Root::new();
    root.write("build-version", b"2.9.1");
    let patch = format!(", or set {BYPASS}=1, since only the patch level differs");
    for (libtorch, other_way) in [
        (torch("2.9.0"), None),
        (torch("unknown"), None),
        // torch-sys checks the patch level only where it can read a version.
        (torch("2.9.1"), None),
        (
            Libtorch {
                source: Source::Python,
                ..torch("2.9.1")
            },
            Some(patch.clone()),
        ),
        (
            Libtorch {
                root: root.path(""),
                ..torch("2.9.1")
            },
            Some(patch),
        ),
        (
            torch("2.8.0"),
            Some(", or use tch 0.21 if none of your dependencies needs tch 0.22".into()),
        ),
        (
            torch("2.7.1"),
            Some(format!(
                ", or use tch 0.20 with {BYPASS}=1 for the patch level, if none of your dependencies needs tch 0.22"
            )),
        ),
        (
            torch("2.14.0"),
            Some(format!(
                ". No known tch is made for torch 2.14; {BYPASS}=1 tries it anyway"
            )),
        ),
    ] {
        let found = tch::version(
            &context(LINUX, &[]).env,
            &with_tch("0.22.0", TorchSys::Certain),
            &libtorch,
        );
        assert_eq!(
            fix(found, Code::TchVersion),
            other_way.map(|own| format!("install torch 2.9.0{own}"))
        );
    }
}

#[test]
fn another_torch_is_a_fault_only_where_torch_sys_is_certain_and_not_bypassed() {
    for (release, torch_sys, variables, severity) in [
        ("0.22.0", TorchSys::Certain, &[][..], Some(Severity::Fault)),
        ("0.22.0", TorchSys::Possible, &[], Some(Severity::Warning)),
        ("0.22.0", TorchSys::TestsOnly, &[], Some(Severity::Warning)),
        ("0.22.0", TorchSys::Certain, &[(BYPASS, "")], None),
        ("unknown", TorchSys::Certain, &[], None),
    ] {
        let found = tch::version(
            &context(LINUX, variables).env,
            &with_tch(release, torch_sys),
            &torch("2.8.0"),
        );
        let expected =
            severity.map(|severity| (severity, "tch 0.22 needs torch 2.9.0, not 2.8.0".to_owned()));
        assert_eq!(found.map(|own| (own.severity, own.what)), expected);
    }
}

#[test]
fn the_abi_variable_must_say_what_libtorch_has() {
    for (cxx11_abi, source, set, wanted) in [
        (Some(true), Source::Variable, None, None),
        (Some(true), Source::Variable, Some(" true "), None),
        (Some(true), Source::Variable, Some("0"), Some(1)),
        (Some(true), Source::Variable, Some(""), Some(1)),
        (Some(false), Source::Variable, None, Some(0)),
        (Some(false), Source::Variable, Some("0"), None),
        (Some(false), Source::Variable, Some("false"), None),
        (Some(false), Source::Python, None, None),
        (None, Source::Variable, Some("0"), None),
    ] {
        let context = context(
            LINUX,
            set.map(|value| ("LIBTORCH_CXX11_ABI", value)).as_slice(),
        );
        let found = tch::abi(
            &context.env,
            &context.machine.host,
            &Libtorch {
                cxx11_abi,
                source,
                ..torch("2.5.0")
            },
        );
        let expected = wanted.map(|value| format!("export LIBTORCH_CXX11_ABI={value}"));
        assert_eq!(
            fix(found, Code::CxxAbi),
            expected,
            "{cxx11_abi:?} {source:?} {set:?}"
        );
    }
}

#[test]
fn a_stale_torch_sys_is_cleaned_in_this_build_s_profile_and_target() {
    for (profile_dir, flags) in [
        ("/target/debug".to_owned(), String::new()),
        ("/target/release".into(), " --release".into()),
        ("/target/ship".into(), " --profile ship".into()),
        (
            format!("/target/{LINUX}/debug"),
            format!(" --target {LINUX}"),
        ),
        ("/other/debug".into(), " --target-dir /other".into()),
    ] {
        assert_eq!(
            crate::package::cargo_layout::flags_for(
                profile_dir.as_ref(),
                LINUX,
                Some("/target".as_ref())
            ),
            flags
        );
    }
    let found = tch::stale("/old", "/new", "cargo clean".into());
    assert_eq!(
        found.why,
        "it was built against /old, and does not notice the change to /new"
    );
    assert_eq!(
        fix(Some(found), Code::TorchSysStale),
        Some("cargo clean".to_owned())
    );
}

#[test]
fn a_toolkit_must_have_libtorch_s_major_and_should_not_have_a_newer_minor() {
    let toolkit = Toolkit {
        root: "/cuda".into(),
        nvcc: None,
        version: version("12.6.85"),
        include_dirs: Vec::new(),
        lib_dirs: Vec::new(),
        runtime_dirs: Vec::new(),
        found_via: "PATH".into(),
    };
    let other_major = "set CUDA_HOME to a CUDA 13 toolkit, or use a torch built for CUDA 12";
    for (backend, release, fault, warning) in [
        (Backend::Cuda, "12.6", None, None),
        (Backend::Cuda, "12.8", None, None),
        (Backend::Cuda, "12", None, None),
        (
            Backend::Cuda,
            "12.4",
            None,
            Some("if the link fails, use a CUDA 12.4 toolkit"),
        ),
        (Backend::Cuda, "13", Some(other_major), None),
        (Backend::Hip, "7.1", None, None),
    ] {
        let libtorch = gpu_torch(backend, release);
        assert_eq!(
            fix(
                toolkit::same_major(&toolkit, &libtorch).err(),
                Code::ToolkitVersion
            )
            .as_deref(),
            fault
        );
        let found = toolkit::newer_minor(&toolkit, &libtorch).map(|own| (kind(&own), own.fix));
        assert_eq!(
            found,
            warning.map(|fix| ((Severity::Warning, Code::ToolkitVersion), fix.to_owned()))
        );
    }
}
