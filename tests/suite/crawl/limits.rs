//! Files that are damaged, or that claim too much.

use super::{AB, Lake, parquet};

fn parquet_with(footer: &[u8], len: u32) -> Vec<u8> {
    [b"PAR1", footer, &len.to_le_bytes(), b"PAR1"].concat()
}

#[test]
fn a_file_past_a_limit_is_named_and_spoils_nothing() {
    // A schema of 65,536 groups, each inside the last.
    let deep =
        [&[0x15, 2, 0x19, 0xfc, 0x80, 0x80, 4][..], &[0x48, 1, b'a', 0x15, 2, 0].repeat(1 << 16)].concat();
    let bomb = |start: &str, byte: u8| {
        let frame = zstd::encode_all(&vec![byte; 8 << 20][..], 1).unwrap();
        [zstd::encode_all(start.as_bytes(), 1).unwrap(), frame.repeat(1000)].concat()
    };
    let orc_script = [0x08, 0x80, 0x80, 0x80, 0x80, 0x08, 0x82, 0xf4, 0x03, 3, b'O', b'R', b'C', 13];
    for (name, content, why) in [
        ("x.parquet", parquet_with(b"", 2 << 30), "claims 2147483648 bytes"),
        ("x.parquet", parquet_with(&deep, deep.len() as u32), "nests too deeply"),
        ("x.parquet", parquet()[..200].to_vec(), "cut short"),
        ("x.orc", [b"ORC", &orc_script[..]].concat(), "claims 2147483648 bytes"),
        ("x.avro", b"Obj\x01\x02\xfe\xff\xff\xff\x0f".to_vec(), "Avro header"),
        ("x.csv", vec![b'a'; 20 << 20], "too long"),
        ("x.csv.zst", bomb("a,", b'b'), "too long"),
        ("x.json.zst", bomb("{\"a\": \"", b'b'), "too long"),
        ("x.csv.zst", bomb("", 0), "is not Parquet"),
        ("x.csv.snappy", vec![0xff, 0xff, 0xff, 0xff, 0x07, 0], "more than 64 MiB"),
        ("x.json", "{\"a\":".repeat(10_000).into_bytes(), "recursion limit"),
        ("x.csv", ",".repeat(100_000).into_bytes(), "20000 columns"),
    ] {
        let lake = Lake::with(&[("good.json", AB)]);
        lake.write(name, content);
        let notes = lake.crawl().notes.join("\n");
        assert!(notes.contains(name) && notes.contains(why), "{why}: {notes}");
        assert_eq!(lake.columns("lake"), "a:bigint b:bigint");
    }
}

#[test]
fn a_footer_with_any_byte_changed_is_read_or_named() {
    let (lake, whole, mut random) = (Lake::with(&[]), parquet(), fastrand::Rng::with_seed(22));
    for at in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= random.u8(1..);
        lake.write(&format!("n={at}/x.parquet"), bytes);
    }
    let report = lake.crawl_with(|crawl| crawl.table("t"));
    let named = report.notes.iter().filter(|note| note.contains("is passed over")).count();
    assert_eq!(report.tables[0].partitions as usize + named, whole.len());
    assert!(named > 20);
}
