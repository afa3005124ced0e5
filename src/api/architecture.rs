//! One GPU architecture, as callers see it.

use std::fmt;

use cuda_link_compile::arch::GpuCode;

/// One kind of code for a GPU. It is displayed as `sm_90a` for machine code, `compute_90` for PTX,
/// or `gfx90a`.
///
/// ```no_run
/// let mut kernels = cuda_link::Kernels::new();
/// if kernels.architectures()?.iter().all(|arch| arch.number() >= 80) {
///     kernels.define("ENABLE_BF16", None);
/// }
/// # Ok::<(), cuda_link::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Architecture(GpuCode);

impl Architecture {
    pub(super) fn list(all: Vec<GpuCode>) -> Vec<Architecture> {
        all.into_iter().map(Architecture).collect()
    }

    /// The compute capability that the code is compiled as, a tenth of `__CUDA_ARCH__`: 86 for
    /// `sm_86`, 90 for `sm_90a`, and 80 for `8.6(8.0)`. An AMD GPU has none, and gives 0.
    pub fn number(&self) -> u32 {
        self.0.number()
    }

    /// Whether this is PTX, which the driver compiles for this GPU or a later one.
    pub fn is_ptx(&self) -> bool {
        self.0.is_ptx()
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.name())
    }
}
