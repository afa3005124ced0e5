//! The separately installed parts of a CUDA toolkit, such as nvcc and cuBLAS, and the pip and conda
//! commands that install them.

use std::path::{Path, PathBuf};

use super::toolkit::Toolkit;
use crate::base::{Code, Finding, Result, Target, files, text};

pub struct Part {
    pub title: &'static str,
    /// The names that `-l` takes. The part's headers and archives start with the first name.
    pub libraries: &'static [&'static str],
    /// How pip installs the part.
    wheel: Wheel,
    /// The part's conda packages, separated by spaces.
    conda: &'static str,
}

impl Part {
    fn is_compiler(&self) -> bool {
        self.libraries.is_empty()
    }
}

#[derive(Clone, Copy)]
enum Wheel {
    /// These extras of the `cuda-toolkit` package, which keeps all parts at one release.
    Extras(&'static str),
    /// A separate package, whose name gets a suffix such as `-cu13`.
    Separate(&'static str),
}

use Wheel::{Extras, Separate};

const fn part(
    title: &'static str,
    libraries: &'static [&'static str],
    wheel: Wheel,
    conda: &'static str,
) -> Part {
    Part {
        title,
        libraries,
        wheel,
        conda,
    }
}

pub const COMPILER: Part = part(
    "nvcc",
    &[],
    Extras("nvcc,cudart,cccl,crt,nvvm"),
    "cuda-nvcc cuda-cudart-dev",
);

const NPP: &[&str] = &[
    "nppc", "nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc",
    "npps",
];

#[rustfmt::skip]
pub const LIBRARIES: &[Part] = &[
    part("the CUDA runtime", &["cudart"], Extras("cudart"), "cuda-cudart-dev"),
    part("NVRTC", &["nvrtc"], Extras("nvrtc"), "cuda-nvrtc-dev"),
    part("cuBLAS", &["cublas", "cublasLt"], Extras("cublas"), "libcublas-dev"),
    part("cuRAND", &["curand"], Extras("curand"), "libcurand-dev"),
    part("cuFFT", &["cufft", "cufftw"], Extras("cufft"), "libcufft-dev"),
    part("cuSPARSE", &["cusparse"], Extras("cusparse"), "libcusparse-dev"),
    part("cuSOLVER", &["cusolver", "cusolverMg"], Extras("cusolver"), "libcusolver-dev"),
    part("cuFile", &["cufile", "cufile_rdma"], Extras("cufile"), "libcufile-dev"),
    part("CUPTI", &["cupti"], Extras("cupti"), "cuda-cupti-dev"),
    part("NPP", NPP, Extras("npp"), "libnpp-dev"),
    part("nvJPEG", &["nvjpeg"], Extras("nvjpeg"), "libnvjpeg-dev"),
    part("nvJitLink", &["nvJitLink"], Extras("nvjitlink"), "libnvjitlink-dev"),
    part("nvFatbin", &["nvfatbin"], Extras("nvfatbin"), "libnvfatbin-dev"),
    part("NVML", &["nvidia-ml"], Extras("nvml"), "cuda-nvml-dev"),
    part("cuDNN", &["cudnn"], Separate("nvidia-cudnn"), "cudnn"),
    part("NCCL", &["nccl"], Separate("nvidia-nccl"), "nccl"),
    part("cuTENSOR", &["cutensor"], Separate("cutensor"), "cutensor"),
];

/// The first major version whose wheels have nvcc.
pub const FIRST_WHEELS_WITH_NVCC: u64 = 13;

/// Returns the part that has the library `name`.
pub fn with_library(name: &str) -> Option<&'static Part> {
    LIBRARIES.iter().find(|part| part.libraries.contains(&name))
}

/// A release of CUDA to install parts of.
pub struct Release {
    /// Such as `13.2`, or `13` for the newest 13.x.
    name: String,
    /// The exact version of the installed `cuda-toolkit` package, which torch may require.
    installed: Option<String>,
    /// The environment that holds the parts installed so far.
    environment: Option<PathBuf>,
}

impl Release {
    pub fn named(name: &str) -> Release {
        Release {
            name: name.to_owned(),
            installed: None,
            environment: None,
        }
    }

