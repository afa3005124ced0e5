use cuda_link_core::base::Code;

#[test]
fn every_code_is_explained_in_the_troubleshooting_page() {
    let page = include_str!("../../docs/troubleshooting.md");
    for code in Code::ALL {
        assert!(page.contains(&format!("| `{}` |", code.name())), "{code:?}");
    }
}
