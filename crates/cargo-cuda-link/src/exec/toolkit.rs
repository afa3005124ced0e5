//! Finds the toolkit that `exec` hands out.

use cuda_link_core::base::{Finding, Result, Severity};
use cuda_link_core::context::Context;
use cuda_link_core::discover::cuda::{parts, search};
use cuda_link_core::discover::{Libtorch, Need, Toolkit};

/// A build that has one of these runs nvcc.
pub(super) const NVCC_CALLERS: [&str; 3] = ["bindgen_cuda", "cudaforge", "find_cuda_helper"];

pub(super) struct Search<'a> {
    pub libtorch: Option<&'a Libtorch>,
    pub needs_nvcc: bool,
}

impl Search<'_> {
    pub fn require(&self, context: &Context) -> Result<Toolkit> {
        let toolkit = search::find(context, Need::Anything, self.libtorch)?;
        if self.needs_nvcc {
            parts::require_compiler(&context.machine.host, &toolkit).map_err(|fault| {
                let fix = format!(
                    "{}\nor pass --no-nvcc, if the command compiles no CUDA code",
                    fault.fix
                );
                Finding::fix(fault, fix)
            })?;
        }
        Ok(toolkit)
    }

    /// tch needs no toolkit, so this fails only for a variable that names a wrong one. Another crate
    /// in the build may run nvcc, or be content with the libraries that came with torch.
    pub fn find_beside_tch(
        &self,
        context: &Context,
        runs_nvcc: bool,
        uses_libraries: bool,
    ) -> Result<Option<Toolkit>> {
        let fault = match self.require(context) {
            Ok(toolkit) => return Ok(Some(toolkit)),
            Err(fault) => fault,
        };
        let without_nvcc = search::search(context, Need::Anything, self.libtorch)?;
        if runs_nvcc && self.needs_nvcc {
            context.journal.warn(Finding {
                severity: Severity::Warning,
                ..fault
            });
        }
        Ok(without_nvcc.filter(|_| uses_libraries))
    }
}
