//! The public error.

use std::fmt;

use cuda_link_core::base::{Code, Faults, Finding, files};

/// How many of the searched places an error shows.
const TRAIL_LINES: usize = 12;

/// Why a build cannot go on: every fault that was found, each with its cause and its fix.
///
/// `Debug` prints the same advice as `Display`, so `unwrap()` and `?` in `main` stay readable.
///
/// ```no_run
/// if let Err(error) = cuda_link::Kernels::new().glob("src/*.cu").try_compile("kernels") {
///     assert_eq!(error.code(), "toolkit-not-found", "{error}");
///     println!("cargo::warning=building without CUDA");
/// }
/// ```
pub struct Error {
    faults: Vec<Finding>,
    /// A line for each place that was searched for libtorch or a toolkit.
    trail: Vec<String>,
}

impl Error {
    pub(super) fn new(Faults(found): Faults, trail: Vec<String>) -> Error {
        let mut faults = files::unique(found);
        faults.sort_by_key(|fault| fault.code);
        // Where the tools were found has no bearing on these.
        let is_unrelated_to_search = faults
            .iter()
            .all(|fault| [Code::CompileFailed, Code::BadValue].contains(&fault.code));
        Error {
            faults,
            trail: if is_unrelated_to_search {
                Vec::new()
            } else {
                trail
            },
        }
    }

    /// Whether the cause is a busy or full machine, which cargo cannot watch.
    pub(super) fn is_transient(&self) -> bool {
        self.faults
            .iter()
            .any(|fault| [Code::NoAnswer, Code::Io].contains(&fault.code))
    }

    /// The stable code of the first fault, such as `toolkit-not-found`.
    ///
    /// ```no_run
    /// match cuda_link::Kernels::new().file("src/scale.cu").try_compile("kernels") {
    ///     Ok(_) => println!("cargo::rustc-cfg=kernels"),
    ///     Err(error) if error.code() == "toolkit-not-found" => {} // the CPU path is used
    ///     Err(error) => panic!("{error}"),
    /// }
    /// ```
    pub fn code(&self) -> &'static str {
        self.faults
            .first()
            .map_or(Code::Io, |fault| fault.code)
            .name()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults = self
            .faults
            .iter()
            .map(|fault| format!("cuda-link: {fault}"))
            .collect::<Vec<_>>();
        f.write_str(&faults.join("\n\n"))?;
        if !self.trail.is_empty() {
            f.write_str("\n\nwhat was looked at (CUDA_LINK_DEBUG=1 shows all of it):")?;
        }
        self.trail
            .iter()
            .take(TRAIL_LINES)
            .try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}
