//! The public API is a promise, so any change to it has to show in tests/quick/snapshots/public-api.txt.

use quote::ToTokens;
use syn::{Attribute, ImplItem, Item, UseTree, Visibility};

use crate::doctor::assert_snapshot;
use crate::support::{REPOSITORY, read};

fn words(tokens: &impl ToTokens) -> String {
    let spaced = tokens.to_token_stream().to_string();
    [(" :: ", "::"), (" (", "("), ("& ", "&"), (" ,", ","), (" :", ":"), (" < ", "<"), (" >", ">"), ("# [", "#[")]
        .iter()
        .fold(spaced, |text, (from, to)| text.replace(from, to))
}

fn names(tree: &UseTree) -> Vec<String> {
    match tree {
        UseTree::Path(path) => names(&path.tree),
        UseTree::Group(group) => group.items.iter().flat_map(names).collect(),
        other => vec![words(other)],
    }
}

fn attributes(all: &[Attribute]) -> String {
    all.iter()
        .filter(|own| own.path().is_ident("derive") || own.path().is_ident("non_exhaustive"))
        .map(|own| words(own) + " ")
        .collect()
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

#[test]
fn the_listing_matches_the_code_and_every_function_has_an_example() {
    let (mut lines, mut exported) = (Vec::new(), Vec::new());
    let has_example = |all: &[Attribute]| all.iter().any(|own| words(own).contains("```"));
    for item in syn::parse_file(&read(format!("{REPOSITORY}/src/lib.rs"))).unwrap().items {
        match item {
            Item::Use(own) if is_public(&own.vis) && !words(&own).contains("hidden") => {
                exported.extend(names(&own.tree))
            }
            Item::Fn(own) if is_public(&own.vis) && has_example(&own.attrs) => lines.push(words(&own.sig)),
            Item::Mod(own) => assert!(!is_public(&own.vis)),
            Item::Use(_) => {}
            other => panic!("this test does not list {}", words(&other)),
        }
    }
    lines.extend(exported.iter().map(|name| format!("use {name}")));
    let sources = glob::glob(&format!("{REPOSITORY}/src/**/*.rs")).unwrap().flatten();
    for item in sources.flat_map(|path| syn::parse_file(&read(path)).unwrap().items) {
        match item {
            Item::Struct(own) if is_public(&own.vis) => {
                let fields: Vec<_> = own.fields.iter().filter(|field| is_public(&field.vis)).map(words).collect();
                lines.push(format!("{}: {}struct {fields:?}", own.ident, attributes(&own.attrs)));
            }
            Item::Enum(own) if is_public(&own.vis) => {
                let variants: Vec<_> =
                    own.variants.iter().map(|variant| format!("{}{}", variant.ident, words(&variant.fields))).collect();
                lines.push(format!("{}: {}enum {}", own.ident, attributes(&own.attrs), variants.join(" | ")));
            }
            Item::Impl(own) if exported.contains(&words(&own.self_ty)) => {
                let name = words(&own.self_ty);
                lines.extend(own.trait_.iter().map(|(_, path, _)| format!("{name}: impl {}", words(path))));
                for function in own
                    .items
                    .iter()
                    .filter_map(|item| if let ImplItem::Fn(function) = item { Some(function) } else { None })
                {
                    if is_public(&function.vis) {
                        assert!(has_example(&function.attrs), "{name}::{} has no example", function.sig.ident);
                        lines.push(format!("{name}: {}", words(&function.sig)));
                    }
                }
            }
            _ => {}
        }
    }
    lines.sort();
    assert_snapshot("public-api", &(lines.join("\n") + "\n"));
}

/// The listing cannot show auto traits, so the compiler holds these.
const _: () = {
    use cuda_link::{Compiled, Config, Error, Kernels, Libtorch, Linked, Toolkit};
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Compiled, Config, Error, Kernels, Libtorch, Linked, Toolkit)>();
};
