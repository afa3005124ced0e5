//! What the user chose, from variables, `Config` and the manifest, in that order of strength.

use std::path::PathBuf;

use crate::base::Result;
use crate::context::Variables;

/// How a program finds its libraries at run time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rpath {
    /// Where they are installed on the build machine.
    #[default]
    Absolute,
    /// Beside the program, or in `lib` beside it. No path of the build machine is recorded.
    Origin,
    /// Only where the system's loader looks by itself.
    None,
    /// For a Python extension: in the environment that its wheel is installed in, whose torch it then uses.
    Wheel,
}

pub const RPATH_NAMES: &str = "absolute, origin, wheel or none";

/// Not a method, since `Rpath` is part of the public API.
pub fn parse_rpath(text: &str) -> Option<Rpath> {
    match text.trim().to_ascii_lowercase().as_str() {
        "absolute" => Some(Rpath::Absolute),
        "origin" | "$origin" => Some(Rpath::Origin),
        "wheel" => Some(Rpath::Wheel),
        "none" => Some(Rpath::None),
        _ => None,
    }
}

/// A key as we spell it, whatever its letter case, and with `-` or `_`.
pub(super) fn plain_key(key: &str) -> String {
    key.trim().to_ascii_lowercase().replace('_', "-")
}

/// `None` leaves a choice to the next source.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    pub libtorch: Option<bool>,
    pub require_gpu: Option<bool>,
    pub gpu: Option<bool>,
    pub keep: Vec<PathBuf>,
    pub cuda_libs: Vec<String>,
    pub rpath: Option<Rpath>,
    pub runpath: Option<bool>,
    pub pin: Option<bool>,
    pub stage_dlls: Option<bool>,
    pub watch_package: Option<bool>,
}

impl Choices {
    /// The choices of whoever runs the build, who decides how the program is shipped.
    pub fn from_variables(env: &Variables) -> Result<Choices> {
        let rpath = env.setting("CUDA_LINK_RPATH")?;
        let rpath = rpath
            .map(|own| parse_rpath(&own.value).ok_or_else(|| own.invalid(RPATH_NAMES)))
            .transpose()?;
        let gpu = env.flag("CUDA_LINK_GPU")?;
        Ok(Choices {
            rpath,
            gpu,
            require_gpu: gpu.filter(|&gpu| !gpu),
            runpath: env.flag("CUDA_LINK_RUNPATH")?,
            stage_dlls: env.flag("CUDA_LINK_STAGE_DLLS")?,
            ..Choices::default()
        })
    }

    pub fn keeps_gpu(&self) -> bool {
        self.gpu != Some(false)
    }

    pub fn requires_gpu(&self) -> bool {
        self.require_gpu == Some(true)
    }

    /// These choices, with `weaker` filling the gaps. Lists add up.
    pub fn or(self, weaker: &Choices) -> Choices {
        Choices {
            libtorch: self.libtorch.or(weaker.libtorch),
            require_gpu: self.require_gpu.or(weaker.require_gpu),
            gpu: self.gpu.or(weaker.gpu),
            keep: [self.keep, weaker.keep.clone()].concat(),
            cuda_libs: [self.cuda_libs, weaker.cuda_libs.clone()].concat(),
            rpath: self.rpath.or(weaker.rpath),
            runpath: self.runpath.or(weaker.runpath),
            pin: self.pin.or(weaker.pin),
            stage_dlls: self.stage_dlls.or(weaker.stage_dlls),
            watch_package: self.watch_package.or(weaker.watch_package),
        }
    }
}
