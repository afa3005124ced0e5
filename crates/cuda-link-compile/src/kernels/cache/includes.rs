//! The headers that a file asks for. A compiler reports only those that it read, not where it looked in vain.
//!
//! Every `#` is taken for a directive, even in a comment or a false condition. That names more than the compiler sought,
//! which is safe.

use std::borrow::Cow;

/// With one of these a file's output does not follow from what the compiler reports.
const UNKNOWABLE: [&str; 4] = ["__DATE__", "__TIME__", "__TIMESTAMP__", ".incbin"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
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

#[derive(Debug, Default)]
pub struct Scan {
    pub names: Vec<(Form, String)>,
    /// It has an `#include` whose name comes from a macro.
    pub computes_name: bool,
    pub unknowable: Option<&'static str>,
}

/// The toolkit's and the system's files are trusted to name no header in a macro, and not to tell the time.
pub fn scan(text: &str, is_installed: bool) -> Scan {
    let text = with_plain_lines(text);
    let mut scan = Scan::default();
    for (at, _) in text.match_indices('#') {
        let directive = skip_blanks(&text[at + 1..]);
        let (word, rest) = directive.split_at(
            directive
                .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .unwrap_or(directive.len()),
        );
        match word {
            "include" | "include_next" | "import" => {
                let line = without_comments(rest);
                add_names(&line, true, None, &mut scan.names);
                scan.computes_name |= !is_installed && starts_with_macro(&line);
            }
            "if" | "elif" => {
                let line = without_comments(rest);
                add_names(&line, false, None, &mut scan.names);
                if !is_installed && tests_computed_name(&line) {
                    scan.unknowable = Some("a macro in __has_include");
                }
            }
            "define" if !is_installed => add_names(
                &without_comments(rest),
                false,
                Some(Form::InMacro),
                &mut scan.names,
            ),
            "embed" if starts_line(&text[..at]) => scan.unknowable = Some("#embed"),
            _ if word == "line" || word.starts_with(|c: char| c.is_ascii_digit()) => {
                add_names(
                    &without_comments(rest),
                    false,
                    Some(Form::Label),
                    &mut scan.names,
                );
            }
            _ => {}
        }
    }
    if !is_installed {
        scan.unknowable = scan
            .unknowable
            .or(UNKNOWABLE.into_iter().find(|word| text.contains(word)));
    }
    scan
}

/// The text as the preprocessor first sees it: one kind of line end, continued lines joined, and one spelling of `#`.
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

/// Outside an `#include`, `<` is more often a comparison, which has spaces or another `<` before the next `>`.
pub(super) fn add_names(
    line: &str,
    is_include: bool,
    form: Option<Form>,
    names: &mut Vec<(Form, String)>,
) {
    let quoted = line
        .split('"')
        .skip(1)
        .step_by(2)
        .map(|name| (Form::Quoted, name));
    let angled = line
        .split('<')
        .skip(1)
        .filter_map(|rest| rest.split_once('>'))
        .map(|(name, _)| (Form::Angled, name));
    for (own, name) in quoted.chain(angled.filter(|(_, name)| is_include || !name.contains(' '))) {
        if !name.is_empty() && name.len() < 4096 && !name.contains(['\n', '\r', '\0']) {
            names.push((form.unwrap_or(own), name.to_owned()));
        }
    }
}
