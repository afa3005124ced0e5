//! Chooses between nvcc and hipcc.

use std::path::{Path, PathBuf};

use super::compiler::{Compiler, Unit};
use super::footprint::Footprint;
use super::hipcc::Hipcc;
use super::nvcc::Nvcc;
use super::nvcc_footprint;
use super::options::{DebugInfo, Options};
use crate::base::Result;
use crate::check;
use crate::context::Context;
use crate::discover::{Backend, Libtorch, Need, Toolkit, cuda, rocm, torch};
use crate::kernels::sources;
use crate::kernels::spec::Spec;

pub(crate) enum Toolchain {
    Nvcc(Box<Nvcc>),
    Hipcc(Box<Hipcc>),
}

impl Toolchain {
    /// `libtorch` is the one that the sources are compiled against.
    pub fn find(context: &Context, spec: &Spec, sources: &[PathBuf], libtorch: Option<&Libtorch>) -> Result<Toolchain> {
        let hint = libtorch.cloned().or_else(|| torch::search::hint(context));
        let is_rocm = |libtorch: &Libtorch| libtorch.backend == Backend::Hip;
        let has_hip_source = sources.iter().any(|source| sources::has_extension(source, &["hip"]));
        let implied = (hint.as_ref().is_some_and(is_rocm) || has_hip_source).then_some(true);
        let wants_hip = spec.hip.or(libtorch.map(is_rocm)).or(implied);
        let Some(toolkit) = cuda_toolkit(context, wants_hip, hint.as_ref())? else {
            return Ok(Toolchain::Hipcc(Hipcc::new(context, spec, hint.as_ref())?.into()));
        };
        if let Some(libtorch) = libtorch {
            check::toolkit::same_major(&toolkit, libtorch)?;
            check::toolkit::newer_minor(&toolkit, libtorch).into_iter().for_each(|own| context.journal.warn(own));
        }
        Ok(Toolchain::Nvcc(Nvcc::new(context, spec, toolkit)?.into()))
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

    pub fn include_dirs(&self) -> Vec<PathBuf> {
        match self {
            Toolchain::Nvcc(nvcc) => nvcc.toolkit.include_dirs.clone(),
            Toolchain::Hipcc(hipcc) => hipcc.include_dirs(),
        }
    }

    pub fn footprint(&self, context: &Context, options: &Options) -> Footprint {
        let mut footprint = match self {
            Toolchain::Nvcc(nvcc) => nvcc_footprint::of(context, nvcc, options),
            Toolchain::Hipcc(hipcc) => hipcc.footprint(context, options),
        };
        footprint.records_paths |= options.debug_info != DebugInfo::None;
        if let Some(define) = options.defines.iter().find(|own| own.contains("__DATE__") || own.contains("__TIME")) {
            footprint.unknowable = Some(format!("{define} tells the time"));
        }
        footprint
    }

    /// `sm_90`, `compute_90` or `gfx90a`.
    pub fn architectures(&self) -> Vec<String> {
        match self {
            Toolchain::Nvcc(nvcc) => nvcc.architectures.iter().map(|arch| arch.name()).collect(),
            Toolchain::Hipcc(hipcc) => hipcc.architectures.clone(),
        }
    }

    pub fn units(&self, source: &Path, options: &Options) -> Result<Vec<Unit>> {
        match self {
            Toolchain::Nvcc(nvcc) => nvcc.units(source, options),
            Toolchain::Hipcc(hipcc) => Ok(vec![hipcc.unit(source, options)?]),
        }
    }
}

/// The toolkit to compile with, or nothing if this build is for ROCm.
fn cuda_toolkit(context: &Context, wants_hip: Option<bool>, hint: Option<&Libtorch>) -> Result<Option<Toolkit>> {
    let is_hip = match wants_hip {
        Some(is_hip) => is_hip,
        None => match cuda::search::search(context, Need::Compiler, hint)? {
            Some(toolkit) => return Ok(Some(toolkit)),
            None => rocm::search(context, true, hint).is_ok_and(|found| found.is_some()),
        },
    };
    if is_hip { Ok(None) } else { cuda::search::find(context, Need::Compiler, hint).map(Some) }
}
