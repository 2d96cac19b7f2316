//! The tree against ARCHITECTURE.md and Cargo.toml.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use walkdir::WalkDir;

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// Each file's path below `folder`, and its code without comments and tests.
fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let paths = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let is_code = |path: &PathBuf| {
        path.to_str().is_some_and(|path| path.ends_with(".rs") && !path.ends_with("tests.rs"))
    };
    let code = |path: PathBuf| {
        let text = read(&path);
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let lines = Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//")));
        (path.strip_prefix(&root).unwrap().to_owned(), lines.join("\n"))
    };
    paths.filter(is_code).map(code).collect()
}

/// The folders of `src`, in the order of the table in ARCHITECTURE.md.
fn layers() -> Vec<String> {
    let architecture = read("ARCHITECTURE.md");
    let map = architecture.split("\n## ").find(|part| part.starts_with("Layers")).unwrap();
    map.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0.to_owned())).collect()
}

/// Each file's layer, its path and its code.
fn layered_sources() -> Vec<(usize, PathBuf, String)> {
    let layers = layers();
    let in_layers = sources("src")
        .into_iter()
        .filter(|(path, _)| path != Path::new("lib.rs") && !path.starts_with("tests"));
    let with_layer = |(path, code): (PathBuf, String)| {
        let layer = layers.iter().position(|layer| path.starts_with(layer));
        (layer.unwrap_or_else(|| panic!("{} is in no layer of ARCHITECTURE.md", path.display())), path, code)
    };
    in_layers.map(with_layer).collect()
}

#[test]
fn a_folder_uses_only_those_below_it() {
    let (layers, path_from_root, mut checked) = (layers(), Regex::new(r"crate::(\w+|\{)").unwrap(), 0);
    for (own, path, code) in layered_sources() {
        for found in path_from_root.captures_iter(&code) {
            // The public names in lib.rs would hide which layer is used.
            let used = layers.iter().position(|layer| *layer == found[1]);
            assert!(used.is_some_and(|used| used <= own), "{} uses {}", path.display(), &found[0]);
            checked += 1;
        }
        assert!(!code.contains("super::super::"), "{} reaches past its parent", path.display());
        let is_backend = path.starts_with("engine/backend");
        assert!(is_backend || !code.contains("redb::"), "{} names redb", path.display());
        assert!(!is_backend || !code.contains("use crate::engine::"), "{} uses the engine", path.display());
    }
    assert!(checked > 500);
}

#[test]
fn the_catalog_and_the_layers_below_it_know_no_feature() {
    let catalog = layers().iter().position(|layer| layer == "catalog").unwrap();
    for (_, path, code) in layered_sources().into_iter().filter(|(layer, ..)| *layer <= catalog) {
        assert!(
            !code.contains("feature = ") || path == Path::new("engine/backend/mod.rs"),
            "{}",
            path.display()
        );
    }
}

#[test]
fn every_dependency_is_used() {
    let (manifest, code) = (read("Cargo.toml"), [sources("src"), sources("tools")].concat());
    let is_normal = |table: &&str| table.starts_with("dependencies]") || table.starts_with("target.");
    let lines = manifest.split("\n[").filter(is_normal).flat_map(|table| table.lines().skip(1));
    let names = Vec::from_iter(lines.filter_map(|line| Some(line.split_once(" = ")?.0.replace('-', "_"))));
    assert!(names.len() > 40);
    for name in names {
        let used = Regex::new(&format!(r"(?m)(^|[^:\w]|[^\w]::){name}::")).unwrap();
        assert!(code.iter().any(|(_, code)| used.is_match(code)), "nothing uses {name}");
    }
}
