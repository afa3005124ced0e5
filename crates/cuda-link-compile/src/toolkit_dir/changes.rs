//! Warns a build script when the toolkit or the architectures have changed, since the tools that it
//! runs keep what they compiled before.

use std::path::Path;

use cuda_link_core::base::{Code, Finding, files};
use cuda_link_core::context::Journal;
use cuda_link_core::discover::Toolkit;

use super::compilers::ARCHITECTURE_VARIABLES;
use super::variable::Variable;

/// `stamp` holds what the last run of the same script had.
pub fn warn_of_changes(journal: &Journal, stamp: &Path, toolkit: &Toolkit, variables: &[Variable]) {
    let mut now = Toolkit {
        root: files::real(&toolkit.root),
        ..toolkit.clone()
    }
    .summary();
    for Variable { name, value, .. } in variables
        .iter()
        .filter(|variable| ARCHITECTURE_VARIABLES.contains(&variable.name))
    {
        now += &format!(", {name}={}", value.display());
    }
    if let Some(before) = files::read_text(stamp).ok().filter(|before| *before != now) {
        let warning = Finding::warning(Code::StaleKernel, "the toolkit or the architectures have changed")
            .why(format!("the last run had {before}\ncudaforge, bindgen_cuda and CMake keep what they compiled then"))
            .fix("run `cargo clean`, or delete CMake's build folder, if one of those compiles kernels here");
        journal.warn(warning);
    }
    // Without the stamp the next run only loses this warning.
    let _ = files::write(stamp, now.as_bytes());
}
