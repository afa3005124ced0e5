//! Asks `cargo tree` which dependencies and features are enabled.
//!
//! Cargo.lock cannot tell, since it also lists the dependencies that are switched off.

use std::collections::{HashMap, HashSet};
use std::process::Command;

use cuda_link_core::base::process;
use cuda_link_core::context::PROBE_TIMEOUT;

use crate::project::{self, Project, Selector};

/// Both maps are by package name.
#[derive(Default)]
pub(super) struct Graph {
    dependencies: HashMap<String, Vec<String>>,
    features: HashMap<String, String>,
}

impl Graph {
    /// Runs cargo once for all `projects`. Returns `None` if it fails, as with a stale Cargo.lock.
    pub fn resolve(projects: &[Project], selector: &Selector) -> Option<Graph> {
        let mut command = Command::new(project::cargo());
        command.args(["tree", "--locked", "--offline", "--edges=normal"]);
        command.args(["--prefix=depth", "--format={p}|{f}"]);
        command.args(projects.first()?.cargo_flags(selector));
        if projects.len() > 1 {
            for project in projects {
                command.arg(format!("--package={}", project.package.id));
            }
            for feature in selector.feature_names() {
                command.arg(format!("--features={feature}"));
            }
        }
        let output = process::run_ok(&mut command, PROBE_TIMEOUT).ok()?;
        Some(Graph::parse(&output.stdout))
    }

    fn parse(tree: &str) -> Graph {
        let mut graph = Graph::default();
        let mut ancestors: Vec<&str> = Vec::new();
        for (depth, name, features) in tree.lines().filter_map(parse_line) {
            ancestors.truncate(depth);
            if let Some(&parent) = ancestors.last() {
                let siblings = graph.dependencies.entry(parent.to_owned()).or_default();
                siblings.push(name.to_owned());
            }
            graph.features.insert(name.to_owned(), features.to_owned());
            ancestors.push(name);
        }
        graph
    }

    /// Returns `package` and everything that it depends on.
    pub fn reachable<'a>(&'a self, package: &'a str) -> HashSet<&'a str> {
        let mut seen = HashSet::new();
        let mut pending = vec![package];
        while let Some(name) = pending.pop() {
            if seen.insert(name)
                && let Some(dependencies) = self.dependencies.get(name)
            {
                pending.extend(dependencies.iter().map(String::as_str));
            }
        }
        seen
    }

    pub fn has_feature(&self, package: &str, feature: &str) -> bool {
        let list = self.features.get(package);
        list.is_some_and(|list| list.split([',', ' ']).any(|name| name == feature))
    }
}

/// Splits a line such as `2torch-sys v0.27.0|doc-only` into depth, name and features.
fn parse_line(line: &str) -> Option<(usize, &str, &str)> {
    let (depth, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit())?);
    let (name, _) = rest.split_once(' ')?;
    Some((depth.parse().ok()?, name, rest.rsplit('|').next()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subtree_that_cargo_prints_once_counts_for_every_dependent() {
        let graph = Graph::parse(
            "0a v1.0.0 (/a)|\n1tch v0.27.0|\n2torch-sys v0.27.0|doc-only,zip\n\n\
             0b v1.0.0 (/b)|\n1tch v0.27.0| (*)\n\n0c v1.0.0 (/c)|",
        );
        assert!(graph.reachable("b").contains("torch-sys"));
        assert!(!graph.reachable("c").contains("torch-sys"));
        assert!(graph.has_feature("torch-sys", "doc-only"));
        assert!(!graph.has_feature("torch-sys", "doc"));
    }
}
