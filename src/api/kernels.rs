//! The public builder.

use std::panic::Location;
use std::path::{Path, PathBuf};

use super::architecture::Architecture;
use super::call;
use super::config::Config;
use super::error::Error;
use super::file_options::FileOptions;
use crate::kernels::{self, Built, Cudart, FileSpec, Output, Spec};

/// Compiles CUDA or HIP sources in parallel, and again only when their contents, headers, flags or
/// compilers change. The results are kept in a cache that all of a user's profiles, checkouts and
/// projects share.
///
/// ```no_run
/// cuda_link::Kernels::new().file("src/scale.cu").glob("kernels/**/*.cu").compile("kernels");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Kernels {
    spec: Spec,
}

/// What [`Kernels::compile`] made. It may be ignored.
///
/// ```no_run
/// let compiled = cuda_link::Kernels::new().glob("src/*.cu").output(cuda_link::Output::Ptx).compile("ptx");
/// for file in compiled.files() {
///     println!("made {}", file.display());
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Compiled(Built);

impl Compiled {
    /// The static library, or the PTX, cubin or fatbin files.
    pub fn files(&self) -> &[PathBuf] {
        &self.0.files
    }

    /// All that any file was compiled for: `sm_90` is machine code, `compute_90` is PTX, and
    /// `gfx90a` is for AMD. The crate gets the same list, separated by spaces, as
    /// `env!("CUDA_LINK_ARCHS")`.
    pub fn architectures(&self) -> &[String] {
        &self.0.architectures
    }
}

impl Kernels {
    /// A builder with no files.
    pub fn new() -> Kernels {
        Kernels::default()
    }

