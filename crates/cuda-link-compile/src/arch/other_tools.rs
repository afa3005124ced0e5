//! The architectures for other people's build tools: a list for CMake, and one number for cudaforge
//! and bindgen_cuda.

use cuda_link_core::base::{Code, Finding, Result, files};
use cuda_link_core::context::{Context, Setting};
use cuda_link_core::discover::Toolkit;

use super::choice::{Chosen, Entry, Selector, with_ptx};
use super::local_gpus::LocalGpus;
use super::rules;
use super::spelling::{Arch, dotted};

/// Below this, crates such as candle leave kernels out in silence.
const FIRST_WITH_BF16: u32 = 80;

pub struct ForOtherTools {
    pub archs: Vec<Arch>,
    pub single: u32,
    /// See [`Chosen::gpus`].
    pub gpus: LocalGpus,
}

/// Many of those tools take only one architecture, so without a GPU the default is one.
pub fn for_other_tools(
    context: &Context,
    toolkit: &Toolkit,
    list: Option<&Setting>,
) -> Result<ForOtherTools> {
    let selector = Selector::new(context, toolkit)?;
    let entries = list.map(Entry::parse_list).transpose()?.unwrap_or_default();
    let Chosen {
        mut archs,
        shortfall,
        gpus,
    } = selector.choose(&entries)?;
    if let Some(cause) = shortfall {
        if archs == selector.common() {
            archs.retain(|arch| !arch.is_ptx);
            let single = archs
                .iter()
                .find(|arch| arch.number >= FIRST_WITH_BF16)
                .or(archs.last());
            archs = with_ptx(Vec::from_iter(single.cloned()));
        }
        let names = Vec::from_iter(archs.iter().map(Arch::name)).join(" ");
        let what = format!("{cause}; other build tools will compile for {names}");
        advise_naming_gpu(context, what, 86);
    }
    // The lowest serves the most GPUs, unless cudaforge would tie it to a chip that is not here.
    let lowest = archs
        .iter()
        .map(|arch| arch.number)
        .min()
        .unwrap_or_default();
    let is_loadable = |number: &u32| {
        let ptx = rules::image(&in_cudaforge(*number).as_ptx(), &toolkit.version);
        gpus.capabilities
            .iter()
            .all(|&gpu| rules::suits(&ptx, gpu, &gpus.jit()))
    };
    let lower = selector
        .supported
        .iter()
        .copied()
        .filter(|&number| number < lowest && !rules::is_tegra(number));
    let single = lower.chain([lowest]).rfind(is_loadable).unwrap_or(lowest);
    let machine_code = [in_cudaforge(single)];
    if gpus.capabilities.len() > 1 && !gpus.run(&machine_code, &toolkit.version) {
        let what = format!(
            "this machine has several kinds of GPU, and crates such as candle compile for one: {}",
            dotted(single)
        );
        let newest = gpus.capabilities.last().copied().unwrap_or(single);
        advise_naming_gpu(context, what, newest);
    }
    Ok(ForOtherTools {
        archs: files::unique(archs),
        single,
        gpus,
    })
}

fn advise_naming_gpu(context: &Context, what: String, example: u32) {
    let command = context
        .machine
        .host
        .set_command("CUDA_COMPUTE_CAP", example);
    let fix = format!("name the GPU that the program will run on, as in: {command}");
    context
        .journal
        .warn(Finding::warning(Code::Architecture, what).fix(fix));
}

/// What cudaforge makes of a number.
fn in_cudaforge(number: u32) -> Arch {
    let suffix = match number {
        ..90 => "",
        90..=120 => "a",
        _ => "f",
    };
    Arch {
        suffix,
        ..Arch::machine_code(number)
    }
}
