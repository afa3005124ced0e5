//! The static library, and the device link that goes into it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use crate::base::{Finding, Os, Result, digest, files, process};
use crate::context::{Context, Tools};
use crate::kernels::toolchain::nvcc::Nvcc;
use crate::kernels::toolchain::{COMPILE_TIMEOUT, Options};

/// Runs `make` unless `product` was made from these very objects. The receipt is written last.
fn derive(product: &Path, objects: &[PathBuf], make: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    let receipt = product.with_extension("made-from");
    let stamps: Vec<_> = objects.iter().map(|object| (object, files::stamp(object))).collect();
    let key = || digest::of(&(&stamps, files::stamp(product)));
    if files::read_text(&receipt).is_ok_and(|before| before == key()) {
        return Ok(());
    }
    make()?;
    files::write(&receipt, key().as_bytes()).map_err(|error| Finding::unwritable(&receipt, &error))
}

/// Links the device code of the `objects`, which are all in one folder.
pub(crate) fn device_link(context: &Context, nvcc: &Nvcc, options: &Options, objects: &[PathBuf]) -> Result<PathBuf> {
    let linked = objects.first().map(|object| object.with_file_name("device-link.o")).unwrap_or_default();
    let mut command = nvcc.compiler.command(&context.tools, None);
    command.current_dir(files::parent(&linked)).args(nvcc.arguments(options)?).arg("-dlink");
    command.args(nvcc.architectures.iter().map(|arch| arch.gencode()));
    command.args(objects.iter().map(|object| files::name(object))).args(["-o", &files::name(&linked)]);
    derive(&linked, objects, &mut || {
        let outcome = process::run(&mut command, context.tools.timeout(COMPILE_TIMEOUT));
        nvcc.compiler.judge(&context.journal, "the device link".as_ref(), outcome)
    })?;
    Ok(linked)
}

pub(crate) fn archive(tools: &Tools, os: Os, dir: &Path, name: &str, objects: &[PathBuf]) -> Result<PathBuf> {
    let library = dir.join(format!("lib{name}.a"));
    let mut make =
        || run_archiver(tools, os, &library, name, objects).map_err(|own| Finding::unwritable(&library, &own));
    derive(&library, objects, &mut make)?;
    Ok(library)
}

fn run_archiver(tools: &Tools, os: Os, library: &Path, name: &str, objects: &[PathBuf]) -> io::Result<()> {
    let timeout = tools.timeout(COMPILE_TIMEOUT);
    let mut build = cc::Build::new();
    build.cargo_metadata(false).cargo_warnings(false).cargo_output(false).out_dir(files::parent(library));
    // cc runs `ar` twice, and each run loads every linker plug-in that is installed. A plain `ar` needs one.
    let is_plain = |ar: &Command| os == Os::Linux && ar.get_args().len() == 0;
    if let Some(mut ar) = build.try_get_archiver().ok().filter(is_plain) {
        let _ = fs::remove_file(library);
        return process::run_ok(ar.arg("cqsD").arg(library).args(objects), timeout).map(drop);
    }
    let (name, objects) = (name.to_owned(), objects.to_vec());
    process::within(timeout, move || build.try_create_archive(&name, objects).map(drop))
}
