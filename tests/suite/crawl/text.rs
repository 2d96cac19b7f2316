//! CSV and JSON as people save them.

use std::io::Write;

use super::Lake;

/// The columns, and then the delimiter, whether there is a header and whether the serde reads quotes.
fn read(name: &str, content: impl AsRef<[u8]>) -> String {
    let lake = Lake::with(&[]);
    lake.write(name, content);
    let report = lake.crawl();
    assert_eq!(report.tables.len(), 1, "{:?}", report.notes);
    let properties = lake.table("lake").properties();
    let header = properties.get("skip.header.line.count").map_or("", |_| " header");
    let quoted = if properties.get("serde-lib").unwrap().ends_with("OpenCSVSerde") { " quoted" } else { "" };
    let rows = properties.get("recordCount").unwrap();
    format!(
        "{} [{}{header}{quoted}] {rows}",
        lake.columns("lake"),
        properties.get("delimiter").unwrap_or("json")
    )
}

#[test]
fn delimiters_headers_and_types_are_detected() {
    for (content, wanted) in [
        (
            "id,zip,on,at\n1,01067,2026-08-01,2026-08-01 09:30:00.5\n-2,20457,,\n",
            "id:bigint zip:string on:date at:timestamp [, header] 2",
        ),
        ("\u{feff}Name;Preis\r\nTee;1,50\r\nBrot;2,10\r\n", "Name:string Preis:string [; header] 2"),
        ("1\t0.5\ttrue\n2\t7\tFALSE", "col0:bigint col1:double col2:boolean [\t] 2"),
        ("a|b\nx, y|1\nz, w|2\n", "a:string b:bigint [| header] 2"),
        (
            "id,note,on\n1,\"two\nlines, \"\"quoted\"\"\",2026-08-01\n",
            "id:bigint note:string on:string [, header quoted] 1",
        ),
        ("\"id\",\"on\"\n1,2026-08-01\n", "id:bigint on:date [, header] 1"),
        (",x,X,\"a\nb\"\n0,1,2,3\n", "col0:bigint x:bigint X_2:bigint a b:bigint [, header quoted] 1"),
        ("name,city\nAda,Oslo\nBo,Rome\n", "name:string city:string [, header] 2"),
        ("a@example.com,Oslo\nb@example.com,Rome\n", "col0:string col1:string [,] 2"),
        (
            "phone,card,code\n+4930123,12345678901234567890,12e3\n",
            "phone:string card:string code:string [, header] 1",
        ),
        ("amount\n1\n2\n", "amount:bigint [, header] 2"),
        ("id,name\n", "id:string name:string [, header] 0"),
    ] {
        assert_eq!(read("x.csv", content), wanted, "{content:?}");
    }
    let utf16 = "\u{feff}id\tname\r\n1\té\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    assert_eq!(read("x.txt", Vec::from_iter(utf16)), "id:bigint name:string [\t header] 1");
}

#[test]
fn first_rows_that_differ_between_the_files_of_a_table_are_no_header() {
    let lake = Lake::with(&[("part-0.csv", "Ada,Oslo\nBo,Rome\n"), ("part-1.csv", "Cy,Bern\nDi,Riga\n")]);
    lake.crawl();
    assert_eq!(
        (lake.columns("lake"), lake.table("lake").properties().get("skip.header.line.count")),
        ("col0:string col1:string".into(), None)
    );
}

#[test]
fn json_is_merged_by_name_in_the_order_that_it_has() {
    let lines = "{\"z\": 1, \"o\": {\"a:b\": null}, \"l\": [], \"n\": null}\n\n{\"Z\": NaN, \"o\": {\"a:b\": true, \"c\": [1, 2.5]}, \"l\": [{\"k\": \"v\"}], \"m\": 1}\n{\"m\": \"x\"}";
    assert_eq!(
        read("x.jsonl", lines),
        "z:double o:struct<`a:b`:boolean,c:array<double>> l:array<struct<k:string>> n:string m:string [json] 3"
    );
    assert_eq!(read("x.json", "\u{feff}[\n {\"a\": 1},\n {\"b\": {}}\n]\n"), "a:bigint b:string [json] 2");
    assert_eq!(read("firehose-1-2026", "{\"a\": 1}{\"a\": 2}"), "a:bigint [json] 2");
}

#[test]
fn compressed_text_reads_as_plain_text_does() {
    let text = b"id,name\n1,a\n";
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    let mut framed = snap::write::FrameEncoder::new(Vec::new());
    [&mut gzip as &mut dyn Write, &mut bzip2, &mut framed]
        .into_iter()
        .for_each(|out| out.write_all(text).unwrap());
    let raw = snap::raw::Encoder::new().compress_vec(text).unwrap();
    let hadoop = [&(text.len() as u32).to_be_bytes()[..], &(raw.len() as u32).to_be_bytes(), &raw].concat();
    for (name, bytes) in [
        ("x.csv.gz", gzip.finish().unwrap()),
        ("x.csv.bz2", bzip2.finish().unwrap()),
        ("x.csv.zst", zstd::encode_all(&text[..], 1).unwrap()),
        ("x.csv.sz", framed.into_inner().unwrap()),
        ("x.csv.snappy", raw),
        ("part-0.snappy", hadoop),
    ] {
        assert_eq!(read(name, bytes), "id:bigint name:string [, header] 1", "{name}");
    }
}

#[test]
fn a_file_longer_than_its_sample_gets_an_estimate_and_the_serde_that_reads_quotes() {
    let rows = String::from_iter((100_000..300_000).map(|number| format!("{number},abcdef\n")));
    let found = read("x.csv", format!("id,name\n{rows}1,\"a, b\"\n"));
    let (definition, rows) = found.rsplit_once(' ').unwrap();
    assert_eq!(definition, "id:bigint name:string [, header quoted]");
    assert!((198_000..202_000).contains(&rows.parse::<u32>().unwrap()), "{rows}");
}
