//! Makes the static constructors in NVIDIA's older archives run under lld.
//!
//! NVRTC, nvJitLink and the PTX compiler list their constructors in `.ctors`. bfd, gold and mold
//! move those to `.init_array`. lld does not, so the library links but does not work.
//!
//! lld puts the `.ctors` of a `crtbegin.o` first and those of a `crtend.o` last. This module
//! compiles two objects with those names, which run the entries between them. With the other
//! linkers there are none.

use std::io;
use std::path::Path;

use super::platform::Scripts;
use crate::base::{Code, Finding, Result, digest, files, process};
use crate::context::{Context, PROBE_TIMEOUT};
use crate::package::Linker;
use crate::plan::Plan;

/// Several crates may each link a copy of these objects, so their shared symbols are weak.
const BEGIN: &str = r#"
typedef void (*step)(void);
__attribute__((used, section(".ctors"), aligned(sizeof(step)))) static step first[1] = {0};
__attribute__((visibility("hidden"))) extern step cuda_link_last_ctor[];
__attribute__((weak, visibility("hidden"))) int cuda_link_ran_ctors;
__attribute__((constructor)) static void run(void) {
    step *volatile start = first, *volatile at = cuda_link_last_ctor;
    if (cuda_link_ran_ctors++) return;
    while (--at > start)
        if (*at) (*at)();
}
"#;
const END: &str = r#"
typedef void (*step)(void);
__attribute__((used, weak, visibility("hidden"), section(".ctors"), aligned(sizeof(step))))
step cuda_link_last_ctor[1] = {0};
"#;

pub(super) fn plan(context: &Context) -> Result<Plan> {
    let dir = context.machine.work_dir()?.join("constructors");
    let (begin, end) = (dir.join("crtbegin.o"), dir.join("crtend.o"));
    compile(context, BEGIN, &begin)?;
    compile(context, END, &end)?;
    // A linker script reaches dependents, and unlike an archive it keeps the objects' file names.
    let name = format!("cuda_link_ctors_{}", digest::short(&dir));
    let mut scripts = Scripts::new(dir, Linker::detect(&context.env));
    scripts.add(&name, &[&begin, &end])?;
    let mut plan = scripts.into_plan();
    plan.library(format!("dylib={name}"));
    Ok(plan)
}

fn compile(context: &Context, code: &str, object: &Path) -> Result<()> {
    let source = object.with_extension("c");
    files::write(&source, code.as_bytes()).map_err(Finding::writing(&source))?;
    let mut build = cc::Build::new();
    build
        .pic(true)
        .opt_level(0)
        .debug(false)
        .warnings(false)
        .cargo_metadata(false)
        .cargo_warnings(false);
    let fault = |error: io::Error| {
        let what = "the start-up code for static CUDA libraries could not be compiled";
        Finding::fault(Code::HostCompiler, what)
            .why(error.to_string())
            .fix("install gcc, or set CC to a C compiler for the target")
    };
    let find_compiler = move || build.try_get_compiler();
    let compiler = context.tools.probe_with("the C compiler", find_compiler);
    let mut command = compiler.map_err(fault)?.to_command();
    command.args(["-fno-lto", "-c"]).arg(&source);
    command.arg("-o").arg(object);
    process::run_ok(&mut command, PROBE_TIMEOUT).map_err(fault)?;
    Ok(())
}