    /// Adds a `.cu`, `.hip` or `.cpp` file. A relative path starts at the package.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Kernels {
        self.spec.files.push(path.as_ref().to_owned());
        self
    }

    /// Adds several files.
    pub fn files(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> &mut Kernels {
        self.spec
            .files
            .extend(paths.into_iter().map(|path| path.as_ref().to_owned()));
        self
    }

    /// Adds the files that match a pattern, and notices new ones. Matching nothing is an error.
    pub fn glob(&mut self, pattern: &str) -> &mut Kernels {
        self.spec.globs.push(pattern.to_owned());
        self
    }

    /// Leaves out the files that match a pattern, or lie in a folder that does. One without a `/`
    /// matches at any depth.
    pub fn exclude(&mut self, pattern: &str) -> &mut Kernels {
        self.spec.excludes.push(pattern.to_owned());
        self
    }

    /// Sets options for those of the files that match a pattern, which is read as by
    /// [`Kernels::exclude`]. Matching nothing is an error.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new()
    ///     .glob("src/**/*.cu")
    ///     .customize("src/hopper/*.cu", |file| {
    ///         file.arch("9.0a").define("WGMMA", "1");
    ///     })
    ///     .compile("kernels");
    /// ```
    pub fn customize(&mut self, pattern: &str, set: impl FnOnce(&mut FileOptions)) -> &mut Kernels {
        let mut options = FileOptions(FileSpec::default());
        set(&mut options);
        self.spec.customs.push((pattern.to_owned(), options.0));
        self
    }

    /// Adds a folder of headers.
    pub fn include(&mut self, dir: impl AsRef<Path>) -> &mut Kernels {
        self.spec.common.includes.push(dir.as_ref().to_owned());
        self
    }

    /// Defines a macro, with or without a value.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/scale.cu").define("BLOCK", "256").define("NDEBUG", None).compile("kernels");
    /// ```
    pub fn define<'a>(&mut self, name: &str, value: impl Into<Option<&'a str>>) -> &mut Kernels {
        self.spec.common.define(name, value.into());
        self
    }

    /// Sets the C++ standard for host and device code. The default is libtorch's, or else the
    /// compiler's.
    pub fn std(&mut self, standard: &str) -> &mut Kernels {
        self.spec.common.standard = Some(standard.to_owned());
        self
    }

    /// Passes one argument to nvcc or hipcc. One that has a method here, such as `-arch`, acts as
    /// that method does.
    pub fn flag(&mut self, flag: &str) -> &mut Kernels {
        self.spec.common.flags.push(flag.to_owned());
        self
    }

    /// Passes several arguments, as [`Kernels::flag`] does.
    pub fn flags(&mut self, flags: impl IntoIterator<Item = impl AsRef<str>>) -> &mut Kernels {
        self.spec
            .common
            .flags
            .extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    /// Passes one argument to the host compiler.
    pub fn host_flag(&mut self, flag: &str) -> &mut Kernels {
        self.spec.common.host_flags.push(flag.to_owned());
        self
    }

    /// Adds GPU architectures, spelled as in `TORCH_CUDA_ARCH_LIST` or `PYTORCH_ROCM_ARCH`. These
    /// win over any variable.
    pub fn arch(&mut self, list: &str) -> &mut Kernels {
        self.spec.common.add_architectures("Kernels::arch", list);
        self
    }

    /// Makes it an error that neither a list nor a GPU says what to compile for. Otherwise a
    /// default set is used.
    pub fn require_arch(&mut self, require: bool) -> &mut Kernels {
        self.spec.requires_architectures = require;
        self
    }

    /// What the files would be compiled for, apart from those that [`Kernels::customize`] gives a
    /// list of their own. It is never empty, and starts with the lowest machine code.
    ///
    /// ```no_run
    /// let mut kernels = cuda_link::Kernels::new();
    /// if kernels.architectures()?.iter().all(|arch| arch.number() >= 80) {
    ///     kernels.define("ENABLE_BF16", None);
    /// }
    /// # Ok::<(), cuda_link::Error>(())
    /// ```
    pub fn architectures(&self) -> Result<Vec<Architecture>, Error> {
        call::attempt("architectures", |context| {
            kernels::architectures(context, &self.spec)
        })
        .map(Architecture::list)
    }

    /// Gives each host thread a default stream of its own, as cudaforge and bindgen_cuda do.
    /// Without this, a launch that names no stream goes to the one that all threads share.
    pub fn per_thread_stream(&mut self, per_thread: bool) -> &mut Kernels {
        self.spec.common.per_thread_stream = Some(per_thread);
        self
    }

    /// Chooses how the CUDA runtime is linked. The default is `Static`, or with [`Kernels::torch`]
    /// libtorch's shared one.
    pub fn cudart(&mut self, cudart: Cudart) -> &mut Kernels {
        self.spec.cudart = Some(cudart);
        self
    }

    /// Runs at most this many compilers at once, within cargo's own limit. `CUDA_LINK_JOBS`
    /// overrides it.
    pub fn jobs(&mut self, jobs: usize) -> &mut Kernels {
        self.spec.jobs = Some(jobs);
        self
    }

    /// Compiles against libtorch, with its headers, C++ ABI, standard, defines, libraries and CUDA
    /// runtime. Operators that register themselves are kept.
    pub fn torch(&mut self, torch: bool) -> &mut Kernels {
        self.spec.torch = torch;
        self
    }

    /// Links libtorch and the shared runtimes by these choices of rpath, pinning and staging. Pass
    /// the `Config` that the script also configures with: it is that call which links its
    /// `cuda_lib` and `keep`.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/op.cu").torch(true).link_with(cuda_link::Config::new().pin(true)).compile("kernels");
    /// ```
    pub fn link_with(&mut self, config: &Config) -> &mut Kernels {
        self.spec.choices = config.choices.clone();
        self
    }

    /// Chooses hipcc (`true`) or nvcc (`false`). By default hipcc is used for a ROCm libtorch, for
    /// `.hip` files, and where there is no nvcc.
    pub fn hip(&mut self, hip: bool) -> &mut Kernels {
        self.spec.hip = Some(hip);
        self
    }

    /// Lets device code call into other files, through relocatable code and a device link.
    pub fn separate_compilation(&mut self, separate: bool) -> &mut Kernels {
        self.spec.separate = separate;
        self
    }

    /// Adds line information to device code and debug information to host code, for profilers and
    /// backtraces. The profile does not decide this. `CUDA_LINK_DEBUG_INFO` overrides it.
    pub fn debug_info(&mut self, debug_info: bool) -> &mut Kernels {
        self.spec.debug_info = debug_info;
        self
    }

    /// Builds device code for cuda-gdb (`-G`), which makes it much slower. Otherwise it is
    /// optimised in every profile.
    pub fn device_debug(&mut self, debug: bool) -> &mut Kernels {
        self.spec.device_debug = debug;
        self
    }

    /// Chooses between a library to link and files to embed.
    pub fn output(&mut self, output: Output) -> &mut Kernels {
        self.spec.output = output;
        self
    }

    /// Builds the output called `name`, or fails the build with the compiler's diagnostics.
    #[track_caller]
    pub fn compile(&self, name: &str) -> Compiled {
        let caller = Location::caller();
        Compiled(call::require("compile", |context| {
            kernels::build(context, &self.spec, name, caller)
        }))
    }

    /// [`Kernels::compile`] as a `Result`. After an error no link directive has been printed.
    #[track_caller]
    pub fn try_compile(&self, name: &str) -> Result<Compiled, Error> {
        let caller = Location::caller();
        call::attempt("compile", |context| {
            kernels::build(context, &self.spec, name, caller)
        })
        .map(Compiled)
    }
}
