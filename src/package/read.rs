//! Learns about the calling package, from cargo or else from its files.

use toml::de::DeTable;

use super::choices::plain_key;
use super::description::{Package, TorchSys};
use super::lockfile::{Lockfile, TCH};
use crate::base::{Code, Finding, files};
use crate::context::Context;

/// Never fails: without `cargo metadata`, the package's files tell nearly as much.
pub(crate) fn read(context: &Context) -> Package {
    let manifest = context.machine.package_dir.join("Cargo.toml");
    if manifest.is_file() {
        context.journal.watch(manifest);
    }
    #[cfg(feature = "metadata")]
    let mut package = super::metadata::describe(context).unwrap_or_else(|reason| from_files(context, reason));
    #[cfg(not(feature = "metadata"))]
    let mut package = from_files(context, "cuda-link's `metadata` feature is off".to_owned());

    if context.env.untracked("DEP_TCH_LIBTORCH_LIB").is_some() {
        package.torch_sys = TorchSys::Certain;
    }
    package
}

fn from_files(context: &Context, reason: String) -> Package {
    let (dir, name) = (&context.machine.package_dir, context.env.cargo("CARGO_PKG_NAME"));
    let lockfile = Lockfile::find(dir, name);
    let text = files::read_text(&dir.join("Cargo.toml")).unwrap_or_default();
    let manifest = DeTable::parse(&text).map(|parsed| parsed.into_inner()).unwrap_or_default();
    let has =
        |table: &str, paths: &[&str]| manifest.contains_key(table) || paths.iter().any(|own| dir.join(own).exists());
    let tools = manifest.get("package").and_then(|package| package.get_ref().get("metadata")?.get_ref().as_table());
    context.journal.note(format!("package: judged by its files, because {reason}"));
    if tools.is_some_and(|tools| tools.keys().any(|tool| plain_key(tool.get_ref()) == "cuda-link")) {
        let finding = Finding::warning(Code::BadValue, "[package.metadata.cuda-link] was not read")
            .why(reason)
            .fix("state these choices through cuda_link::Config in build.rs");
        context.journal.warn(finding);
    }
    Package {
        has_library: has("lib", &["src/lib.rs"]),
        has_program: has("bin", &["src/main.rs", "src/bin"]),
        has_cdylib: text.contains("cdylib"),
        torch_sys: if lockfile.reaches(name, TCH, &|_, _| true) { TorchSys::Possible } else { TorchSys::Absent },
        tch_version: lockfile.torch_sys_version(),
        downloads: lockfile.torch_sys_downloads(),
        ..Package::default()
    }
}
