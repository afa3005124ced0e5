//! One CUDA toolkit, as callers see it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use semver::Version;

use super::architecture::Architecture;
use super::call::{self, Unsought};
use super::error::Error;
use crate::base::Code;
use crate::discover::{Need, cuda, torch};
use crate::kernels::toolchain::{arch_choice, cc_build};
use crate::link::cuda_libraries;
use crate::view;

/// An installed CUDA toolkit. One that has libraries but no compiler serves for linking.
///
/// ```no_run
/// let toolkit = cuda_link::Toolkit::find()?;
/// toolkit.cc_build()?.file("src/scale.cu").compile("scale");
/// cuda_link::Config::new().cuda_lib("cudart").configure();
/// # Ok::<(), cuda_link::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Toolkit(cuda::Toolkit);

impl Toolkit {
    /// Finds the toolkit, and links nothing.
    ///
    /// `NVCC`, `CUDA_HOME` or `CUDA_PATH` decides if one is set. Otherwise a toolkit with a compiler comes first,
    /// then the active environment's, then the one with libtorch's major version, then the newest.
    ///
    /// Under `CUDA_LINK_SKIP` the answer has no paths, and the version 0.0.0. Under `DOCS_RS` it is an error.
    pub fn find() -> Result<Toolkit, Error> {
        call::seek(
            "find-toolkit",
            unsought(Some(Toolkit(cuda::Toolkit::none()))),
            |context| {
                let toolkit = cuda::search::find(
                    context,
                    Need::Anything,
                    torch::search::hint(context).as_ref(),
                )?;
                Ok((toolkit.record(), Toolkit(toolkit)))
            },
        )
    }

    /// The folder that `CUDA_HOME` would name.
    pub fn root(&self) -> &Path {
        &self.0.root
    }

    /// The compiler, if this toolkit has one.
    pub fn nvcc(&self) -> Option<&Path> {
        self.0.nvcc.as_deref()
    }

    /// The CUDA version, as nvcc or else the headers state it.
    pub fn version(&self) -> &Version {
        &self.0.version
    }

    /// The header folders that exist.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.0.include_dirs
    }

    /// The folders of libraries to link. `stubs` is never among them.
    pub fn lib_dirs(&self) -> &[PathBuf] {
        &self.0.lib_dirs
    }

    /// What led to it, in words for a person.
    pub fn found_via(&self) -> &str {
        &self.0.found_via
    }

    /// The architectures that its nvcc can make machine code for, from the lowest.
    pub fn architectures(&self) -> Result<Vec<Architecture>, Error> {
        call::seek(
            "toolkit-architectures",
            unsought(Some(Architecture::list(arch_choice::usual()))),
            |context| {
                Ok((
                    self.0.record(),
                    Architecture::list(arch_choice::supported(context, &self.0)?),
                ))
            },
        )
    }

    /// The version of a library such as `"cudnn"`, `"nccl"` or `"cublas"`. It is that of the copy which
    /// [`Config::cuda_lib`](crate::Config::cuda_lib) links. One that is not installed is a `missing-library` error.
    ///
    /// ```no_run
    /// let cudnn = cuda_link::Toolkit::find()?.library_version("cudnn")?;
    /// println!("cargo::rustc-env=CUDNN_MAJOR={}", cudnn.major);
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn library_version(&self, name: &str) -> Result<Version, Error> {
        call::seek(
            "library-version",
            unsought(Some(Version::new(0, 0, 0))),
            |context| {
                Ok((
                    self.0.record(),
                    cuda_libraries::version(context, &self.0, name)?,
                ))
            },
        )
    }

    /// The root of this toolkit in the layout of NVIDIA's installer, for a tool that knows no other: `bin`, `include`,
    /// `lib64` with names that have no version, and `lib64/stubs`. cuDNN and NCCL are in it where they are installed.
    ///
    /// It is the folder of links that `cargo cuda-link exec` uses, or [`root`](Toolkit::root) if that has the layout
    /// already, and on Windows. It links nothing: name the libraries with [`Config::cuda_lib`](crate::Config::cuda_lib).
    ///
    /// ```no_run
    /// let header = cuda_link::Toolkit::find()?.view()?.join("include/cuda.h");
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn view(&self) -> Result<PathBuf, Error> {
        call::seek("view", unsought(Some(PathBuf::new())), |context| {
            Ok((self.0.record(), view::provide(context, &self.0)?.root))
        })
    }

    /// The variables that `cargo cuda-link exec` sets, for a command such as CMake. They lead to the
    /// [`view`](Toolkit::view), and name the architectures and a host compiler. The user's own values win.
    ///
    /// ```no_run
    /// let variables = cuda_link::Toolkit::find()?.view_env()?;
    /// std::process::Command::new("cmake").envs(variables).args(["-S", "native", "-B", "build"]);
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn view_env(&self) -> Result<Vec<(String, OsString)>, Error> {
        call::seek("view-env", unsought(Some(Vec::new())), |context| {
            let variables =
                view::variables::of(context, &self.0, &view::provide(context, &self.0)?)?;
            if let Ok(dir) = context.machine.work_dir() {
                view::changes::track(&context.journal, &dir.join("view-env"), &self.0, &variables);
            }
            Ok((
                self.0.record(),
                variables
                    .into_iter()
                    .map(|own| (own.name.to_owned(), own.value))
                    .collect(),
            ))
        })
    }

    /// A `cc::Build` that runs this toolkit's nvcc with the host compiler, flags and architectures that
    /// [`Kernels`](crate::Kernels) would choose. It does not link the CUDA runtime:
    /// ask for that with [`Config::cuda_lib`](crate::Config::cuda_lib).
    pub fn cc_build(&self) -> Result<cc::Build, Error> {
        call::seek("cc-build", unsought(None), |context| {
            Ok((self.0.record(), cc_build::new(context, &self.0)?))
        })
    }
}

fn unsought<T>(placeholder: Option<T>) -> Unsought<T> {
    Unsought {
        placeholder,
        code: Code::ToolkitNotFound,
        subject: "the CUDA toolkit",
    }
}
