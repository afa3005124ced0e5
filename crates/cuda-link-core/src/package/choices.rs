//! The user's settings. Variables take precedence over `Config`, and `Config` over the manifest.

use std::path::PathBuf;

use crate::base::Result;
use crate::context::{Setting, Variables};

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
    /// For a Python extension: in the environment that its wheel is installed in, whose torch it
    /// then uses.
    Wheel,
}

/// The values that [`parse_rpath`] accepts, for an error message.
pub const RPATH_NAMES: &str = "absolute, origin, wheel or none";

/// This is not a method, because `Rpath` is part of the public API.
pub fn parse_rpath(text: &str) -> Option<Rpath> {
    match text.trim().to_ascii_lowercase().as_str() {
        "absolute" => Some(Rpath::Absolute),
        "origin" | "$origin" => Some(Rpath::Origin),
        "wheel" => Some(Rpath::Wheel),
        "none" => Some(Rpath::None),
        _ => None,
    }
}

/// The settings from one source, or from several after [`Choices::or`]. `None` leaves a setting to
/// the next source. The methods of `Config` document the fields.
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
    /// Reads the settings that `CUDA_LINK_*` variables can override.
    pub fn from_variables(env: &Variables) -> Result<Choices> {
        let parse = |setting: Setting| {
            parse_rpath(&setting.value).ok_or_else(|| setting.invalid(RPATH_NAMES))
        };
        let rpath = env.setting("CUDA_LINK_RPATH")?.map(parse).transpose()?;
        let gpu = env.flag("CUDA_LINK_GPU")?;
        Ok(Choices {
            rpath,
            gpu,
            // Turning the GPU off also overrides the package's `require_gpu`.
            require_gpu: if gpu == Some(false) { gpu } else { None },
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

    /// Fills the unset settings from `weaker`, and joins the lists.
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
