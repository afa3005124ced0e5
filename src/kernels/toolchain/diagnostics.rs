//! Passes a compiler's messages on to the user, with advice where we have some.

use std::io;
use std::path::{Path, PathBuf};

use cuda_link_core::base::process::Finished;
use cuda_link_core::base::{Code, Finding, files};
use cuda_link_core::context::{Journal, Machine};

use super::locations::Locations;
use super::options::Options;
use super::{choice_hints, hints};

pub(crate) struct Diagnostics {
    program: PathBuf,
    /// Such as `13.2`.
    release: String,
    locations: Locations,
}

impl Diagnostics {
    pub(super) fn new(machine: &Machine, program: &Path, release: String) -> Diagnostics {
        Diagnostics {
            program: program.to_owned(),
            release,
            locations: Locations::new(machine),
        }
    }

    fn fault(&self, subject: &Path) -> Finding {
        let what = format!(
            "{} failed on {}",
            files::name(&self.program),
            subject.display()
        );
        Finding::fault(Code::CompileFailed, what)
    }

    /// The fault for a compiler that did not start, or had to be stopped.
    pub fn not_run(&self, subject: &Path, error: &io::Error) -> Finding {
        self.fault(subject)
            .why(format!("{}: {error}", self.program.display()))
    }

    /// The fault for a compile that failed. It has all of the compiler's output.
    pub fn failed(&self, subject: &Path, options: &Options, finished: &Finished) -> Finding {
        let output = without_commands(&finished.text());
        let hint = hints::for_mistake(&output, options)
            .or_else(|| hints::for_set_up(&output, &self.release))
            .or_else(|| choice_hints::for_choice(&output, options));
        let why = format!("{}\n{}", finished.status, self.locations.rewrite(&output));
        self.fault(subject).why(why).fix(hint.unwrap_or_default())
    }

    /// Shows the output of a compile that succeeded, if it has a warning.
    pub fn warn(&self, journal: &Journal, subject: &Path, output: &str) {
        let output = without_commands(output);
        if output.contains("warning") {
            let (program, messages) = (files::name(&self.program), self.locations.rewrite(&output));
            let what = format!(
                "{program} on {}\n{}",
                subject.display(),
                messages.trim_end()
            );
            journal.warn(Finding::warning(Code::CompilerWarning, what));
        }
    }

    pub fn lacks_header(finished: &Finished) -> bool {
        hints::has(&finished.text(), hints::NO_FILE)
    }
}

/// With `--verbose`, nvcc also prints the command of each step.
fn without_commands(output: &str) -> String {
    output
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("#$ "))
        .collect()
}
