//! A Python environment with the torch that tch needs, through uv or pip.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use semver::Version;

use crate::base::{Os, files, text};
use crate::context::{Context, Tools};
use crate::discover::python;
use crate::discover::torch::layout::INSTALLING;

/// Lists what a finished install holds. It is also how an environment is known to be ours.
const INSTALLED: &str = "cuda-link.installed";
const GB: f64 = 1e9;

/// The first torch whose Windows wheels PyTorch's index has for each CUDA.
const WINDOWS_BUILDS: [((u64, u64), &str); 7] = [
    ((2, 15), "cu132"),
    ((2, 9), "cu130"),
    ((2, 7), "cu128"),
    ((2, 6), "cu126"),
    ((2, 4), "cu124"),
    ((2, 1), "cu121"),
    ((0, 0), "cu117"),
];

#[derive(Args)]
pub(crate) struct Install {
    /// Also install the torch that the project's tch needs
    #[arg(long)]
    pub install: bool,
    /// Also install the nvcc that goes with that torch
    #[arg(long, requires = "install")]
    pub nvcc: bool,
    /// Where to install [default: .venv in the workspace]
    #[arg(long, requires = "install", value_name = "DIR")]
    pub venv: Option<PathBuf>,
    /// The package index to get torch from
    #[arg(long, requires = "install", value_name = "URL")]
    pub index_url: Option<String>,
}

pub(crate) struct Environment<'a> {
    tools: &'a Tools,
    host: Os,
    dir: PathBuf,
    /// The arguments that install torch.
    torch: Vec<String>,
    nvcc: bool,
}

/// pip's default index has only a CPU build for Windows.
pub(crate) fn default_index(os: Os, torch: &Version) -> Option<String> {
    let (_, build) =
        WINDOWS_BUILDS.iter().find(|(first, _)| os == Os::Windows && (torch.major, torch.minor) >= *first)?;
    Some(format!("https://download.pytorch.org/whl/{build}"))
}

impl<'a> Environment<'a> {
    pub fn new(context: &'a Context, asked: &Install, workspace: &Path, torch: &Version) -> Result<Self> {
        let Context { machine, tools, .. } = context;
        let (host, triple) = (machine.host.os, &machine.target.triple);
        ensure!(machine.is_native(), "--install gets this machine's torch, which is of no use for {triple}");
        ensure!(!asked.nvcc || host != Os::Apple, "there is no nvcc for macOS: leave --nvcc out");
        let dir = files::tidy(&asked.venv.as_deref().map_or(Ok(workspace.join(".venv")), std::path::absolute)?);
        let is_ours = [INSTALLED, INSTALLING].iter().any(|mark| dir.join(mark).exists());
        let is_free = is_ours || (!dir.is_file() && files::list(&dir).is_empty());
        let ways_out = "name another folder with --venv, or run `init` without --install to use it";
        ensure!(is_free, "{} is there already, and cuda-link did not make it: {ways_out}", dir.display());
        let index = asked.index_url.clone().or(default_index(host, torch)).map(|url| format!("--index-url={url}"));
        let torch = [format!("torch=={torch}")].into_iter().chain(index).collect();
        Ok(Environment { tools, host, dir, torch, nvcc: asked.nvcc })
    }

    fn has(&self, part: &str) -> bool {
        !self.dir.join(INSTALLING).exists()
            && files::read_text(&self.dir.join(INSTALLED)).is_ok_and(|list| list.lines().any(|line| line == part))
    }

    fn torch_dir(&self) -> Option<PathBuf> {
        python::site_packages(&self.dir).into_iter().map(|site| site.join("torch")).find(|dir| dir.is_dir())
    }

    fn has_torch(&self) -> bool {
        self.has(&self.torch.join(" ")) && self.torch_dir().is_some()
    }

    pub fn is_whole(&self) -> bool {
        self.has_torch() && (!self.nvcc || self.has("nvcc"))
    }

    /// Gigabytes to download, and on disk with the installer's cache.
    fn size(&self) -> (f64, f64) {
        if self.has_torch() || self.host == Os::Apple { (0.2, 1.0) } else { (3.0, 9.0) }
    }

