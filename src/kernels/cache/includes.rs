//! The headers that a file asks for. A compiler reports only those that it read, not where it looked in vain.
//!
//! Conditions and comments are not understood, so this names more than the compiler sought, which is safe.

/// With one of these a file's output does not follow from what the compiler reports.
const UNKNOWABLE: [&str; 4] = ["__DATE__", "__TIME__", "__TIMESTAMP__", ".incbin"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// `<name>`, which is sought on the include path.
    Angled,
    /// `"name"`, which is first sought beside the file.
    Quoted,
    /// Part of a macro, which another file may include.
    InMacro,
    /// The name in a `#line`, which compilers report although they do not read it.
    Label,
}

#[derive(Debug, Default)]
pub(crate) struct Scan {
    pub names: Vec<(Form, String)>,
    /// It has an `#include` whose name comes from a macro.
    pub computes_name: bool,
    pub unknowable: Option<&'static str>,
}

/// The toolkit's and the system's files are trusted to name no header in a macro, and not to tell the time.
pub(crate) fn scan(text: &str, is_installed: bool) -> Scan {
    let mut scan = Scan::default();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('#') {
        let line;
        (line, rest) = logical_line(after.trim_start_matches([' ', '\t']));
        let starts = |word| line.starts_with(word);
        if starts("include") || starts("import") || starts("if") || starts("elif") {
            add_names(line, starts("in"), None, &mut scan.names);
            let is_macro = |rest: &str| rest.trim_start().starts_with(|c: char| c.is_alphabetic() || c == '_');
            if !is_installed {
                scan.computes_name |=
                    line.strip_prefix("include").filter(|_| !starts("include_next")).is_some_and(is_macro);
                if line.split("__has_include(").skip(1).any(is_macro) {
                    scan.unknowable = Some("a macro in __has_include");
                }
            }
        } else if starts("line") || line.starts_with(|c: char| c.is_ascii_digit()) {
            add_names(line, false, Some(Form::Label), &mut scan.names);
        } else if starts("define") && !is_installed {
            add_names(line, false, Some(Form::InMacro), &mut scan.names);
        } else if line.split([' ', '\t', '<', '"']).next() == Some("embed") && starts_line(before) {
            scan.unknowable = Some("#embed");
        }
    }
    if !is_installed {
        scan.unknowable = scan.unknowable.or(UNKNOWABLE.into_iter().find(|word| text.contains(word)));
    }
    scan
}

/// Whether what follows `before` is the first thing on its line.
fn starts_line(before: &str) -> bool {
    before.rsplit('\n').next().is_none_or(|start| start.trim().is_empty())
}

/// Splits off a line with its continuations.
fn logical_line(text: &str) -> (&str, &str) {
    let is_continued = |end: usize| text[..end].trim_end_matches('\r').ends_with('\\');
    text.split_at(text.match_indices('\n').map(|(end, _)| end).find(|&end| !is_continued(end)).unwrap_or(text.len()))
}

/// Outside an `#include`, `<` is more often a comparison, which has spaces or another `<` before the next `>`.
pub(super) fn add_names(line: &str, is_include: bool, form: Option<Form>, names: &mut Vec<(Form, String)>) {
    let quoted = line.split('"').skip(1).step_by(2).map(|name| (Form::Quoted, name));
    let angled = line.split('<').skip(1).filter_map(|rest| rest.split_once('>')).map(|(name, _)| (Form::Angled, name));
    for (own, name) in quoted.chain(angled.filter(|(_, name)| is_include || !name.contains(' '))) {
        if !name.is_empty() && name.len() < 4096 && !name.contains(['\n', '\r', '\0']) {
            names.push((form.unwrap_or(own), name.to_owned()));
        }
    }
}
