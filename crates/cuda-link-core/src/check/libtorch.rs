//! Whether a libtorch suits the target and the user's choices.

use crate::base::{Code, Finding, Os, Result, Target};
use crate::binary::Binary;
use crate::context::Machine;
use crate::discover::{Backend, Libtorch, Source};

pub fn supported_target(target: &Target) -> Result<()> {
    let what = format!("libtorch and CUDA cannot be linked for {}", target.triple);
    let fault = Finding::fault(Code::UnsupportedTarget, what);
    if target.is_mingw() {
        return Err(fault
            .why("their Windows builds have Microsoft's C++ ABI, which MinGW's compiler and linker do not share")
            .fix(format!("build with --target {}-pc-windows-msvc", target.cpu)));
    }
    if target.os == Os::Other {
        return Err(fault
            .why("they exist for Linux, Windows and macOS")
            .fix("test CARGO_CFG_TARGET_OS in build.rs, and leave the call out"));
    }
    Ok(())
}

pub fn platform(binary: &Binary, target: &Target) -> Result<()> {
    if (binary.os, binary.cpu) == (target.os, target.cpu) {
        return Ok(());
    }
    let built_for = if binary.os == target.os {
        binary.cpu.to_string()
    } else {
        format!("{} on {:?}", binary.cpu, binary.os)
    };
    let what = format!(
        "{} is built for {built_for}, but the target is {}",
        binary.path.display(),
        target.triple
    );
    Err(Finding::fault(Code::WrongCpu, what).fix(format!(
        "use a build of it for {}, or change --target",
        target.cpu
    )))
}

/// Explains a libtorch without a GPU backend, and points to an `installed` one that has it.
pub fn cpu_build(machine: &Machine, libtorch: &Libtorch, installed: &[Libtorch]) -> Finding {
    let fault = Finding::fault(
        Code::CpuBuild,
        format!("{} has no GPU backend", libtorch.summary()),
    );
    let install = "`cargo cuda-link init --install`";
    let chosen = format!("{} chose it", libtorch.source.name());
    match installed.iter().find(|other| other.backend != Backend::Cpu) {
        _ if libtorch.is_static => fault
            .why("LIBTORCH_STATIC is on, and torch-sys links only the CPU part that way")
            .fix("unset LIBTORCH_STATIC"),
        Some(other) => {
            let unset = if libtorch.source == Source::Python {
                ", and unset LIBTORCH_USE_PYTORCH"
            } else {
                ""
            };
            fault
                .why(format!(
                    "{chosen} over {}, in {}",
                    other.summary(),
                    other.source.name()
                ))
                .fix(format!(
                    "{}{unset}",
                    machine.host.set_command("LIBTORCH", other.root.display())
                ))
        }
        None if machine.target.os == Os::Windows => fault
            .why(format!(
                "{chosen}; pip's default wheel for Windows is CPU-only"
            ))
            .fix(format!("run {install}")),
        None => fault.why(chosen).fix(format!(
            "install a GPU build of torch, for example with {install}"
        )),
    }
}

/// Rust always uses the release C runtime, and the two runtimes lay C++ objects out differently.
pub fn release_runtime(binary: &Binary) -> Result<()> {
    let is_debug = |name: &&String| {
        ["ucrtbased.dll", "msvcp140d.dll", "vcruntime140d.dll"]
            .contains(&&*name.to_ascii_lowercase())
    };
    let Some(runtime) = binary.needed.iter().find(is_debug) else {
        return Ok(());
    };
    Err(Finding::fault(
        Code::DebugRuntime,
        format!("{} is a debug build", binary.path.display()),
    )
    .why(format!(
        "it imports {runtime}, while Rust programs use the release C runtime in every profile"
    ))
    .fix("use the release download of libtorch, also for the dev profile"))
}

/// On macOS a Python extension is a bundle.
pub fn linkable(binary: &Binary) -> Result<()> {
    if !binary.is_plugin {
        return Ok(());
    }
    Err(Finding::fault(Code::UnsupportedTarget, format!("{} cannot be kept: it is a bundle", binary.path.display()))
        .why("macOS opens a bundle only at run time, and links none")
        .fix(format!(
            "open it when the program starts, as with `libloading::Library::new({:?})`, and keep the handle. \
             Call .keep() in build.rs only where CARGO_CFG_TARGET_OS is not macos",
            binary.path
        )))
}
