//! An environment with the torch that tch needs.

use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use cuda_link_core::base::{Os, files, text};
use cuda_link_core::check::wheel::TorchRequirement;
use cuda_link_core::context::Context;
use cuda_link_core::discover::cuda::parts::{self, Release};
use semver::Version;

use super::environment::{Environment, Owner, torch_in};
use super::installer::{Installer, Purpose};
use super::state::State;

const PYTORCH_INDEX: &str = "https://download.pytorch.org/whl";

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

/// pip's default index has only a CPU build for Windows.
pub(crate) fn default_index(os: Os, torch: &Version) -> Option<String> {
    let (_, build) = WINDOWS_BUILDS
        .iter()
        .find(|(first, _)| os == Os::Windows && (torch.major, torch.minor) >= *first)?;
    Some(format!("{PYTORCH_INDEX}/{build}"))
}

/// What torch's `version.py` says of an install.
struct Installed {
    version: Version,
    cuda: Option<Version>,
    has_rocm: bool,
}

impl Installed {
    fn read(environment: &Environment) -> Option<Installed> {
        let module = files::read_text(&torch_in(&environment.dir)?.join("version.py")).ok()?;
        let value = |name| text::assigned(&module, name).and_then(text::version);
        Some(Installed {
            version: value("__version__")?,
            cuda: value("cuda"),
            has_rocm: value("hip").is_some(),
        })
    }

    /// As PyTorch's index calls it.
    fn build(&self) -> String {
        let other = if self.has_rocm { "rocm" } else { "cpu" };
        self.cuda.as_ref().map_or(other.to_owned(), |cuda| {
            format!("cu{}{}", cuda.major, cuda.minor)
        })
    }
}

pub(super) struct TorchInstall {
    environment: Environment,
    host: Os,
    version: &'static Version,
    /// `cpu` or `cu126`, if the user chose.
    build: Option<String>,
    index: Option<String>,
    nvcc: bool,
}

impl TorchInstall {
    pub fn new(
        state: &State<'_>,
        environment: Environment,
        version: &'static Version,
    ) -> Result<Self> {
        let (options, host) = (state.options, state.context.machine.host.os);
        ensure!(
            host != Os::Apple || !(options.nvcc || options.cuda.is_some()),
            "there is no CUDA for macOS"
        );
        let build = match &options.cuda {
            Some(major) if !major.contains('.') => {
                bail!("torch is built for one release of CUDA: write {major}.0, say")
            }
            Some(release) => Some(format!("cu{}", release.replace('.', ""))),
            // macOS has no other build.
            None => (options.cpu && host != Os::Apple).then(|| "cpu".to_owned()),
        };
        let of_build = build
            .as_ref()
            .map(|build| format!("{PYTORCH_INDEX}/{build}"));
        let index = options
            .index_url
            .clone()
            .or(of_build)
            .or(default_index(host, version));
        let install = TorchInstall {
            environment,
            host,
            version,
            build,
            index,
            nvcc: options.nvcc,
        };
        if !install.is_whole() {
            install.require_allowed(install.build.is_some() || options.index_url.is_some())?;
        }
        Ok(install)
    }

    /// The user's own torch is never replaced.
    fn require_allowed(&self, chooses_index: bool) -> Result<()> {
        let (dir, wanted) = (self.environment.dir.display(), self.requirement());
        let elsewhere = "or name another folder with --venv";
        match (&self.environment.owner, Installed::read(&self.environment)) {
            (Owner::Us, _) => {
                ensure!(
                    !self.environment.is_conda(),
                    "{dir} holds conda's toolkit: delete it, {elsewhere}"
                )
            }
            (_, Some(own)) if !self.fits(&own) && !self.is_locked() => {
                bail!(
                    "{dir} has torch {}+{}: install {wanted} there yourself, {elsewhere}",
                    own.version,
                    own.build()
                )
            }
            (Owner::User { .. }, _) => {}
            (Owner::Uv(project), _) => {
                ensure!(
                    !chooses_index,
                    "in a uv project, pyproject.toml chooses torch's index: state it there, {elsewhere}"
                );
                let locked = project.locked_versions("torch");
                let way_out = format!("run `uv add --no-sync {wanted}`, {elsewhere}");
                if let Some(other) = locked.first().filter(|_| !locked.contains(self.version)) {
                    bail!("uv.lock has torch {other}, which this tch does not go with: {way_out}");
                }
                let is_settled = match TorchRequirement::among(&project.listed) {
                    TorchRequirement::Absent => true,
                    TorchRequirement::Exact(versions) => versions.contains(self.version),
                    TorchRequirement::Loose(_) => !locked.is_empty(),
                };
                ensure!(
                    is_settled,
                    "pyproject.toml lets uv take a torch that this tch does not go with: {way_out}"
                );
            }
        }
        self.environment.require_open()
    }

