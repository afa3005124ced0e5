//! The public error.

use std::fmt;

use crate::check::{Code, Finding};
use crate::lean::{self, Gather};

/// How many lines of the trail an error shows.
const TRAIL_LINES: usize = 12;

/// Why a build cannot go on: every fault that was found, each with its cause and its fix.
///
/// `Debug` prints the same advice as `Display`, so `unwrap()` and `?` in `main` stay readable.
///
/// ```no_run
/// if let Err(error) = cuda_link::try_configure() {
///     eprintln!("building without libtorch: {error}");
/// }
/// ```
pub struct Error {
    faults: Vec<Finding>,
    trail: Vec<String>,
    /// Rerun lines and warnings, which cargo needs only if the build goes on.
    cargo_lines: Vec<String>,
}

impl Error {
    pub(crate) fn new(mut faults: Vec<Finding>, trail: Vec<String>, cargo_lines: Vec<String>) -> Error {
        faults.retain(Finding::is_fault);
        let faults = lean::sorted_by(faults, |fault| fault.code);
        Error { faults, trail, cargo_lines }
    }

    pub(crate) fn cargo_lines(&self) -> &[String] {
        &self.cargo_lines
    }

    /// The stable code of the first fault, as listed in `docs/troubleshooting.md`.
    ///
    /// ```no_run
    /// match cuda_link::Kernels::new().file("src/scale.cu").try_compile("kernels") {
    ///     Ok(_) => println!("cargo::rustc-cfg=kernels"),
    ///     Err(error) if error.code() == "toolkit-not-found" => {} // the CPU path is used
    ///     Err(error) => panic!("{error}"),
    /// }
    /// ```
    pub fn code(&self) -> &'static str {
        self.faults.first().map_or(Code::Io, |fault| fault.code).name()
    }

    /// Fails the build with this error and no panic text.
    pub(crate) fn exit(self) -> ! {
        // Cargo shows all of a failed script's output, where rerun lines would bury the advice.
        self.cargo_lines
            .iter()
            .filter_map(|line| line.strip_prefix("cargo::warning="))
            .for_each(|line| eprintln!("{line}"));
        eprintln!("{self}");
        std::process::exit(1)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults = self.faults.iter().map(|fault| format!("cuda-link: {fault}")).gather();
        f.write_str(&faults.join("\n\n"))?;
        if !self.trail.is_empty() {
            f.write_str("\n\nwhat was looked at (CUDA_LINK_DEBUG=1 shows all of it):")?;
        }
        self.trail.iter().take(TRAIL_LINES).try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
