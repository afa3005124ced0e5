//! The list of files that a compiler says it read.

/// The prerequisites in a Make rule as compilers write it. A backslash escapes only a space, `#` or a line end.
pub fn parse(rule: &str) -> Vec<String> {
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
