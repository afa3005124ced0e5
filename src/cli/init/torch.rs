//! An environment with the torch that tch needs, through uv or pip.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use semver::Version;

use super::environment::Environment;
use crate::base::{Os, files, text};
use crate::discover::cuda::parts::{self, Release};
use crate::discover::python;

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
    let (_, build) =
        WINDOWS_BUILDS.iter().find(|(first, _)| os == Os::Windows && (torch.major, torch.minor) >= *first)?;
    Some(format!("https://download.pytorch.org/whl/{build}"))
}

pub(super) struct TorchInstall<'a> {
    environment: Environment<'a>,
    host: Os,
    /// The arguments that install torch.
    torch: Vec<String>,
    nvcc: bool,
}

impl<'a> TorchInstall<'a> {
    pub fn new(
        environment: Environment<'a>,
        host: Os,
        torch: &Version,
        index: Option<&str>,
        nvcc: bool,
    ) -> Result<Self> {
        ensure!(!nvcc || host != Os::Apple, "there is no nvcc for macOS: leave --nvcc out");
        let dir = environment.dir.display();
        ensure!(!environment.is_conda(), "{dir} holds conda's toolkit: name another folder with --venv");
        let index = index.map(String::from).or(default_index(host, torch)).map(|url| format!("--index-url={url}"));
        let torch = [format!("torch=={torch}")].into_iter().chain(index).collect();
        Ok(TorchInstall { environment, host, torch, nvcc })
    }

    fn has_torch(&self) -> bool {
        self.environment.has(&self.torch.join(" ")) && torch_in(&self.environment).is_some()
    }

    pub fn is_whole(&self) -> bool {
        self.has_torch() && (!self.nvcc || self.environment.has("nvcc"))
    }

    /// Gigabytes to download, and on disk with the installer's cache.
    fn size(&self) -> (f64, f64) {
        if self.has_torch() || self.host == Os::Apple { (0.2, 1.0) } else { (3.0, 9.0) }
    }

    pub fn summary(&self) -> String {
        let nvcc = if self.nvcc { " and nvcc" } else { "" };
        format!(
            "{}{nvcc} in {} (a download of about {} GB)",
            self.torch[0],
            self.environment.dir.display(),
            self.size().0
        )
    }

    /// Installs what is not there yet, and returns torch's folder.
    pub fn ensure(&self, progress: &dyn Fn(&str, &str)) -> Result<PathBuf> {
        if !self.is_whole() {
            progress("Installing", &self.summary());
            self.install()?;
        }
        let dir = self.environment.dir.display();
        torch_in(&self.environment).with_context(|| format!("the installer left no torch in {dir}"))
    }

    fn install(&self) -> Result<()> {
        let had_torch = self.has_torch();
        // A torch that no nvcc goes with is whole all the same.
        let mut without_nvcc = None;
        self.environment.install(self.size().1, |installer| {
            if !had_torch {
                installer.make_venv()?;
                installer.pip(&self.torch)?;
            }
            let mut parts = vec![self.torch.join(" ")];
            match self.nvcc.then(|| self.compiler_requirement()) {
                Some(Ok(requirement)) => {
                    installer.pip(&requirement)?;
                    parts.push("nvcc".to_owned());
                }
                other => without_nvcc = other.and_then(Result::err),
            }
            Ok(parts)
        })?;
        without_nvcc.map_or(Ok(()), Err)
    }

    /// The compiler of the very toolkit release that torch brought.
    fn compiler_requirement(&self) -> Result<Vec<String>> {
        let torch = torch_in(&self.environment).context("the installer left no torch")?;
        let module = files::read_text(&torch.join("version.py"))?;
        let stated = text::assigned(&module, "cuda").and_then(text::version);
        let cuda = stated.context("this torch is a CPU build, so no nvcc goes with it")?;
        let release = text::release(&cuda);
        let way_out = "leave --nvcc out, and use NVIDIA's installer or conda's cuda-nvcc";
        ensure!(cuda.major >= parts::FIRST_WHEELS_WITH_NVCC, "pip has no nvcc for CUDA {release}: {way_out}");
        Ok(Release::in_site(&release, files::parent(&torch)).for_pip(&[&parts::COMPILER]))
    }
}

pub(super) fn torch_in(environment: &Environment<'_>) -> Option<PathBuf> {
    python::site_packages(&environment.dir).into_iter().map(|site| site.join("torch")).find(|dir| dir.is_dir())
}
