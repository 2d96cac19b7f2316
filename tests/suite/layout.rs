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

#[test]
fn a_layer_uses_only_those_above_it() {
    let architecture = read("ARCHITECTURE.md");
    let map = architecture.split("\n## ").find(|part| part.starts_with("Code map")).unwrap();
    let layers = Vec::from_iter(map.lines().filter_map(|line| line.strip_prefix('|')?.split('|').next()));
    let depth = |name: &str| {
        // The crate's root gives out the types of these two.
        let module = match name {
            "Error" | "ErrorKind" | "ObjectKind" | "Result" => "error",
            _ if name.starts_with(char::is_uppercase) => "catalog",
            _ => name,
        };
        let row = layers.iter().position(|names| names.contains(&format!("`{module}`")));
        row.unwrap_or_else(|| panic!("the code map lacks {module}"))
    };
    let (path_from_root, mut checked) = (Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap(), 0);
    for (path, code) in sources("src").into_iter().filter(|(path, _)| path != Path::new("lib.rs")) {
        let own = depth(path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs"));
        for found in path_from_root.captures_iter(&code) {
            for name in found[1].split([',', '{', '}']).map(str::trim).filter(|name| !name.is_empty()) {
                assert!(depth(name) <= own, "{} uses {name}", path.display());
                checked += 1;
            }
        }
        assert!(path.starts_with("engine/kv") || !code.contains("redb::"), "{} names redb", path.display());
        assert!(
            !path.starts_with("engine/kv") || !code.contains("crate::engine::"),
            "{} uses the engine",
            path.display()
        );
    }
    assert!(checked > 500);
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
