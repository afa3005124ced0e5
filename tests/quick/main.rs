//! The quick tier: stand-ins and made-up machines. It needs only Rust and a C compiler.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod architectures;
mod bad_input;
mod builder;
mod bundle;
mod cache;
mod cuda_libraries;
mod dependents;
mod doctor;
mod doctor_gpus;
mod doctor_projects;
mod doctor_reality;
mod exec;
mod extensions;
mod find_libtorch;
mod find_toolkit;
mod fixes;
mod freshness;
mod harm;
mod init;
mod kernels;
mod layers;
mod link_plan;
mod linker_wrapper;
mod lint_builds;
mod machines;
mod manual;
mod nvcc_wrapper;
mod other_crates;
mod packages;
mod project_set_up;
mod public_api;
mod rebuilds;
mod record;
mod scheduler;
mod staleness;
mod teams;
mod toolchains;
mod torch_sys;
mod unusual_includes;
mod view;
mod wheels;
mod windows;
