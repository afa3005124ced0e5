//! What a build script's source shows of its behaviour. It is read as tokens, so comments do not count.

use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::base::files;

/// What may stand before `::` in a script that only calls us.
const OUR_PATHS: &[&str] = &[
    "cuda_link",
    "Backend",
    "Config",
    "Cudart",
    "Kernels",
    "Libtorch",
    "Output",
    "Rpath",
    "Toolkit",
    "Version",
    "std",
    "error",
];
const PLAIN_MACROS: &[&str] = &[
    "assert",
    "assert_eq",
    "cfg",
    "concat",
    "env",
    "eprintln",
    "format",
    "matches",
    "panic",
    "println",
    "vec",
];
/// The ways to the file system that need no path: other code, `cc`, and the methods of a `Path` that we return.
const READERS: &[&str] = &[
    "mod",
    "extern",
    "unsafe",
    "cc_build",
    "canonicalize",
    "exists",
    "is_dir",
    "is_file",
    "is_symlink",
    "metadata",
    "read_dir",
    "read_link",
    "symlink_metadata",
    "try_exists",
];

pub struct Script {
    top_level: Vec<TokenTree>,
    /// The tokens at every depth. A group is followed by its contents.
    tokens: Vec<TokenTree>,
}

fn flatten(stream: TokenStream, tokens: &mut Vec<TokenTree>) {
    for token in stream {
        tokens.push(token.clone());
        if let TokenTree::Group(group) = token {
            flatten(group.stream(), tokens);
        }
    }
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

fn is_sign(token: &TokenTree, sign: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == sign)
}

fn is_rerun_line(literal: &str) -> bool {
    let literal = literal.replace("::", ":");
    literal.starts_with("\"cargo:rerun-if-changed=")
        || literal.starts_with("\"cargo:rerun-if-env-changed=")
}

impl Script {
    pub fn read(path: &Path) -> Option<Script> {
        Script::parse(&files::read_text(path).ok()?)
    }

    fn parse(source: &str) -> Option<Script> {
        let stream: TokenStream = source.parse().ok()?;
        let mut tokens = Vec::new();
        flatten(stream.clone(), &mut tokens);
        Some(Script {
            top_level: stream.into_iter().collect(),
            tokens,
        })
    }

    /// Whether one of these identifiers is in the code.
    pub fn mentions(&self, words: &[&str]) -> bool {
        self.tokens
            .iter()
            .any(|token| words.iter().any(|word| is_word(token, word)))
    }

    /// Whether it certainly reads no file but through us.
    pub fn has_only_our_calls(&self) -> bool {
        let leads_elsewhere = |window: &[TokenTree]| {
            let [TokenTree::Ident(name), second, third] = window else {
                return false;
            };
            let is_path = is_sign(second, ':') && is_sign(third, ':');
            let is_macro = is_sign(second, '!') && matches!(third, TokenTree::Group(_));
            let is_among = |names: &[&str]| names.iter().any(|known| name == known);
            (is_path && !is_among(OUR_PATHS)) || (is_macro && !is_among(PLAIN_MACROS))
        };
        self.mentions(&["cuda_link"])
            && !self.mentions(READERS)
            && !self.tokens.windows(3).any(leads_elsewhere)
    }

    /// Whether every successful run prints a `rerun-if` line: `main` has one outside any condition.
    pub fn always_prints_rerun_line(&self) -> bool {
        // An unfinished line would swallow it.
        if self.mentions(&["print", "stdout"]) {
            return false;
        }
        // Which of several is compiled depends on their `cfg`.
        if self
            .top_level
            .iter()
            .filter(|token| is_word(token, "main"))
            .count()
            != 1
        {
            return false;
        }
        let mut after_main = self
            .top_level
            .iter()
            .skip_while(|token| !is_word(token, "main"));
        let body = after_main.find_map(|token| match token {
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
                Some(group.stream())
            }
            _ => None,
        });
        let body = Vec::from_iter(body.unwrap_or_default());
        for statement in body.split(|token| is_sign(token, ';')) {
            let mut inner = Vec::new();
            flatten(statement.iter().cloned().collect(), &mut inner);
            if inner
                .iter()
                .any(|token| is_word(token, "return") || is_word(token, "exit"))
            {
                return false;
            }
            if let [name, _, TokenTree::Group(arguments)] = statement
                && is_word(name, "println")
                && is_rerun_line(&arguments.stream().to_string())
            {
                return true;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::Script;

    fn script(body: &str) -> Script {
        Script::parse(&format!("fn main() {{ {body}\n}}")).unwrap()
    }

    #[test]
    fn only_a_script_that_cannot_read_a_file_has_only_our_calls() {
        for body in [
            "cuda_link::configure(); // std::fs::read",
            r#"use cuda_link::{Kernels, Output}; if cfg!(unix) { Kernels::new().glob("*.cu").output(Output::Ptx); }"#,
        ] {
            assert!(script(body).has_only_our_calls(), "{body}");
        }
        for other in [
            r#"std::fs::read("a");"#,
            "use std::{fs::read as go};",
            "helper::go();",
            "mod helper;",
            r#"include!("more.rs");"#,
            r#"cuda_link::Toolkit::find().unwrap().root().join("a").exists();"#,
            "cuda_link::Toolkit::find().unwrap().cc_build();",
        ] {
            assert!(
                !script(&format!("cuda_link::configure(); {other}")).has_only_our_calls(),
                "{other}"
            );
        }
    }

    #[test]
    fn a_rerun_line_counts_only_if_nothing_can_skip_it() {
        let line = r#"println!("cargo::rerun-if-changed=a");"#;
        assert!(script(&format!("go(); {line}")).always_prints_rerun_line());
        for body in [
            format!("if x {{ {line} }}"),
            format!("#[cfg(x)] {line}"),
            format!("if x {{ return; }} go(); {line}"),
            format!("/* {line} */"),
            format!("print!(\"note: \"); {line}"),
            line.replace("changed", "change"),
            format!("{line} }} #[cfg(unix)] fn main() {{"),
        ] {
            assert!(!script(&body).always_prints_rerun_line(), "{body}");
        }
    }
}
