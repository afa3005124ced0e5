//! The command line.

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

/// Sets up, checks and ships programs that use libtorch or CUDA
#[derive(Parser)]
#[command(name = "cargo-cuda-link", bin_name = "cargo cuda-link", version, long_about = None)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub action: Action,
    /// Path to Cargo.toml
    #[arg(long, global = true, value_name = "PATH", help_heading = CARGO)]
    pub manifest_path: Option<PathBuf>,
    /// The package of a workspace to work on
    #[arg(long, short, global = true, value_name = "NAME", help_heading = CARGO)]
    pub package: Option<String>,
    /// The target to build or check for
    #[arg(long, global = true, value_name = "TRIPLE", help_heading = CARGO)]
    pub target: Option<String>,
    /// Features to turn on, separated by commas or spaces
    #[arg(long, short = 'F', global = true, help_heading = CARGO)]
    pub features: Vec<String>,
    /// Build with the release profile
    #[arg(long, short, global = true, help_heading = CARGO)]
    pub release: bool,
    /// When to use colour
    #[arg(long, global = true, value_enum, default_value_t, value_name = "WHEN", help_heading = CARGO)]
    pub color: Color,
}

const CARGO: &str = "Cargo's options";

#[derive(Clone, Copy, Default, ValueEnum)]
pub(super) enum Color {
    #[default]
    Auto,
    Always,
    Never,
}

impl Color {
    pub fn name(self) -> &'static str {
        match self {
            Color::Auto => "auto",
            Color::Always => "always",
            Color::Never => "never",
        }
    }
}

#[derive(Subcommand)]
pub(super) enum Action {
    /// Say why a program does not start or sees no GPU
    Doctor {
        /// A program or library to examine, in place of the project
        binary: Option<PathBuf>,
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
        /// Show the dependency tree
        #[arg(long)]
        tree: bool,
        /// Count a missing GPU, driver or GPU backend as a fault
        #[arg(long)]
        require_gpu: bool,
        /// Look for the system's files under this folder, such as a wine prefix's drive_c
        #[arg(long, value_name = "DIR")]
        sysroot: Option<PathBuf>,
    },
    /// Add cuda-link to a project, and record the libtorch that it is to use
    Init {
        /// Also install the torch that the project's tch needs
        #[arg(long)]
        install: bool,
        /// Also install the nvcc that goes with that torch
        #[arg(long, requires = "install")]
        nvcc: bool,
        /// Where to install [default: .venv in the workspace]
        #[arg(long, requires = "install", value_name = "DIR")]
        venv: Option<PathBuf>,
        /// The package index to get torch from
        #[arg(long, requires = "install", value_name = "URL")]
        index_url: Option<String>,
        /// Show the changes without making them
        #[arg(long)]
        dry_run: bool,
        /// Depend on cuda-link from this git repository
        #[arg(long, value_name = "URL", conflicts_with = "path")]
        git: Option<String>,
        /// Depend on cuda-link from this folder
        #[arg(long, value_name = "DIR")]
        path: Option<PathBuf>,
    },
    /// Build a program, and make a folder that runs on another machine
    Bundle {
        /// The folder to make
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// The program to bundle, if the package has several
        #[arg(long, value_name = "NAME")]
        bin: Option<String>,
        /// Leave the GPU backend out, for a far smaller folder
        #[arg(long)]
        no_gpu: bool,
    },
}
