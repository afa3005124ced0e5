//! Lets a program that links NVIDIA's driver start on a machine that has none, so that its CPU
//! tests can run. Every call of the driver then fails with `CUDA_ERROR_STUB_LIBRARY`.

use std::io;
use std::path::{Path, PathBuf};

use cuda_link_compile::toolkit_dir::LOADER_PATH;
use cuda_link_core::base::{digest, files, process};
use cuda_link_core::context::Context;
use cuda_link_core::link::driver_stub;

use crate::cuda_crates::Prepared;
use crate::cuda_crates::driver::{self, LIBRARY};

/// Where other machines have their driver, besides the loader's default folders.
const DRIVER_DIRS: [&str; 5] = [
    "/usr/lib64",
    "/usr/lib/wsl/lib",
    "/usr/local/nvidia/lib64",
    "/run/opengl-driver/lib",
    "/.singularity.d/libs",
];

/// These two succeed, since callers use them to report the failure of another.
const MESSAGES: [(&str, &str); 2] = [
    ("cuGetErrorName", "CUDA_ERROR_STUB_LIBRARY"),
    ("cuGetErrorString", "this machine has no NVIDIA driver"),
];
const CUDA_ERROR_STUB_LIBRARY: u32 = 34;

/// Puts the stub's folder last in `LD_LIBRARY_PATH`.
pub(super) fn add_if_needed(context: &Context, prepared: &mut Prepared) {
    let Prepared {
        toolkit,
        view,
        variables,
        ..
    } = prepared;
    let Some(list) = variables
        .iter_mut()
        .find(|variable| variable.name == LOADER_PATH)
    else {
        return;
    };
    if driver::is_loadable(context) || driver::has_device(context) {
        return;
    }
    let functions = driver_stub::functions(toolkit);
    if functions.is_empty() {
        return;
    }
    let source = String::from_iter(functions.iter().map(|name| definition(name)));
    // Without the stub, such a program fails to start just as it does outside `exec`.
    if let Ok(dir) = build(context, &view.root, &source) {
        list.value.push(":");
        list.value.push(dir);
    }
}

fn definition(name: &str) -> String {
    match MESSAGES.iter().find(|(function, _)| *function == name) {
        Some((_, text)) => {
            format!(
                "int {name}(int error, const char **text) {{ *text = \"{text}\"; return 0; }}\n"
            )
        }
        None => format!("int {name}(void) {{ return {CUDA_ERROR_STUB_LIBRARY}; }}\n"),
    }
}

/// Compiles the stub unless it is there already, and returns its folder.
fn build(context: &Context, view: &Path, source: &str) -> io::Result<PathBuf> {
    let flags = link_flags(context);
    let dir = view.join(format!("no-driver-{}", digest::short(&(source, &flags))));
    // No rpath ever gets a folder of this name.
    let dir = dir.join("stubs");
    if dir.join(LIBRARY).is_file() {
        return Ok(dir);
    }
    let scratch = tempfile::tempdir_in(files::parent(view))?;
    let (code, library) = (scratch.path().join("stub.c"), scratch.path().join(LIBRARY));
    std::fs::write(&code, source)?;
    let mut cc = context.tools.command("cc");
    cc.args(flags).arg(code).arg("-o").arg(&library);
    process::run_ok(&mut cc, context.tools.probe_timeout())?;
    std::fs::create_dir_all(&dir)?;
    files::rename(&library, &dir.join(LIBRARY))?;
    Ok(dir)
}

/// `srun` and its like carry the variables to a machine that does have a driver. So the stub is an
/// auxiliary filter: the loader prefers the functions of a real driver in any of the usual places.
fn link_flags(context: &Context) -> Vec<String> {
    let machine = &context.machine;
    let mut flags = ["-shared", "-fPIC", "-nostdlib"].map(String::from).to_vec();
    flags.push(format!("-Wl,-soname,{LIBRARY}"));
    let multiarch = format!("/usr/lib/{}", machine.target.multiarch());
    for dir in [multiarch.as_str(), "/usr/lib"]
        .into_iter()
        .chain(DRIVER_DIRS)
    {
        let real = machine.system_path(dir).join(LIBRARY);
        flags.extend([
            "-Xlinker".to_owned(),
            format!("--auxiliary={}", real.display()),
        ]);
    }
    flags
}
