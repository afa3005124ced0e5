//! Whether a libtorch suits the target and the user's choices.

use super::{Code, Finding, Result};
use crate::binary::Binary;
use crate::context::Context;
use crate::discover::libtorch::{Backend, Libtorch};
use crate::discover::libtorch_search;
use crate::target::{Os, Target};

pub(crate) fn supported_target(target: &Target) -> Result<()> {
    let fault =
        Finding::fault(Code::UnsupportedTarget, format!("libtorch and CUDA cannot be linked for {}", target.triple));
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

pub(crate) fn platform(binary: &Binary, target: &Target) -> Result<()> {
    if (binary.os, binary.cpu) == (target.os, target.cpu) {
        return Ok(());
    }
    let built_for =
        if binary.os == target.os { binary.cpu.to_string() } else { format!("{} on {:?}", binary.cpu, binary.os) };
    Err(Finding::fault(
        Code::WrongCpu,
        format!("{} is built for {built_for}, but the target is {}", binary.path.display(), target.triple),
    )
    .fix(format!("use a build of it for {}, or change --target", target.cpu)))
}

/// Explains a libtorch without a GPU backend, and points to one that has it.
pub(crate) fn cpu_build(context: &Context, libtorch: &Libtorch) -> Finding {
    let fault = Finding::fault(Code::CpuBuild, format!("{} has no GPU backend", libtorch.summary()));
    let chosen = format!("{} chose it", libtorch.found_via);
    match libtorch_search::installed(context).into_iter().find(|other| other.backend != Backend::Cpu) {
        _ if libtorch.is_static => fault
            .why("LIBTORCH_STATIC is on, and torch-sys links only the CPU part that way")
            .fix("unset LIBTORCH_STATIC"),
        Some(other) => {
            let unset = if libtorch.is_from_python() { ", and unset LIBTORCH_USE_PYTORCH" } else { "" };
            fault
                .why(format!("{chosen} over {}, in {}", other.summary(), other.found_via))
                .fix(format!("{}{unset}", context.env.host.set_command("LIBTORCH", other.root.display())))
        }
        None if context.env.target.os == Os::Windows => fault
            .why(format!("{chosen}; pip's default wheel for Windows is CPU-only"))
            .fix("run `cargo cuda-link init --install`"),
        None => {
            fault.why(chosen).fix("install a GPU build of torch, for example with `cargo cuda-link init --install`")
        }
    }
}

/// Rust always uses the release C runtime, and the two runtimes lay C++ objects out differently.
pub(crate) fn release_runtime(binary: &Binary) -> Result<()> {
    let is_debug =
        |name: &&String| ["ucrtbased.dll", "msvcp140d.dll", "vcruntime140d.dll"].contains(&&*name.to_ascii_lowercase());
    match binary.needed.iter().find(is_debug) {
        None => Ok(()),
        Some(runtime) => Err(Finding::fault(Code::DebugRuntime, format!("{} is a debug build", binary.path.display()))
            .why(format!("it imports {runtime}, while Rust programs use the release C runtime in every profile"))
            .fix("use the release download of libtorch, also for the dev profile")),
    }
}
