//! The header against the source.

use std::path::Path;

#[test]
fn the_header_is_up_to_date() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let builder = cbindgen::Builder::new().with_config(cbindgen::Config::from_root_or_default(root));
    let mut generated = Vec::new();
    builder.with_src(root.join("src/lib.rs")).generate().unwrap().write(&mut generated);
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(root.join("gluestore.h"), &generated).unwrap();
    }
    assert_eq!(
        String::from_utf8(generated).unwrap(),
        std::fs::read_to_string(root.join("gluestore.h")).unwrap()
    );
}
