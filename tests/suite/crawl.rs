//! Crawls of folders. `tests/clients/test_crawl.py` has the files that other programs write, and S3.

mod crawlers;
mod limits;
mod text;

use std::fs;
use std::path::Path;

use gluestore::crawl::{Crawl, CrawlReport, Data};
use gluestore::model::{Column, Table};
use gluestore::sql::Sql;
use gluestore::{Catalog, ErrorKind};

use crate::support::{Folder, LAKE, empty, kind, values};

struct Lake {
    folder: Folder,
    catalog: Catalog,
}

fn listed(columns: &[Column]) -> String {
    let column = |column: &Column| format!("{}:{}", column.name, column.data_type.as_ref().unwrap());
    Vec::from_iter(columns.iter().map(column)).join(" ")
}

fn parquet() -> Vec<u8> {
    fs::read(Path::new(LAKE).with_file_name("data/orders/dt=2026-08-01/part-0.parquet")).unwrap()
}

impl Lake {
    fn with(files: &[(&str, &str)]) -> Self {
        let lake = Self { folder: Folder::new(), catalog: empty() };
        fs::create_dir(lake.folder.path("lake")).unwrap();
        files.iter().for_each(|(name, content)| lake.write(name, content));
        lake
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        self.folder.write(&format!("lake/{name}"), content);
    }

    fn path(&self, name: &str) -> String {
        self.folder.path("lake").join(name).to_str().unwrap().to_owned()
    }

    fn remove(&self, name: &str) {
        fs::remove_dir_all(self.path(name)).unwrap();
    }

    fn try_crawl(&self, crawl: Crawl) -> gluestore::Result<CrawlReport> {
        Ok(crawl.read(&self.catalog.view()?)?.apply(&self.catalog)?.into_value())
    }

    fn crawl_with(&self, options: impl FnOnce(Crawl) -> Crawl) -> CrawlReport {
        self.try_crawl(options(Crawl::new(self.path(""), "db"))).unwrap()
    }

    fn crawl(&self) -> CrawlReport {
        self.crawl_with(|crawl| crawl)
    }

    fn table(&self, name: &str) -> Table {
        self.catalog.view().unwrap().table("db", name).unwrap()
    }

    fn columns(&self, name: &str) -> String {
        listed(self.table(name).columns())
    }

    fn partitions(&self, name: &str) -> String {
        values(self.catalog.view().unwrap().partitions("db", name)).join(" ")
    }

    /// Each table with its keys.
    fn tables(&self) -> String {
        let named = |table: Table| {
            format!(
                "{}({})",
                table.name,
                Vec::from_iter(table.keys().iter().map(|key| key.name.as_str())).join(",")
            )
        };
        Vec::from_iter(self.catalog.view().unwrap().tables("db").unwrap().map(|table| named(table.unwrap())))
            .join(" ")
    }

    fn commit(&self) -> u64 {
        self.catalog.view().unwrap().commit()
    }

    fn sql(&self, text: &str) -> gluestore::Result<()> {
        let sql = Sql::parse(&text.replace("HERE/", &self.path("")), "db")?
            .data(Data::anywhere(), &self.catalog.view()?);
        self.catalog.write(|tx| sql.run(tx)).map(drop)
    }
}

const AB: &str = r#"{"a": 1, "b": 2}"#;
const CD: &str = r#"{"c": 3, "d": 4}"#;

