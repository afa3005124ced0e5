//! Lets the nvcc wrapper refuse a compile whose result this machine could not run.
//!
//! Only its command line shows what another tool makes of the architectures that we hand out: cudaforge
//! and ggml add suffixes, and some crates ask for PTX alone. A variable describes the machine, since
//! asking nvidia-smi would slow every compile down.

use cuda_link_core::base::{Result, text};
use cuda_link_core::context::Context;
use semver::Version;

use super::variable::Variable;
use crate::arch::{Arch, LocalGpus, gencode};
use crate::engine::flags::{self, Flag};

/// Has the toolkit's release, the driver's, and the GPUs: `13.2 13.0 86 120`.
const VARIABLE: &str = "__CUDA_LINK_GPUS";
const UNKNOWN: &str = "?";

pub(super) fn variable(gpus: &LocalGpus, cuda: &Version) -> Option<Variable> {
    if gpus.capabilities.is_empty() {
        return None;
    }
    let mut words = vec![
        text::release(cuda),
        gpus.max_cuda
            .as_ref()
            .map_or(UNKNOWN.to_owned(), text::release),
    ];
    words.extend(gpus.capabilities.iter().map(u32::to_string));
    Some(Variable::ours(VARIABLE, words.join(" ")))
}

fn read(value: &str) -> Option<(LocalGpus, Version)> {
    let mut words = value.split(' ');
    let cuda = text::version(words.next()?)?;
    let max_cuda = text::version(words.next()?);
    let capabilities = words.filter_map(|word| word.parse().ok()).collect();
    Some((
        LocalGpus {
            capabilities,
            max_cuda,
        },
        cuda,
    ))
}

/// `words` are nvcc's arguments. `handed_out` are the variables that have our architectures, and the
/// first is the one for the user to set. One GPU that runs the result is enough, since some tools
/// cannot serve two kinds.
pub fn require_run(context: &Context, words: &[String], handed_out: &[&str]) -> Result<()> {
    let Context { env, machine, .. } = context;
    let Some((gpus, cuda)) = read(env.cargo(VARIABLE)) else {
        return Ok(());
    };
    let mut ours = Vec::new();
    for name in handed_out {
        if env.user_setting(name)?.is_some() {
            return Ok(());
        }
        ours.extend(text::numbers(env.cargo(name)));
    }
    let flags = flags::parse(words);
    let makes_ptx = flags.iter().any(is_ptx_flag);
    let mut codes = gencode::codes(&flags, !makes_ptx);
    if makes_ptx {
        codes = codes.iter().map(Arch::as_ptx).collect();
        codes.dedup();
    }
    if !codes.iter().any(|code| ours.contains(&code.number.into())) {
        // The crate has chosen for itself. Only PTX that the driver cannot read is sure to fail.
        if !makes_ptx {
            return Ok(());
        }
        codes = vec![Arch::machine_code(0).as_ptx()];
    }
    let runs_on = |&gpu: &u32| gpus.only(gpu).run(&codes, &cuda);
    if gpus.capabilities.iter().any(runs_on) {
        return Ok(());
    }
    gpus.require_run(&codes, &cuda, &machine.host, handed_out[0])
        .map_err(|fault| {
            let fix = format!(
                "{}\nIf the machine has changed since `cargo cuda-link init`, run that again",
                fault.fix
            );
            fault.fix(fix)
        })
}

fn is_ptx_flag(flag: &Flag) -> bool {
    flag.kind == flags::Kind::Action(crate::engine::Action::Ptx)
}
