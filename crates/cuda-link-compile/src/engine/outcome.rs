//! What comes out of the engine.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use cuda_link_core::base::Finding;
use cuda_link_core::base::process::Finished;

/// What a compile took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub time: Duration,
    /// The bytes of memory of its largest step, if that is known.
    pub peak_memory: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A stamp showed that the output was up to date, or the shared cache had it.
    Cache,
    Sccache,
    Compiler,
}

pub struct Outcome {
    /// The compiler's exit status and output, also for a result from a cache.
    pub finished: Finished<Vec<u8>>,
    pub origin: Origin,
    /// That of the compile which first made the result.
    pub cost: Cost,
    /// It ran out of memory, and was compiled again with no other compile beside it.
    pub was_retried_alone: bool,
    /// An input or the compiler changed while it ran, so the output is out of date already.
    pub is_outdated: bool,
    /// The commands that were run and the reasons for them, for someone who debugs a build.
    pub log: Vec<String>,
    pub warnings: Vec<Finding>,
}

impl Outcome {
    pub(super) fn new(finished: Finished<Vec<u8>>, origin: Origin, cost: Cost) -> Outcome {
        Outcome {
            finished,
            origin,
            cost,
            was_retried_alone: false,
            is_outdated: false,
            log: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Whether the system killed one of the compiler's steps, or refused it memory.
    pub fn ran_out_of_memory(&self) -> bool {
        let Finished {
            status,
            stdout,
            stderr,
            ..
        } = &self.finished;
        #[cfg(unix)]
        if std::os::unix::process::ExitStatusExt::signal(status) == Some(libc::SIGKILL) {
            return true;
        }
        // 137 is how a shell reports the same signal.
        let streams = [stdout, stderr].map(|bytes| String::from_utf8_lossy(bytes));
        status.code() == Some(137)
            || (!status.success()
                && streams
                    .iter()
                    .flat_map(|text| text.lines())
                    .any(tells_of_memory))
    }
}

fn tells_of_memory(line: &str) -> bool {
    const PHRASES: [&str; 8] = [
        "died due to signal 9",
        "Killed signal terminated",
        "unable to execute command: Killed",
        "out of memory",
        "out of heap space",
        "memory exhausted",
        "Cannot allocate memory",
        "Memory allocation failure",
    ];
    // Compilers indent the source that they quote.
    let is_user_text =
        line.starts_with(' ') || line.contains("#error") || line.contains("assertion failed");
    let has_phrase = line == "Killed" || PHRASES.iter().any(|phrase| line.contains(phrase));
    (has_phrase && !is_user_text) || line.contains("what():  std::bad_alloc")
}

/// Why the compiler gave no outcome at all.
#[derive(Debug)]
pub enum Error {
    /// A compiler hung, crashed or did not start when it was asked about itself.
    NoAnswer { program: PathBuf, cause: io::Error },
    /// The compiler did not start, or had to be stopped.
    NotRun(io::Error),
    /// A path cannot be written, or cannot be passed to the compiler.
    Fault(Finding),
}

impl From<Finding> for Error {
    fn from(fault: Finding) -> Error {
        Error::Fault(fault)
    }
}
