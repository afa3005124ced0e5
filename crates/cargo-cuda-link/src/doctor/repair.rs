//! Words the pip, conda and apt commands that repair an installed package.

use std::path::Path;

use cuda_link_core::base::text::shell_quote;
use cuda_link_core::base::{Finding, Os, files};
use cuda_link_core::discover::python;
use cuda_link_core::loader::Provider;

use crate::owner::{Owner, Owners};
use crate::wheel_metadata::Metadata;

/// If a package owns `file`, makes reinstalling that package the finding's fix.
pub(super) fn advise_reinstall(finding: Finding, file: &Path, owners: &mut Owners<'_>) -> Finding {
    match owners.of(file) {
        Some(owner) => finding.fix(reinstall(&owner)),
        None => finding,
    }
}

fn reinstall(owner: &Owner) -> String {
    let exact = shell_quote(&owner.exact_requirement());
    let command = match owner {
        Owner::Wheel(info) => format!("{} --force-reinstall --no-deps {exact}", pip_install(info)),
        Owner::Conda(record) => {
            let prefix = conda_prefix(record);
            format!("conda install --force-reinstall -p {prefix} {exact}")
        }
        Owner::Debian(name) => format!("apt-get install --reinstall {name}"),
    };
    format!("run `{command}`")
}

/// Returns the fix for a missing `library` that the file `dependent` needs.
/// Returns `None` unless `dependent` is in a wheel and a wheel could provide the library.
pub(super) fn restore_dependency(
    owners: &mut Owners<'_>,
    dependent: &Path,
    library: &str,
) -> Option<String> {
    if Provider::by_name(Os::Linux, library) != Provider::Install {
        return None;
    }
    let owner = owners.of(dependent)?;
    let Owner::Wheel(dist_info) = &owner else {
        return None;
    };
    if let Some(incomplete) = owners.wheel_that_lists(files::parent(dist_info), library) {
        return Some(reinstall(&incomplete));
    }
    Some(format!(
        "run `{} {}`, which installs what that package requires",
        pip_install(dist_info),
        shell_quote(&owner.exact_requirement())
    ))
}

/// Returns the fix for a wheel that is not the version that another wheel needs. Both arguments
/// are `.dist-info` folders.
pub(super) fn match_wheel_versions(provider: &Path, dependent: &Path) -> String {
    let wanted = family(&Owner::Wheel(provider.to_owned()).name());
    let metadata = Metadata::installed(dependent);
    let requirement = metadata
        .requirements()
        .filter_map(|line| Some(line.split(';').next()?.replace([' ', '(', ')'], "")))
        .find(|requirement| family(requirement) == wanted);
    let arguments = match requirement {
        Some(requirement) => format!("--no-deps {}", shell_quote(&requirement)),
        // The provider is an indirect dependency, so let pip resolve it from the dependent.
        None => shell_quote(&Owner::Wheel(dependent.to_owned()).exact_requirement()),
    };
    let pip = pip_install(provider);
    format!("run `{pip} --force-reinstall {arguments}`")
}

/// Returns a requirement's package name without a suffix such as `-cu13`. NVIDIA's wheels for
/// different CUDA versions install the same files, and differ in name only by that suffix.
fn family(requirement: &str) -> String {
    let end = requirement.find(['=', '<', '>', '~', '[']);
    requirement[..end.unwrap_or(requirement.len())]
        .trim_end_matches(char::is_numeric)
        .trim_end_matches("-cu")
        .replace('_', "-")
}

pub(super) fn upgrade_command(owner: &Owner) -> String {
    let name = shell_quote(&owner.name());
    match owner {
        Owner::Wheel(info) => format!("{} --upgrade {name}", pip_install(info)),
        Owner::Conda(record) => format!("conda update -p {} {name}", conda_prefix(record)),
        Owner::Debian(_) => format!("apt-get install --only-upgrade {name}"),
    }
}

/// Returns the start of a command that installs into the environment that has `dist_info`.
fn pip_install(dist_info: &Path) -> String {
    let site = files::parent(dist_info);
    let python = match python::prefix_of(site) {
        Some(prefix) if prefix.join("Scripts").is_dir() => prefix.join("Scripts/python"),
        Some(prefix) => prefix.join("bin/python"),
        None => return "pip install".to_owned(),
    };
    let python = shell_quote(&python.to_string_lossy());
    if site.join("pip").is_dir() {
        format!("{python} -m pip install")
    } else {
        format!("uv pip install -p {python}")
    }
}

fn conda_prefix(record: &Path) -> String {
    shell_quote(&files::parent(files::parent(record)).to_string_lossy())
}

#[cfg(test)]
mod tests {
    use super::family;

    #[test]
    fn wheels_for_different_cuda_versions_are_one_family() {
        assert_eq!(family("nvidia-nccl-cu13==2.28.9"), "nvidia-nccl");
        assert_eq!(family("nvidia-nccl-cu12"), "nvidia-nccl");
        assert_eq!(family("cuda_toolkit[nvcc]>=13"), "cuda-toolkit");
    }
}
