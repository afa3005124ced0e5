//! An environment with a toolkit and no torch: pip's, or conda's for a CUDA whose wheels have no nvcc.

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};

use super::environment::Environment;
use super::torch::torch_in;
use crate::base::Os;
use crate::context::Context;
use crate::discover::cuda::parts::{self, Release};

/// What candle links. Any other library is one `pip install` away, which the linker's error names.
const LIBRARIES: [&str; 3] = ["nvrtc", "cublas", "curand"];
/// conda-forge has nvcc from this major version on.
const OLDEST: u64 = 12;

/// `13.2` or `13`, from any usual spelling of it.
pub(super) fn parse_release(value: &str) -> Result<String, String> {
    let value = value.trim().to_ascii_lowercase();
    let number = value.trim_start_matches("cuda").trim_start_matches("cu").trim_start_matches(['v', '-', ' ']);
    let numbers = number.trim_end_matches(['x', '*']).trim_end_matches('.').split('.').map(str::parse::<u64>);
    let (major, minor) = match numbers.collect::<Result<Vec<_>, _>>().unwrap_or_default()[..] {
        [joined @ 100..1000] => (joined / 10, Some(joined % 10)),
        [major @ ..100] => (major, None),
        [major @ ..100, minor] => (major, Some(minor)),
        _ => return Err("write a release such as 13.2, or 13 for the newest of those".to_owned()),
    };
    if major < OLDEST {
        return Err(format!("pip and conda-forge have no nvcc before CUDA {OLDEST}: use NVIDIA's installer"));
    }
    Ok(minor.map_or(major.to_string(), |minor| format!("{major}.{minor}")))
}

pub(super) struct ToolkitInstall<'a> {
    pub environment: Environment<'a>,
    release: String,
    /// The program to install with, if pip will not do.
    conda: Option<PathBuf>,
    arguments: Vec<String>,
}

impl<'a> ToolkitInstall<'a> {
    pub fn new(context: &Context, environment: Environment<'a>, name: &str, index: Option<&str>) -> Result<Self> {
        ensure!(context.machine.host.os != Os::Apple, "there is no CUDA toolkit for macOS");
        let release = Release::named(name);
        let wanted =
            Vec::from_iter([&parts::COMPILER].into_iter().chain(LIBRARIES.into_iter().filter_map(parts::with_library)));
        let needs_conda = release.major() < parts::FIRST_WHEELS_WITH_NVCC;

        let (dir, way_out) = (environment.dir.display(), "delete it, or name another folder with --venv");
        ensure!(torch_in(&environment).is_none(), "{dir} holds torch, which needs its own CUDA: {way_out}");
        let is_other_kind =
            if needs_conda { environment.dir.join("pyvenv.cfg").exists() } else { environment.is_conda() };
        ensure!(!is_other_kind, "{dir} holds a toolkit from another installer than CUDA {name} takes: {way_out}");

        let (conda, arguments) = if needs_conda {
            ensure!(index.is_none(), "CUDA {name} comes from conda-forge: leave --index-url out");
            let program = ["micromamba", "mamba", "conda"].iter().find_map(|name| context.tools.program(name));
            let advice =
                format!("pip has no nvcc for CUDA {name}: put micromamba, mamba or conda on PATH, or choose CUDA 13");
            (Some(program.context(advice)?), release.for_conda(&wanted))
        } else {
            (None, release.for_pip(&wanted).into_iter().chain(index.map(|url| format!("--index-url={url}"))).collect())
        };
        Ok(ToolkitInstall { environment, release: name.to_owned(), conda, arguments })
    }

    pub fn is_whole(&self) -> bool {
        self.environment.has(&self.arguments.join(" "))
    }

    /// Gigabytes to download, and on disk with the installer's cache.
    fn size(&self) -> (f64, f64) {
        if self.conda.is_some() { (1.0, 4.0) } else { (0.7, 2.5) }
    }

    pub fn summary(&self) -> String {
        let (release, dir, download) = (&self.release, self.environment.dir.display(), self.size().0);
        format!("CUDA {release} with nvcc, NVRTC, cuBLAS and cuRAND in {dir} (a download of about {download} GB)")
    }

    pub fn install(&self) -> Result<()> {
        self.environment.install(self.size().1, |installer| {
            match &self.conda {
                Some(program) => installer.conda(program, &self.arguments)?,
                None => installer.make_venv().and_then(|()| installer.pip(&self.arguments))?,
            }
            Ok(vec![self.arguments.join(" ")])
        })
    }
}