    pub fn summary(&self) -> String {
        let nvcc = if self.nvcc { " and nvcc" } else { "" };
        format!("{}{nvcc} in {} (a download of about {} GB)", self.torch[0], self.dir.display(), self.size().0)
    }

    /// Installs what is not there yet, and returns torch's folder.
    pub fn ensure(&self, progress: &dyn Fn(&str, &str)) -> Result<PathBuf> {
        if !self.is_whole() {
            progress("Installing", &self.summary());
            let dir = self.dir.display();
            self.install().context(format!("the install in {dir} did not finish; running this again resumes it"))?;
        }
        self.torch_dir().with_context(|| format!("the installer left no torch in {}", self.dir.display()))
    }

    fn install(&self) -> Result<()> {
        let (had_torch, was_interrupted) = (self.has_torch(), self.dir.join(INSTALLING).exists());
        let existing = self.dir.ancestors().find(|dir| dir.exists()).unwrap_or(&self.dir);
        let (free, needed) = (fs4::available_space(existing)? as f64 / GB, self.size().1);
        let has_room = free >= needed || was_interrupted;
        ensure!(has_room, "it needs {needed} GB of free space, and {} has {free:.1} GB", existing.display());
        fs::create_dir_all(&self.dir)?;
        let mark = File::create(self.dir.join(INSTALLING))?;
        ensure!(mark.try_lock().is_ok(), "another `cargo cuda-link init` is installing there");
        fs::write(self.dir.join(".gitignore"), "*\n")?;

        let uv = self.tools.on_path("uv").into_iter().next();
        let python = self.dir.join(if self.host == Os::Windows { "Scripts/python.exe" } else { "bin/python" });
        if !had_torch {
            let base = || ["python3", "python"].iter().find_map(|name| self.tools.program(name));
            let creator = uv.clone().or_else(base).context("it needs Python 3 or uv on PATH")?;
            let words: &[&str] =
                if uv.is_some() { &["venv", "--allow-existing", "--no-project"] } else { &["-m", "venv"] };
            run(self.tools.command(creator).args(words).arg(&self.dir))?;
        }
        let install = |requirement: &[String]| {
            let mut command = self.tools.command(uv.as_ref().unwrap_or(&python));
            match uv {
                Some(_) => command.args(["pip", "install", &format!("--python={}", python.display())]),
                None => command.args(["-m", "pip", "install", "--no-compile"]),
            };
            // A half-unpacked package can look installed. The installer's cache keeps what it had downloaded.
            run(command.args(was_interrupted.then_some("--force-reinstall")).args(requirement))
        };
        if !had_torch {
            install(&self.torch)?;
        }
        let compiler = self.nvcc.then(|| self.compiler_requirement());
        let mut parts = self.torch.join(" ") + "\n";
        if let Some(Ok(requirement)) = &compiler {
            install(std::slice::from_ref(requirement))?;
            parts += "nvcc\n";
        }
        files::write(&self.dir.join(INSTALLED), parts.as_bytes())?;
        drop(mark);
        fs::remove_file(self.dir.join(INSTALLING))?;
        compiler.transpose().map(drop)
    }

    /// The compiler of the very toolkit release that torch brought.
    fn compiler_requirement(&self) -> Result<String> {
        let torch = self.torch_dir().context("the installer left no torch")?;
        let module = files::read_text(&torch.join("version.py"))?;
        let stated = text::assigned(&module, "cuda").and_then(text::version);
        let cuda = stated.context("this torch is a CPU build, so no nvcc goes with it")?;
        let release = text::release(&cuda);
        let way_out = "leave --nvcc out, and use NVIDIA's installer or conda's cuda-nvcc";
        ensure!(cuda.major >= 13, "pip has no nvcc for CUDA {release}: {way_out}");
        let wheels = files::matching(files::parent(&torch), "cuda_toolkit-*.dist-info");
        let brought = wheels.first().map(|info| files::name(&info.with_extension("")));
        let version =
            brought.and_then(|name| Some(name.split_once('-')?.1.to_owned())).unwrap_or(format!("{release}.*"));
        Ok(format!("cuda-toolkit[nvcc,cudart,cccl,crt,nvvm]=={version}"))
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
