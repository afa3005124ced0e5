//! The programs that the command line means, by cargo's rules.

use anyhow::{Result, bail, ensure};

use super::options::Options;
use crate::project::{Project, Selector};

#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub project: &'a Project,
    /// `bin` or `example`.
    pub kind: &'static str,
    pub name: &'a str,
    /// Cargo skips one whose `required-features` are off, unless it is named.
    has_its_features: bool,
}

fn all<'a>(projects: &'a [Project], selector: &Selector) -> Vec<Wanted<'a>> {
    let mut all = Vec::new();
    for project in projects {
        let on = project.features_on(selector);
        for target in project
            .package
            .targets
            .iter()
            .filter(|own| own.is_bin() || own.is_example())
        {
            // Only cargo knows of a dependency's features.
            let has_its_features = target
                .required_features
                .iter()
                .all(|name| on.contains(name) || name.contains('/'));
            let kind = if target.is_bin() { "bin" } else { "example" };
            all.push(Wanted {
                project,
                kind,
                name: &target.name,
                has_its_features,
            });
        }
    }
    all
}

fn names<'a>(list: impl IntoIterator<Item = &'a Wanted<'a>>) -> String {
    Vec::from_iter(list.into_iter().map(|own| own.name)).join(", ")
}

pub(super) fn wanted<'a>(
    projects: &'a [Project],
    selector: &Selector,
    options: &Options,
) -> Result<Vec<Wanted<'a>>> {
    let all = all(projects, selector);
    for (kind, asked) in [("bin", &options.bin), ("example", &options.example)] {
        let of_kind = || all.iter().filter(|own| own.kind == kind);
        if let Some(unknown) = asked
            .iter()
            .find(|name| of_kind().all(|own| own.name != *name))
        {
            bail!(
                "there is no {kind} `{unknown}`: the chosen packages have [{}]",
                names(of_kind())
            );
        }
    }
    let is_asked_for = |own: &Wanted<'_>| match own.kind {
        "bin" => {
            options.bin.iter().any(|name| name == own.name)
                || (options.bins && own.has_its_features)
        }
        _ => options.example.iter().any(|name| name == own.name),
    };
    let mut chosen = Vec::from_iter(all.iter().copied().filter(is_asked_for));
    if chosen.is_empty() {
        chosen = by_default(all, selector, options)?;
    }
    for (index, own) in chosen.iter().enumerate() {
        ensure!(
            chosen[..index].iter().all(|other| other.name != own.name),
            "two programs are called {}",
            own.name
        );
    }
    let known = Vec::from_iter(
        chosen
            .iter()
            .flat_map(|own| own.project.own_features(selector)),
    );
    for feature in selector.feature_names() {
        let is_known = known
            .iter()
            .any(|own| own.rsplit('/').next() == feature.rsplit('/').next());
        ensure!(
            is_known,
            "none of the chosen packages has the feature `{feature}`"
        );
    }
    Ok(chosen)
}

fn by_default<'a>(
    mut all: Vec<Wanted<'a>>,
    selector: &Selector,
    options: &Options,
) -> Result<Vec<Wanted<'a>>> {
    all.retain(|own| own.kind == "bin" && own.has_its_features);
    all.retain(|own| {
        own.project
            .package
            .default_run
            .as_ref()
            .is_none_or(|name| name == own.name)
    });
    ensure!(
        !all.is_empty(),
        "there is no program to bundle with these features"
    );
    let is_one_each = all
        .windows(2)
        .all(|pair| !std::ptr::eq(pair[0].project, pair[1].project));
    let is_clear =
        options.workspace || all.len() == 1 || (is_one_each && !selector.package.is_empty());
    ensure!(
        is_clear,
        "choose programs with --bin, or pass --bins for all of {}",
        names(&all)
    );
    Ok(all)
}
