//! What is made from the objects: a device link, a static library, or files to embed.

use super::compile::{self, COMPILE_TIMEOUT};
use super::nvcc::Nvcc;
use super::pipeline::Build;
use super::{Output, embed};
use crate::check::{Finding, Result};
use crate::lean::Gather;
use crate::target::Os;
use crate::{files, process, text};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

impl Build<'_> {
    pub(super) fn embed(&mut self, images: &[embed::Images]) -> Result<Vec<PathBuf>> {
        if self.kernels.output == Output::Library {
            return Ok(Vec::new());
        }
        let written = embed::add(
            &mut self.plan,
            &self.context.out_dir()?,
            self.name,
            self.kernels.output,
            &self.sources,
            images,
        )?;
        // The image of a source that is gone must not stay within reach of `include_bytes!`.
        let list = self.dir.join("embedded");
        let before = files::read_text(&list).unwrap_or_default();
        before
            .lines()
            .filter(|path| !written.iter().any(|own| own == Path::new(path)))
            .for_each(|gone| drop(fs::remove_file(gone)));
        self.plan
            .files
            .push((list, written.iter().map(|path| format!("{}\n", path.display())).collect::<String>().into_bytes()));
        Ok(written)
    }

    /// Runs `make` unless `product` was made from these very objects. The receipt is written last.
    fn derive(&self, product: &Path, objects: &[PathBuf], make: &dyn Fn() -> Result<()>) -> Result<()> {
        let receipt = product.with_extension("made-from");
        let stamps = objects.iter().map(|object| (object, files::stamp(object))).gather();
        let key = || text::digest(&(&stamps, files::stamp(product)));
        if files::read_text(&receipt).is_ok_and(|before| before == key()) {
            return Ok(());
        }
        make()?;
        files::write(&receipt, key().as_bytes()).map_err(|error| Finding::unwritable(&receipt, &error))
    }

    pub(super) fn device_link(&self, nvcc: &Nvcc, objects: &[PathBuf]) -> Result<PathBuf> {
        let (context, compiler) = (self.context, &nvcc.compiler);
        let linked = self.dir.join("device-link.o");
        self.derive(&linked, objects, &|| {
            let mut command = compiler.command(context, false);
            command.arg("-dlink").args(nvcc.architectures.iter().map(|arch| arch.gencode())).current_dir(&self.dir);
            command.args(objects.iter().map(|object| files::name(object))).args(["-o", &files::name(&linked)]);
            compile::judge(
                context,
                compiler,
                "the device link".as_ref(),
                process::run(&mut command, context.timeout(COMPILE_TIMEOUT)),
            )
        })?;
        Ok(linked)
    }

    fn run_archiver(&self, library: &Path, objects: &[PathBuf]) -> io::Result<()> {
        let timeout = self.context.timeout(COMPILE_TIMEOUT);
        let mut build = cc::Build::new();
        build.cargo_metadata(false).cargo_warnings(false).cargo_output(false).out_dir(&self.dir);
        // cc runs `ar` twice, and each run loads every linker plug-in that is installed. A plain `ar` needs one.
        let is_plain = |ar: &Command| self.context.env.target.os == Os::Linux && ar.get_args().len() == 0;
        if let Some(mut ar) = build.try_get_archiver().ok().filter(is_plain) {
            let _ = fs::remove_file(library);
            return process::run_ok(ar.arg("cqsD").arg(library).args(objects), timeout).map(drop);
        }
        let (name, objects) = (self.name.to_owned(), objects.to_vec());
        process::within(timeout, move || build.try_create_archive(&name, objects).map(drop))
    }

    pub(super) fn archive(&mut self, objects: &[PathBuf]) -> Result<PathBuf> {
        let library = self.dir.join(format!("lib{}.a", self.name));
        let create = || self.run_archiver(&library, objects).map_err(|error| Finding::unwritable(&library, &error));
        self.derive(&library, objects, &create)?;
        self.plan.search(&self.dir);
        // Nothing refers to the objects of operators that register themselves.
        self.plan.library(format!("static{}={}", if self.kernels.torch { ":+whole-archive" } else { "" }, self.name));
        Ok(library)
    }
}
