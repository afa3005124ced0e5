//! The static library, and the device link that goes into it.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use cuda_link_core::base::watchdog::Watchdog;
use cuda_link_core::base::{Finding, Os, Result, digest, files, process};
use cuda_link_core::context::Context;

use crate::kernels::toolchain::nvcc::Nvcc;
use crate::kernels::toolchain::{COMPILE_TIMEOUT, Options};
use crate::kernels::{long_command, scratch};

/// The most objects on one command line.
const CHUNK: usize = 1000;

/// Runs `make` unless `product` was made by this `recipe` from these very objects. The receipt is written last.
/// Returns the warnings of `make`, also from an earlier run.
fn derive(
    product: &Path,
    recipe: &dyn Debug,
    objects: &[PathBuf],
    make: &mut dyn FnMut() -> Result<String>,
) -> Result<String> {
    let receipt = product.with_extension("made-from");
    let stamps: Vec<_> = objects
        .iter()
        .map(|object| (files::name(object), files::stamp(object)))
        .collect();
    let key = || digest::of(&(recipe, &stamps, files::stamp(product)));
    if let Some(warnings) = files::read_text(&receipt)
        .unwrap_or_default()
        .strip_prefix(&key())
    {
        return Ok(warnings.to_owned());
    }
    let warnings = make()?;
    files::write(&receipt, (key() + &warnings).as_bytes())
        .map_err(|error| Finding::unwritable(&receipt, &error))?;
    Ok(warnings)
}

/// Links the device code of the `objects`, which are in `dir`.
pub fn device_link(
    context: &Context,
    nvcc: &Nvcc,
    options: &Options,
    dir: &Path,
    objects: &[PathBuf],
) -> Result<PathBuf> {
    let (linked, subject) = (dir.join("device-link.o"), Path::new("the device link"));
    let mut args = [nvcc.arguments(options)?, vec!["-dlink".to_owned()]].concat();
    args.extend(options.architectures.list.iter().map(|own| own.flag()));
    let nvlink = nvcc
        .toolkit
        .root
        .join("bin")
        .join(context.machine.host.program("nvlink"));
    let warnings = derive(
        &linked,
        &(&args, files::identity(&nvlink)),
        objects,
        &mut || {
            scratch::among(&context.machine, dir, objects, |dir, scratch| {
                let all = Vec::from_iter(
                    args.iter()
                        .cloned()
                        .chain(objects.iter().map(|object| files::name(object))),
                );
                let mut command = nvcc.compiler.command(&context.tools, None);
                command
                    .current_dir(dir)
                    .args(long_command::shortened(scratch, 0, &all)?)
                    .args(["-o", &files::name(&linked)]);
                scratch.lend_to(&mut command, false);
                let _watchdog = Watchdog::start();
                nvcc.compiler.judge(
                    subject,
                    options,
                    process::run_raw(&mut command, COMPILE_TIMEOUT)
                        .map(|output| output.decode(nvcc.compiler.encoding)),
                )
            })
        },
    )?;
    nvcc.compiler.warn(&context.journal, subject, &warnings);
    Ok(linked)
}

/// Makes a library of the `objects`, which are in `dir`.
pub fn archive(context: &Context, dir: &Path, name: &str, objects: &[PathBuf]) -> Result<PathBuf> {
    let (library, archiver) = (dir.join(format!("lib{name}.a")), context.env.setting("AR")?);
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
    derive(&library, &archiver, objects, &mut || {
        scratch::among(&context.machine, dir, objects, |dir, _| {
            let objects =
                Vec::from_iter(objects.iter().map(|object| dir.join(files::name(object))));
            run_archiver(context, &dir.join(files::name(&library)), name, &objects)
                .map_err(explain)?;
            Ok(String::new())
        })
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
    // cc runs `ar` twice, and each run loads every linker plug-in that is installed. A plain `ar` needs one.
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
            .args(chunk.iter().map(|own| files::name(own)));
        process::run_ok(&mut command, timeout)?;
    }
    Ok(())
}
