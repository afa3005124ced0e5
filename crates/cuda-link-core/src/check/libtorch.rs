//! Checks that a libtorch and its libraries suit the target and the user's settings.

use crate::base::{Code, Finding, Os, Result, Target};
use crate::binary::Binary;
use crate::context::Machine;
use crate::discover::{Backend, Libtorch, Source};

/// Fails for a target that libtorch and CUDA do not exist for.
pub fn supported_target(target: &Target) -> Result<()> {
    let what = format!("libtorch and CUDA cannot be linked for {}", target.triple);
    let fault = Finding::fault(Code::UnsupportedTarget, what);
    if target.is_mingw() {
        let why = "their Windows builds have Microsoft's C++ ABI, \
                   which MinGW's compiler and linker do not share";
        let fix = format!("build with --target {}-pc-windows-msvc", target.cpu);
        return Err(fault.why(why).fix(fix));
    }
    if target.os == Os::Other {
        return Err(fault
            .why("they exist for Linux, Windows and macOS")
            .fix("test CARGO_CFG_TARGET_OS in build.rs, and leave the call out"));
    }
    Ok(())
}

/// Fails if `binary` is built for another system or CPU than `target`.
pub fn platform(binary: &Binary, target: &Target) -> Result<()> {
    if (binary.os, binary.cpu) == (target.os, target.cpu) {
        return Ok(());
    }
    let mut built_for = binary.cpu.to_string();
    if binary.os != target.os {
        built_for += &format!(" on {:?}", binary.os);
    }
    let (path, triple) = (binary.path.display(), &target.triple);
    let what = format!("{path} is built for {built_for}, but the target is {triple}");
    let fix = format!("use a build of it for {}, or change --target", target.cpu);
    Err(Finding::fault(Code::WrongCpu, what).fix(fix))
}

/// Returns the fault for a libtorch without a GPU backend. If one of the `installed` has a backend,
/// the fix selects it.
pub fn cpu_build(machine: &Machine, libtorch: &Libtorch, installed: &[Libtorch]) -> Finding {
    let what = format!("{} has no GPU backend", libtorch.summary());
    let fault = Finding::fault(Code::CpuBuild, what);
    if libtorch.is_static {
        return fault
            .why("LIBTORCH_STATIC is on, and torch-sys links only the CPU part that way")
            .fix("unset LIBTORCH_STATIC");
    }
    let install = "`cargo cuda-link init --install`";
    let mut why = format!("{} chose it", libtorch.source.name());
    let fix = if let Some(other) = installed.iter().find(|other| other.backend != Backend::Cpu) {
        why += &format!(" over {}, in {}", other.summary(), other.source.name());
        let mut fix = machine.host.set_command("LIBTORCH", other.root.display());
        if libtorch.source == Source::Python {
            fix += ", and unset LIBTORCH_USE_PYTORCH";
        }
        fix
    } else if machine.target.os == Os::Windows {
        why += "; pip's default wheel for Windows is CPU-only";
        format!("run {install}")
    } else {
        format!("install a GPU build of torch, for example with {install}")
    };
    fault.why(why).fix(fix)
}

/// Fails for a DLL that uses the debug C runtime. Rust always uses the release runtime, and the two
/// lay C++ objects out differently.
pub fn release_runtime(binary: &Binary) -> Result<()> {
    const DEBUG_DLLS: [&str; 3] = ["ucrtbased.dll", "msvcp140d.dll", "vcruntime140d.dll"];
    let is_debug = |name: &&String| DEBUG_DLLS.contains(&&*name.to_ascii_lowercase());
    let Some(runtime) = binary.needed.iter().find(is_debug) else {
        return Ok(());
    };
    let what = format!("{} is a debug build", binary.path.display());
    let why = format!(
        "it imports {runtime}, while Rust programs use the release C runtime in every profile"
    );
    Err(Finding::fault(Code::DebugRuntime, what)
        .why(why)
        .fix("use the release download of libtorch, also for the dev profile"))
}

/// Fails for a Mach-O bundle, such as a Python extension on macOS.
pub fn linkable(binary: &Binary) -> Result<()> {
    if !binary.is_plugin {
        return Ok(());
    }
    let path = &binary.path;
    let what = format!("{} cannot be kept: it is a bundle", path.display());
    let fix = format!(
        "open it when the program starts, as with `libloading::Library::new({path:?})`, \
         and keep the handle. Call .keep() in build.rs only where CARGO_CFG_TARGET_OS is not macos"
    );
    Err(Finding::fault(Code::UnsupportedTarget, what)
        .why("macOS opens a bundle only at run time, and links none")
        .fix(fix))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::{Cpu, Severity};
    use crate::testing::checks::{fix, gpu_torch, kind, torch};
    use crate::testing::{LINUX, MACOS, WINDOWS, context};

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
            let found = supported_target(&Target::parse(triple)).err();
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
            let found = platform(&binary, &Target::parse(LINUX))
                .err()
                .map(|fault| (kind(&fault), fault.what));
            let what = built_for
                .map(|other| format!("c10 is built for {other}, but the target is {LINUX}"));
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
            let found = release_runtime(&binary)
                .err()
                .map(|fault| (kind(&fault), fault.why.contains(runtime)));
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
                cpu_build(&context(target, &[]).machine, &chosen, installed),
                expected.why(why).fix(fix)
            );
        }
    }
}