    /// Returns the release `name`, at the version that is installed in `site`, if any is.
    pub fn in_site(name: &str, site: &Path) -> Release {
        let mut release = Release::named(name);
        let pattern = format!("cuda_toolkit-{}.*dist-info", glob::Pattern::escape(name));
        if let Some(dist_info) = files::matching(site, &pattern).first() {
            let stem = files::name(&dist_info.with_extension(""));
            release.installed = stem.split_once('-').map(|(_, version)| version.to_owned());
        }
        release
    }

    pub fn of(toolkit: &Toolkit) -> Release {
        let name = text::release(&toolkit.version);
        let mut release = match toolkit.site_packages() {
            Some(site) => Release::in_site(&name, site),
            None => Release::named(&name),
        };
        release.environment = toolkit.environment().map(Path::to_owned);
        release
    }

    pub fn major(&self) -> u64 {
        text::version(&self.name).map_or(0, |version| version.major)
    }

    /// Returns the requirements that make pip install `parts`.
    pub fn for_pip(&self, parts: &[&Part]) -> Vec<String> {
        let (mut extras, mut requirements) = (Vec::new(), Vec::new());
        for part in parts {
            match part.wheel {
                Extras(names) => extras.push(names),
                Separate(name) => requirements.push(format!("{name}-cu{}", self.major())),
            }
        }
        if !extras.is_empty() {
            let version = self.installed.clone().unwrap_or(format!("{}.*", self.name));
            requirements.insert(0, format!("cuda-toolkit[{}]=={version}", extras.join(",")));
        }
        requirements
    }

    /// Returns the packages that make conda install `parts`.
    pub fn for_conda(&self, parts: &[&Part]) -> Vec<String> {
        let names = parts.iter().flat_map(|part| part.conda.split(' '));
        let mut packages = Vec::from_iter(names.map(String::from));
        packages.push(format!("cuda-version={}", self.name));
        packages
    }

    /// Returns the commands that install `part`, for a message. They work even if the environment
    /// is not active.
    pub fn commands(&self, part: &Part) -> String {
        let mut pip = "pip install".to_owned();
        let mut conda = "conda install".to_owned();
        let mut is_conda = false;
        if let Some(prefix) = &self.environment {
            let quoted = text::shell_quote(&prefix.to_string_lossy());
            is_conda = prefix.join("conda-meta").is_dir();
            if is_conda {
                conda += &format!(" -p {quoted}");
            } else if prefix.join("bin/pip").is_file() {
                pip = format!("{quoted}/bin/{pip}");
            } else if prefix.join("bin").is_dir() {
                pip = format!("uv {pip} --python {quoted}");
            }
        }
        let packages = self.for_conda(&[part]).join(" ");
        let conda = format!("`{conda} -c conda-forge {packages}`");
        if part.is_compiler() && self.major() < FIRST_WHEELS_WITH_NVCC {
            return format!("{conda} (pip has nvcc only from CUDA {FIRST_WHEELS_WITH_NVCC} on)");
        }
        let pip = format!("`{pip} '{}'`", self.for_pip(&[part]).join("' '"));
        if is_conda {
            format!("{conda} or {pip}")
        } else {
            format!("{pip} or {conda}")
        }
    }
}

/// Fails unless the toolkit has the programs and headers that every compile needs.
pub fn require_compiler(host: &Target, toolkit: &Toolkit) -> Result<()> {
    let mut absent = Vec::new();
    let mut headers = vec!["cuda_runtime.h"];
    match &toolkit.nvcc {
        None => absent.push("nvcc"),
        Some(nvcc) if nvcc.with_file_name("nvcc.profile").is_file() => {
            let dirs = [".", "../nvvm/bin"].map(|dir| files::parent(nvcc).join(dir));
            let is_absent = |name: &&str| files::find_in(&dirs, &host.program(name)).is_none();
            absent.extend(["cicc", "ptxas"].into_iter().filter(is_absent));
            headers.extend(["crt/host_config.h", "thrust/version.h"]);
        }
        // This nvcc is a wrapper script, and the real one's parts may be anywhere.
        Some(_) => {}
    }
    absent.extend(headers.iter().filter(|name| toolkit.header(name).is_none()));
    if absent.is_empty() {
        return Ok(());
    }
    let what = format!("{} cannot compile", toolkit.summary());
    Err(Finding::fault(Code::ToolkitNotFound, what)
        .why(format!("it lacks {}", absent.join(", ")))
        .fix(format!("run {}", Release::of(toolkit).commands(&COMPILER))))
}
