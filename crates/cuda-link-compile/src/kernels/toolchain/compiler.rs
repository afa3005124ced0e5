//! A compiler and one run of it, whichever vendor it is from.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use cuda_link_core::base::process::{self, Finished};
use cuda_link_core::base::{Code, Encoding, Finding, Result, files};
use cuda_link_core::context::{Journal, Tools};

use super::locations::Locations;
use super::options::Options;
use super::{choice_hints, hints, quoting};

/// Template-heavy kernels can take an hour for one file.
pub const COMPILE_TIMEOUT: Duration = Duration::from_secs(4 * 3600);

/// How a compile can use spare cores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Threading {
    None,
    /// For this many architectures side by side, which changes nothing in the result.
    ByArchitecture(usize),
    /// For any number of parts of one kernel file, which changes the code.
    Split,
}

impl Threading {
    pub fn useful(self) -> usize {
        match self {
            Threading::None => 1,
            Threading::ByArchitecture(count) => count.max(1),
            Threading::Split => usize::MAX,
        }
    }

    pub fn flag(self, threads: usize) -> Option<String> {
        match self {
            Threading::ByArchitecture(_) if threads > 1 => Some(format!("--threads={threads}")),
            Threading::Split => Some(format!("--split-compile={threads}")),
            _ => None,
        }
    }
}

/// One output of one source file.
#[derive(Clone)]
pub struct Unit {
    pub source: PathBuf,
    /// Which of the source's cubins this is. Every other output holds all architectures, and has none.
    pub architecture: Option<String>,
    /// The option that says what to make.
    pub action: &'static str,
    /// Every other argument but the names of the source and of the files to write.
    pub args: Rc<[String]>,
    /// A compiler cache to run through.
    pub launcher: Option<PathBuf>,
    pub threading: Threading,
    /// gcc or clang preprocesses the source exactly once.
    pub has_one_pass: bool,
    /// That of its list of headers.
    pub encoding: Encoding,
    pub options: Rc<Options>,
}

impl Unit {
    /// The arguments that have the files which it reads listed in `depfile`.
    pub fn listing(&self, depfile: &Path) -> Vec<OsString> {
        match depfile
            .to_str()
            .filter(|path| self.has_one_pass && quoting::is_plain(path))
        {
            // nvcc's own option would add a pass for the host.
            Some(path) => vec![format!("-Xcompiler=-MD,-MF{path}").into()],
            None => vec!["-MD".into(), "-MF".into(), depfile.into()],
        }
    }

    /// The arguments for a cache key. That knows the host compiler by its contents, wherever it is.
    pub fn key_arguments(&self) -> Vec<String> {
        let plain = |arg: &String| {
            arg.strip_prefix("-ccbin=")
                .map_or(arg.clone(), |path| files::name(path.as_ref()))
        };
        self.args
            .iter()
            .map(plain)
            .chain([self.action.to_owned()])
            .chain(self.threading.flag(1))
            .collect()
    }
}

pub struct Compiler {
    pub program: PathBuf,
    /// Such as `13.2`.
    pub release: String,
    pub env: Vec<(OsString, OsString)>,
    /// That of what it prints.
    pub encoding: Encoding,
    /// `NVCC` names a compiler cache to run it through.
    pub asks_for_launcher: bool,
    pub locations: Locations,
}

impl Compiler {
    pub fn command(&self, tools: &Tools, launcher: Option<&PathBuf>) -> Command {
        let mut command = tools.command(launcher.unwrap_or(&self.program));
        command
            .args(launcher.map(|_| &self.program))
            .envs(self.env.iter().cloned());
        process::let_outlive_pipes(&mut command);
        command
    }

    /// Passes the compiler's own words on, whole: in the fault, or else as the result.
    pub fn judge(
        &self,
        subject: &Path,
        options: &Options,
        outcome: io::Result<Finished>,
    ) -> Result<String> {
        let what = format!(
            "{} failed on {}",
            files::name(&self.program),
            subject.display()
        );
        let fault = || Finding::fault(Code::CompileFailed, &what);
        let output =
            outcome.map_err(|error| fault().why(format!("{}: {error}", self.program.display())))?;
        let said = output.text();
        if !output.status.success() {
            let said = without_commands(&said);
            let hint = (hints::for_mistake(&said, options))
                .or_else(|| hints::for_diagnostics(&said, &self.release))
                .or_else(|| choice_hints::for_diagnostics(&said, options));
            return Err(fault()
                .why(format!(
                    "{}\n{}",
                    output.status,
                    self.locations.rewrite(&said)
                ))
                .fix(hint.unwrap_or_default()));
        }
        Ok(said.trim_end().to_owned())
    }

    /// Makes a warning of what a successful run `said`, if that has any.
    pub fn warn(&self, journal: &Journal, subject: &Path, said: &str) {
        let said = without_commands(said);
        if said.contains("warning") {
            let what = format!(
                "{} on {}\n{}",
                files::name(&self.program),
                subject.display(),
                self.locations.rewrite(&said).trim_end()
            );
            journal.warn(Finding::warning(Code::CompilerWarning, what));
        }
    }

    /// Whether the system ended one of its steps, or refused it memory.
    pub fn ran_out_of_memory(failed: &Finished) -> bool {
        #[cfg(unix)]
        if std::os::unix::process::ExitStatusExt::signal(&failed.status) == Some(libc::SIGKILL) {
            return true;
        }
        // That is how a shell reports the same signal.
        failed.status.code() == Some(137) || hints::tells_of_memory(&failed.text())
    }

    pub fn lacks_header(failed: &Finished) -> bool {
        hints::NO_FILE
            .iter()
            .any(|phrase| failed.text().contains(phrase))
    }
}

/// With `--verbose`, nvcc also prints each step's command.
fn without_commands(said: &str) -> String {
    said.split_inclusive('\n')
        .filter(|line| !line.starts_with("#$ "))
        .collect()
}
