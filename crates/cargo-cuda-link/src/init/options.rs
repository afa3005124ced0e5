//! The flags of `init`. The doc comments on the fields are the `--help` text.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub(crate) struct Options {
    /// Also install the torch that the project's tch needs, or for CUDA code without tch a toolkit,
    /// to suit this machine's GPU and driver
    #[arg(long)]
    pub(super) install: bool,
    /// Also install the nvcc that goes with that torch
    #[arg(long, requires = "install")]
    pub(super) nvcc: bool,
    /// Install torch's build for the CPU, which is a far smaller download
    #[arg(long, requires = "install", conflicts_with_all = ["cuda", "nvcc"])]
    pub(super) cpu: bool,
    /// Install torch's build for this CUDA, such as 13.2, or in a project without tch that toolkit
    /// alone
    #[arg(long, requires = "install", value_name = "VERSION", value_parser = parse_release)]
    pub(super) cuda: Option<String>,
    /// The environment to use, or with --install to fill [default: the active one, or .venv in the
    /// workspace]
    #[arg(long, value_name = "DIR")]
    pub(super) venv: Option<PathBuf>,
    /// Add to an environment of your own: that of --venv, the active one, or the project's
    #[arg(long, requires = "install")]
    pub(super) existing: bool,
    /// The package index to install from
    #[arg(long, requires = "install", value_name = "URL")]
    pub(super) index_url: Option<String>,
    /// Show the changes without making them
    #[arg(long)]
    pub dry_run: bool,
    /// Depend on cuda-link from this git repository
    #[arg(long, value_name = "URL", conflicts_with = "path", value_parser = parse_url)]
    pub(super) git: Option<String>,
    /// Depend on cuda-link from this folder
    #[arg(long, value_name = "DIR")]
    pub(super) path: Option<PathBuf>,
}

impl Options {
    /// Whether `init` is to install, and no flag says for which CUDA.
    pub(super) fn leaves_build_open(&self) -> bool {
        self.install && !self.cpu && self.cuda.is_none() && self.index_url.is_none()
    }
}

/// Normalises a CUDA release, such as `cu132`, `v13.2` or `13.x`, to `13.2` or `13`.
pub(super) fn parse_release(value: &str) -> Result<String, String> {
    let value = value.trim().to_ascii_lowercase();
    let digits = value
        .trim_start_matches("cuda")
        .trim_start_matches("cu")
        .trim_start_matches(['v', '-', ' '])
        .trim_end_matches(['x', '*'])
        .trim_end_matches('.');
    let numbers: Result<Vec<u64>, _> = digits.split('.').map(str::parse).collect();
    match numbers.unwrap_or_default()[..] {
        [joined @ 100..1000] => Ok(format!("{}.{}", joined / 10, joined % 10)),
        [major @ ..100] => Ok(major.to_string()),
        [major @ ..100, minor] => Ok(format!("{major}.{minor}")),
        _ => Err("write a release such as 13.2".to_owned()),
    }
}

fn parse_url(value: &str) -> Result<String, &'static str> {
    if !value.contains("://") {
        return Err("cargo needs a full URL, such as https://HOST/PATH or ssh://git@HOST/PATH");
    }
    Ok(value.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::parse_release;

    #[test]
    fn a_release_has_one_or_two_numbers() {
        assert_eq!(parse_release("cuda-12.10").unwrap(), "12.10");
        assert_eq!(parse_release("cu118").unwrap(), "11.8");
        assert_eq!(parse_release("13.x").unwrap(), "13");
        for bad in ["", "13.2.1", "1320", "latest"] {
            assert!(parse_release(bad).is_err(), "{bad}");
        }
    }
}
