//! The builder behind `configure()`.

use std::path::Path;

use crate::choices::{Choices, Rpath};
use crate::{Error, Libtorch, configure, emit};

/// [`configure()`](crate::configure()) with choices.
///
/// Each choice is also a key under `[package.metadata.cuda-link]`, which this builder overrides.
///
/// ```no_run
/// cuda_link::Config::new().require_gpu(true).keep("torchvision").cuda_lib("cublas").configure();
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(crate) choices: Choices,
}

/// What [`configure()`](crate::configure()) linked. It may be ignored.
///
/// ```no_run
/// let has_libtorch = cuda_link::configure().libtorch().is_some();
/// ```
#[derive(Clone, Debug)]
pub struct Linked {
    libtorch: Option<Libtorch>,
}

impl Linked {
    /// The libtorch that was linked. There is none in a docs build, in a build that does not use libtorch,
    /// and before torch-sys has downloaded one.
    ///
    /// ```no_run
    /// if let Some(libtorch) = cuda_link::configure().libtorch() {
    ///     eprintln!("linked {}", libtorch.root().display());
    /// }
    /// ```
    pub fn libtorch(&self) -> Option<&Libtorch> {
        self.libtorch.as_ref()
    }
}

impl Config {
    /// The choices of a plain `configure()`.
    ///
    /// ```no_run
    /// cuda_link::Config::new().configure();
    /// ```
    pub fn new() -> Config {
        Config::default()
    }

    /// Whether to link libtorch. By default it is linked when the package depends on tch or torch-sys,
    /// or when `LIBTORCH` or `LIBTORCH_USE_PYTORCH` is set.
    ///
    /// ```no_run
    /// cuda_link::Config::new().libtorch(false).cuda_lib("cublas").configure();
    /// ```
    pub fn libtorch(&mut self, link: bool) -> &mut Config {
        self.choices.libtorch = Some(link);
        self
    }

    /// Makes a libtorch without a GPU backend an error. The build machine still needs no GPU.
    ///
    /// ```no_run
    /// cuda_link::Config::new().require_gpu(true).configure();
    /// ```
    pub fn require_gpu(&mut self, require: bool) -> &mut Config {
        self.choices.require_gpu = Some(require);
        self
    }

    /// `false` leaves the GPU backend out, which saves start-up time and memory. `CUDA_LINK_GPU` overrides this.
    ///
    /// ```no_run
    /// cuda_link::Config::new().gpu(false).configure();
    /// ```
    pub fn gpu(&mut self, keep: bool) -> &mut Config {
        self.choices.gpu = Some(keep);
        self
    }

    /// Keeps a library that only registers operators, and that the linker would drop: a Python package
    /// beside torch, a library beside libtorch, or a path.
    ///
    /// ```no_run
    /// cuda_link::Config::new().keep("torchvision").keep("ops/libmine.so").configure();
    /// ```
    pub fn keep(&mut self, name_or_path: impl AsRef<Path>) -> &mut Config {
        self.choices.keep.push(name_or_path.as_ref().to_owned());
        self
    }

    /// Links a CUDA library from the wheels or toolkit that libtorch uses, and lets the program find it.
    /// `"cuda"` links the driver, which is never put in an rpath.
    ///
    /// ```no_run
    /// cuda_link::Config::new().cuda_lib("cublas").cuda_lib("cudart").configure();
    /// ```
    pub fn cuda_lib(&mut self, name: &str) -> &mut Config {
        self.choices.cuda_libs.push(name.to_owned());
        self
    }

    /// How the program finds its libraries. `CUDA_LINK_RPATH` overrides this.
    ///
    /// ```no_run
    /// cuda_link::Config::new().rpath(cuda_link::Rpath::None).configure();
    /// ```
    pub fn rpath(&mut self, rpath: Rpath) -> &mut Config {
        self.choices.rpath = Some(rpath);
        self
    }

    /// Writes `DT_RUNPATH` in place of `DT_RPATH`, so that `LD_LIBRARY_PATH` can swap the libraries.
    /// `CUDA_LINK_RUNPATH` overrides this.
    ///
    /// ```no_run
    /// cuda_link::Config::new().runpath(true).configure();
    /// ```
    pub fn runpath(&mut self, runpath: bool) -> &mut Config {
        self.choices.runpath = Some(runpath);
        self
    }

    /// Whether programs that depend on this library record the libraries' full paths, so that they start with no
    /// build script of their own. The default is on for a package with a library and no program. Linux only.
    ///
    /// ```no_run
    /// cuda_link::Config::new().pin(true).configure();
    /// ```
    pub fn pin(&mut self, pin: bool) -> &mut Config {
        self.choices.pin = Some(pin);
        self
    }

    /// `false` stops DLLs from being put beside Windows programs. `CUDA_LINK_STAGE_DLLS` overrides this.
    ///
    /// ```no_run
    /// cuda_link::Config::new().stage_dlls(false).configure();
    /// ```
    pub fn stage_dlls(&mut self, stage: bool) -> &mut Config {
        self.choices.stage_dlls = Some(stage);
        self
    }

    /// Reruns the build script when any of the package's files changes. Cargo does that by default,
    /// but stops once a script prints a `rerun-if` line, as `configure()` does.
    ///
    /// ```no_run
    /// cuda_link::Config::new().watch_package(true).configure();
    /// ```
    pub fn watch_package(&mut self, watch: bool) -> &mut Config {
        self.choices.watch_package = Some(watch);
        self
    }

    /// Links with these choices, or fails the build with one readable error.
    ///
    /// ```no_run
    /// cuda_link::Config::new().require_gpu(true).configure();
    /// ```
    pub fn configure(&self) -> Linked {
        self.run().unwrap_or_else(|error| error.exit())
    }

    /// Links with these choices. After an error no link directive has been printed.
    ///
    /// ```no_run
    /// if cuda_link::Config::new().cuda_lib("cublas").try_configure().is_err() {
    ///     cuda_link::configure();
    /// }
    /// ```
    pub fn try_configure(&self) -> Result<Linked, Error> {
        emit::recoverable(self.run())
    }

    fn run(&self) -> Result<Linked, Error> {
        emit::run(|context| configure::run(context, &self.choices)).map(|libtorch| Linked { libtorch })
    }
}
