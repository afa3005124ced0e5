//! `configure()`, and the builder behind it.

use std::path::Path;

use cuda_link_core::binary::names::bare_name;
use cuda_link_core::link;
use cuda_link_core::package::{Choices, Rpath};

use super::call;
use super::error::Error;
use super::libtorch::Libtorch;

/// Makes the package's programs link libtorch, start outside cargo and keep their GPU backend.
/// If that cannot be done, it fails the build with one readable error.
#[track_caller]
pub fn configure() -> Linked {
    Config::new().configure()
}

/// [`configure()`] as a `Result`. After an error no link directive has been printed, so the caller
/// can fall back.
///
/// ```no_run
/// if let Err(error) = cuda_link::try_configure() {
///     println!("cargo::warning=building without libtorch ({})", error.code());
/// }
/// ```
#[track_caller]
pub fn try_configure() -> Result<Linked, Error> {
    Config::new().try_configure()
}

/// [`configure()`] with choices.
///
/// Each choice is also a key under `[package.metadata.cuda-link]`, which this builder overrides.
///
/// ```no_run
/// cuda_link::Config::new().require_gpu(true).keep("torchvision").cuda_lib("cublas").configure();
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(super) choices: Choices,
}

/// What [`configure()`] linked. It may be ignored.
#[derive(Clone, Debug)]
pub struct Linked {
    libtorch: Option<Libtorch>,
}

impl Linked {
    /// The libtorch that was linked. There is none in a docs or lint build, in a build that does
    /// not use libtorch, and before torch-sys has downloaded one.
    pub fn libtorch(&self) -> Option<&Libtorch> {
        self.libtorch.as_ref()
    }
}

impl Config {
    /// The choices of a plain `configure()`.
    pub fn new() -> Config {
        Config::default()
    }

    /// Whether to link libtorch. By default it is linked when the package depends on tch or
    /// torch-sys, or when `LIBTORCH` or `LIBTORCH_USE_PYTORCH` is set.
    pub fn libtorch(&mut self, link: bool) -> &mut Config {
        self.choices.libtorch = Some(link);
        self
    }

    /// Makes a libtorch without a GPU backend an error. The build machine still needs no GPU.
    pub fn require_gpu(&mut self, require: bool) -> &mut Config {
        self.choices.require_gpu = Some(require);
        self
    }

    /// `false` leaves the GPU backend out, which saves start-up time and memory. `CUDA_LINK_GPU`
    /// overrides this.
    pub fn gpu(&mut self, keep: bool) -> &mut Config {
        self.choices.gpu = Some(keep);
        self
    }

    /// Keeps a library that only registers operators, and that the linker would drop: a Python
    /// package beside torch, a library beside libtorch, or a path.
    ///
    /// ```no_run
    /// cuda_link::Config::new().keep("torchvision").keep("ops/libmine.so").configure();
    /// ```
    pub fn keep(&mut self, name_or_path: impl AsRef<Path>) -> &mut Config {
        self.choices.keep.push(name_or_path.as_ref().to_owned());
        self
    }

    /// Links a CUDA library from the wheels or toolkit that libtorch uses, and lets the program
    /// find it. `"cuda"` links the driver, which is never put in an rpath.
    pub fn cuda_lib(&mut self, name: &str) -> &mut Config {
        self.choices.cuda_libs.push(name.to_owned());
        self
    }

    /// Links the static form of a CUDA library, and of those that it needs in turn.
    /// In the manifest that is `cuda-libs = ["cublas_static"]`.
    pub fn cuda_lib_static(&mut self, name: &str) -> &mut Config {
        self.cuda_lib(&format!(
            "{}_static",
            bare_name(name).trim_end_matches("_static")
        ))
    }

    /// How the program finds its libraries. `CUDA_LINK_RPATH` overrides this.
    pub fn rpath(&mut self, rpath: Rpath) -> &mut Config {
        self.choices.rpath = Some(rpath);
        self
    }

    /// Writes `DT_RUNPATH` in place of `DT_RPATH`, so that `LD_LIBRARY_PATH` can swap the
    /// libraries. `CUDA_LINK_RUNPATH` overrides this.
    pub fn runpath(&mut self, runpath: bool) -> &mut Config {
        self.choices.runpath = Some(runpath);
        self
    }

    /// Whether programs that depend on this library record the libraries' full paths, so that they
    /// start with no build script of their own. The default is on, unless the package has a program
    /// and no dependents. Linux and macOS.
    pub fn pin(&mut self, pin: bool) -> &mut Config {
        self.choices.pin = Some(pin);
        self
    }

    /// `false` stops DLLs from being put beside Windows programs. `CUDA_LINK_STAGE_DLLS` overrides
    /// this.
    pub fn stage_dlls(&mut self, stage: bool) -> &mut Config {
        self.choices.stage_dlls = Some(stage);
        self
    }

    /// Whether to rerun the build script when any of the package's files changes. By default that
    /// is done where cargo would do it without this library, unless the script has no calls but
    /// ours.
    pub fn watch_package(&mut self, watch: bool) -> &mut Config {
        self.choices.watch_package = Some(watch);
        self
    }

    /// Links with these choices, or fails the build with one readable error.
    #[track_caller]
    pub fn configure(&self) -> Linked {
        let libtorch = call::require("configure", |context| {
            link::configure(context, &self.choices)
        });
        Linked {
            libtorch: libtorch.map(Libtorch),
        }
    }

    /// Links with these choices. After an error no link directive has been printed.
    ///
    /// ```no_run
    /// if cuda_link::Config::new().cuda_lib("cublas").try_configure().is_err() {
    ///     cuda_link::configure();
    /// }
    /// ```
    #[track_caller]
    pub fn try_configure(&self) -> Result<Linked, Error> {
        let libtorch = call::attempt("configure", |context| {
            link::configure(context, &self.choices)
        })?;
        Ok(Linked {
            libtorch: libtorch.map(Libtorch),
        })
    }
}
