//! Lines of an operation, a space and a request. None may be the server's fault or harm the store.

#![no_main]

use gluestore::glue::{Caller, Glue};
use gluestore_fuzz::LAKE;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let store = LAKE.store().fork().unwrap();
    let glue = Glue::new(store.clone()).strict(text.len().is_multiple_of(2));
    for (operation, request) in text.lines().take(8).filter_map(|line| line.split_once(' ')) {
        let response = glue.call(operation, &Caller::default(), request.as_bytes());
        assert!(response.status() < 500, "{}", String::from_utf8_lossy(response.body()));
    }
    if *store.history().unwrap().end() > 1 {
        store.verify().unwrap();
    }
});
