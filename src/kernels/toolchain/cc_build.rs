//! A `cc::Build` that compiles as we would.

use cuda_link_compile::arch::GpuCode;
use cuda_link_compile::nvcc::{self, FlagVariable};
use cuda_link_core::base::{Code, Finding, Os, Result, text};
use cuda_link_core::check;
use cuda_link_core::context::Context;
use cuda_link_core::discover::Toolkit;
use cuda_link_core::discover::cuda::temporary;

use super::choice::Toolchain;
use super::nvcc::Nvcc;
use super::raw_flags;
use crate::kernels::spec::Spec;

/// `cc` has no supported way to be handed an nvcc, so this replaces its defaults with our own
/// arguments.
pub(crate) fn new(context: &Context, toolkit: &Toolkit) -> Result<cc::Build> {
    check::libtorch::supported_target(&context.machine.target)?;
    let spec = raw_flags::resolve(
        context,
        &Spec::default(),
        Some(FlagVariable::read_both(&context.env)),
    )?;
    let toolchain = Toolchain::Nvcc(Nvcc::new(context, toolkit.clone(), &[])?.into());
    let options = toolchain.options(context, &spec, &spec.common, None)?;
    let mut build = cc::Build::new();
    build
        .compiler(&toolchain.compiler().program)
        .cuda(true)
        .cudart("none");
    build
        .no_default_flags(true)
        .inherit_rustflags(false)
        .warnings(false);
    // We watch cc's variables. Its own lines would pass for the script's, and the sources would
    // then go unwatched.
    build.emit_rerun_if_env_changed(false);
    for (name, dir) in temporary::replacement(&context.machine) {
        build.env(name, dir);
    }
    // cc adds CXXFLAGS as they stand.
    build.flag("-forward-unknown-to-host-compiler");
    if let Toolchain::Nvcc(nvcc) = &toolchain {
        build.flags(forwarding_of_slashes(context, nvcc)?);
        build.flags(nvcc.arguments(&options)?);
        for (name, value) in &nvcc.env_overrides {
            build.env(name, value);
        }
    }
    build.flags(options.architectures.list.iter().map(GpuCode::flag));
    Ok(build)
}

/// nvcc takes an MSVC flag such as `/utf-8` in `CXXFLAGS` for a source file, unless it is told not
/// to.
fn forwarding_of_slashes(context: &Context, nvcc: &Nvcc) -> Result<Option<&'static str>> {
    const OPTION: &str = "-forward-slash-prefix-opts";
    let Context {
        env,
        machine,
        tools,
        ..
    } = context;
    let with_slash = |name: String| {
        let words = text::words(env.raw(&name)?.to_str()?);
        Some((name, words.into_iter().find(|word| word.starts_with('/'))?))
    };
    let found = env.forms("CXXFLAGS").into_iter().find_map(with_slash);
    let (Some((name, flag)), Os::Windows) = (found, machine.host.os) else {
        return Ok(None);
    };
    if nvcc::ask(tools, &nvcc.compiler.program, "--help")?.contains(OPTION) {
        return Ok(Some(OPTION));
    }
    Err(Finding::fault(
        Code::BadValue,
        format!("{name} has {flag}, which this nvcc would take for a file"),
    )
    .fix(format!("write it as -{}, which cl takes too", &flag[1..])))
}
