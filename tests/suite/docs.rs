//! Runs the `console` blocks of the docs. The commands of a page share a folder that has `examples/`.
//! In the expected output, `...` stands for any text.

use std::fs;
use std::path::Path;

use crate::support::{Folder, LAKE};

fn matches(found: &str, expected: &str) -> bool {
    let Some((start, rest)) = expected.split_once("...") else { return found == expected };
    found.strip_prefix(start).is_some_and(|found| {
        (0..=found.len()).any(|at| found.get(at..).is_some_and(|tail| matches(tail, rest)))
    })
}

fn run_page(page: &Path) -> usize {
    let (folder, text) = (Folder::new(), fs::read_to_string(page).unwrap());
    let examples = Path::new(LAKE).parent().unwrap();
    for file in
        walkdir::WalkDir::new(examples).into_iter().flatten().filter(|entry| entry.file_type().is_file())
    {
        let name = file.path().strip_prefix(examples).unwrap().display();
        folder.write(&format!("examples/{name}"), fs::read(file.path()).unwrap());
    }
    let blocks = text.split("```console").skip(1).map(|rest| rest.split("\n```").next().unwrap());
    let examples: Vec<&str> = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect();
    for example in &examples {
        let (command, expected) = example.split_once('\n').unwrap_or((example, ""));
        let found = folder.run(&["sh", "-c", &format!("exec 2>&1; {command}")]).out;
        assert!(
            matches(found.trim_end(), expected.trim_end()),
            "{}: {command} printed:\n{found}",
            page.display()
        );
    }
    examples.len()
}

#[test]
fn the_commands_in_the_docs_print_what_the_docs_show() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    assert!(pages.chain([root.join("README.md")]).map(|page| run_page(&page)).sum::<usize>() > 10);
}
