//! Selects the programs to bundle from `--bin`, `--bins` and `--example`, by cargo's rules.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::options::Options;
use crate::project::{Project, Selector};

#[derive(Clone, Copy)]
pub(super) struct Program<'a> {
    pub project: &'a Project,
    /// `bin` or `example`, as in cargo's flag.
    pub kind: &'static str,
    pub name: &'a str,
    /// Whether its `required-features` are on. If not, it is selected only by name.
    is_enabled: bool,
}

pub(super) fn select<'a>(
    projects: &'a [Project],
    selector: &Selector,
    options: &Options,
) -> Result<Vec<Program<'a>>> {
    let all = list(projects, selector);
    for (kind, requested) in [("bin", &options.bin), ("example", &options.example)] {
        let of_kind = all.iter().filter(|program| program.kind == kind);
        let known = of_kind.map(|program| program.name).collect_vec();
        if let Some(name) = requested
            .iter()
            .find(|name| !known.contains(&name.as_str()))
        {
            let known = known.join(", ");
            bail!("there is no {kind} `{name}`: the chosen packages have [{known}]");
        }
    }
    let mut selected = all.clone();
    selected.retain(|program| is_requested(program, options));
    if selected.is_empty() {
        selected = select_default(all, selector, options)?;
    }
    let names = selected.iter().map(|program| program.name);
    if let Some(name) = names.duplicates().next() {
        bail!("two programs are called {name}");
    }
    check_features(&selected, selector)?;
    Ok(selected)
}

fn list<'a>(projects: &'a [Project], selector: &Selector) -> Vec<Program<'a>> {
    let mut programs = Vec::new();
    for project in projects {
        let features = project.enabled_features(selector);
        // Only cargo knows whether a dependency's feature is on, so assume that it is.
        let is_on = |name: &String| features.contains(name) || name.contains('/');
        for target in &project.package.targets {
            if target.is_bin() || target.is_example() {
                programs.push(Program {
                    project,
                    kind: if target.is_bin() { "bin" } else { "example" },
                    name: &target.name,
                    is_enabled: target.required_features.iter().all(is_on),
                });
            }
        }
    }
    programs
}

fn is_requested(program: &Program<'_>, options: &Options) -> bool {
    let is_among = |names: &[String]| names.iter().any(|name| name == program.name);
    match program.kind {
        "bin" => is_among(&options.bin) || (options.bins && program.is_enabled),
        _ => is_among(&options.example),
    }
}

/// Selects each package's `default-run`, or else all of its programs. Fails if that leaves several
/// and the user has not asked for several.
fn select_default<'a>(
    mut programs: Vec<Program<'a>>,
    selector: &Selector,
    options: &Options,
) -> Result<Vec<Program<'a>>> {
    programs.retain(|program| {
        let default_run = program.project.package.default_run.as_ref();
        let is_default = default_run.is_none_or(|name| name == program.name);
        program.kind == "bin" && program.is_enabled && is_default
    });
    if programs.is_empty() {
        bail!("there is no program to bundle with these features");
    }
    let mut packages = programs.iter().map(|program| program.project.name());
    let is_one_per_named_package = !selector.package.is_empty() && packages.all_unique();
    ensure!(
        options.workspace || programs.len() == 1 || is_one_per_named_package,
        "choose programs with --bin, or pass --bins for all of {}",
        programs.iter().map(|program| program.name).join(", ")
    );
    Ok(programs)
}

/// Fails for a feature that no selected package has. Cargo would not notice, since each build gets
/// only the features of its package.
fn check_features(programs: &[Program<'_>], selector: &Selector) -> Result<()> {
    let projects = programs.iter().map(|program| program.project);
    let known = projects.flat_map(|project| project.requested_features(selector));
    let known = known.map(|name| name.rsplit('/').next()).collect_vec();
    for feature in selector.feature_names() {
        if !known.contains(&feature.rsplit('/').next()) {
            bail!("none of the chosen packages has the feature `{feature}`");
        }
    }
    Ok(())
}
