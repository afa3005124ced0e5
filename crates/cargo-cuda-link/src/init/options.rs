//! `init`'s part of the command line.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
pub(crate) struct Options {
    /// Also install the torch that the project's tch needs, or in a project without tch the toolkit of --cuda
    #[arg(long)]
    pub(super) install: bool,
    /// Also install the nvcc that goes with that torch
    #[arg(long, requires = "install")]
    pub(super) nvcc: bool,
    /// Install torch's build for the CPU, which is a far smaller download
    #[arg(long, requires = "install", conflicts_with_all = ["cuda", "nvcc"])]
    pub(super) cpu: bool,
    /// Install torch's build for this CUDA, such as 13.2, or in a project without tch that toolkit alone
    #[arg(long, requires = "install", value_name = "VERSION", value_parser = parse_release)]
    pub(super) cuda: Option<String>,
    /// The environment to use, or with --install to fill [default: the active one, or .venv in the workspace]
    #[arg(long, value_name = "DIR")]
    pub(super) venv: Option<PathBuf>,
    /// Add to an environment of your own: that of --venv, the active one, or the project's
    #[arg(long, requires = "install")]
    pub(super) existing: bool,
    /// The package index to install from
    #[arg(long, requires = "install", value_name = "URL")]
    pub(super) index_url: Option<String>,
    /// Replace the LIBTORCH in .cargo/config.toml with one that serves every checkout
    #[arg(long)]
    pub(super) convert: bool,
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

/// `13.2` or `13`, from any usual spelling of it.
pub(super) fn parse_release(value: &str) -> Result<String, String> {
    let value = value.trim().to_ascii_lowercase();
    let number = value
        .trim_start_matches("cuda")
        .trim_start_matches("cu")
        .trim_start_matches(['v', '-', ' ']);
    let numbers = number
        .trim_end_matches(['x', '*'])
        .trim_end_matches('.')
        .split('.')
        .map(str::parse::<u64>);
    match numbers.collect::<Result<Vec<_>, _>>().unwrap_or_default()[..] {
        [joined @ 100..1000] => Ok(format!("{}.{}", joined / 10, joined % 10)),
        [major @ ..100] => Ok(major.to_string()),
        [major @ ..100, minor] => Ok(format!("{major}.{minor}")),
        _ => Err("write a release such as 13.2".to_owned()),
    }
}

fn parse_url(value: &str) -> Result<String, &'static str> {
    let advice = "cargo needs a full URL, such as https://HOST/PATH or ssh://git@HOST/PATH";
    Some(value.trim().to_owned())
        .filter(|url| url.contains("://"))
        .ok_or(advice)
}
