//! The user's limits on how many compilers run at once, and on their memory together.

use cuda_link_core::base::Result;
use cuda_link_core::context::Variables;

pub fn jobs(env: &Variables) -> Result<Option<usize>> {
    let Some(setting) = env.setting("CUDA_LINK_JOBS")? else {
        return Ok(None);
    };
    match setting.value.parse() {
        Ok(jobs @ 1..) => Ok(Some(jobs)),
        _ => Err(setting.invalid("1 or more")),
    }
}

/// In bytes.
pub fn memory(env: &Variables) -> Result<Option<u64>> {
    let setting = env.setting("CUDA_LINK_MEMORY")?;
    setting.map(|setting| setting.size()).transpose()
}

/// Cargo's `--jobs`. Returns `None` outside a build script.
pub fn jobs_of_cargo(env: &Variables) -> Option<usize> {
    let jobs: usize = env.cargo("NUM_JOBS").parse().ok()?;
    Some(jobs.max(1))
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
