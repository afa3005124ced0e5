//! The public builder.

use std::path::{Path, PathBuf};

use super::pipeline;
use crate::{Config, Error, emit};

/// What [`Kernels`] makes.
///
/// All but `Library` link nothing. They write `OUT_DIR/<name>.rs`, with a constant for each source file:
/// `SCALE` for `scale.cu`.
///
/// ```no_run
/// cuda_link::Kernels::new().file("src/scale.cu").output(cuda_link::Output::Ptx).compile("kernels");
/// // in the crate: mod kernels { include!(concat!(env!("OUT_DIR"), "/kernels.rs")); }
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// A static library, which is linked together with the CUDA runtime.
    #[default]
    Library,
    /// PTX for the lowest architecture, as a `&str`.
    Ptx,
    /// Machine code, as a `&[(&str, &[u8])]` of architectures and their cubins.
    Cubin,
    /// All architectures in one image, as a `&[u8]`.
    Fatbin,
}

/// Compiles CUDA or HIP sources in parallel, and again only when their contents, headers, flags or compilers change.
///
/// ```no_run
/// cuda_link::Kernels::new().file("src/scale.cu").glob("kernels/**/*.cu").compile("kernels");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Kernels {
    pub(super) files: Vec<PathBuf>,
    pub(super) globs: Vec<String>,
    pub(super) includes: Vec<PathBuf>,
    pub(super) defines: Vec<String>,
    pub(super) standard: Option<String>,
    pub(super) flags: Vec<String>,
    pub(super) host_flags: Vec<String>,
    pub(super) architectures: Vec<String>,
    pub(super) torch: bool,
    pub(super) config: Config,
    pub(super) hip: Option<bool>,
    pub(super) separate: bool,
    pub(super) device_debug: bool,
    pub(super) output: Output,
}

/// What [`Kernels::compile`] made. It may be ignored.
///
/// ```no_run
/// let compiled = cuda_link::Kernels::new().file("src/scale.cu").compile("kernels");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Compiled {
    pub(super) files: Vec<PathBuf>,
    pub(super) architectures: Vec<String>,
}

impl Compiled {
    /// The static library, or the PTX, cubin or fatbin files.
    ///
    /// ```no_run
    /// let library = cuda_link::Kernels::new().file("src/scale.cu").compile("kernels").files()[0].clone();
    /// ```
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// What was compiled for: `sm_90` is machine code, `compute_90` is PTX, and `gfx90a` is for AMD.
    /// The crate gets the same list, separated by spaces, as `env!("CUDA_LINK_ARCHS")`.
    ///
    /// ```no_run
    /// let compiled = cuda_link::Kernels::new().file("src/scale.cu").compile("kernels");
    /// let has_hopper = compiled.architectures().iter().any(|name| name.starts_with("sm_90"));
    /// ```
    pub fn architectures(&self) -> &[String] {
        &self.architectures
    }
}

impl Kernels {
    /// A builder with no files.
    ///
    /// ```no_run
    /// let mut kernels = cuda_link::Kernels::new();
    /// ```
    pub fn new() -> Kernels {
        Kernels::default()
    }

    /// Adds a `.cu`, `.hip` or `.cpp` file. A relative path starts at the package.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/scale.cu").file("src/glue.cpp").compile("kernels");
    /// ```
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Kernels {
        self.files.push(path.as_ref().to_owned());
        self
    }

    /// Adds several files.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().files(["src/scale.cu", "src/sum.cu"]).compile("kernels");
    /// ```
    pub fn files(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> &mut Kernels {
        self.files.extend(paths.into_iter().map(|path| path.as_ref().to_owned()));
        self
    }

    /// Adds the files that match a pattern, and notices new ones. Matching nothing is an error.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().glob("kernels/**/*.cu").compile("kernels");
    /// ```
    pub fn glob(&mut self, pattern: &str) -> &mut Kernels {
        self.globs.push(pattern.to_owned());
        self
    }

    /// Adds a folder of headers.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/scale.cu").include("include").compile("kernels");
    /// ```
    pub fn include(&mut self, dir: impl AsRef<Path>) -> &mut Kernels {
        self.includes.push(dir.as_ref().to_owned());
        self
    }

    /// Defines a macro, with or without a value.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/scale.cu").define("BLOCK", "256").define("NDEBUG", None).compile("kernels");
    /// ```
    pub fn define<'a>(&mut self, name: &str, value: impl Into<Option<&'a str>>) -> &mut Kernels {
        self.defines.push(value.into().map_or(name.to_owned(), |value| format!("{name}={value}")));
        self
    }

