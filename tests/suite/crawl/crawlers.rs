//! `StartCrawler` on real files.

use std::time::Duration;

use gluestore::access::{AccessRequest, Decision};
use gluestore::crawl::Data;
use gluestore::glue::{Caller, Glue};
use serde_json::{Value, json};

use super::{AB, CD, Lake};
use crate::support::Api;

/// The lake is the bucket `b`.
fn service(lake: &Lake) -> Glue {
    Glue::new(lake.catalog.store().clone()).data(Data::new().map("s3://b", lake.path("")).unwrap())
}

fn api(lake: &Lake) -> Api {
    Api(service(lake), Caller::default())
}

fn create(api: &Api, path: &str, settings: Value) {
    let mut crawler =
        json!({"Name": "c", "Role": "r", "DatabaseName": "db", "Targets": {"S3Targets": [{"Path": path}]}});
    crawler.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    _ = api.call("DeleteCrawler", json!({"Name": "c"}));
    api.ok("CreateCrawler", crawler);
}

/// The error of the crawl, which is empty if it succeeds.
fn run(api: &Api) -> String {
    api.ok("StartCrawler", json!({"Name": "c"}));
    loop {
        let crawler = &api.ok("GetCrawler", json!({"Name": "c"}))["Crawler"];
        if crawler["State"] == "READY" {
            return crawler["LastCrawl"]["ErrorMessage"].as_str().unwrap_or_default().to_owned();
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_crawler_follows_its_prefix_exclusions_level_and_classifiers() {
    let lake =
        Lake::with(&[("in/eu/dt=1/x", AB), ("in/us/dt=1/x", AB), ("in/us/dt=2/x.bak", CD), ("in/tmp/x", CD)]);
    lake.write("more/nested/x.json", r#"{"page": 1, "records": [{"id": 1}, {"id": 2}]}"#);
    lake.write("more/tildes/x.txt", "a~b\nc~d\n");
    let api = api(&lake);
    api.ok("CreateClassifier", json!({"JsonClassifier": {"Name": "j", "JsonPath": "$.records[*]"}}));
    let csv = json!({"Name": "t", "Delimiter": "~", "ContainsHeader": "ABSENT", "Header": ["left", "right"]});
    api.ok("CreateClassifier", json!({"CsvClassifier": csv}));
    create(
        &api,
        "",
        json!({
            "Targets": {"S3Targets": [{"Path": "s3://b/in/", "Exclusions": ["**.bak", "tmp/**"]}, {"Path": "b/more"}]},
            "TablePrefix": "raw_",
            "Classifiers": ["j", "t"],
            "Configuration": r#"{"Version": 1.0, "Grouping": {"TableLevelConfiguration": 3}}"#,
        }),
    );
    let commit = lake.commit();
    assert_eq!((run(&api), lake.commit()), (String::new(), commit + 1));
    assert_eq!(lake.tables(), "raw_eu(dt) raw_nested() raw_tildes() raw_us(dt)");
    assert_eq!(
        ["raw_nested", "raw_tildes"].map(|name| lake.columns(name)),
        ["id:bigint", "left:string right:string"]
    );
    assert_eq!(
        (lake.table("raw_us").location(), lake.partitions("raw_us")),
        (Some("s3://b/in/us/"), "1".into())
    );
    assert_eq!(api.ok("GetCrawlerMetrics", json!({}))["CrawlerMetricsList"][0]["TablesCreated"], 4);
    let crawls = api.ok("ListCrawls", json!({"CrawlerName": "c"}));
    let summary: Value = serde_json::from_str(crawls["Crawls"][0]["Summary"].as_str().unwrap()).unwrap();
    assert_eq!(summary["PARTITION"]["ADD"], r#"{"Count":2,"Details":{}}"#);
}

#[test]
fn a_crawlers_policies_decide_what_changes() {
    let policy = |update: &str, delete: &str| json!({"SchemaChangePolicy": {"UpdateBehavior": update, "DeleteBehavior": delete}});
    for (settings, columns, partitions, is_deprecated) in [
        (json!({}), "a:double e:bigint", "1 2 3", true),
        (policy("LOG", "LOG"), "a:bigint b:bigint", "1 2 3", false),
        (policy("UPDATE_IN_DATABASE", "DELETE_FROM_DATABASE"), "a:double e:bigint", "2 3", false),
        (
            json!({"RecrawlPolicy": {"RecrawlBehavior": "CRAWL_NEW_FOLDERS_ONLY"}}),
            "a:bigint b:bigint",
            "1 2 3",
            false,
        ),
        (
            json!({"Configuration": r#"{"CrawlerOutput": {"Tables": {"AddOrUpdateBehavior": "MergeNewColumns"}}}"#}),
            "a:bigint b:bigint e:bigint",
            "1 2 3",
            true,
        ),
    ] {
        let lake = Lake::with(&[("t/dt=1/x", AB), ("t/dt=2/x", AB)]);
        let api = api(&lake);
        create(&api, "s3://b/t", settings.clone());
        run(&api);
        lake.remove("t/dt=1");
        ["t/dt=2/x", "t/dt=3/x"].into_iter().for_each(|name| lake.write(name, r#"{"a": 0.5, "e": 1}"#));
        assert_eq!(
            (run(&api), lake.columns("t"), lake.partitions("t")),
            (String::new(), columns.into(), partitions.into()),
            "{settings}"
        );
        let first = lake.catalog.view().unwrap().partition("db", "t", &["1"]);
        assert_eq!(
            first.is_ok_and(|first| first.parameters.unwrap().get("DEPRECATED_BY_CRAWLER").is_some()),
            is_deprecated
        );
        let commit = lake.commit();
        assert_eq!((run(&api), lake.commit()), (String::new(), commit));
    }
}

#[test]
fn a_catalog_target_is_updated_and_an_unsupported_one_fails() {
    let lake = Lake::with(&[("t/dt=1/x", AB)]);
    lake.sql("CREATE DATABASE db; CREATE EXTERNAL TABLE mine (a int COMMENT 'kept') STORED AS JSON LOCATION 's3://b/t'").unwrap();
    let api = api(&lake);
    create(&api, "", json!({"Targets": {"CatalogTargets": [{"DatabaseName": "db", "Tables": ["mine"]}]}}));
    assert_eq!(
        (run(&api), lake.tables(), lake.columns("mine")),
        (String::new(), "mine(dt)".into(), "a:bigint b:bigint".into())
    );
    assert_eq!(lake.table("mine").columns()[0].comment.as_deref(), Some("kept"));
    create(&api, "", json!({"Targets": {"DynamoDBTargets": [{"Path": "t"}]}}));
    assert!(run(&api).contains("cannot crawl"));
}

#[cfg(unix)]
#[test]
fn a_server_reads_only_the_places_that_it_was_given() {
    let lake = Lake::with(&[("t/x", AB)]);
    lake.folder.write("private/x", r#"{"hidden": 1}"#);
    let private = lake.folder.path("private");
    std::os::unix::fs::symlink(&private, lake.path("out")).unwrap();
    std::os::unix::fs::symlink(private.join("x"), lake.path("t/y")).unwrap();
    std::os::unix::fs::symlink(lake.path("t"), lake.path("t/loop")).unwrap();
    let api = api(&lake);
    for path in [
        private.to_str().unwrap(),
        &lake.path("t"),
        "s3://b/../private",
        "s3://b/out",
        "s3://b/t/y",
        "s3://bb/t",
        "private",
    ] {
        create(&api, path, json!({}));
        assert_ne!(run(&api), "", "{path}");
    }
    create(&api, "s3://b", json!({}));
    assert_eq!(
        (run(&api), lake.tables(), lake.columns("t")),
        (String::new(), "t()".into(), "a:bigint b:bigint".into())
    );
}

#[test]
fn a_crawler_acts_as_its_role() {
    let lake = Lake::with(&[("t/x", AB), ("pay/x", CD)]);
    let authorizer = |request: &AccessRequest<'_>| match request.principal().rsplit('/').next().unwrap() {
        "reader" if !request.action().starts_with("glue:Get") => Decision::Silent,
        "writer" if request.resource().starts_with("arn:aws:s3:::b/pay/") => Decision::Deny,
        _ => Decision::Allow,
    };
    let api = Api(service(&lake).authorizer(authorizer), Caller::default());
    lake.sql("CREATE DATABASE db").unwrap();
    create(&api, "s3://b", json!({"Role": "reader"}));
    assert!(run(&api).contains("role/reader is not authorized to perform: glue:CreateTable"));
    create(&api, "s3://b", json!({"Role": "writer"}));
    assert_eq!((run(&api), lake.tables()), (String::new(), "t()".into()));
    assert_eq!(lake.table("t").created_by.as_deref(), Some("arn:aws:iam::123456789012:role/writer"));
}
