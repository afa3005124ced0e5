//! The flags of `bundle`. The doc comments on the fields are the `--help` text.

use std::path::PathBuf;

use clap::{Args, ColorChoice};

#[derive(Args)]
pub(crate) struct Options {
    /// The folder to make or update
    #[arg(long, value_name = "DIR")]
    pub(super) out: PathBuf,
    /// A program to bundle; may be repeated
    #[arg(long, value_name = "NAME")]
    pub(super) bin: Vec<String>,
    /// Bundle every program of the chosen packages
    #[arg(long)]
    pub(super) bins: bool,
    /// An example to bundle; may be repeated
    #[arg(long, value_name = "NAME")]
    pub(super) example: Vec<String>,
    /// Choose every package of the workspace
    #[arg(long)]
    pub(super) workspace: bool,
    /// A file or folder to put beside the programs, such as a model; may be repeated
    #[arg(long, value_name = "PATH")]
    pub(super) include: Vec<PathBuf>,
    /// Leave the GPU backend out, for a far smaller folder
    #[arg(long)]
    pub(super) no_gpu: bool,
    /// Fail if Cargo.lock would change
    #[arg(long)]
    pub(super) locked: bool,
    /// Build without the network
    #[arg(long)]
    pub(super) offline: bool,
    /// Both --locked and --offline
    #[arg(long)]
    pub(super) frozen: bool,
    /// The number of cargo's parallel jobs
    #[arg(long, short, value_name = "N", allow_negative_numbers = true)]
    pub(super) jobs: Option<String>,
    #[arg(from_global)]
    pub(super) color: ColorChoice,
}

impl Options {
    /// Cargo's flags that forbid a change to Cargo.lock, or the use of the network.
    pub(super) fn restrictions(&self) -> Vec<&'static str> {
        let flags = [
            ("--locked", self.locked),
            ("--offline", self.offline),
            ("--frozen", self.frozen),
        ];
        flags
            .into_iter()
            .filter_map(|(flag, is_on)| is_on.then_some(flag))
            .collect()
    }
}
