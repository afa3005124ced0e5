//! A compiler and one run of it, whichever vendor it is from.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::hints;
use crate::base::process::Finished;
use crate::base::{Code, Finding, Result, digest, files};
use crate::context::{Journal, Tools, Variables};

/// Template-heavy kernels can take an hour for one file.
pub(crate) const COMPILE_TIMEOUT: Duration = Duration::from_secs(4 * 3600);

/// Variables that the compilers read themselves, and that change what they make.
const COMPILER_VARIABLES: [&str; 5] =
    ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "HIPCC_COMPILE_FLAGS_APPEND", "CPATH", "CPLUS_INCLUDE_PATH"];

/// One output of one source file.
pub(crate) struct Unit {
    pub source: PathBuf,
    /// Which of the source's cubins this is. Every other output holds all architectures, and has none.
    pub architecture: Option<String>,
    /// Every argument but the names of the source and of the files to write.
    pub args: Vec<String>,
    /// A compiler cache to run through.
    pub launcher: Option<PathBuf>,
    /// How many threads the run can use.
    pub threads: usize,
}

pub(crate) struct Compiler {
    pub program: PathBuf,
    pub env: Vec<(OsString, OsString)>,
    /// The programs whose files, with `version`, tell this compiler from another.
    pub parts: Vec<PathBuf>,
    pub version: String,
}

impl Compiler {
    pub fn command(&self, tools: &Tools, launcher: Option<&PathBuf>) -> Command {
        let mut command = tools.command(launcher.unwrap_or(&self.program));
        command.args(launcher.map(|_| &self.program)).envs(self.env.iter().cloned());
        command
    }

    pub fn identity(&self, env: &Variables) -> String {
        let parts: Vec<_> = self.parts.iter().map(|part| (files::real(part), files::stamp(part))).collect();
        digest::of(&(parts, &self.version, COMPILER_VARIABLES.map(|name| env.raw(name))))
    }

    /// Passes the compiler's own words on, whole.
    pub fn judge(&self, journal: &Journal, subject: &Path, outcome: io::Result<Finished>) -> Result<()> {
        let (name, subject) = (files::name(&self.program), subject.display());
        let fault = || Finding::fault(Code::CompileFailed, format!("{name} failed on {subject}"));
        let output = outcome.map_err(|error| fault().why(format!("{}: {error}", self.program.display())))?;
        let said = output.text();
        if !output.status.success() {
            let hint = hints::for_diagnostics(&said).unwrap_or_default();
            return Err(fault().why(format!("{}\n{said}", output.status)).fix(hint));
        }
        if said.contains("warning") {
            journal.warn(Finding::warning(Code::CompilerWarning, format!("{name} on {subject}\n{}", said.trim_end())));
        }
        Ok(())
    }
}
