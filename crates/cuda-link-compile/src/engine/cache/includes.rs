//! Finds the headers that a file asks for.
//!
//! Every `#` is taken for a directive, even in a comment or a false condition. That names more
//! headers than the compiler sought, which is safe.

use std::borrow::Cow;

/// With one of these, a file's output does not follow from the files that the compiler reports.
const UNCACHEABLE: [&str; 4] = ["__DATE__", "__TIME__", "__TIMESTAMP__", ".incbin"];

/// With one of these, a file can put its own path, or that of a file which uses its macros, into
/// the result. Device code is often compressed, so a search of the result would miss that.
const FILE_NAMERS: [&str; 6] = [
    "__FILE__",
    "__BASE_FILE__",
    "__builtin_FILE",
    "source_location",
    "assert",
    "CubDebug",
];

/// How a header is named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// `<name>`, which is sought on the include path.
    Angled,
    /// `"name"`, which is first sought beside the file.
    Quoted,
    /// The value of `-include`, which is first sought in the working folder.
    Forced,
    /// Part of a macro, which another file may include.
    InMacro,
    /// The name in a `#line`, which compilers report although they do not read it.
    Label,
}

/// A name that may be a header's.
#[derive(Debug)]
pub(super) struct Mention {
    pub form: Form,
    pub name: String,
}

#[derive(Debug, Default)]
pub(super) struct Scan {
    pub mentions: Vec<Mention>,
    /// It has an `#include` whose name comes from a macro.
    pub has_computed_include: bool,
    /// See [`FILE_NAMERS`].
    pub names_its_file: bool,
    /// What it has that makes a result unfit for the cache.
    pub uncacheable: Option<&'static str>,
}

/// An installed file is trusted to name no header in a macro, and not to use the date or time.
pub(super) fn scan(text: &str, is_installed: bool) -> Scan {
    let text = with_plain_lines(text);
    let mut scan = Scan::default();
    for (at, _) in text.match_indices('#') {
        let directive = skip_blanks(&text[at + 1..]);
        let end = directive.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (word, rest) = directive.split_at(end.unwrap_or(directive.len()));
        match word {
            "include" | "include_next" | "import" => {
                let line = without_comments(rest);
                scan.mentions.extend(names(&line));
                scan.has_computed_include |= !is_installed && starts_with_macro(&line);
            }
            "if" | "elif" => {
                let line = without_comments(rest);
                scan.mentions.extend(names_in_expression(&line));
                if !is_installed && tests_computed_name(&line) {
                    scan.uncacheable = Some("a macro in __has_include");
                }
            }
            "define" if !is_installed => scan
                .mentions
                .extend(names_in_macro(&without_comments(rest))),
            "embed" if starts_line(&text[..at]) => scan.uncacheable = Some("#embed"),
            _ if word == "line" || word.starts_with(|c: char| c.is_ascii_digit()) => {
                let line = without_comments(rest);
                let labels = names_in_expression(&line).map(|mention| Mention {
                    form: Form::Label,
                    ..mention
                });
                scan.mentions.extend(labels);
            }
            _ => {}
        }
    }
    if !is_installed && scan.uncacheable.is_none() {
        scan.uncacheable = UNCACHEABLE.into_iter().find(|word| text.contains(word));
    }
    scan.names_its_file = !is_installed && names_its_file(&text);
    scan
}

pub(super) fn names_its_file(text: &str) -> bool {
    // `static_assert` leaves nothing in the result.
    let is_used = |word: &&str| {
        let mut places = text.match_indices(word);
        places.any(|(at, _)| !text[..at].ends_with("static_"))
    };
    FILE_NAMERS.iter().any(is_used)
}

/// The text as the preprocessor first sees it: one kind of line end, continued lines joined, and
/// one spelling of `#`.
fn with_plain_lines(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for (spelling, plain) in [
        ("\r\n", "\n"),
        ("\r", "\n"),
        ("??=", "#"),
        ("\\ \n", ""),
        ("\\\n", ""),
        ("%:", "#"),
    ] {
        if text.contains(spelling) {
            text = text.replace(spelling, plain).into();
        }
    }
    text
}

/// Skips white space and comments, but not a line's end.
fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches([' ', '\t', '\x0b', '\x0c']);
        match text
            .strip_prefix("/*")
            .and_then(|comment| comment.split_once("*/"))
        {
            Some((_, after)) => text = after,
            None => return text,
        }
    }
}