    /// Sets the C++ standard for host and device code. The default is libtorch's, or else the compiler's.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/scale.cu").std("c++20").compile("kernels");
    /// ```
    pub fn std(&mut self, standard: &str) -> &mut Kernels {
        self.standard = Some(standard.to_owned());
        self
    }

    /// Passes one argument to nvcc or hipcc as it stands.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/scale.cu").flag("--use_fast_math").compile("kernels");
    /// ```
    pub fn flag(&mut self, flag: &str) -> &mut Kernels {
        self.flags.push(flag.to_owned());
        self
    }

    /// Passes one argument to the host compiler.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/scale.cu").host_flag("-Wall").compile("kernels");
    /// ```
    pub fn host_flag(&mut self, flag: &str) -> &mut Kernels {
        self.host_flags.push(flag.to_owned());
        self
    }

    /// Adds GPU architectures, spelled as in `TORCH_CUDA_ARCH_LIST` or `PYTORCH_ROCM_ARCH`. These win over any variable.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/scale.cu").arch("8.6 9.0+PTX").compile("kernels");
    /// ```
    pub fn arch(&mut self, list: &str) -> &mut Kernels {
        self.architectures.push(list.to_owned());
        self
    }

    /// Compiles against libtorch, with its headers, C++ ABI, standard, defines, libraries and CUDA runtime.
    /// Operators that register themselves are kept.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/op.cu").torch(true).compile("kernels");
    /// ```
    pub fn torch(&mut self, torch: bool) -> &mut Kernels {
        self.torch = torch;
        self
    }

    /// Links libtorch and other shared libraries by these choices. Pass the `Config` that the script also configures with.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/op.cu").torch(true).link_with(cuda_link::Config::new().pin(true)).compile("kernels");
    /// ```
    pub fn link_with(&mut self, config: &Config) -> &mut Kernels {
        self.config = config.clone();
        self
    }

    /// Chooses hipcc (`true`) or nvcc (`false`). By default hipcc is used for a ROCm libtorch, for `.hip` files,
    /// and where there is no nvcc.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/scale.cu").hip(true).compile("kernels");
    /// ```
    pub fn hip(&mut self, hip: bool) -> &mut Kernels {
        self.hip = Some(hip);
        self
    }

    /// Lets device code call into other files, through relocatable code and a device link.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().glob("kernels/*.cu").separate_compilation(true).compile("kernels");
    /// ```
    pub fn separate_compilation(&mut self, separate: bool) -> &mut Kernels {
        self.separate = separate;
        self
    }

    /// Builds device code for cuda-gdb (`-G`), which makes it much slower. Otherwise it is optimised in every profile.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/scale.cu").device_debug(true).compile("kernels");
    /// ```
    pub fn device_debug(&mut self, debug: bool) -> &mut Kernels {
        self.device_debug = debug;
        self
    }

    /// Chooses between a library to link and files to embed.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/scale.cu").output(cuda_link::Output::Ptx).compile("kernels");
    /// ```
    pub fn output(&mut self, output: Output) -> &mut Kernels {
        self.output = output;
        self
    }

    /// Builds the output called `name`, or fails the build with the compiler's diagnostics.
    ///
    /// ```no_run
    /// cuda_link::Kernels::new().file("src/scale.cu").compile("kernels");
    /// ```
    pub fn compile(&self, name: &str) -> Compiled {
        self.run(name).unwrap_or_else(|error| error.exit())
    }

    /// [`Kernels::compile`] as a `Result`. After an error no link directive has been printed.
    ///
    /// ```no_run
    /// let has_kernels = cuda_link::Kernels::new().file("src/scale.cu").try_compile("kernels").is_ok();
    /// ```
    pub fn try_compile(&self, name: &str) -> Result<Compiled, Error> {
        emit::recoverable(self.run(name))
    }

    fn run(&self, name: &str) -> Result<Compiled, Error> {
        emit::run(|context| pipeline::run(context, self, name))
    }
}
