//! A Python or conda environment of our own making, which is never taken for whole while it is not.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};

use crate::base::{Os, files};
use crate::context::{Context, Tools};
use crate::discover::python::INSTALLING;

/// Lists what a finished install holds. It is also how an environment is known to be ours.
const INSTALLED: &str = "cuda-link.installed";
const GB: f64 = 1e9;

pub(super) struct Environment<'a> {
    tools: &'a Tools,
    host: Os,
    pub dir: PathBuf,
}

impl<'a> Environment<'a> {
    pub fn open(context: &'a Context, named: Option<&Path>, workspace: &Path) -> Result<Self> {
        let Context { machine, tools, .. } = context;
        let triple = &machine.target.triple;
        ensure!(machine.is_native(), "--install gets this machine's packages, which are of no use for {triple}");
        let dir = files::tidy(&named.map_or(Ok(workspace.join(".venv")), std::path::absolute)?);
        let is_ours = [INSTALLED, INSTALLING].iter().any(|mark| dir.join(mark).exists());
        let is_free = is_ours || (!dir.is_file() && files::list(&dir).is_empty());
        let ways_out = "name another folder with --venv, or run `init` without --install to use it";
        ensure!(is_free, "{} is there already, and cuda-link did not make it: {ways_out}", dir.display());
        Ok(Environment { tools, host: machine.host.os, dir })
    }

    /// Whether a finished install listed this.
    pub fn has(&self, part: &str) -> bool {
        !self.dir.join(INSTALLING).exists()
            && files::read_text(&self.dir.join(INSTALLED)).is_ok_and(|list| list.lines().any(|line| line == part))
    }

    pub fn is_conda(&self) -> bool {
        self.dir.join("conda-meta").is_dir()
    }

    /// Runs `steps`, which return the parts to list. `needed` is in gigabytes on disk, with the installer's cache.
    pub fn install(&self, needed: f64, steps: impl FnOnce(&Installer<'_>) -> Result<Vec<String>>) -> Result<()> {
        let (dir, was_interrupted) = (&self.dir, self.dir.join(INSTALLING).exists());
        let attempt = || {
            let existing = dir.ancestors().find(|dir| dir.exists()).unwrap_or(dir);
            let free = fs4::available_space(existing)? as f64 / GB;
            let has_room = free >= needed || was_interrupted;
            ensure!(has_room, "it needs {needed} GB of free space, and {} has {free:.1} GB", existing.display());
            fs::create_dir_all(dir)?;
            let mark = File::create(dir.join(INSTALLING))?;
            ensure!(mark.try_lock().is_ok(), "another `cargo cuda-link init` is installing there");
            fs::write(dir.join(".gitignore"), "*\n")?;

            let uv = self.tools.on_path("uv").into_iter().next();
            let parts = steps(&Installer { environment: self, uv, was_interrupted })?;
            files::write(&dir.join(INSTALLED), (parts.join("\n") + "\n").as_bytes())?;
            drop(mark);
            Ok(fs::remove_file(dir.join(INSTALLING))?)
        };
        attempt().context(format!("the install in {} did not finish; running this again resumes it", dir.display()))
    }
}

/// The steps of an install that is under way.
pub(super) struct Installer<'a> {
    environment: &'a Environment<'a>,
    uv: Option<PathBuf>,
    was_interrupted: bool,
}

impl Installer<'_> {
    pub fn make_venv(&self) -> Result<()> {
        let Environment { tools, dir, .. } = self.environment;
        let base = || ["python3", "python"].iter().find_map(|name| tools.program(name));
        let creator = self.uv.clone().or_else(base).context("it needs Python 3 or uv on PATH")?;
        let words: &[&str] =
            if self.uv.is_some() { &["venv", "--allow-existing", "--no-project"] } else { &["-m", "venv"] };
        run(tools.command(creator).args(words).arg(dir))
    }

    pub fn pip(&self, arguments: &[String]) -> Result<()> {
        let Environment { tools, dir, host } = self.environment;
        let python = dir.join(if *host == Os::Windows { "Scripts/python.exe" } else { "bin/python" });
        let mut command = tools.command(self.uv.as_ref().unwrap_or(&python));
        match self.uv {
            Some(_) => command.args(["pip", "install", &format!("--python={}", python.display())]),
            None => command.args(["-m", "pip", "install", "--no-compile"]),
        };
        run(command.args(self.repair()).args(arguments))
    }

    pub fn conda(&self, program: &Path, packages: &[String]) -> Result<()> {
        let Environment { tools, dir, .. } = self.environment;
        // conda makes no environment in a folder that holds our marks, but it installs into an empty one.
        fs::create_dir_all(dir.join("conda-meta"))?;
        File::options().append(true).create(true).open(dir.join("conda-meta/history"))?;
        let mut command = tools.command(program);
        command.args(["install", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]).arg(dir);
        run(command.args(self.repair()).args(packages))
    }

    /// A half-unpacked package can look installed. The installer's cache keeps what it had downloaded.
    fn repair(&self) -> Option<&str> {
        self.was_interrupted.then_some("--force-reinstall")
    }
}

/// Lets the installer show its own progress, on stderr.
fn run(command: &mut Command) -> Result<()> {
    let name = files::name(command.get_program().as_ref());
    command.stdin(Stdio::null()).stdout(std::io::stderr());
    let status = command.status().with_context(|| format!("cannot run {name}"))?;
    ensure!(status.success(), "{name} failed ({status})");
    Ok(())
}
