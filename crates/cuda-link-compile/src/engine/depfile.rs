//! The Make rule in which a compiler lists the files that it has read.

/// The prerequisites of a rule. A backslash escapes only a space, `#` or the end of a line.
pub(super) fn parse(rule: &str) -> Vec<String> {
    let joined = rule.replace("\\\r\n", " ").replace("\\\n", " ");
    let mut paths = Vec::new();
    for (_, list) in joined.lines().filter_map(|line| line.split_once(": ")) {
        let protected = list.replace("\\ ", "\0").replace("\\#", "#");
        paths.extend(
            protected
                .split_ascii_whitespace()
                .map(|path| path.replace('\0', " ")),
        );
    }
    paths
}

/// A rule as nvcc writes it.
pub(super) fn format<'a>(target: &str, paths: impl Iterator<Item = &'a str>) -> String {
    let escaped = Vec::from_iter(paths.map(|path| path.replace(' ', "\\ ")));
    format!("{target} : {}\n", escaped.join(" \\\n    "))
}

#[cfg(test)]
mod tests {
    use cuda_link_core::testing::{for_seeds, hostile, pick};

    use super::*;

    #[test]
    fn a_depfile_gives_back_its_paths() {
        for_seeds(|rng| {
            let mut name = || hostile(rng, &[]).replace(['\n', '\r', '\t', '\\', '"'], "");
            let paths = [(); 3].map(|()| format!("/{}.h", name()));
            let escaped = paths
                .clone()
                .map(|path| path.replace(' ', "\\ ").replace('#', "\\#"));
            let target = pick(rng, &["k.o :", r"C:\k.o:"]);
            let rule = format!(
                "{target} {}\n",
                escaped.join(pick(rng, &[" \\\n    ", " \\\r\n ", " "]))
            );
            assert_eq!(parse(&rule), paths);
            assert_eq!(
                parse(&format("k.o", paths.iter().map(String::as_str))),
                paths
            );
            assert!(
                parse(&hostile(rng, &[": "]))
                    .iter()
                    .all(|path| !path.is_empty())
            );
        });
    }
}
