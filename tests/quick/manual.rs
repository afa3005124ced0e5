use cuda_link_core::base::Code;

use crate::support::{REPOSITORY, read};

#[test]
fn every_code_is_explained_in_the_troubleshooting_page() {
    let page = include_str!("../../docs/troubleshooting.md");
    for code in Code::ALL {
        assert!(page.contains(&format!("| `{}` |", code.name())), "{code:?}");
    }
}

/// The anchor that a heading gets.
fn anchor(heading: &str) -> String {
    let kept = heading
        .trim_start_matches(['#', ' '])
        .chars()
        .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for pattern in ["*.md", "docs/**/*.md", "test-crates/ports/*.md"] {
        for page in glob::glob(&format!("{REPOSITORY}/{pattern}"))
            .unwrap()
            .flatten()
        {
            for rest in read(&page)
                .split("](")
                .skip(1)
                .filter(|rest| !rest.starts_with("http"))
            {
                let link = rest.split(')').next().unwrap();
                let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
                let target = if file.is_empty() {
                    page.clone()
                } else {
                    page.with_file_name(file)
                };
                let has_heading = || {
                    read(&target)
                        .lines()
                        .any(|line| line.starts_with('#') && anchor(line) == wanted)
                };
                if !target.exists() || !(wanted.is_empty() || has_heading()) {
                    broken.push(format!("{}: {link}", page.display()));
                }
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
