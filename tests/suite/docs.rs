//! Runs the `console` blocks of the docs. The commands of a page share a folder that has `examples/`.
//! In the expected output, `...` stands for any text.

use std::fs;
use std::path::Path;

use crate::support::{Folder, documents};

fn matches(found: &str, expected: &str) -> bool {
    let Some((start, rest)) = expected.split_once("...") else { return found == expected };
    found.strip_prefix(start).is_some_and(|found| {
        (0..=found.len()).any(|at| found.get(at..).is_some_and(|tail| matches(tail, rest)))
    })
}

/// Gives what each command printed, if that is not what the page shows.
fn run_page(page: &Path) -> Vec<Option<String>> {
    let (folder, text) = (Folder::new(), fs::read_to_string(page).unwrap());
    let examples = &documents().join("examples");
    for file in
        walkdir::WalkDir::new(examples).into_iter().flatten().filter(|entry| entry.file_type().is_file())
    {
        let name = file.path().strip_prefix(examples).unwrap().display();
        folder.write(&format!("examples/{name}"), fs::read(file.path()).unwrap());
    }
    let blocks = text.split("```console").skip(1).map(|rest| rest.split("\n```").next().unwrap());
    let check = |example: &str| {
        let (command, expected) = example.split_once('\n').unwrap_or((example, ""));
        let found = folder.run(&["sh", "-c", &format!("exec 2>&1; {command}")]).out;
        (!matches(found.trim_end(), expected.trim_end()))
            .then(|| format!("{}: {command} printed:\n{found}", page.display()))
    };
    blocks.flat_map(|block| block.split("\n$ ").skip(1)).map(check).collect()
}

#[test]
fn the_commands_in_the_docs_print_what_the_docs_show() {
    let root = documents();
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let outcomes = Vec::from_iter(pages.chain([root.join("README.md")]).flat_map(|page| run_page(&page)));
    assert!(outcomes.len() > 10);
    let faults = String::from_iter(outcomes.into_iter().flatten());
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn each_link_between_the_docs_leads_to_a_file_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = [root.to_owned(), root.join("docs")]
        .map(|folder| fs::read_dir(folder).unwrap())
        .into_iter()
        .flatten();
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|sign: char| !sign.is_alphanumeric() && sign != '-', "")
    };
    for page in
        pages.map(|entry| entry.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref()))
    {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        // The packaged crate has the pages, but not all the other files that they link to.
        let is_here = |link: &&str| {
            link.contains(".md")
                || link.starts_with('#')
                || Path::new(env!("CARGO_MANIFEST_DIR")).join("bindings").exists()
        };
        for link in links.filter(|link| !link.starts_with("http")).filter(is_here) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(target.exists() && (heading.is_empty() || has_heading()), "{}: {link}", page.display());
        }
    }
}
