//! Chooses between nvcc and hipcc.

use std::path::{Path, PathBuf};

use cuda_link_compile::arch::Item;
use cuda_link_compile::engine::Compiler;
use cuda_link_compile::nvcc::FlagVariable;
use cuda_link_core::base::{Code, Finding, Result};
use cuda_link_core::check;
use cuda_link_core::context::Context;
use cuda_link_core::discover::{Backend, Libtorch, Need, Toolkit, cuda, gpu, rocm, torch};

use super::architectures::{self, Architectures};
use super::command_line::CommandLine;
use super::diagnostics::Diagnostics;
use super::hipcc::{self, Hipcc};
use super::nvcc::{Nvcc, Shortcuts};
use super::options::Options;
use super::{foreign_headers, raw_flags};
use crate::kernels::sources;
use crate::kernels::spec::{FileSpec, Spec};

pub(crate) enum Toolchain {
    Nvcc(Box<Nvcc>),
    Hipcc(Box<Hipcc>),
}

impl Toolchain {
    /// `libtorch` is the one that the sources are compiled against.
    /// Also returns the spec as it is once its raw flags have been understood.
    pub fn find(
        context: &Context,
        spec: &Spec,
        sources: &[PathBuf],
        libtorch: Option<&Libtorch>,
    ) -> Result<(Toolchain, Spec)> {
        let hint = libtorch.cloned().or_else(|| torch::search::hint(context));
        let is_rocm = |libtorch: &Libtorch| libtorch.backend == Backend::Hip;
        let has_hip_source = sources
            .iter()
            .any(|source| sources::has_extension(source, &["hip"]));
        let mut wants_hip = spec.hip.or(libtorch.map(is_rocm));
        if has_hip_source || hint.as_ref().is_some_and(is_rocm) {
            wants_hip.get_or_insert(true);
        }
        let Some(toolkit) = cuda_toolkit(context, spec, wants_hip, hint.as_ref())? else {
            let resolved = raw_flags::resolve(context, spec, None)?;
            let hipcc = Hipcc::new(context, &resolved, hint.as_ref())?;
            return Ok((Toolchain::Hipcc(hipcc.into()), resolved));
        };
        if let Some(libtorch) = libtorch {
            check::toolkit::same_major(&toolkit, libtorch)?;
            if let Some(warning) = check::toolkit::newer_minor(&toolkit, libtorch) {
                context.journal.warn(warning);
            }
        }
        let resolved =
            raw_flags::resolve(context, spec, Some(FlagVariable::read_both(&context.env)))?;
        let nvcc = Nvcc::new(context, toolkit, &spec.common.flags)?;
        Ok((Toolchain::Nvcc(nvcc.into()), resolved))
    }

    pub fn architectures(
        &self,
        context: &Context,
        spec: &Spec,
        file: &FileSpec,
    ) -> Result<Architectures> {
        match self {
            Toolchain::Nvcc(nvcc) => architectures::choose(context, &nvcc.toolkit, spec, file),
            Toolchain::Hipcc(hipcc) => hipcc.architectures(context, spec, file),
        }
    }

    /// All that the compiler is to be told for the sources that have the options of `file`.
    pub fn options(
        &self,
        context: &Context,
        spec: &Spec,
        file: &FileSpec,
        libtorch: Option<&Libtorch>,
    ) -> Result<Options> {
        let mut options = Options::new(&context.env, &context.machine, spec, file, libtorch)?;
        options.architectures = self.architectures(context, spec, file)?;
        match self {
            Toolchain::Nvcc(nvcc) => foreign_headers::check(context, &nvcc.toolkit, &options)?,
            Toolchain::Hipcc(_) => options.keeps_intermediates = false,
        }
        options.add_installed(&context.machine, &self.compiler().include_dirs);
        if options.is_quick {
            context.journal.warn(self.quick_warning());
        }
        Ok(options)
    }

    fn quick_warning(&self) -> Finding {
        let what = match self {
            Toolchain::Nvcc(nvcc) if nvcc.shortcuts != Shortcuts::default() => {
                "CUDA_LINK_QUICK is set, so these kernels may run slower. Unset it to measure or ship them"
            }
            _ => "CUDA_LINK_QUICK is set, but this compiler has no quicker way",
        };
        Finding::warning(Code::QuickKernels, what)
    }

    pub fn compiler(&self) -> &Compiler {
        match self {
            Toolchain::Nvcc(nvcc) => &nvcc.compiler,
            Toolchain::Hipcc(hipcc) => &hipcc.compiler,
        }
    }

    pub fn diagnostics(&self) -> &Diagnostics {
        match self {
            Toolchain::Nvcc(nvcc) => &nvcc.diagnostics,
            Toolchain::Hipcc(hipcc) => &hipcc.diagnostics,
        }
    }

    /// The compiler cache that the user has set up.
    pub fn launcher(&self) -> Option<PathBuf> {
        match self {
            Toolchain::Nvcc(nvcc) => nvcc.host.launcher.clone(),
            Toolchain::Hipcc(_) => None,
        }
    }

    /// One for each output of a source. They depend on the source only through its extension.
    pub fn command_lines(&self, source: &Path, options: &Options) -> Result<Vec<CommandLine>> {
        match self {
            Toolchain::Nvcc(nvcc) => nvcc.command_lines(source, options),
            Toolchain::Hipcc(hipcc) => Ok(vec![hipcc.command_line(source, options)?]),
        }
    }
}

/// The toolkit to compile with, or `None` if this build is for ROCm.
fn cuda_toolkit(
    context: &Context,
    spec: &Spec,
    wants_hip: Option<bool>,
    hint: Option<&Libtorch>,
) -> Result<Option<Toolkit>> {
    let is_hip = match wants_hip {
        Some(is_hip) => is_hip,
        None => match cuda::search::search(context, Need::Compiler, hint)? {
            Some(toolkit) => return Ok(Some(toolkit)),
            None if is_meant_for_nvidia(context, spec) => false,
            None => rocm::search(context, true, hint).is_ok_and(|found| found.is_some()),
        },
    };
    if is_hip {
        Ok(None)
    } else {
        cuda::search::find(context, Need::Compiler, hint).map(Some)
    }
}

/// Whether an NVIDIA architecture is named, and no AMD GPU is named or present.
fn is_meant_for_nvidia(context: &Context, spec: &Spec) -> bool {
    let names_amd = spec
        .common
        .architectures
        .iter()
        .any(|list| list.value.to_ascii_lowercase().contains("gfx"))
        || context
            .env
            .setting(hipcc::VARIABLE)
            .is_ok_and(|list| list.is_some());
    let names_nvidia = architectures::stated(&context.env, &spec.common).is_ok_and(|stated| {
        stated
            .entries
            .iter()
            .any(|entry| entry.item != Item::Native)
    });
    names_nvidia && !names_amd && gpu::amd_targets(context).is_empty()
}
