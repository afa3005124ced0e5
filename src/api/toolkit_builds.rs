//! The methods of [`Toolkit`] that prepare a compile by another tool.

use std::ffi::OsString;
use std::path::PathBuf;

use cuda_link_compile::toolkit_dir;

use super::architecture::Architecture;
use super::call;
use super::error::Error;
use super::toolkit::{Toolkit, when_skipped};
use crate::kernels::toolchain::{architectures, cc_build};

impl Toolkit {
    /// The architectures that its nvcc can make machine code for, from the lowest.
    pub fn architectures(&self) -> Result<Vec<Architecture>, Error> {
        call::find(
            "toolkit-architectures",
            when_skipped(Some(Architecture::list(architectures::default_set()))),
            |context| {
                Ok((
                    self.0.record(),
                    Architecture::list(architectures::supported(context, &self.0)?),
                ))
            },
        )
    }

    /// The root of this toolkit in the layout of NVIDIA's installer, for a tool that knows no
    /// other: `bin`, `include`, `lib64` with names that have no version, and `lib64/stubs`. cuDNN
    /// and NCCL are in it where they are installed.
    ///
    /// It is the folder of links that `cargo cuda-link exec` uses, or [`root`](Toolkit::root) if
    /// that has the layout already, and on Windows. It links nothing: name the libraries with
    /// [`Config::cuda_lib`](crate::Config::cuda_lib).
    ///
    /// ```no_run
    /// let header = cuda_link::Toolkit::find()?.view()?.join("include/cuda.h");
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn view(&self) -> Result<PathBuf, Error> {
        call::find("view", when_skipped(Some(PathBuf::new())), |context| {
            Ok((
                self.0.record(),
                toolkit_dir::provide(context, &self.0)?.root,
            ))
        })
    }

    /// The variables that `cargo cuda-link exec` sets, for a command such as CMake. They lead to
    /// the [`view`](Toolkit::view), and name the architectures and a host compiler. The user's own
    /// values win.
    ///
    /// ```no_run
    /// let variables = cuda_link::Toolkit::find()?.view_env()?;
    /// std::process::Command::new("cmake").envs(variables).args(["-S", "native", "-B", "build"]);
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn view_env(&self) -> Result<Vec<(String, OsString)>, Error> {
        call::find("view-env", when_skipped(Some(Vec::new())), |context| {
            let view = toolkit_dir::provide(context, &self.0)?;
            let variables =
                toolkit_dir::with_derived(toolkit_dir::variables(context, &self.0, &view)?);
            // With the wrappers, `cargo cuda-link` has what is out of date rebuilt.
            if !view.is_wrapped
                && let Ok(dir) = context.machine.work_dir()
            {
                toolkit_dir::warn_of_changes(
                    &context.journal,
                    &dir.join("view-env"),
                    &self.0,
                    &variables,
                );
            }
            Ok((
                self.0.record(),
                variables
                    .into_iter()
                    .map(|variable| (variable.name.to_owned(), variable.value))
                    .collect(),
            ))
        })
    }

    /// A `cc::Build` that runs this toolkit's nvcc with the host compiler, flags and architectures
    /// that [`Kernels`](crate::Kernels) would choose. It does not link the CUDA runtime: ask for
    /// that with [`Config::cuda_lib`](crate::Config::cuda_lib).
    pub fn cc_build(&self) -> Result<cc::Build, Error> {
        call::find("cc-build", when_skipped(None), |context| {
            Ok((self.0.record(), cc_build::new(context, &self.0)?))
        })
    }
}
