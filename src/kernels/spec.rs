//! What the user asked of `Kernels`, as plain data.

use std::path::PathBuf;

use crate::package::Choices;

/// What [`Kernels`](crate::Kernels) makes.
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

impl Output {
    /// Also the extension of an embedded file.
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Spec {
    pub files: Vec<PathBuf>,
    pub globs: Vec<String>,
    pub includes: Vec<PathBuf>,
    pub defines: Vec<String>,
    pub standard: Option<String>,
    pub flags: Vec<String>,
    pub host_flags: Vec<String>,
    pub architectures: Vec<String>,
    pub torch: bool,
    /// How shared libraries are linked.
    pub choices: Choices,
    pub hip: Option<bool>,
    pub separate: bool,
    pub device_debug: bool,
    pub debug_info: bool,
    pub output: Output,
}