#[test]
fn folders_become_tables_and_partitions_as_glue_documents() {
    let days =
        ["2026/01/01/x", "2026/01/02/x", "2026/01/03/x", "2026/01/04/x", "2026/01/05/x", "2026/02/01/x"]
            .map(|name| (name, AB));
    let cases: [(&[(&str, &str)], &str); 11] = [
        (&[("year=2019/month=Jan/x", AB), ("year=2019/month=Feb/x", AB)], "lake(year,month)"),
        (
            &[("t1/p1/x", AB), ("t1/p2/x", AB), ("t2/p4/x", AB), ("t2/p5/x", AB)],
            "lake(partition_0,partition_1)",
        ),
        (&[("year=2017/x", AB), ("year=2018/x", CD)], "year_2017() year_2018()"),
        (&[("orders/dt=1/x", AB), ("Order Items/dt=1/x", CD)], "order_items(dt) orders(dt)"),
        (&[("orders/dt=1/x", AB), ("refunds/x", AB)], "orders(dt) refunds()"),
        (&[("raw/orders/x", AB)], "orders()"),
        (&[("t/dt=1/x", AB), ("t/dt=2/x", r#"{"a": 1, "b": 2, "e": 5, "f": 6}"#)], "t(dt)"),
        (&[&days[..], &[("2026/02/02/x", CD)]].concat(), "lake(partition_0,partition_1,partition_2)"),
        (&[("orders.json", AB), ("users.json", CD), ("README.md", "Orders, and users")], "orders() users()"),
        (&[("t/part-0", AB), ("t/part-1", AB), ("t/archive/x", AB)], "t()"),
        (
            &[
                ("t/x", AB),
                ("t/_SUCCESS", "ok"),
                ("t/.x.crc", CD),
                ("t/_temporary/0/x", CD),
                ("t/y", ""),
                ("u/y", ""),
            ],
            "t()",
        ),
    ];
    for (files, tables) in cases {
        let lake = Lake::with(files);
        lake.crawl();
        assert_eq!(lake.tables(), tables, "{files:?}");
    }
    let lake = Lake::with(&[("year=2017/x", AB), ("year=2018/x", CD)]);
    lake.crawl_with(|crawl| crawl.table("All"));
    assert_eq!(
        (lake.tables(), lake.columns("all")),
        ("all(year)".into(), "a:bigint b:bigint c:bigint d:bigint".into())
    );
}

#[test]
fn partition_values_have_hives_escapes_and_their_folders_keep_them() {
    let lake = Lake::with(&[
        ("at=10%3A30/x", AB),
        ("at=__HIVE_DEFAULT_PARTITION__/x", AB),
        ("at=50%/x", AB),
        ("at=é +/x", AB),
    ]);
    lake.crawl();
    assert_eq!(lake.partitions("lake"), "10:30 50% __HIVE_DEFAULT_PARTITION__ é +");
    let partition = lake.catalog.view().unwrap().partition("db", "lake", &["10:30"]).unwrap();
    assert_eq!(partition.location().unwrap(), format!("file://{}/", lake.path("at=10%3A30")));
}

#[test]
fn a_second_crawl_reads_only_the_folders_that_changed_also_on_a_branch() {
    let mut lake = Lake::with(&[("dt=1/x", AB), ("dt=1/y", AB), ("dt=2/x", AB), ("dt=2/bad.parquet", "no")]);
    assert_eq!((lake.crawl().progress.files_read, lake.commit()), (4, 1));
    let again = lake.crawl();
    assert_eq!((again.progress.files_listed, again.progress.files_read, lake.commit()), (4, 0, 1));
    assert!(again.notes[0].contains("dt=2/bad.parquet"), "{:?}", again.notes);

    let main = lake.catalog.clone();
    main.store().create_branch("try", 1).unwrap();
    lake.catalog = main.on_branch("try").unwrap();
    lake.write("dt=3/x", r#"{"a": 0.5, "b": 2}"#);
    let report = lake.crawl();
    assert_eq!((report.progress.files_read, report.partitions_added, report.partitions_updated), (1, 1, 2));
    assert_eq!(
        (lake.columns("lake"), lake.table("lake").properties().get("recordCount")),
        ("a:double b:bigint".into(), Some("4"))
    );
    let old = lake.catalog.view().unwrap().partition("db", "lake", &["1"]).unwrap();
    assert_eq!(listed(&old.storage_descriptor.unwrap().columns.unwrap()), "a:double b:bigint");

    lake.catalog = main;
    assert_eq!(lake.partitions("lake"), "1 2");
    // What was read before still fills a table that was dropped.
    lake.sql("DROP TABLE lake").unwrap();
    lake.crawl();
    assert_eq!(lake.partitions("lake"), "1 2 3");
}

#[test]
fn what_people_did_to_a_table_outlasts_later_crawls() {
    let lake = Lake::with(&[
        ("j/dt=1/x", r#"{"a": 1, "at": "2026-08-01", "secret": 1}"#),
        ("c/dt=1/x.csv", "1,x\n2,y\n"),
    ]);
    lake.crawl();
    let edits = "ALTER TABLE j ALTER COLUMN a COMMENT 'mine', ALTER COLUMN at TYPE date, DROP COLUMN secret,
                 SET TBLPROPERTIES ('team' = 'sales'), SET COMMENT 'Ours'; ALTER TABLE j RENAME TO events;
                 ALTER TABLE c RENAME COLUMN col0 TO id; ALTER TABLE c PARTITION (dt = '1') SET LOCATION 's3://b/elsewhere'";
    lake.sql(edits).unwrap();
    let commit = lake.commit();
    lake.crawl();
    assert_eq!(lake.commit(), commit);

    lake.write("j/dt=2/x", r#"{"a": 1.5, "at": "2026-08-02", "secret": 2, "n": true}"#);
    lake.write("c/dt=2/x.csv", "1.5,x,true\n");
    lake.crawl();
    let events = lake.table("events");
    assert_eq!(
        (lake.tables(), listed(&events.effective_columns())),
        ("c(dt) events(dt)".into(), "a:double at:date n:boolean".into())
    );
    assert_eq!(
        (events.columns()[0].comment.as_deref(), events.description.as_deref()),
        (Some("mine"), Some("Ours"))
    );
    assert_eq!(events.properties().get("team"), Some("sales"));
    assert_eq!(lake.columns("c"), "id:double col1:string col2:boolean");
    assert_eq!(
        lake.catalog.view().unwrap().partition("db", "c", &["1"]).unwrap().location(),
        Some("s3://b/elsewhere")
    );
}

#[test]
fn a_table_that_something_else_made_is_not_replaced() {
    let lake = Lake::with(&[("orders/x", AB), ("visits/dt=1/x", CD)]);
    let ddl = "CREATE DATABASE db; CREATE EXTERNAL TABLE orders (mine int) LOCATION 's3://b/orders';
               CREATE EXTERNAL TABLE visits (c string) PARTITIONED BY (dt int) STORED AS JSON LOCATION 'HERE/visits'";
    lake.sql(ddl).unwrap();
    let before = lake.table("orders");
    let report = lake.crawl_with(|crawl| crawl.prune(true));
    assert!(report.tables[0].name.starts_with("orders_"));
    assert_eq!((lake.columns("visits"), lake.partitions("visits")), ("c:string d:bigint".into(), "1".into()));
    let named = Crawl::new(lake.path("orders"), "db").table("orders");
    assert_eq!((kind(lake.try_crawl(named)), lake.table("orders")), (Some(ErrorKind::AlreadyExists), before));
    lake.remove("visits");
    lake.crawl_with(|crawl| crawl.prune(true));
    assert_eq!(lake.columns("visits"), "c:string d:bigint");
}

#[test]
fn only_pruning_removes_and_only_what_has_no_files() {
    let wide = r#"{"a": 1, "b": 2, "old": 3}"#;
    let lake = Lake::with(&[
        ("t/dt=1/x", wide),
        ("t/dt=2/x", AB),
        ("t/dt=3/x", AB),
        ("t/dt=4/x", AB),
        ("u/x", CD),
        ("v/x.csv", "e,f\n1,2\n"),
    ]);
    lake.crawl();
    ["t/dt=1", "u"].into_iter().for_each(|name| lake.remove(name));
    lake.crawl();
    let state = || (lake.tables(), lake.partitions("t"), lake.columns("t"));
    assert_eq!(state(), ("t(dt) u() v()".into(), "1 2 3 4".into(), "a:bigint b:bigint old:bigint".into()));
    lake.crawl_with(|crawl| crawl.prune(true));
    assert_eq!(state(), ("t(dt) v()".into(), "2 3 4".into(), "a:bigint b:bigint".into()));

    lake.write("t/dt=2/x", "{ cut short");
    let report = lake.crawl_with(|crawl| crawl.prune(true).exclude("dt=3").exclude("*.csv"));
    assert_eq!((state().0, state().1, report.notes.len()), ("t(dt) v()".into(), "2 3 4".into(), 1));
    lake.remove("");
    assert_eq!(
        kind(lake.try_crawl(Crawl::new(lake.path(""), "db").prune(true))),
        Some(ErrorKind::InvalidInput)
    );
}

#[test]
fn a_table_stays_itself_when_a_similar_folder_appears_beside_it() {
    let lake = Lake::with(&[("orders/x", AB)]);
    lake.crawl();
    lake.write("refunds/x", AB);
    lake.crawl();
    assert_eq!(lake.tables(), "orders() refunds()");
}

#[test]
fn a_folder_that_the_table_cannot_read_is_named_and_left_out() {
    let lake = Lake::with(&[
        ("dt=1/x.csv", "a,b\n1,x\n"),
        ("dt=2/x.csv", "a,b\n1,x\n"),
        ("dt=3/x.csv", "a,b\n1,x\n"),
        ("dt=4/x.csv", "b,a\nx,1\n"),
    ]);
    let notes = lake.crawl().notes;
    assert_eq!(lake.partitions("lake"), "1 2 3");
    assert!(notes[0].contains("dt=4/x.csv") && notes[0].contains("dt=1/x.csv"), "{notes:?}");
}

#[test]
fn the_data_files_of_a_table_format_are_never_a_hive_table() {
    let properties =
        "#Updated\nhoodie.table.type=MERGE_ON_READ\nhoodie.table.partition.fields=city\\:SIMPLE\n";
    let lake = Lake::with(&[
        ("d/_delta_log/00000000000000000000.json", "{"),
        ("i/metadata/v1.metadata.json", "{}"),
        ("h/.hoodie/hoodie.properties", properties),
    ]);
    ["d/p=1/x.parquet", "i/data/x.parquet", "h/oslo/x.parquet"]
        .into_iter()
        .for_each(|name| lake.write(name, parquet()));
    let report = lake.crawl();
    assert_eq!(
        (lake.tables(), lake.partitions("h_rt"), report.notes.len()),
        ("h_ro(city) h_rt(city)".into(), "oslo".into(), 2)
    );
    let input = lake.table("h_rt").properties().get("input-format").unwrap().to_owned();
    assert_eq!(input, "org.apache.hudi.hadoop.realtime.HoodieParquetRealtimeInputFormat");
    let commit = lake.commit();
    lake.crawl_with(|crawl| crawl.prune(true));
    for inner in ["d/p=1", "i/data", "h/oslo/x.parquet"] {
        let refusal = lake.try_crawl(Crawl::new(lake.path(inner), "db").table("t")).unwrap_err().to_string();
        assert!(refusal.contains("is a part of the"), "{refusal}");
    }
    assert_eq!(lake.commit(), commit);
}

#[test]
fn repair_finds_the_partitions_of_a_table() {
    let lake = Lake::with(&[
        ("t/DT=2026-08-01/h=1/x", AB),
        ("t/DT=2026-08-02/h=x/x", AB),
        ("t/other/x", AB),
        ("t/_tmp/x", AB),
    ]);
    let ddl = "CREATE DATABASE db; CREATE EXTERNAL TABLE t (a int) PARTITIONED BY (dt date, h int) LOCATION 'HERE/t'; MSCK REPAIR TABLE t";
    lake.sql(ddl).unwrap();
    assert_eq!(lake.partitions("t"), "2026-08-01/1");
    lake.write("t/dt=2026-08-03/h=2/x", AB);
    lake.remove("t/DT=2026-08-01");
    lake.sql("ALTER TABLE t ADD PARTITION (dt = '2026-08-09', h = 0) LOCATION 's3://b/x'; ALTER TABLE db.t RECOVER PARTITIONS").unwrap();
    assert_eq!(lake.partitions("t"), "2026-08-01/1 2026-08-03/2 2026-08-09/0");
    lake.sql("MSCK REPAIR TABLE t SYNC PARTITIONS").unwrap();
    assert_eq!(lake.partitions("t"), "2026-08-03/2 2026-08-09/0");
    lake.remove("t");
    assert!(lake.sql("MSCK REPAIR TABLE t DROP PARTITIONS").is_err());
    let unallowed = Sql::parse("MSCK REPAIR TABLE t", "db").unwrap();
    assert_eq!(kind(lake.catalog.write(|tx| unallowed.run(tx))), Some(ErrorKind::InvalidInput));
}

#[test]
fn the_command_stores_nothing_in_a_dry_run_or_without_a_table_and_gaps_fail() {
    let Lake { folder, .. } =
        Lake::with(&[("t/dt=2026-08-01/x", AB), ("t/dt=2026-08-04/x", AB), ("none/x.png", "\0")]);
    let crawl = |location, flag| folder.run(&["gluestore", "crawl", location, "--database", "db", flag]);
    assert!(crawl("lake", "--dry-run").out.contains("+ table db.t"));
    assert_eq!(
        (crawl("lake/none", "--json").status, crawl("missing", "--json").status, folder.store().exists()),
        (2, 2, false)
    );
    assert_eq!(crawl("lake", "--json").status, 0);
    assert!(crawl("lake", "--json").out.contains("\"FilesRead\": 0"));
    let gaps = |filter| folder.run(&["gluestore", "partitions", "db.t", "--gaps", "--where", filter]);
    assert_eq!((gaps("").status, gaps("").out), (1, "2026-08-02 to 2026-08-03\n".to_owned()));
    assert_eq!((gaps("dt > '2026-08-02'").status, gaps("dt > '2027'").status), (0, 2));
}

#[test]
fn an_odd_file_or_folder_never_breaks_up_or_prunes_a_table() {
    let row = r#"{"id":1,"a":"x"}"#;
    for (odd, content) in [
        ("t/dt=3/a.json", r#"{"error":1}"#),
        ("t/dt=3/a.csv", "id,"),
        ("t/backup/a.json", row),
        ("t/dt=3/h=1/a.json", row),
    ] {
        let lake = Lake::with(&[("t/dt=1/a.json", row), ("u/a.csv", "n\n1\n")]);
        lake.crawl();
        lake.write(odd, content);
        let report = lake.crawl_with(|crawl| crawl.prune(true));
        assert_eq!(
            Vec::from_iter(report.tables.iter().map(|table| table.name.as_str())),
            ["t", "u"],
            "{odd}"
        );
        assert!(
            lake.partitions("t").starts_with('1') && lake.columns("t").starts_with("id:bigint a:string"),
            "{odd}"
        );
    }
}

#[test]
fn pruning_spares_what_was_not_read_or_is_newer_than_the_listing() {
    let lake =
        Lake::with(&[("t/dt=1/a.json", r#"{"id":1,"a":1}"#), ("t/dt=2/a.json", r#"{"id":1.5,"a":1,"b":2}"#)]);
    lake.crawl();
    lake.crawl_with(|crawl| crawl.prune(true).exclude("dt=2"));
    assert_eq!(lake.columns("t"), "id:double a:bigint b:bigint");

    let slow = Crawl::new(lake.path(""), "db").prune(true).read(&lake.catalog.view().unwrap()).unwrap();
    lake.write("t/dt=3/a.json", r#"{"id":1,"a":1,"fresh":2}"#);
    lake.crawl();
    slow.apply(&lake.catalog).unwrap();
    assert!(lake.columns("t").ends_with("fresh:bigint"));

    lake.remove("t");
    assert!(lake.crawl_with(|crawl| crawl.prune(true)).removed_tables.is_empty());
}

#[test]
fn dropped_and_renamed_columns_stay_so_when_their_types_change() {
    let lake = Lake::with(&[("c/1.csv", "id,a,ssn\n1,x,2\n"), ("j/1.json", r#"{"key":1,"ssn":2}"#)]);
    lake.crawl();
    let edits = "ALTER TABLE c REPLACE COLUMNS (ident bigint, a string); ALTER TABLE j DROP COLUMN ssn";
    lake.catalog.write(|tx| Sql::parse(edits, "db")?.run(tx)).unwrap();
    lake.write("c/2.csv", "id,a,ssn\n1.5,x,2\n");
    lake.write("j/2.json", r#"{"key":1,"ssn":"2"}"#);
    lake.crawl();
    assert_eq!([lake.columns("c"), lake.columns("j")], ["ident:double a:string", "key:bigint"]);
}

#[test]
fn a_table_moves_only_with_all_of_its_partitions() {
    let lake = Lake::with(&[("l/dt=1/a.json", r#"{"id":1}"#), ("m/dt=9/a.json", r#"{"id":1}"#)]);
    let crawl = |folder, prunes| lake.try_crawl(Crawl::new(lake.path(folder), "db").table("t").prune(prunes));
    crawl("l", false).unwrap();
    assert_eq!(kind(crawl("m", false)), Some(ErrorKind::InvalidInput));
    crawl("m", true).unwrap();
    assert_eq!(lake.partitions("t"), "9");
}

#[test]
fn a_merge_gives_spark_the_columns_of_both_sides() {
    let lake = Lake::with(&[("t/1.json", r#"{"id":1,"a":1}"#), ("u/a.csv", "n\n1\n")]);
    lake.crawl();
    lake.catalog.store().create_branch("b", 1).unwrap();
    let branch = lake.catalog.on_branch("b").unwrap();
    lake.write("t/2.json", r#"{"id":1,"a":1,"b":1}"#);
    Crawl::new(lake.path(""), "db").read(&branch.view().unwrap()).unwrap().apply(&branch).unwrap();
    lake.catalog
        .write(|tx| Sql::parse("ALTER TABLE t CHANGE COLUMN id id bigint COMMENT 'mine'", "db")?.run(tx))
        .unwrap();
    lake.catalog.merge("b").unwrap();
    let table = lake.table("t");
    let schema = table.parameters.as_ref().unwrap().get("spark.sql.sources.schema").unwrap();
    assert!(schema.contains("mine") && schema.contains(r#""name":"b""#), "{schema}");
}

#[test]
fn what_engines_cannot_read_is_noted() {
    let cases: [(&str, &[u8], &str); 6] = [
        ("a.csv", b"name,n\nM\xfcller,1\n", "not all UTF-8"),
        ("a.json", br#"[{"a":1},{"a":2}]"#, "inside an array"),
        ("a.json", br#"{"a":{"user-agent":1}}"#, "nested field"),
        ("a.json", br#"{"a":NaN}"#, "no NaN"),
        ("a.csv", b"sep=,\nid,a,b\n1,x,y\n", "lines before the header"),
        ("a.csv", b"Report,,\nid,a,b\n1,x,y\n", "lines before the header"),
    ];
    for (name, content, note) in cases {
        let lake = Lake::with(&[]);
        lake.write(&format!("t/{name}"), content);
        let notes = lake.crawl().notes;
        assert!(notes.iter().any(|own| own.contains(note)), "{note}: {notes:?}");
    }
}
