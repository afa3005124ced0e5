//! Runs a program with a time-out, no input, and none of the machine's own CUDA settings.

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const UNWANTED: &[&str] = &[
    "LIBTORCH",
    "CUDA",
    "NVCC",
    "TORCH",
    "PYTORCH",
    "VIRTUAL_ENV",
    "CONDA",
    "LD_LIBRARY_PATH",
    "ROCM",
    "HIP",
    "CXX",
    "COMPILER_PATH",
    "CMAKE_CUDA",
    "DOCS_RS",
    "RUSTFLAGS",
    "RUSTC_WRAPPER",
    "CARGO_TARGET_DIR",
    "CARGO_BUILD",
    "CARGO_TERM",
    "PYTHONPATH",
];

pub struct Run {
    command: Command,
    limit: Duration,
}

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub took: Duration,
    command: String,
}

impl Run {
    pub fn new(program: impl AsRef<OsStr>) -> Run {
        let mut run = Run {
            command: Command::new(program),
            limit: Duration::from_secs(1500),
        };
        for (name, _) in std::env::vars()
            .filter(|(name, _)| UNWANTED.iter().any(|start| name.starts_with(start)))
        {
            run.command.env_remove(name);
        }
        // No test may read or fill the cache or the views of whoever runs it.
        run.env("CUDA_LINK_CACHE", "off").env(
            "XDG_DATA_HOME",
            Path::new(env!("CARGO_TARGET_TMPDIR")).join("data"),
        )
    }

    /// As with `env -i`.
    pub fn bare(program: impl AsRef<OsStr>) -> Run {
        let mut run = Run::new(program);
        run.command.env_clear();
        run
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Run {
        self.command.arg(argument);
        self
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Run {
        self.command.env(name, value);
        self
    }

    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Run {
        self.command.envs(variables);
        self
    }

    pub fn cwd(mut self, dir: &Path) -> Run {
        self.command.current_dir(dir);
        self
    }

    pub fn limit(self, seconds: u64) -> Run {
        Run {
            limit: Duration::from_secs(seconds),
            ..self
        }
    }

    /// For a program that is to be ended from outside.
    pub fn started(mut self) -> Child {
        self.command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    }

    /// Runs a long install with its progress on the terminal.
    pub fn shown(mut self) {
        let status = self
            .command
            .stdin(Stdio::null())
            .stdout(std::io::stderr())
            .status();
        assert!(
            status.is_ok_and(|status| status.success()),
            "{:?} failed",
            self.command.get_args()
        );
    }

    pub fn outcome(mut self) -> Outcome {
        let command = format!(
            "{:?} {:?}",
            self.command.get_program(),
            self.command.get_args().collect::<Vec<_>>()
        );
        // Files, not pipes: wine's server outlives the program and would hold a pipe open.
        let files = [(); 2].map(|()| tempfile::tempfile().unwrap());
        self.command
            .stdin(Stdio::null())
            .stdout(files[0].try_clone().unwrap())
            .stderr(files[1].try_clone().unwrap());
        let started = Instant::now();
        let mut child = self
            .command
            .spawn()
            .unwrap_or_else(|error| panic!("{command}: {error}"));
        while child.try_wait().unwrap().is_none() {
            if started.elapsed() > self.limit {
                child.kill().unwrap();
            }
            std::thread::sleep(Duration::from_micros(500).max(started.elapsed() / 500));
        }
        let (code, took) = (child.wait().unwrap().code(), started.elapsed());
        let [stdout, stderr] = files.map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind()
                .and_then(|()| file.read_to_end(&mut bytes))
                .unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        });
        let outcome = Outcome {
            code,
            stdout,
            stderr,
            took,
            command,
        };
        assert!(took <= self.limit, "it timed out: {outcome}");
        outcome
    }

    #[track_caller]
    pub fn ok(self) -> Outcome {
        let outcome = self.outcome();
        assert_eq!(outcome.code, Some(0), "{outcome}");
        outcome
    }

    /// It must fail, and not by a panic or a crash.
    #[track_caller]
    pub fn fails(self) -> Outcome {
        let outcome = self.outcome();
        assert!(
            outcome.code.is_some_and(|code| code != 0),
            "it should have failed: {outcome}"
        );
        outcome.lacks("panicked")
    }
}

impl Outcome {
    pub fn contains(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    #[track_caller]
    pub fn has(self, text: impl AsRef<OsStr>) -> Outcome {
        let text = text.as_ref().to_string_lossy();
        assert!(
            self.contains(&text),
            "{text:?} is not in the output of {self}"
        );
        self
    }

    #[track_caller]
    pub fn lacks(self, text: impl AsRef<OsStr>) -> Outcome {
        let text = text.as_ref().to_string_lossy();
        assert!(!self.contains(&text), "{text:?} is in the output of {self}");
        self
    }

    /// The rest of each line of stdout that starts with `prefix`.
    pub fn values(&self, prefix: &str) -> Vec<&str> {
        self.stdout
            .lines()
            .filter_map(|line| line.strip_prefix(prefix))
            .collect()
    }

    /// What the linker is given, without the `-Xlinker` before each word.
    pub fn linker_args(&self) -> Vec<&str> {
        self.values("cargo:rustc-link-arg=")
            .into_iter()
            .filter(|word| *word != "-Xlinker")
            .collect()
    }

    pub fn rpaths(&self) -> Vec<&str> {
        self.linker_args()
            .windows(2)
            .filter(|pair| pair[0] == "-rpath")
            .map(|pair| pair[1])
            .collect()
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let stdout: Vec<_> = self
            .stdout
            .lines()
            .filter(|line| !line.contains("rerun-if-env") && !line.ends_with("=-Xlinker"))
            .collect();
        write!(
            f,
            "{} ({:?})\n--- stdout\n{}\n--- stderr\n{}",
            self.command,
            self.code,
            stdout.join("\n"),
            self.stderr
        )
    }
}
