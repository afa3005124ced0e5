//! Defines the subcommands and the flags that they share. The doc comments are the `--help` text.

use clap::{ColorChoice, Parser, Subcommand};

use super::project::Selector;
use super::{bundle, cache, doctor, exec, init};

/// Sets up, checks and ships programs that use libtorch or CUDA
#[derive(Parser)]
#[command(name = "cargo-cuda-link", bin_name = "cargo cuda-link", version, long_about = None)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub action: Action,
    #[command(flatten, next_help_heading = "Cargo's options")]
    pub selector: Selector,
    /// When to use colour
    #[arg(long, global = true, value_enum, default_value_t, value_name = "WHEN")]
    pub color: ColorChoice,
}

#[derive(Subcommand)]
pub(super) enum Action {
    /// Say why a program does not start or sees no GPU
    Doctor(doctor::Options),
    /// Add cuda-link to a project, and record the libtorch or toolkit that it is to use
    Init(init::Options),
    /// Run a command with the CUDA toolkit and libtorch as other people's crates expect them
    Exec(exec::Options),
    /// Build programs, and make a folder that runs on another machine
    Bundle(bundle::Options),
    /// Show or clear the cache of compiled kernels and of torch-sys
    Cache(cache::Options),
}
