//! Errors, warnings and notes for the user. Each has a code, and says what is wrong, why, and how
//! to fix it.

use std::path::Path;
use std::{fmt, io};

pub type Result<T, E = Finding> = std::result::Result<T, E>;

/// Every fault that stopped a call.
#[derive(Debug)]
pub struct Faults(pub Vec<Finding>);

impl Faults {
    /// Returns the faults among `so_far`, followed by the `fault` that stopped the call.
    pub fn after(so_far: &[Finding], fault: Finding) -> Faults {
        let earlier = so_far.iter().filter(|finding| finding.is_fault());
        Faults(earlier.cloned().chain([fault]).collect())
    }
}

impl From<Finding> for Faults {
    fn from(fault: Finding) -> Faults {
        Faults(vec![fault])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Severity {
    /// An error: the call fails.
    Fault,
    Warning,
    Note,
}

impl Severity {
    pub fn label(self) -> &'static str {
        match self {
            Severity::Fault => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        }
    }
}

macro_rules! codes {
    ($($variant:ident = $name:literal,)*) => {
        /// The kind of a finding. Reports are sorted by code, so causes are listed before effects.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Code { $($variant,)* }

        impl Code {
            pub const ALL: &[Code] = &[$(Code::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Code::$variant => $name,)* }
            }
        }
    };
}

// Each code has a section in docs/troubleshooting.md. The names are stable.
codes! {
    BadValue = "bad-value",
    BadPath = "bad-path",
    NoAnswer = "no-answer",
    UnsupportedTarget = "unsupported-target",
    LibtorchNotFound = "libtorch-not-found",
    TorchSysDisagrees = "torch-sys-disagrees",
    DamagedFile = "damaged-file",
    WrongCpu = "wrong-cpu",
    CpuBuild = "cpu-build",
    TchVersion = "tch-version",
    CxxAbi = "cxx-abi",
    DebugRuntime = "debug-runtime",
    TorchSysStale = "torch-sys-stale",
    BuildScript = "build-script",
    VendoredLibtorch = "vendored-libtorch",
    BuildPath = "build-path",
    WheelTorch = "wheel-torch",
    BackendDropped = "backend-dropped",
    NoAnchor = "no-anchor",
    NoRpath = "no-rpath",
    ShadowedLibrary = "shadowed-library",
    VcRuntime = "vc-runtime",
    MissingLibrary = "missing-library",
    MissingSymbol = "missing-symbol",
    ExecutableStack = "executable-stack",
    ForeignDll = "foreign-dll",
    ToolkitNotFound = "toolkit-not-found",
    ToolkitVersion = "toolkit-version",
    HostCompiler = "host-compiler",
    Architecture = "architecture",
    KernelSource = "kernel-source",
    StaleKernel = "stale-kernel",
    CompileFailed = "compile-failed",
    CompilerWarning = "compiler-warning",
    QuickKernels = "quick-kernels",
    DriverStub = "driver-stub",
    DriverCompat = "driver-compat",
    DriverMismatch = "driver-mismatch",
    DriverTooOld = "driver-too-old",
    GpuUnsupported = "gpu-unsupported",
    NoGpu = "no-gpu",
    Unchecked = "unchecked",
    Licence = "licence",
    LeftOut = "left-out",
    Io = "io",
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Finding {
    pub severity: Severity,
    pub code: Code,
    pub what: String,
    pub why: String,
    pub fix: String,
}

impl Finding {
    pub fn new(severity: Severity, code: Code, what: impl Into<String>) -> Finding {
        Finding {
            severity,
            code,
            what: what.into(),
            why: String::new(),
            fix: String::new(),
        }
    }

    pub fn fault(code: Code, what: impl Into<String>) -> Finding {
        Finding::new(Severity::Fault, code, what)
    }

    pub fn warning(code: Code, what: impl Into<String>) -> Finding {
        Finding::new(Severity::Warning, code, what)
    }

    pub fn why(mut self, why: impl Into<String>) -> Finding {
        self.why = why.into();
        self
    }

    pub fn fix(mut self, fix: impl Into<String>) -> Finding {
        self.fix = fix.into();
        self
    }

    pub fn is_fault(&self) -> bool {
        self.severity == Severity::Fault
    }

    pub fn unreadable(path: &Path, error: &io::Error) -> Finding {
        Finding::fault(Code::DamagedFile, format!("cannot read {}", path.display()))
            .why(error.to_string())
            .fix("check the file's permissions, or install it again")
    }

    /// [`Finding::unreadable`], for `map_err`.
    pub fn reading(path: &Path) -> impl Fn(io::Error) -> Finding {
        |error| Finding::unreadable(path, &error)
    }

    pub fn unwritable(path: &Path, error: &io::Error) -> Finding {
        Finding::fault(Code::Io, format!("cannot write {}", path.display()))
            .why(error.to_string())
            .fix("check the free space and the permissions there, then build again")
    }

    /// [`Finding::unwritable`], for `map_err`.
    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Finding {
        |error| Finding::unwritable(path, &error)
    }

    /// Returns the `why` and `fix` lines that are not empty, each after a line break.
    pub fn details(&self) -> String {
        let mut details = String::new();
        for (label, text) in [("why", &self.why), ("fix", &self.fix)] {
            if !text.is_empty() {
                let indented = text.trim_end().replace('\n', "\n       ");
                details += &format!("\n  {label}: {indented}");
            }
        }
        details
    }
}

impl std::error::Error for Finding {}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (label, code) = (self.severity.label(), self.code.name());
        write!(f, "{label}[{code}]: {}{}", self.what, self.details())
    }
}
