//! A call of the Hive Metastore's protocol. It may not meet a bug or harm the store.

#![no_main]

use gluestore::glue::{Caller, Glue};
use gluestore_fuzz::LAKE;

libfuzzer_sys::fuzz_target!(|message: &[u8]| {
    let store = LAKE.store().fork().unwrap();
    let reply = Glue::new(store.clone()).call_hive(&Caller::default(), message).unwrap_or_default();
    assert!(!String::from_utf8_lossy(&reply).contains("met a bug"));
    if *store.history().unwrap().end() > 1 {
        store.verify().unwrap();
    }
});
