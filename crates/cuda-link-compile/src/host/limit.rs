//! Keeps the host compiler within the limit that the toolkit's own header states.

use std::path::PathBuf;

use cuda_link_core::base::{Code, Finding, Result, Target, files, text};
use cuda_link_core::context::Context;
use cuda_link_core::discover::Toolkit;

use super::find::{self, Family, HostCompiler};
use super::msvc;
use crate::nvcc::FlagVariable;

/// The newest version that `host_config.h` accepts. It has special cases first, and the general
/// condition last.
fn newest_accepted(header: &str, family: Family) -> Option<u64> {
    let name = match family {
        Family::Gcc => "__GNUC__ >",
        Family::Clang => "__clang_major__ >",
        Family::Msvc => "|| _MSC_VER >",
    };
    let lines: Vec<_> = header
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty())
        .collect();
    let guards_error = lines
        .windows(2)
        .filter(|pair| pair[0].starts_with("#if") && pair[1].starts_with("#error"));
    guards_error.rev().find_map(|pair| {
        let rest = pair[0].split_once(name)?.1;
        text::numbers(rest)
            .first()?
            .checked_sub(rest.starts_with('=').into())
    })
}

/// The toolkit's limit, if this compiler is past it.
fn exceeded_limit(toolkit: &Toolkit, host: &HostCompiler) -> Option<u64> {
    let header = files::read_text(&toolkit.header("crt/host_config.h")?).ok()?;
    newest_accepted(&header, host.family).filter(|&newest| host.version > Some(newest))
}

/// Whether the compiler that `cc` would hand to nvcc is too new for it.
pub fn refuses_default(context: &Context, toolkit: &Toolkit) -> bool {
    find::through_cc(context, None).is_ok_and(|host| exceeded_limit(toolkit, &host).is_some())
}

/// The user's host compiler, or the default one, or in place of a default that is too new an older
/// one.
pub fn accepted_host(
    context: &Context,
    toolkit: &Toolkit,
    nvcc_flags: &[String],
) -> Result<HostCompiler> {
    let mut host = find::find(context, nvcc_flags)?;
    let mut flags = FlagVariable::read_both(&context.env)
        .map(|variable| variable.words)
        .concat();
    flags.extend_from_slice(nvcc_flags);
    let allows_any = flags
        .iter()
        .any(|flag| flag.ends_with("-allow-unsupported-compiler"));
    if !allows_any && let Some(newest) = exceeded_limit(toolkit, &host) {
        let paths = other_versions(context, &host, newest);
        let mut others = paths
            .iter()
            .filter_map(|path| find::through_cc(context, Some(path)).ok());
        match others.find(|other| exceeded_limit(toolkit, other).is_none()) {
            Some(older) if host.chosen_by.is_none() => {
                host = HostCompiler {
                    launcher: host.launcher,
                    ..older
                }
            }
            older => {
                return Err(too_new(
                    &context.machine.host,
                    toolkit,
                    &host,
                    newest,
                    older,
                ));
            }
        }
    }
    let HostCompiler {
        path,
        family,
        version,
        ..
    } = &host;
    let shown = version.map_or("of an unknown version".to_owned(), |version| {
        version.to_string()
    });
    context.journal.note(format!(
        "kernels: host compiler {} ({family:?} {shown})",
        path.display()
    ));
    Ok(host)
}

/// The other installed versions of this compiler, the newest first.
fn other_versions(context: &Context, host: &HostCompiler, newest: u64) -> Vec<PathBuf> {
    if host.family == Family::Msvc {
        return msvc::other_versions(&host.path);
    }
    (5..=newest.min(99))
        .rev()
        .flat_map(|major| {
            context
                .tools
                .on_path(&format!("{}-{major}", base_name(host)))
        })
        .collect()
}

/// What other versions of this compiler are called, before `-12`.
fn base_name(host: &HostCompiler) -> String {
    match files::name(&host.path) {
        _ if host.family == Family::Clang => "clang++".to_owned(),
        name if name.ends_with("-g++") => name,
        _ => "g++".to_owned(),
    }
}

fn too_new(
    platform: &Target,
    toolkit: &Toolkit,
    host: &HostCompiler,
    newest: u64,
    fitting: Option<HostCompiler>,
) -> Finding {
    let fix = match fitting {
        Some(fitting) => platform.set_command("NVCC_CCBIN", fitting.path.display()),
        None if host.family == Family::Msvc => {
            format!(
                "add an MSVC toolset before 14.{} in the Visual Studio Installer, or install a newer CUDA",
                (newest + 1) % 100
            )
        }
        None => format!("install {}-{newest}, or a newer CUDA", base_name(host)),
    };
    let origin = host
        .chosen_by
        .as_ref()
        .map(|setting| format!("; {setting}"))
        .unwrap_or_default();
    let version = host.version.unwrap_or_default();
    Finding::fault(
        Code::HostCompiler,
        format!(
            "{} is too new for {}",
            host.path.display(),
            toolkit.summary()
        ),
    )
    .why(format!(
        "it is version {version}, and this toolkit accepts up to {newest}{origin}"
    ))
    .fix(fix)
}

#[cfg(test)]
mod tests {
    use cuda_link_core::testing::{for_seeds, hostile};

    use super::*;

    #[test]
    fn the_general_compiler_limit_is_the_last_one() {
        for_seeds(|rng| {
            let newest = rng.u64(10..40);
            let header = format!(
                "#if GRCO && (__clang_major__ > 9)\n#error a\n#if __GNUC__ > {newest}\n\n#error b\n#if (__clang_major__ >= {}) || (__clang_major__ < 3)\n#error c\n#if __GNUC__ > 4\n#define D",
                newest + 1
            );
            assert_eq!(
                [Family::Gcc, Family::Clang, Family::Msvc]
                    .map(|family| newest_accepted(&header, family)),
                [Some(newest), Some(newest), None]
            );
            newest_accepted(&hostile(rng, &["#if __GNUC__ >", "\n#error"]), Family::Gcc);
        });
    }
}
