//! Scans a build script's source, to tell whether the script may read files of its package and
//! whether it prints `rerun-if` lines. The scan is by tokens, so comments do not count.

use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::base::files;

/// The names that may come before `::` in a script that only calls cuda-link.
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
/// Macros that read no file.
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
/// Words that can lead to the file system without a `::` path: other code, `cc`, and the methods of
/// a `Path` that cuda-link returns.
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

fn flatten(stream: TokenStream) -> Vec<TokenTree> {
    let mut tokens = Vec::new();
    for token in stream {
        tokens.push(token.clone());
        if let TokenTree::Group(group) = token {
            tokens.extend(flatten(group.stream()));
        }
    }
    tokens
}

fn has_word(tokens: &[TokenTree], words: &[&str]) -> bool {
    let is_listed = |token| words.iter().any(|word| is_word(token, word));
    tokens.iter().any(is_listed)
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
    /// Returns `None` if the file cannot be read or split into tokens.
    pub fn read(path: &Path) -> Option<Script> {
        Script::parse(&files::read_text(path).ok()?)
    }

    fn parse(source: &str) -> Option<Script> {
        let stream: TokenStream = source.parse().ok()?;
        Some(Script {
            tokens: flatten(stream.clone()),
            top_level: stream.into_iter().collect(),
        })
    }

    /// Whether the code has one of these identifiers.
    pub fn mentions(&self, words: &[&str]) -> bool {
        has_word(&self.tokens, words)
    }

    /// Whether the script certainly reads no file, other than through cuda-link.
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

    /// Whether every successful run prints a `rerun-if` line, because `main` has one outside any
    /// condition.
    pub fn always_prints_rerun_line(&self) -> bool {
        // After a `print!` without a line break, cargo would not see the line.
        if self.mentions(&["print", "stdout"]) {
            return false;
        }
        let body = Vec::from_iter(self.main_body().unwrap_or_default());
        for statement in body.split(|token| is_sign(token, ';')) {
            let tokens = flatten(statement.iter().cloned().collect());
            if has_word(&tokens, &["return", "exit"]) {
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

    /// Returns `None` unless there is exactly one `main`. Among several, `cfg` would decide.
    fn main_body(&self) -> Option<TokenStream> {
        let pieces = Vec::from_iter(self.top_level.split(|token| is_word(token, "main")));
        let [_, after_main] = pieces[..] else {
            return None;
        };
        after_main.iter().find_map(|token| match token {
            TokenTree::Group(body) if body.delimiter() == Delimiter::Brace => Some(body.stream()),
            _ => None,
        })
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
            r#"use cuda_link::{Kernels, Output};
               if cfg!(unix) { Kernels::new().glob("*.cu").output(Output::Ptx); }"#,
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
