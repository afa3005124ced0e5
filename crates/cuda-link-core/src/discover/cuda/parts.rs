//! The parts that a toolkit is installed in, and the packages that have them.

use std::path::{Path, PathBuf};

use super::toolkit::Toolkit;
use crate::base::{Code, Finding, Result, Target, files, text};

pub struct Part {
    pub title: &'static str,
    /// As `-l` calls them. The names of the part's headers and archives start with the first.
    pub libraries: &'static [&'static str],
    wheel: Wheel,
    conda: &'static str,
}

impl Part {
    fn is_compiler(&self) -> bool {
        self.libraries.is_empty()
    }
}

#[derive(Clone, Copy)]
enum Wheel {
    /// Extras of `cuda-toolkit`, which keeps them to one release.
    Extras(&'static str),
    /// A package of its own, whose name ends in CUDA's major version.
    Apart(&'static str),
}

use Wheel::{Apart, Extras};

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

pub const LIBRARIES: &[Part] = &[
    part(
        "the CUDA runtime",
        &["cudart"],
        Extras("cudart"),
        "cuda-cudart-dev",
    ),
    part("NVRTC", &["nvrtc"], Extras("nvrtc"), "cuda-nvrtc-dev"),
    part(
        "cuBLAS",
        &["cublas", "cublasLt"],
        Extras("cublas"),
        "libcublas-dev",
    ),
    part("cuRAND", &["curand"], Extras("curand"), "libcurand-dev"),
    part(
        "cuFFT",
        &["cufft", "cufftw"],
        Extras("cufft"),
        "libcufft-dev",
    ),
    part(
        "cuSPARSE",
        &["cusparse"],
        Extras("cusparse"),
        "libcusparse-dev",
    ),
    part(
        "cuSOLVER",
        &["cusolver", "cusolverMg"],
        Extras("cusolver"),
        "libcusolver-dev",
    ),
    part(
        "cuFile",
        &["cufile", "cufile_rdma"],
        Extras("cufile"),
        "libcufile-dev",
    ),
    part("CUPTI", &["cupti"], Extras("cupti"), "cuda-cupti-dev"),
    part("NPP", NPP, Extras("npp"), "libnpp-dev"),
    part("nvJPEG", &["nvjpeg"], Extras("nvjpeg"), "libnvjpeg-dev"),
    part(
        "nvJitLink",
        &["nvJitLink"],
        Extras("nvjitlink"),
        "libnvjitlink-dev",
    ),
    part(
        "nvFatbin",
        &["nvfatbin"],
        Extras("nvfatbin"),
        "libnvfatbin-dev",
    ),
    part("NVML", &["nvidia-ml"], Extras("nvml"), "cuda-nvml-dev"),
    part("cuDNN", &["cudnn"], Apart("nvidia-cudnn"), "cudnn"),
    part("NCCL", &["nccl"], Apart("nvidia-nccl"), "nccl"),
    part("cuTENSOR", &["cutensor"], Apart("cutensor"), "cutensor"),
];

/// The first major version whose wheels have nvcc.
pub const FIRST_WHEELS_WITH_NVCC: u64 = 13;

pub fn with_library(name: &str) -> Option<&'static Part> {
    LIBRARIES.iter().find(|part| part.libraries.contains(&name))
}

/// A release of CUDA to install parts of.
pub struct Release {
    /// `13.2`, or `13` for the newest of those.
    name: String,
    /// The `cuda-toolkit` that is installed already, which another package may require.
    installed: Option<String>,
    /// Where the rest of it is.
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

    /// The release as the wheels in `site` have it.
    pub fn in_site(name: &str, site: &Path) -> Release {
        let records = files::matching(
            site,
            &format!("cuda_toolkit-{}.*dist-info", glob::Pattern::escape(name)),
        );
        let version = |record: &Path| {
            Some(
                files::name(&record.with_extension(""))
                    .split_once('-')?
                    .1
                    .to_owned(),
            )
        };
        Release {
            installed: records.first().and_then(|record| version(record)),
            ..Release::named(name)
        }
    }

    pub fn of(toolkit: &Toolkit) -> Release {
        let name = text::release(&toolkit.version);
        let release = toolkit.site_packages().map_or_else(
            || Release::named(&name),
            |site| Release::in_site(&name, site),
        );
        Release {
            environment: toolkit.environment().map(Path::to_owned),
            ..release
        }
    }

    pub fn major(&self) -> u64 {
        text::version(&self.name).map_or(0, |version| version.major)
    }

    pub fn for_pip(&self, parts: &[&Part]) -> Vec<String> {
        let (mut extras, mut requirements) = (Vec::new(), Vec::new());
        for part in parts {
            match part.wheel {
                Extras(names) => extras.push(names),
                Apart(name) => requirements.push(format!("{name}-cu{}", self.major())),
            }
        }
        if !extras.is_empty() {
            let version = self
                .installed
                .clone()
                .unwrap_or_else(|| format!("{}.*", self.name));
            requirements.insert(0, format!("cuda-toolkit[{}]=={version}", extras.join(",")));
        }
        requirements
    }

    pub fn for_conda(&self, parts: &[&Part]) -> Vec<String> {
        let packages = parts
            .iter()
            .flat_map(|part| part.conda.split(' '))
            .map(String::from);
        packages
            .chain([format!("cuda-version={}", self.name)])
            .collect()
    }

    /// The commands that install a part, ready to paste, also where the environment is not active.
    pub fn commands(&self, part: &Part) -> String {
        let (mut pip, mut conda) = ("pip install".to_owned(), "conda install".to_owned());
        let is_conda = self
            .environment
            .as_ref()
            .is_some_and(|prefix| prefix.join("conda-meta").is_dir());
        if let Some(prefix) = &self.environment {
            let quoted = text::shell_quote(&prefix.to_string_lossy());
            if is_conda {
                conda += &format!(" -p {quoted}");
            } else if prefix.join("bin/pip").is_file() {
                pip = format!("{quoted}/bin/{pip}");
            } else if prefix.join("bin").is_dir() {
                pip = format!("uv {pip} --python {quoted}");
            }
        }
        let conda = format!(
            "`{conda} -c conda-forge {}`",
            self.for_conda(&[part]).join(" ")
        );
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

/// Fails unless the toolkit has all that any compile takes.
pub fn require_compiler(host: &Target, toolkit: &Toolkit) -> Result<()> {
    let mut absent = Vec::new();
    let mut headers = vec!["cuda_runtime.h"];
    match &toolkit.nvcc {
        None => absent.push("nvcc"),
        // Where a wrapper script keeps the rest is its own business.
        Some(nvcc) if nvcc.with_file_name("nvcc.profile").is_file() => {
            let has = |dir: &str, name: &str| {
                files::parent(nvcc)
                    .join(dir)
                    .join(host.program(name))
                    .is_file()
            };
            absent.extend(
                ["cicc", "ptxas"]
                    .iter()
                    .filter(|name| !has(".", name) && !has("../nvvm/bin", name)),
            );
            headers.extend(["crt/host_config.h", "thrust/version.h"]);
        }
        Some(_) => {}
    }
    absent.extend(headers.iter().filter(|name| toolkit.header(name).is_none()));
    if absent.is_empty() {
        return Ok(());
    }
    Err(Finding::fault(
        Code::ToolkitNotFound,
        format!("{} cannot compile", toolkit.summary()),
    )
    .why(format!("it lacks {}", absent.join(", ")))
    .fix(format!("run {}", Release::of(toolkit).commands(&COMPILER))))
}
