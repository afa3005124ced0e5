//! The caps on compilers at once, and on their memory together.

use cuda_link_core::base::{Code, Finding, Result};
use cuda_link_core::context::{Setting, Variables};

use crate::kernels::spec::Spec;

#[derive(Clone, Copy)]
pub struct Limits {
    pub jobs: usize,
    /// In bytes. Without it, what is available counts.
    pub memory: Option<u64>,
}

impl Limits {
    pub fn read(env: &Variables, spec: &Spec) -> Result<Limits> {
        if spec.jobs == Some(0) {
            return Err(
                Finding::fault(Code::BadValue, "0 was given to Kernels::jobs")
                    .fix("give it 1 or more"),
            );
        }
        let count = |own: Setting| {
            own.value
                .parse()
                .ok()
                .filter(|&jobs| jobs > 0)
                .ok_or_else(|| own.invalid("1 or more"))
        };
        let asked = env
            .setting("CUDA_LINK_JOBS")?
            .map(count)
            .transpose()?
            .or(spec.jobs);
        let of_cargo = env.cargo("NUM_JOBS").parse().unwrap_or(1_usize).max(1);
        let memory = env
            .setting("CUDA_LINK_MEMORY")?
            .map(|setting| setting.size())
            .transpose()?;
        Ok(Limits {
            jobs: asked.map_or(of_cargo, |asked| asked.min(of_cargo)),
            memory,
        })
    }
}