    /// The build is part of it, since pip takes any that is installed for the plain version.
    fn requirement(&self) -> String {
        format!(
            "torch=={}{}",
            self.version,
            self.build
                .as_ref()
                .map(|build| format!("+{build}"))
                .unwrap_or_default()
        )
    }

    /// uv would bring the environment to this version anyway.
    fn is_locked(&self) -> bool {
        self.environment
            .uv()
            .is_some_and(|uv| uv.locked_versions("torch").contains(self.version))
    }

    fn fits(&self, own: &Installed) -> bool {
        own.version == *self.version
            && self
                .build
                .as_ref()
                .is_none_or(|build| *build == own.build())
    }

    fn is_listed(&self) -> bool {
        self.environment
            .uv()
            .is_none_or(|uv| uv.lists("torch") || !uv.locked_versions("torch").is_empty())
    }

    fn has_torch(&self) -> bool {
        !self.environment.was_interrupted()
            && self.is_listed()
            && Installed::read(&self.environment).is_some_and(|own| self.fits(&own))
    }

    fn has_nvcc(&self) -> bool {
        self.environment
            .uv()
            .is_none_or(|uv| uv.lists("cuda-toolkit"))
            && !self.environment.packages("nvidia/cu*/bin/nvcc*").is_empty()
    }

    pub fn is_whole(&self) -> bool {
        self.has_torch() && (!self.nvcc || self.has_nvcc())
    }

    /// Gigabytes to download, and on disk with the installer's cache.
    fn size(&self) -> (f64, f64) {
        let is_cpu = self.build.as_deref() == Some("cpu") || self.host == Os::Apple;
        if self.has_torch() || is_cpu {
            (0.2, 1.5)
        } else {
            (3.0, 9.0)
        }
    }

    pub fn summary(&self) -> String {
        let (nvcc, dir) = (
            if self.nvcc { " and nvcc" } else { "" },
            self.environment.dir.display(),
        );
        let listing = if self.environment.uv().is_some() {
            ", as uv's project lists or will list it"
        } else {
            ""
        };
        format!(
            "{}{nvcc} in {dir}{listing} (a download of about {} GB)",
            self.requirement(),
            self.size().0
        )
    }

    pub fn root(&self) -> Result<PathBuf> {
        let dir = &self.environment.dir;
        torch_in(dir).with_context(|| format!("the installer left no torch in {}", dir.display()))
    }

    pub fn install(&self, context: &Context) -> Result<()> {
        let installer = Installer::new(&context.tools, &self.environment);
        // An nvcc that came with another torch has to follow this one.
        let (had_torch, had_nvcc) = (
            self.has_torch(),
            self.has_nvcc() && matches!(self.environment.owner, Owner::Us),
        );
        let is_in_project = self.environment.uv().is_some() && self.is_listed();
        // A torch that no nvcc goes with is whole all the same.
        let mut without_nvcc = None;
        self.environment
            .install(self.size().1, &self.requirement(), || {
                if !had_torch {
                    let torch = Vec::from_iter((!is_in_project).then(|| self.requirement()));
                    installer.wheels(&torch, self.index.as_deref(), Purpose::Running)?;
                }
                match (self.nvcc || had_nvcc).then(|| self.compiler_requirement()) {
                    Some(Ok(requirement)) => {
                        installer.wheels(&requirement, None, Purpose::Building)?
                    }
                    other => without_nvcc = other.and_then(Result::err).filter(|_| self.nvcc),
                }
                Ok(())
            })?;
        without_nvcc.map_or(Ok(()), Err)
    }

    /// The compiler of the very toolkit release that torch brought.
    fn compiler_requirement(&self) -> Result<Vec<String>> {
        let cuda = Installed::read(&self.environment).and_then(|torch| torch.cuda);
        let cuda = cuda.context("this torch is not built for CUDA, so no nvcc goes with it")?;
        let release = text::release(&cuda);
        let way_out = "leave --nvcc out, and use NVIDIA's installer or conda's cuda-nvcc";
        ensure!(
            cuda.major >= parts::FIRST_WHEELS_WITH_NVCC,
            "pip has no nvcc for CUDA {release}: {way_out}"
        );
        if self
            .environment
            .uv()
            .is_some_and(|uv| uv.lists("cuda-toolkit"))
        {
            return Ok(Vec::new());
        }
        Ok(Release::in_site(&release, files::parent(&self.root()?)).for_pip(&[&parts::COMPILER]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_windows_asks_pytorch_s_own_index() {
        let index = |os| default_index(os, &Version::new(2, 15, 0));
        assert!(index(Os::Windows).unwrap().ends_with("/whl/cu132"));
        assert_eq!(index(Os::Linux), None);
    }
}
