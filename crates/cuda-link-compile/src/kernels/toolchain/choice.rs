//! Chooses between nvcc and hipcc.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use cuda_link_core::base::{Code, Finding, Result};
use cuda_link_core::check;
use cuda_link_core::context::Context;
use cuda_link_core::discover::{Backend, Libtorch, Need, Toolkit, cuda, gpu, rocm, torch};

use super::arch::Item;
use super::arch_list::Stated;
use super::architecture::Architectures;
use super::compiler::{Compiler, Unit};
use super::footprint::Footprint;
use super::hipcc::{self, Hipcc};
use super::nvcc::{Nvcc, Shortcuts};
use super::options::{DebugInfo, Options};
use super::raw_flags::{self, Inherited};
use super::{arch_choice, foreign_headers, nvcc_footprint};
use crate::kernels::sources;
use crate::kernels::spec::{FileSpec, Spec};

pub enum Toolchain {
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
        let implied = (hint.as_ref().is_some_and(is_rocm) || has_hip_source).then_some(true);
        let wants_hip = spec.hip.or(libtorch.map(is_rocm)).or(implied);
        let Some(toolkit) = cuda_toolkit(context, spec, wants_hip, hint.as_ref())? else {
            let spec = raw_flags::settle(context, spec, None)?;
            return Ok((
                Toolchain::Hipcc(Hipcc::new(context, &spec, hint.as_ref())?.into()),
                spec,
            ));
        };
        if let Some(libtorch) = libtorch {
            check::toolkit::same_major(&toolkit, libtorch)?;
            check::toolkit::newer_minor(&toolkit, libtorch)
                .into_iter()
                .for_each(|own| context.journal.warn(own));
        }
        let settled = raw_flags::settle(context, spec, Some(Inherited::read(&context.env)))?;
        Ok((
            Toolchain::Nvcc(Nvcc::new(context, toolkit, &spec.common.flags)?.into()),
            settled,
        ))
    }

    pub fn architectures(
        &self,
        context: &Context,
        spec: &Spec,
        file: &FileSpec,
    ) -> Result<Architectures> {
        match self {
            Toolchain::Nvcc(nvcc) => arch_choice::choose(context, &nvcc.toolkit, spec, file),
            Toolchain::Hipcc(hipcc) => hipcc::architectures(context, spec, file, hipcc.release),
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
            Toolchain::Nvcc(nvcc) => {
                foreign_headers::check(context, &nvcc.toolkit, &options)?;
                options.add_installed(&context.machine, &nvcc.toolkit.include_dirs);
            }
            Toolchain::Hipcc(hipcc) => {
                options.keeps_intermediates = false;
                options.add_installed(&context.machine, &hipcc.include_dirs());
            }
        }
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

    /// Where it is installed.
    pub fn root(&self) -> &Path {
        match self {
            Toolchain::Nvcc(nvcc) => &nvcc.toolkit.root,
            Toolchain::Hipcc(hipcc) => &hipcc.rocm.root,
        }
    }

    pub fn footprint(&self, context: &Context, options: &Options) -> Footprint {
        let mut footprint = match self {
            Toolchain::Nvcc(nvcc) => nvcc_footprint::of(context, nvcc, options),
            Toolchain::Hipcc(hipcc) => hipcc.footprint(context, options),
        };
        footprint.records_paths |= options.debug_info != DebugInfo::None;
        if let Some(define) = options
            .defines
            .iter()
            .find(|own| own.contains("__DATE__") || own.contains("__TIME"))
        {
            footprint.unknowable = Some(format!("{define} tells the time"));
        }
        footprint
    }

    pub fn units(&self, source: &Path, options: &Rc<Options>) -> Result<Vec<Unit>> {
        match self {
            Toolchain::Nvcc(nvcc) => nvcc.units(source, options),
            Toolchain::Hipcc(hipcc) => Ok(vec![hipcc.unit(source, options)?]),
        }
    }
}

/// The toolkit to compile with, or nothing if this build is for ROCm.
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

/// An NVIDIA architecture is named, and nothing speaks of an AMD GPU.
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
    let names_nvidia = Stated::read(&context.env, &spec.common).is_ok_and(|stated| {
        stated
            .entries
            .iter()
            .any(|entry| entry.item != Item::Native)
    });
    names_nvidia && !names_amd && gpu::amd_targets(context).is_empty()
}
