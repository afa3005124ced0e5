//! A compiler and one run of it, whichever vendor it is from.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::hints;
use crate::base::process::Finished;
use crate::base::{Code, Finding, Result, files};
use crate::context::{Journal, Tools};

/// Template-heavy kernels can take an hour for one file.
pub(crate) const COMPILE_TIMEOUT: Duration = Duration::from_secs(4 * 3600);

/// One output of one source file.
pub(crate) struct Unit {
    pub source: PathBuf,
    /// Which of the source's cubins this is. Every other output holds all architectures, and has none.
    pub architecture: Option<String>,
    /// The option that says what to make.
    pub action: &'static str,
    /// Every other argument but the names of the source and of the files to write.
    pub args: Vec<String>,
    /// A compiler cache to run through.
    pub launcher: Option<PathBuf>,
    /// How many threads the run can use.
    pub threads: usize,
}

impl Unit {
    /// The arguments for a cache key. That knows the host compiler by its contents, wherever it is.
    pub fn key_arguments(self) -> Vec<String> {
        let plain = |arg: String| arg.strip_prefix("-ccbin=").map(|path| files::name(path.as_ref())).unwrap_or(arg);
        self.args.into_iter().map(plain).chain([self.action.to_owned()]).collect()
    }
}

pub(crate) struct Compiler {
    pub program: PathBuf,
    pub env: Vec<(OsString, OsString)>,
}

impl Compiler {
    pub fn command(&self, tools: &Tools, launcher: Option<&PathBuf>) -> Command {
        let mut command = tools.command(launcher.unwrap_or(&self.program));
        command.args(launcher.map(|_| &self.program)).envs(self.env.iter().cloned());
        command
    }

    /// Passes the compiler's own words on, whole: in the fault, or else as its warnings if it has any.
    pub fn judge(&self, subject: &Path, outcome: io::Result<Finished>) -> Result<String> {
        let what = format!("{} failed on {}", files::name(&self.program), subject.display());
        let fault = || Finding::fault(Code::CompileFailed, &what);
        let output = outcome.map_err(|error| fault().why(format!("{}: {error}", self.program.display())))?;
        let said = output.text();
        if !output.status.success() {
            let hint = hints::for_diagnostics(&said).unwrap_or_default();
            return Err(fault().why(format!("{}\n{said}", output.status)).fix(hint));
        }
        Ok(if said.contains("warning") { said.trim_end().to_owned() } else { String::new() })
    }

    pub fn warn(&self, journal: &Journal, subject: &Path, warnings: &str) {
        if !warnings.is_empty() {
            let what = format!("{} on {}\n{warnings}", files::name(&self.program), subject.display());
            journal.warn(Finding::warning(Code::CompilerWarning, what));
        }
    }

    pub fn lacks_header(failed: &Finished) -> bool {
        hints::NO_FILE.iter().any(|phrase| failed.text().contains(phrase))
    }
}
