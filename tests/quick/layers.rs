//! Imports point one way: never to a later layer, and never round in a circle between files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use syn::{Item, UseTree};

use crate::support::{REPOSITORY, read};

/// A module's path below the crate.
type Module = Vec<String>;
type Graph = BTreeMap<Module, BTreeSet<Module>>;

/// The core's layers in the order of the table in docs/design/architecture.md, so that the page stays true.
fn layers() -> Vec<String> {
    let page = read(format!("{REPOSITORY}/docs/design/architecture.md"));
    page.lines()
        .filter_map(|line| Some(line.strip_prefix("| `")?.split_once("/` |")?.0.to_owned()))
        .collect()
}

const CORE: &str = "crates/cuda-link-core";

fn sources(package: &str) -> BTreeMap<Module, String> {
    let root = Path::new(REPOSITORY).join(package).join("src");
    let mut sources = BTreeMap::new();
    for path in glob::glob(&format!("{}/**/*.rs", root.display()))
        .unwrap()
        .flatten()
    {
        let within = path.strip_prefix(&root).unwrap().with_extension("");
        let parts = within.iter().map(|part| part.to_str().unwrap().to_owned());
        sources.insert(
            parts.filter(|part| part != "mod").collect::<Module>(),
            read(&path),
        );
    }
    let is_test = |part: &String| part == "tests" || part == "testing";
    sources.retain(|module, _| {
        !["lib", "main"].contains(&module[0].as_str()) && !module.iter().any(is_test)
    });
    assert!(!sources.is_empty(), "{package}");
    sources
}

fn used_paths(tree: &UseTree, prefix: &[String], paths: &mut Vec<Module>) {
    let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => used_paths(&path.tree, &with(&path.ident), paths),
        UseTree::Group(group) => group
            .items
            .iter()
            .for_each(|item| used_paths(item, prefix, paths)),
        UseTree::Name(name) => paths.push(with(&name.ident)),
        UseTree::Rename(rename) => paths.push(with(&rename.ident)),
        UseTree::Glob(_) => paths.push(prefix.to_vec()),
    }
}

/// Paths that are written out in code, macros included.
fn written_paths(tokens: TokenStream, paths: &mut Vec<Module>) {
    let (mut path, mut colons) = (Module::new(), 0);
    for token in tokens {
        match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => colons += 1,
            TokenTree::Ident(name) if std::mem::take(&mut colons) == 2 => {
                path.push(name.to_string())
            }
            other => {
                paths.push(std::mem::take(&mut path));
                match other {
                    TokenTree::Ident(name) => path.push(name.to_string()),
                    TokenTree::Group(group) => written_paths(group.stream(), paths),
                    _ => {}
                }
            }
        }
    }
    paths.push(path);
}

/// For each file, the files that it names. An item of the crate's root is the empty module.
fn graph(sources: &BTreeMap<Module, String>) -> Graph {
    let mut graph = Graph::new();
    for (module, code) in sources {
        let mut paths = Vec::new();
        for item in syn::parse_file(code).unwrap().items {
            match item {
                Item::Use(import) => used_paths(&import.tree, &[], &mut paths),
                Item::Mod(module) if module.ident == "tests" => {}
                other => written_paths(quote::ToTokens::to_token_stream(&other), &mut paths),
            }
        }
        for path in paths.into_iter().filter(|path| path.len() > 1) {
            let mut full = module.clone();
            for part in &path {
                match part.as_str() {
                    "crate" => full.clear(),
                    "super" => drop(full.pop()),
                    _ => full.push(part.clone()),
                }
            }
            while !full.is_empty() && !sources.contains_key(&full) {
                full.pop();
            }
            graph
                .entry(module.clone())
                .or_default()
                .extend(Some(full).filter(|full| full != module));
        }
    }
    graph
}

fn upward(graph: &Graph, layers: &[String]) -> Vec<String> {
    let height = |module: &Module| {
        layers
            .iter()
            .position(|layer| module.first() == Some(layer))
            .unwrap_or(usize::MAX)
    };
    let arrows = graph
        .iter()
        .flat_map(|(from, all)| all.iter().map(move |to| (from, to)));
    let upward = arrows.filter(|(from, to)| height(to) > height(from));
    upward
        .map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::")))
        .collect()
}

/// What is left after taking away, again and again, every module that imports nothing that is left.
fn in_or_above_circles(mut graph: Graph) -> Vec<String> {
    while let Some(leaf) = graph
        .keys()
        .find(|module| graph[*module].iter().all(|to| !graph.contains_key(to)))
        .cloned()
    {
        graph.remove(&leaf);
    }
    graph.keys().map(|module| module.join("::")).collect()
}

#[test]
fn no_import_points_upward_or_closes_a_circle() {
    let (sources, layers) = (sources(CORE), layers());
    let folders: BTreeSet<_> = sources.keys().map(|module| &module[0]).collect();
    assert_eq!(
        folders,
        layers.iter().collect(),
        "docs/design/architecture.md lists other layers than src has"
    );
    assert_eq!(upward(&graph(&sources), &layers), [""; 0]);
    for package in [
        ".",
        CORE,
        "crates/cuda-link-compile",
        "crates/cargo-cuda-link",
    ] {
        assert_eq!(
            in_or_above_circles(graph(&self::sources(package))),
            [""; 0],
            "{package}"
        );
    }
}

#[test]
fn each_way_to_break_the_rule_is_seen() {
    let with = |module: [&str; 2], code: &str| {
        let mut sources = sources(CORE);
        *sources
            .get_mut(module.map(String::from).as_slice())
            .unwrap() += code;
        graph(&sources)
    };
    for code in [
        "use crate::{base::files as own, plan::Plan};",
        "fn f() { println!(\"{}\", crate::link::shared::LINKED_FROM); }",
        "fn f(_: super::super::link::Request) {}",
        "use crate::Error;",
    ] {
        assert_eq!(
            upward(&with(["base", "text"], code), &layers()).len(),
            1,
            "{code}"
        );
    }
    assert!(
        in_or_above_circles(with(["base", "text"], "use super::files;"))
            .contains(&"base::files".to_owned())
    );
}
