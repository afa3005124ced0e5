//! Finds and runs other programs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::machine::Machine;
use super::variables::Variables;
use crate::base::{Result, digest, files, process};

/// How long a tool may take to describe itself.
pub(crate) const PROBE_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Tools {
    env: Rc<Variables>,
    machine: Rc<Machine>,
    timeout: Option<Duration>,
}

impl Tools {
    pub(super) fn new(env: Rc<Variables>, machine: Rc<Machine>) -> Tools {
        Tools { env, machine, timeout: None }
    }

    pub(super) fn read_timeout(&mut self) -> Result<()> {
        let Some(setting) = self.env.setting("CUDA_LINK_TIMEOUT")? else { return Ok(()) };
        let seconds = setting.value.trim_end_matches(['s', ' ']).parse().ok().filter(|&seconds| seconds > 0);
        self.timeout = Some(Duration::from_secs(seconds.ok_or_else(|| setting.invalid("a number of seconds"))?));
        Ok(())
    }

    pub fn timeout(&self, default: Duration) -> Duration {
        self.timeout.unwrap_or(default)
    }

    pub fn probe_timeout(&self) -> Duration {
        self.timeout(PROBE_TIMEOUT)
    }

    /// Every program of this name on `PATH`, in order.
    pub fn on_path(&self, name: &str) -> Vec<PathBuf> {
        let name = self.machine.host.program(name);
        let candidates = self.env.folders("PATH").into_iter().map(|dir| self.machine.path(dir.join(&name)));
        candidates.filter(|path| files::is_program(path)).collect()
    }

    /// The program that a user's value names, by its path or by its name on `PATH`.
    pub fn program(&self, value: &str) -> Option<PathBuf> {
        if !value.contains(['/', '\\']) {
            return self.on_path(value).into_iter().next();
        }
        let spellings = [self.machine.path(value), self.machine.path(self.machine.host.program(value))];
        spellings.into_iter().find(|path| path.is_file())
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env.all);
        command
    }

    /// What a probe prints on stderr, whether or not it succeeds. A run of the script makes each probe once.
    pub fn stderr_of(&self, probe: &mut Command) -> String {
        static ANSWERS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
        let key = format!("{probe:?} {:?}", files::identity(probe.get_program().as_ref()));
        let run = || process::run(probe, self.probe_timeout()).map(|output| output.stderr).unwrap_or_default();
        ANSWERS.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert_with(run).clone()
    }

    /// What a compiler says about itself. The answer is kept in `OUT_DIR` until the compiler's file changes.
    /// A script is asked every time, since what it runs may have changed behind it.
    pub fn ask(&self, program: &Path, args: &[&str]) -> io::Result<String> {
        self.ask_with(&[], program, args)
    }

    /// Like [`Tools::ask`], with further variables.
    pub fn ask_with(&self, env: &[(OsString, OsString)], program: &Path, args: &[&str]) -> io::Result<String> {
        let mut magic = [0; 2];
        files::open(program)?.read_exact(&mut magic)?;
        let key = digest::short(&(program, files::real(program), files::identity(program), args, env));
        let kept = self.machine.work_dir().ok().filter(|_| &magic != b"#!").map(|dir| dir.join("answers").join(key));
        if let Some(answer) = kept.as_ref().and_then(|kept| files::read_text(kept).ok()) {
            return Ok(answer);
        }
        let mut command = self.command(program);
        let answer = process::run_ok(command.args(args).envs(env.iter().cloned()), self.probe_timeout())?.text();
        if let Some(kept) = kept {
            // Failing to keep it only costs the next run some time.
            let _ = files::write(&kept, answer.as_bytes());
        }
        Ok(answer)
    }
}
