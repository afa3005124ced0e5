//! Options for some of a builder's files.

use std::path::Path;

use crate::kernels::FileSpec;

/// What [`Kernels::customize`](crate::Kernels::customize) can set. Each method is like the
/// builder's of that name. `arch` and `std` replace the builder's choice, and the others add to it.
///
/// ```no_run
/// cuda_link::Kernels::new()
///     .glob("src/**/*.cu")
///     .customize("src/hopper/*.cu", |file| { file.arch("9.0a").define("WGMMA", "1"); })
///     .compile("kernels");
/// ```
#[derive(Clone, Debug)]
pub struct FileOptions(pub(super) FileSpec);

impl FileOptions {
    /// Adds GPU architectures.
    pub fn arch(&mut self, list: &str) -> &mut FileOptions {
        self.0.add_architectures("Kernels::customize", list);
        self
    }

    /// Adds a folder of headers.
    pub fn include(&mut self, dir: impl AsRef<Path>) -> &mut FileOptions {
        self.0.includes.push(dir.as_ref().to_owned());
        self
    }

    /// Defines a macro, with or without a value.
    pub fn define<'a>(
        &mut self,
        name: &str,
        value: impl Into<Option<&'a str>>,
    ) -> &mut FileOptions {
        self.0.define(name, value.into());
        self
    }

    /// Sets the C++ standard.
    pub fn std(&mut self, standard: &str) -> &mut FileOptions {
        self.0.standard = Some(standard.to_owned());
        self
    }

    /// Passes one argument to nvcc or hipcc.
    pub fn flag(&mut self, flag: &str) -> &mut FileOptions {
        self.flags([flag])
    }

    /// Passes several arguments to nvcc or hipcc.
    pub fn flags(&mut self, flags: impl IntoIterator<Item = impl AsRef<str>>) -> &mut FileOptions {
        self.0
            .flags
            .extend(flags.into_iter().map(|flag| flag.as_ref().to_owned()));
        self
    }

    /// Passes one argument to the host compiler.
    pub fn host_flag(&mut self, flag: &str) -> &mut FileOptions {
        self.0.host_flags.push(flag.to_owned());
        self
    }
}