/// The rest of a directive. A comment may carry it over several lines.
fn without_comments(mut text: &str) -> String {
    let mut directive = String::new();
    loop {
        let line = text.split('\n').next().unwrap_or_default();
        // A `/*` after `//`, or within quotes, starts no comment.
        let is_code =
            |before: &str| before.matches('"').count().is_multiple_of(2) && !before.contains(" //");
        let Some((start, _)) = line
            .match_indices("/*")
            .find(|(start, _)| is_code(&line[..*start]))
        else {
            return directive + line;
        };
        directive += &line[..start];
        directive.push(' ');
        text = text[start + 2..]
            .split_once("*/")
            .map_or("", |(_, after)| after);
    }
}

fn starts_with_macro(text: &str) -> bool {
    text.trim_start()
        .starts_with(|c: char| c.is_alphabetic() || c == '_')
}

/// Whether a condition has `__has_include(MACRO)`.
fn tests_computed_name(condition: &str) -> bool {
    let mut tests = condition.split("__has_include").skip(1);
    tests.any(|rest| {
        rest.trim_start_matches("_next")
            .trim_start()
            .strip_prefix('(')
            .is_some_and(starts_with_macro)
    })
}

/// Whether what follows `before` is the first thing on its line.
fn starts_line(before: &str) -> bool {
    skip_blanks(before.rsplit('\n').next().unwrap_or_default()).is_empty()
}

/// Every `"name"` and `<name>` in a line.
fn names(line: &str) -> impl Iterator<Item = Mention> {
    let quoted = line
        .split('"')
        .skip(1)
        .step_by(2)
        .map(|name| (Form::Quoted, name));
    let angled = line
        .split('<')
        .skip(1)
        .filter_map(|rest| Some((Form::Angled, rest.split_once('>')?.0)));
    let is_possible =
        |name: &str| !name.is_empty() && name.len() < 4096 && !name.contains(['\n', '\r', '\0']);
    quoted
        .chain(angled)
        .filter(move |(_, name)| is_possible(name))
        .map(|(form, name)| Mention {
            form,
            name: name.to_owned(),
        })
}

/// Outside an `#include`, `<` with a space before the next `>` is a comparison.
fn names_in_expression(line: &str) -> impl Iterator<Item = Mention> {
    names(line).filter(|mention| mention.form == Form::Quoted || !mention.name.contains(' '))
}

pub(super) fn names_in_macro(definition: &str) -> impl Iterator<Item = Mention> {
    names_in_expression(definition).map(|mention| Mention {
        form: Form::InMacro,
        ..mention
    })
}

#[cfg(test)]
mod tests {
    use cuda_link_core::testing::{for_seeds, hostile};

    use super::*;

    #[test]
    fn a_scan_finds_every_name_that_a_compiler_may_seek() {
        let cases = [
            ("#include <a b.h>", vec![(Form::Angled, "a b.h")]),
            (
                " # \tinclude_next \\\r\n \"a.h\"\n\"no.h\"",
                vec![(Form::Quoted, "a.h")],
            ),
            ("#import <a.h>", vec![(Form::Angled, "a.h")]),
            (
                "#if A < 1 && B > 2 && __has_include(<a.h>)",
                vec![(Form::Angled, "a.h")],
            ),
            ("#elif __has_include(\"a.h\")", vec![(Form::Quoted, "a.h")]),
            (
                "#line 1 \"a.in\"\n# 2 \"b.in\"",
                vec![(Form::Label, "a.in"), (Form::Label, "b.in")],
            ),
            (
                "#define A \"a.h\"\n#pragma message(\"no.h\")\n#include \"\"",
                vec![(Form::InMacro, "a.h")],
            ),
        ];
        for (text, expected) in cases {
            let found = scan(text, false);
            assert_eq!(
                Vec::from_iter(
                    found
                        .mentions
                        .iter()
                        .map(|mention| (mention.form, mention.name.as_str()))
                ),
                expected,
                "{text}"
            );
            assert!(
                !found.has_computed_include && found.uncacheable.is_none(),
                "{text}"
            );
        }
        assert!(scan("#include _NAME\n#include <a.h>", false).has_computed_include);
        for text in [
            "#embed \"a.bin\"",
            "x\n  #embed<a>",
            "__DATE__",
            "asm(\".incbin \");",
            "#if __has_include(A)",
        ] {
            assert!(scan(text, false).uncacheable.is_some(), "{text}");
        }
        let installed = scan("#define A \"a.h\"\n__DATE__", true);
        assert!(installed.mentions.is_empty() && installed.uncacheable.is_none());
        for_seeds(|rng| {
            let found = scan(
                &hostile(rng, &["#include", "#define", "#line", "<", ">", "\0"]),
                false,
            );
            assert!(
                found
                    .mentions
                    .iter()
                    .all(|Mention { name, .. }| !name.is_empty()
                        && !name.contains(['\n', '\r', '\0']))
            );
        });
    }
}
