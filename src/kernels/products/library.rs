//! The static library, and the device link that goes into it.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use cuda_link_compile::arch::GpuCode;
use cuda_link_compile::engine::COMPILE_TIMEOUT;
use cuda_link_compile::engine::long_command;
use cuda_link_compile::engine::scratch::Scratch;
use cuda_link_core::base::watchdog::Watchdog;
use cuda_link_core::base::{Finding, Os, Result, digest, files, process};
use cuda_link_core::context::{Context, Machine};
use cuda_link_core::discover::cuda::temporary;

use crate::kernels::toolchain::Options;
use crate::kernels::toolchain::nvcc::Nvcc;

/// The most objects on one command line.
const CHUNK: usize = 1000;

/// Runs `make`, unless a stamp shows that `product` was made by this `recipe` from these very
/// objects. Returns the warnings of `make`, also from an earlier run.
fn make_if_stale(
    product: &Path,
    recipe: &dyn Debug,
    objects: &[PathBuf],
    make: impl FnOnce() -> Result<String>,
) -> Result<String> {
    let stamp = product.with_extension("made-from");
    let inputs = Vec::from_iter(
        objects
            .iter()
            .map(|object| (files::name(object), files::stamp(object))),
    );
    let key = || digest::of(&(recipe, &inputs, files::stamp(product)));
    if let Some(warnings) = files::read_text(&stamp)
        .unwrap_or_default()
        .strip_prefix(&key())
    {
        return Ok(warnings.to_owned());
    }
    let warnings = make()?;
    files::write(&stamp, (key() + &warnings).as_bytes())
        .map_err(|error| Finding::unwritable(&stamp, &error))?;
    Ok(warnings)
}

fn scratch_in(machine: &Machine, dir: &Path) -> Result<Scratch> {
    Scratch::new(
        machine.host.os,
        dir,
        temporary::of_windows(machine).as_deref(),
    )
}

/// Links the device code of the `objects`, which are in `dir`.
pub(crate) fn device_link(
    context: &Context,
    nvcc: &Nvcc,
    options: &Options,
    dir: &Path,
    objects: &[PathBuf],
) -> Result<PathBuf> {
    const NAME: &str = "device-link.o";
    let Nvcc {
        compiler,
        diagnostics,
        ..
    } = nvcc;
    let (linked, subject) = (dir.join(NAME), Path::new("the device link"));
    let mut args = nvcc.arguments(options)?;
    args.push("-dlink".to_owned());
    args.extend(options.architectures.list.iter().map(GpuCode::flag));
    args.extend(objects.iter().map(|object| files::name(object)));

    let link_in = |dir: &Path, scratch: &Scratch| {
        let mut command = compiler.command(&compiler.program);
        command
            .current_dir(dir)
            .args(long_command::shorten(scratch, args.clone())?)
            .args(["-o", NAME]);
        scratch.set_temp_dir(&mut command, false);
        let _watchdog = Watchdog::start();
        let finished = process::run_raw(&mut command, COMPILE_TIMEOUT);
        let finished = finished
            .map_err(|error| diagnostics.not_run(subject, &error))?
            .decode(compiler.encoding());
        if !finished.status.success() {
            return Err(diagnostics.failed(subject, options, &finished));
        }
        Ok(finished.text())
    };
    let nvlink = nvcc
        .toolkit
        .root
        .join("bin")
        .join(context.machine.host.program("nvlink"));
    let warnings = make_if_stale(&linked, &(&args, files::identity(&nvlink)), objects, || {
        let scratch = scratch_in(&context.machine, dir)?;
        scratch.run_among(dir, objects, |dir| link_in(dir, &scratch))
    })?;
    diagnostics.warn(&context.journal, subject, &warnings);
    Ok(linked)
}

/// Makes a library of the `objects`, which are in `dir`.
pub(crate) fn archive(
    context: &Context,
    dir: &Path,
    name: &str,
    objects: &[PathBuf],
) -> Result<PathBuf> {
    let file_name = format!("lib{name}.a");
    let (library, archiver) = (dir.join(&file_name), context.env.setting("AR")?);
    let explain = |error: io::Error| {
        let fault = Finding::unwritable(&library, &error);
        match &archiver {
            Some(ar) => fault
                .why(format!("{ar}: {error}"))
                .fix(format!("set {} to an archiver, or unset it", ar.name)),
            None if error.kind() == io::ErrorKind::NotFound => {
                fault.fix("install binutils, or set AR to an archiver")
            }
            None => fault,
        }
    };
    let archive_in = |dir: &Path| {
        let objects = Vec::from_iter(objects.iter().map(|object| dir.join(files::name(object))));
        run_archiver(context, &dir.join(&file_name), name, &objects).map_err(explain)?;
        Ok(String::new())
    };
    make_if_stale(&library, &archiver, objects, || {
        scratch_in(&context.machine, dir)?.run_among(dir, objects, archive_in)
    })?;
    Ok(library)
}

fn run_archiver(
    context: &Context,
    library: &Path,
    name: &str,
    objects: &[PathBuf],
) -> io::Result<()> {
    let (dir, timeout) = (files::parent(library), COMPILE_TIMEOUT);
    let mut build = cc::Build::new();
    build
        .cargo_metadata(false)
        .cargo_warnings(false)
        .cargo_output(false)
        .out_dir(dir);
    // cc runs `ar` twice, and each run loads every linker plug-in that is installed. A plain `ar`
    // needs one.
    let is_plain =
        |ar: &Command| context.machine.target.os == Os::Linux && ar.get_args().len() == 0;
    let Some(ar) = build.try_get_archiver().ok().filter(is_plain) else {
        let (name, objects) = (name.to_owned(), objects.to_vec());
        return process::within(timeout, move || {
            build.try_create_archive(&name, objects).map(drop)
        });
    };
    let name = ar.get_program().to_string_lossy();
    let absent = || {
        io::Error::new(
            io::ErrorKind::NotFound,
            format!("there is no program `{name}`"),
        )
    };
    let program = context.tools.program(&name).ok_or_else(absent)?;
    let _ = fs::remove_file(library);
    // Short names keep the command within the system's limit, however deep OUT_DIR is.
    for chunk in objects.chunks(CHUNK) {
        let mut command = context.tools.command(&program);
        command
            .current_dir(dir)
            .args(["cqsD", &files::name(library)])
            .args(chunk.iter().map(|object| files::name(object)));
        process::run_ok(&mut command, timeout)?;
    }
    Ok(())
}
