//! The dependencies that go into a workspace's programs, as cargo resolves them. Cargo.lock also lists those that are
//! switched off.

use std::collections::{HashMap, HashSet};
use std::process::Command;

use cuda_link_core::base::process;
use cuda_link_core::context::PROBE_TIMEOUT;

use crate::project::{self, Project, Selector};

#[derive(Default)]
pub(super) struct Graph {
    dependencies: HashMap<String, Vec<String>>,
    features: HashMap<String, String>,
}

impl Graph {
    /// Asks cargo once for all `projects`. It gives no answer while Cargo.lock is out of date.
    pub fn resolve(projects: &[Project], selector: &Selector) -> Option<Graph> {
        let mut command = Command::new(project::cargo());
        command.args([
            "tree",
            "--locked",
            "--offline",
            "--edges=normal",
            "--prefix=depth",
            "--format={p}|{f}",
        ]);
        command.args(projects.first()?.cargo_flags(selector));
        if projects.len() > 1 {
            command.args(
                projects
                    .iter()
                    .map(|project| format!("--package={}", project.package.id)),
            );
            command.args(
                selector
                    .feature_names()
                    .map(|name| format!("--features={name}")),
            );
        }
        process::run_ok(&mut command, PROBE_TIMEOUT)
            .ok()
            .map(|output| Graph::parse(&output.stdout))
    }

    /// Each line is like `2torch-sys v0.27.0|doc-only`, and starts with its depth.
    fn parse(tree: &str) -> Graph {
        let (mut graph, mut path) = (Graph::default(), Vec::<&str>::new());
        for line in tree.lines() {
            let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
            let (Ok(depth), Some((name, _))) = (
                line[..line.len() - rest.len()].parse(),
                rest.split_once(' '),
            ) else {
                continue;
            };
            path.truncate(depth);
            if let Some(&parent) = path.last() {
                graph
                    .dependencies
                    .entry(parent.to_owned())
                    .or_default()
                    .push(name.to_owned());
            }
            graph.features.insert(
                name.to_owned(),
                rest.rsplit('|').next().unwrap_or_default().to_owned(),
            );
            path.push(name);
        }
        graph
    }

    /// The package and all that it depends on.
    pub fn below<'a>(&'a self, package: &'a str) -> HashSet<&'a str> {
        let (mut pending, mut seen) = (vec![package], HashSet::new());
        while let Some(name) = pending.pop() {
            if seen.insert(name) {
                pending.extend(
                    self.dependencies
                        .get(name)
                        .into_iter()
                        .flatten()
                        .map(String::as_str),
                );
            }
        }
        seen
    }

    pub fn has_feature(&self, package: &str, feature: &str) -> bool {
        self.features
            .get(package)
            .is_some_and(|list| list.split([',', ' ']).any(|name| name == feature))
    }
}
