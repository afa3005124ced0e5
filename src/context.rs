//! What one call knows about its surroundings, and what it has looked at so far.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::check::{Code, Finding, Result};
use crate::environment::Environment;
use crate::lean::Gather;
use crate::{files, process, text};

/// How long a tool may take to describe itself.
pub(crate) const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Context {
    pub env: Environment,
    /// Where the system's folders are looked up, if not at the root.
    pub sysroot: Option<PathBuf>,
    timeout: Option<Duration>,
    trail: RefCell<Vec<String>>,
    watched: RefCell<Vec<PathBuf>>,
    findings: RefCell<Vec<Finding>>,
}

impl Context {
    /// A bad setting is reported as a finding, so that there is always a context to report it from.
    pub fn new(env: Environment) -> Context {
        let (trail, watched, findings) = Default::default();
        let mut context = Context { env, sysroot: None, timeout: None, trail, watched, findings };
        if let Err(fault) = context.read_settings() {
            context.report(fault);
        }
        context
    }

    fn read_settings(&mut self) -> Result<()> {
        if let Some(setting) = self.env.setting("CUDA_LINK_SYSROOT")? {
            let root = self.path(&setting.value);
            if !root.is_dir() {
                return Err(setting.invalid("the folder that holds the target's system files"));
            }
            self.sysroot = Some(root);
        }
        if let Some(setting) = self.env.setting("CUDA_LINK_TIMEOUT")? {
            let seconds = setting.value.trim_end_matches(['s', ' ']).parse().ok().filter(|&seconds| seconds > 0);
            self.timeout = Some(Duration::from_secs(seconds.ok_or_else(|| setting.invalid("a number of seconds"))?));
        }
        self.env.flag("CUDA_LINK_DEBUG").map(drop)
    }

    /// Adds a line to the trail that `CUDA_LINK_DEBUG` and errors show.
    pub fn note(&self, line: String) {
        self.trail.borrow_mut().push(line);
    }

    /// Reruns the script when `path` changes.
    pub fn watch(&self, path: impl Into<PathBuf>) {
        self.watched.borrow_mut().push(path.into());
    }

    /// Watches what is in a folder, but not the build output that may be there too.
    pub fn watch_sources(&self, dir: &Path) {
        let out_dir = Path::new(self.env.cargo("OUT_DIR"));
        let is_output = |entry: &Path| out_dir.starts_with(entry) || entry.join("CACHEDIR.TAG").exists();
        for entry in files::list(dir) {
            if entry.exists() && !is_output(&entry) && !files::name(&entry).starts_with('.') {
                self.watch(entry);
            }
        }
    }

    /// Records a finding and goes on, so that all faults are shown at once.
    pub fn report(&self, finding: Finding) {
        let mut findings = self.findings.borrow_mut();
        if !findings.contains(&finding) {
            findings.push(finding);
        }
    }

    pub fn has_fault(&self) -> bool {
        self.findings.borrow().iter().any(Finding::is_fault)
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.findings.borrow().clone()
    }

    pub fn trail(&self) -> Vec<String> {
        self.trail.borrow().clone()
    }

    pub fn watched(&self) -> Vec<PathBuf> {
        files::unique(self.watched.borrow().clone())
    }

    pub fn is_docs_build(&self) -> bool {
        self.env.raw("DOCS_RS").is_some()
    }

    pub fn package_dir(&self) -> PathBuf {
        let dir = self.env.untracked("CARGO_MANIFEST_DIR");
        dir.map_or_else(|| std::env::current_dir().unwrap_or_default(), |dir| files::tidy(dir.as_ref()))
    }

    pub fn out_dir(&self) -> Result<PathBuf> {
        self.env.untracked("OUT_DIR").map(|dir| files::tidy(dir.as_ref())).ok_or_else(|| {
            Finding::fault(Code::BadValue, "OUT_DIR is not set")
                .why("this call prints instructions for cargo, so it works only in a build script")
                .fix("call it from build.rs, beside Cargo.toml")
        })
    }

    /// The folder in `OUT_DIR` that holds our own files.
    pub fn work_dir(&self) -> Result<PathBuf> {
        Ok(self.out_dir()?.join("cuda-link"))
    }

    /// A path as a user means it: `~` is the home folder, and a relative path starts at the package.
    pub fn path(&self, value: impl AsRef<Path>) -> PathBuf {
        let value = value.as_ref();
        files::tidy(&match (value.strip_prefix("~"), self.env.home()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.package_dir().join(value),
        })
    }

    /// One of the system's own paths, such as `/usr/local/cuda`.
    pub fn system_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let Some(root) = &self.sysroot else { return path.as_ref().to_owned() };
        let below =
            path.as_ref().components().filter(|part| !matches!(part, Component::RootDir | Component::Prefix(_)));
        root.join(below.collect::<PathBuf>())
    }

    /// The system's folders that match `pattern`.
    pub fn system_matches(&self, pattern: &str) -> Vec<PathBuf> {
        files::matching(&self.system_path("/"), pattern)
    }

    /// Every program of this name on `PATH`, in order.
    pub fn on_path(&self, name: &str) -> Vec<PathBuf> {
        let name = self.env.host.program(name);
        self.env
            .folders("PATH")
            .iter()
            .map(|dir| self.path(dir.join(&name)))
            .filter(|path| files::is_program(path))
            .gather()
    }

    /// The program that a user's value names, by its path or by its name on `PATH`.
    pub fn program(&self, value: &str) -> Option<PathBuf> {
        if value.contains(['/', '\\']) {
            [self.path(value), self.path(self.env.host.program(value))].into_iter().find(|path| path.is_file())
        } else {
            self.on_path(value).into_iter().next()
        }
    }

    pub fn timeout(&self, default: Duration) -> Duration {
        self.timeout.unwrap_or(default)
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.all());
        command
    }

    /// What a compiler says about itself. The answer is kept in `OUT_DIR` until the compiler's file changes.
    /// A script is asked every time, since what it runs may have changed behind it.
    pub fn ask(&self, program: &Path, args: &[&str]) -> io::Result<String> {
        let mut magic = [0; 2];
        io::Read::read_exact(&mut files::open(program)?, &mut magic)?;
        let key = text::digest(&(program, files::real(program), files::stamp(program), args));
        let kept = self.work_dir().ok().filter(|_| &magic != b"#!").map(|dir| dir.join("answers").join(key));
        if let Some(answer) = kept.as_ref().and_then(|kept| files::read_text(kept).ok()) {
            return Ok(answer);
        }
        let answer = process::run_ok(self.command(program).args(args), self.timeout(PROBE_TIMEOUT))?.text();
        if let Some(kept) = kept {
            // Failing to keep it only costs the next run some time.
            let _ = files::write(&kept, answer.as_bytes());
        }
        Ok(answer)
    }
}
