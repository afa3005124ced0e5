//! The public API is a promise, so any change to it has to show in tests/quick/snapshots/public-api.txt.

use quote::ToTokens;
use syn::{Attribute, ImplItem, Item, UseTree, Visibility};

use crate::doctor::assert_snapshot;
use crate::support::{REPOSITORY, read};

fn words(tokens: &impl ToTokens) -> String {
    let spaced = tokens.to_token_stream().to_string();
    [
        (" :: ", "::"),
        (" (", "("),
        ("& ", "&"),
        (" ,", ","),
        (",)", ")"),
        (" :", ":"),
        (" < ", "<"),
        (" >", ">"),
        ("# [", "#["),
    ]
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
        .filter(|attribute| {
            attribute.path().is_ident("derive") || attribute.path().is_ident("non_exhaustive")
        })
        .map(|attribute| words(attribute) + " ")
        .collect()
}

fn is_public(visibility: &Visibility) -> bool {
    matches!(visibility, Visibility::Public(_))
}

/// One line for each thing that `item` makes public, if it is about one of the `exported` names.
fn describe(item: &Item, exported: &[String]) -> Vec<String> {
    match item {
        Item::Fn(own) if is_public(&own.vis) && exported.contains(&own.sig.ident.to_string()) => {
            vec![words(&own.sig)]
        }
        Item::Const(own) if is_public(&own.vis) => {
            vec![format!("const {}: {}", own.ident, words(&own.ty))]
        }
        Item::Static(own) if is_public(&own.vis) => {
            vec![format!("static {}: {}", own.ident, words(&own.ty))]
        }
        Item::Type(own) if is_public(&own.vis) => {
            vec![format!("type {} = {}", own.ident, words(&own.ty))]
        }
        Item::Trait(own) if is_public(&own.vis) => {
            panic!("this test does not list traits such as {}", own.ident)
        }
        Item::Macro(own) if words(own).contains("macro_export") => {
            panic!("this test does not list macros")
        }
        Item::Struct(own) if is_public(&own.vis) => {
            let fields: Vec<_> = own
                .fields
                .iter()
                .filter(|field| is_public(&field.vis))
                .map(words)
                .collect();
            vec![format!(
                "{}: {}struct {fields:?}",
                own.ident,
                attributes(&own.attrs)
            )]
        }
        Item::Enum(own) if is_public(&own.vis) => {
            let variants: Vec<_> = own
                .variants
                .iter()
                .map(|variant| format!("{}{}", variant.ident, words(&variant.fields)))
                .collect();
            vec![format!(
                "{}: {}enum {}",
                own.ident,
                attributes(&own.attrs),
                variants.join(" | ")
            )]
        }
        Item::Impl(own) if exported.contains(&words(&own.self_ty)) => {
            let members = own.items.iter().filter_map(|member| match member {
                ImplItem::Fn(function) if is_public(&function.vis) => Some(words(&function.sig)),
                ImplItem::Const(own) if is_public(&own.vis) => {
                    Some(format!("const {}: {}", own.ident, words(&own.ty)))
                }
                _ => None,
            });
            let traits = own
                .trait_
                .iter()
                .map(|(_, path, _)| format!("impl {}", words(path)));
            traits
                .chain(members)
                .map(|line| format!("{}: {line}", words(&own.self_ty)))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn defines(item: &Item, name: &str) -> bool {
    match item {
        Item::Struct(definition) => definition.ident == name,
        Item::Enum(definition) => definition.ident == name,
        _ => false,
    }
}

#[test]
fn the_listing_matches_the_code() {
    let mut exported = Vec::new();
    for item in syn::parse_file(&read(format!("{REPOSITORY}/src/lib.rs")))
        .unwrap()
        .items
    {
        match item {
            Item::Use(own) if is_public(&own.vis) => exported.extend(names(&own.tree)),
            Item::Mod(own) => assert!(!is_public(&own.vis)),
            Item::Use(_) => {}
            other => panic!("lib.rs only exports, but it has {}", words(&other)),
        }
    }
    let is_type = |name: &&String| name.starts_with(char::is_uppercase);
    let mut lines: Vec<_> = exported
        .iter()
        .filter(is_type)
        .map(|name| format!("use {name}"))
        .collect();
    let parse = |pattern: &str| {
        let paths = glob::glob(&format!("{REPOSITORY}/{pattern}"))
            .unwrap()
            .flatten();
        Vec::from_iter(paths.flat_map(|path| syn::parse_file(&read(path)).unwrap().items))
    };
    let items = parse("src/**/*.rs");
    lines.extend(items.iter().flat_map(|item| describe(item, &exported)));
    // The other exported names are enums of the inner crates.
    exported.retain(|name| is_type(&name) && !items.iter().any(|item| defines(item, name)));
    for item in parse("crates/*/src/**/*.rs") {
        if matches!(item, Item::Impl(_)) || exported.iter().any(|name| defines(&item, name)) {
            lines.extend(describe(&item, &exported));
        }
    }
    lines.sort();
    assert_snapshot("public-api", &(lines.join("\n") + "\n"));
}

#[test]
fn constants_are_listed() {
    let code = "pub const A: u8 = 1; pub(crate) const B: u8 = 1; impl Config { pub const C: &str = \"\"; const D: u8 = 1; }";
    let items = syn::parse_file(code).unwrap().items;
    let lines: Vec<_> = items
        .iter()
        .flat_map(|item| describe(item, &["Config".to_owned()]))
        .collect();
    assert_eq!(lines, ["const A: u8", "Config: const C: &str"]);
}

/// The listing cannot show auto traits, so the compiler holds these.
const _: () = {
    use cuda_link::{Architecture, Compiled, Config, Error, Kernels, Libtorch, Linked, Toolkit};
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(
        Architecture,
        Compiled,
        Config,
        Error,
        Kernels,
        Libtorch,
        Linked,
        Toolkit,
    )>();
};
