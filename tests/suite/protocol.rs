//! Glue's protocol, in process.

use gluestore::glue::{Caller, Glue};
use gluestore::interchange::{DumpFormat, DumpOptions, ImportOptions, dump};
use gluestore::{Keep, Retention, Store};
use serde_json::{Value, json};

use crate::support::{Api, Folder, NOW, dumped, each, empty, fill, import_with, numbered, ticking};

struct Client(Glue);

impl Client {
    /// With the table `db.t`, keyed by an int and a string, and 12 partitions.
    fn on(store: Store, strict: bool) -> Self {
        let client = Self(Glue::new(store).strict(strict));
        client.ok("CreateDatabase", json!({"DatabaseInput": {"Name": "db"}, "Tags": {"team": "data"}}));
        client.ok("CreateTable", json!({"TableInput": table("t")}));
        let partition = |n: u32| json!({"Values": [n.to_string(), "eu"], "StorageDescriptor": {"Columns": [{"Name": format!("c{}", n / 6)}]}});
        client.ok(
            "BatchCreatePartition",
            json!({"PartitionInputList": (0..12).map(partition).collect::<Vec<_>>()}),
        );
        client
    }

    fn new() -> Self {
        Self::on(empty().store().clone(), false)
    }

    /// `DatabaseName` and `TableName` are `db` and `t` unless they are given.
    fn send(&self, operation: &str, mut request: Value) -> (u16, Value) {
        let members = request.as_object_mut().unwrap();
        if !operation.ends_with("Database") {
            members.entry("DatabaseName").or_insert(json!("db"));
        }
        if !operation.ends_with("Table") || operation.contains("Statistics") {
            members.entry("TableName").or_insert(json!("t"));
        }
        let response = self.0.call(operation, &Caller::default(), request.to_string().as_bytes());
        (response.status(), serde_json::from_slice(response.body()).unwrap())
    }

    fn ok(&self, operation: &str, request: Value) -> Value {
        let (status, body) = self.send(operation, request);
        assert_eq!(status, 200, "{operation}: {body}");
        body
    }

    fn error(&self, operation: &str, request: Value) -> String {
        let (status, body) = self.send(operation, request);
        assert_eq!(status, 400, "{operation}: {body}");
        format!("{}: {}", body["__type"].as_str().unwrap(), body["Message"].as_str().unwrap())
    }

    /// One string of each item on each page. Pages are joined by `|`.
    fn pages(&self, operation: &str, mut request: Value, list: &str, pointer: &str) -> String {
        let page = self.ok(operation, request.clone());
        let items = page[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item.pointer(pointer).unwrap().as_str().unwrap());
        let here = items.collect::<Vec<_>>().join(" ");
        request["NextToken"] = page["NextToken"].clone();
        if page.get("NextToken").is_none() {
            here
        } else {
            format!("{here}|{}", self.pages(operation, request, list, pointer))
        }
    }
}

fn table(name: &str) -> Value {
    let keys = json!([{"Name": "n", "Type": "int"}, {"Name": "order", "Type": "string"}]);
    json!({"Name": name, "PartitionKeys": keys, "StorageDescriptor": {"Columns": [{"Name": "userId", "Type": "bigint"}]}})
}

fn statistics(column: &str) -> Value {
    let data = json!({"MinimumValue": i64::MIN, "MaximumValue": i64::MAX, "NumberOfNulls": 0, "NumberOfDistinctValues": 2});
    json!({"ColumnName": column, "ColumnType": "bigint", "AnalyzedTime": 1.5, "StatisticsData": {"Type": "LONG", "LongColumnStatisticsData": data}})
}

const ARN: &str = "arn:aws:glue:us-east-1:123456789012:database/db";

#[test]
fn errors_have_glues_codes_and_words() {
    let client = Client::new();
    let long_comment =
        json!({"Name": "u", "StorageDescriptor": {"Columns": [{"Name": "a", "Comment": "x".repeat(256)}]}});
    for (operation, request, expected) in [
        ("GetDatabase", json!({"Name": "NOPE"}), "EntityNotFoundException: Database nope not found."),
        ("GetTable", json!({"Name": "u"}), "EntityNotFoundException: Entity Not Found"),
        ("DeleteTable", json!({"Name": "u"}), "EntityNotFoundException: Table u not found."),
        ("UpdateTable", json!({"TableInput": table("u")}), "EntityNotFoundException: Table u not found."),
        ("CreateTable", json!({"TableInput": table("T")}), "AlreadyExistsException: Table already exists."),
        (
            "UpdateTable",
            json!({"TableInput": table("t"), "VersionId": "1"}),
            "ConcurrentModificationException: Update table failed",
        ),
        (
            "DeleteTableVersion",
            json!({"VersionId": "0"}),
            "InvalidInputException: VersionId cannot be equal to the latest.",
        ),
        ("GetTableVersion", json!({"VersionId": "7"}), "EntityNotFoundException: Version not found."),
        (
            "GetPartition",
            json!({"PartitionValues": ["1", "us"]}),
            "EntityNotFoundException: Cannot find partition.",
        ),
        (
            "CreatePartition",
            json!({"PartitionInput": {"Values": ["1"]}}),
            "The number of partition keys do not match",
        ),
        (
            "GetPartitions",
            json!({"Expression": "nope = 1"}),
            "InvalidInputException: Invalid partition expression!",
        ),
        ("GetPartitions", json!({"NextToken": "junk"}), "InvalidInputException: Invalid token value"),
        ("GetTables", json!({"CatalogId": "210987654321"}), "AccessDeniedException"),
        ("GetTables", json!({"CatalogId": "me"}), "InvalidInputException: Catalog id is invalid."),
        ("GetTables", json!({"Expression": "a)|(b"}), "InvalidInputException: Invalid pattern syntax"),
        ("GetTables", json!({"MaxResults": "5"}), "SerializationException"),
        (
            "GetTables",
            json!({"MaxResults": -1}),
            "InvalidInputException: MaxItems has to be a positive number",
        ),
        (
            "GetPartitions",
            json!({"Expression": "n LIKE '1%'"}),
            "Integral data type doesn't support operation 'LIKE'",
        ),
        ("UpdateTable", json!({"Name": "u", "TableInput": table("t")}), "Name and TableInput.Name differ"),
        (
            "CreateTable",
            json!({"TableInput": {"Name": "u", "LastAccessTime": 1e13}}),
            "less than or equal to 253402300799",
        ),
        (
            "CreateTable",
            json!({"TableInput": {"Name": "u", "Partitions": [1]}}),
            "a table has no member Partitions",
        ),
        ("GetTable", json!({}), "ValidationException: 1 validation error detected: Value null at 'name'"),
        (
            "CreateTable",
            json!({"TableInput": {"Name": "a\nb"}}),
            "Member must satisfy regular expression pattern",
        ),
        (
            "CreateTable",
            json!({"TableInput": long_comment}),
            "at 'table.storageDescriptor.columns.1.member.comment' failed to satisfy constraint: Member must have length less than or equal to 255",
        ),
        (
            "BatchCreatePartition",
            json!({"PartitionInputList": vec![json!({}); 101]}),
            "less than or equal to 100",
        ),
        ("GetUserDefinedFunctions", json!({"Pattern": "*"}), "Invalid pattern syntax: error parsing regexp"),
        (
            "GetTags",
            json!({"ResourceArn": ARN.replace("us-east", "eu-west")}),
            "Arn passed doesn't belong to this region.",
        ),
        (
            "StartBlueprintRun",
            json!({}),
            "UnknownOperationException: gluestore does not support the operation \"StartBlueprintRun\"",
        ),
    ] {
        let found = client.error(operation, request);
        assert!(found.contains(expected), "{operation}: {found}");
    }
}

#[test]
fn no_request_gets_a_5xx() {
    let (client, mut random) = (Client::new(), fastrand::Rng::with_seed(4));
    let whole = json!({
        "Name": "t", "TableInput": table("t"), "DatabaseInput": {"Name": "db"}, "VersionId": "0", "VersionIds": ["0", "x"],
        "PartitionInput": {"Values": ["1", "eu"]}, "PartitionInputList": [{"Values": ["1", "us"], "StorageDescriptor": {"Columns": []}}],
        "PartitionValues": ["1", "eu"], "PartitionValueList": ["1", "eu"], "PartitionsToGet": [{"Values": []}], "PartitionsToDelete": [{"Values": ["1"]}],
        "Entries": [{"PartitionValueList": [], "PartitionInput": {}}], "PartitionIndex": {"IndexName": "i", "Keys": ["n"]}, "IndexName": "i",
        "ColumnStatisticsList": [statistics("c")], "ColumnNames": ["c"], "ColumnName": "c", "FunctionInput": {"FunctionName": "f"}, "FunctionName": "f",
        "Pattern": ".*", "ResourceArn": ARN, "TagsToAdd": {"a": "b"}, "TagsToRemove": ["a"], "TablesToDelete": ["u"], "MaxResults": 1,
        "Segment": {"SegmentNumber": 0, "TotalSegments": 2}, "Filters": [{"Key": "CreateTime", "Value": "1"}], "SortCriteria": [{}], "NextToken": "",
    });
    let odd = [
        json!(null),
        json!(""),
        json!("é\\"),
        json!(-1),
        json!(1e300),
        json!(u64::MAX),
        json!([null]),
        json!([[]]),
        json!({}),
        json!([{}]),
    ];
    let (baseline, mut answered) = (client.0.baseline().unwrap(), 0);
    for operation in Glue::operations() {
        for _ in 0..60 {
            let mut request = whole.clone();
            let mut spot = &mut request;
            for depth in 0..random.usize(1..4) {
                let children =
                    spot.as_object().map(|map| map.len()).or(spot.as_array().map(Vec::len)).unwrap_or(0);
                if children == 0 && depth > 0 {
                    break;
                }
                spot = match spot {
                    Value::Object(map) => map.values_mut().nth(random.usize(..children)).unwrap(),
                    list => &mut list[random.usize(..children)],
                };
            }
            *spot = odd[random.usize(..odd.len())].clone();
            let (status, body) = client.send(operation, request);
            assert!(status < 500, "{operation}: {body}");
            answered += usize::from(status == 200);
        }
        client.0.reset(&baseline).unwrap();
    }
    assert!(answered > 200, "{answered}");
    assert_eq!(client.0.store().verify().unwrap().partitions, 12);
    assert_eq!(client.0.call("GetTable", &Caller::default(), b"\xff{").status(), 400);
}

#[test]
fn batches_report_each_item() {
    let client = Client::new();
    let errors = |operation, request| client.ok(operation, request)["Errors"].clone();
    let detail =
        |code: &str, message: &str| json!({"ErrorCode": format!("{code}Exception"), "ErrorMessage": message});
    assert_eq!(
        errors(
            "BatchCreatePartition",
            json!({"PartitionInputList": [{"Values": ["1", "eu"]}, {"Values": ["1", "us"]}]})
        ),
        json!([{"PartitionValues": ["1", "eu"], "ErrorDetail": detail("AlreadyExists", "Partition already exists.")}])
    );
    assert_eq!(
        errors(
            "BatchUpdatePartition",
            json!({"Entries": [{"PartitionValueList": ["2", "us"], "PartitionInput": {}}]})
        ),
        json!([{"PartitionValueList": ["2", "us"], "ErrorDetail": detail("EntityNotFound", "Partition [2, us] not found")}])
    );
    assert_eq!(
        errors("BatchDeletePartition", json!({"PartitionsToDelete": [{"Values": ["1", "us"]}]})),
        json!([])
    );
    let wanted = json!({"PartitionsToGet": [{"Values": ["5", "eu"]}, {"Values": ["1", "us"]}, {"Values": ["6", "eu"]}]});
    assert_eq!(
        client.pages("BatchGetPartition", wanted, "Partitions", "/StorageDescriptor/Columns/0/Name"),
        "c0 c1"
    );
    assert_eq!(
        errors("BatchDeleteTable", json!({"TablesToDelete": ["t", "u"]})),
        json!([{"TableName": "u", "ErrorDetail": detail("EntityNotFound", "Table u not found")}])
    );
}

#[test]
fn versions_are_listed_newest_first() {
    let client = Client::new();
    for skip_archive in [false, true, false] {
        client.ok("UpdateTable", json!({"TableInput": table("t"), "SkipArchive": skip_archive}));
    }
    assert_eq!(
        client.pages("GetTableVersions", json!({"MaxResults": 2}), "TableVersions", "/VersionId"),
        "3 2|0"
    );
    assert!(
        client.error("GetTableVersion", json!({"VersionId": "1"})).ends_with(": Table version not found.")
    );
    assert_eq!(
        client.ok("BatchDeleteTableVersion", json!({"VersionIds": ["0", "1", "3"]}))["Errors"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(
        client.ok("GetTableVersion", json!({}))["TableVersion"]["Table"]["CreatedBy"],
        "arn:aws:iam::123456789012:root"
    );
}

#[test]
fn a_listing_reads_one_commit_across_changes_and_a_restart() {
    let folder = Folder::new();
    let client = Client::on(Store::open(folder.store()).unwrap(), false);
    let mut request = json!({"MaxResults": 4, "Expression": "n >= 3"});
    request["NextToken"] = client.ok("GetPartitions", request.clone())["NextToken"].clone();
    client.ok("DeleteTable", json!({"Name": "t"}));
    drop(client);

    let client = Client(Glue::new(Store::open(folder.store()).unwrap()));
    assert_eq!(client.pages("GetPartitions", request.clone(), "Partitions", "/Values/0"), "7 8 9 10|11");
    let refusal = |client: &Client, request: &Value| client.error("GetPartitions", request.clone());
    assert!(refusal(&client, &json!({"NextToken": request["NextToken"]})).ends_with("Invalid token value"));
    assert!(refusal(&Client::new(), &request).ends_with("Invalid token value"));
    client.0.store().compact(Retention::new().keep_history(Keep::Count(1))).unwrap();
    assert!(refusal(&client, &request).contains("The token has expired"));
}

#[test]
fn tables_are_found_by_pattern_and_by_search() {
    let client = Client::new();
    for (name, owner) in [("customer-link", "b"), ("sales", "a"), ("xxlinkyy", "c")] {
        client.ok(
            "CreateTable",
            json!({"TableInput": {"Name": name, "Owner": owner, "Parameters": {"tier": owner}}}),
        );
    }
    for (pattern, names) in
        [("*link*", "customer-link|xxlinkyy"), ("SAL.*", "sales"), ("t|sales", "sales|t"), ("link", "")]
    {
        assert_eq!(
            client.pages("GetTables", json!({"Expression": pattern, "MaxResults": 1}), "TableList", "/Name"),
            names
        );
    }
    assert_eq!(
        client.ok("GetTables", json!({"AttributesToGet": ["NAME"]}))["TableList"][1],
        json!({"Name": "sales", "DatabaseName": "db"})
    );
    for (mut request, names) in [
        (json!({"SearchText": "LINK"}), "customer-link xxlinkyy"),
        (json!({"SearchText": "\"link\""}), ""),
        (json!({"SearchText": "userid"}), "t"),
        (json!({"Filters": [{"Key": "Name", "Value": "link"}]}), "customer-link"),
        (json!({"Filters": [{"Key": "tier", "Value": "a"}]}), "sales"),
        (
            json!({"Filters": [{"Key": "CreateTime", "Value": "2020-01-01", "Comparator": "GREATER_THAN"}]}),
            "customer-link sales|t xxlinkyy",
        ),
        (json!({"SortCriteria": [{"FieldName": "Owner", "Sort": "DESC"}]}), "xxlinkyy customer-link|sales t"),
    ] {
        request["MaxResults"] = json!(2);
        assert_eq!(client.pages("SearchTables", request, "TableList", "/Name"), names);
    }
}

#[test]
fn links_lead_to_their_targets() {
    let client = Client::new();
    client.ok(
        "CreateDatabase",
        json!({"DatabaseInput": {"Name": "alias", "TargetDatabase": {"DatabaseName": "db"}}}),
    );
    client.ok(
        "CreateTable",
        json!({"TableInput": {"Name": "link", "TargetTable": {"DatabaseName": "db", "Name": "t"}}}),
    );
    assert_eq!(
        client.ok("GetTable", json!({"DatabaseName": "alias", "Name": "link"}))["Table"]["PartitionKeys"][0]
            ["Name"],
        "n"
    );
    let request = json!({"DatabaseName": "alias", "TableName": "link", "Expression": "n < 2"});
    assert_eq!(client.pages("GetPartitions", request, "Partitions", "/TableName"), "t t");
    client.ok("DeleteTable", json!({"Name": "link"}));
    client.ok("DeleteDatabase", json!({"Name": "alias"}));
    client.ok("GetTable", json!({"Name": "t"}));
}

#[test]
fn an_index_passes_through_its_states_and_brings_glues_rules() {
    let client = Client::new();
    let index = |name: &str, keys: &[&str]| json!({"PartitionIndex": {"IndexName": name, "Keys": keys}});
    let states = |client: &Client| {
        client.pages("GetPartitionIndexes", json!({}), "PartitionIndexDescriptorList", "/IndexStatus")
    };
    client.ok("CreatePartitionIndex", index("a", &["n"]));
    assert_eq!(states(&Client(Glue::new(client.0.store().clone()))), "ACTIVE");
    let commit = client.0.store().stats().unwrap().latest_commit;
    assert_eq!([states(&client), states(&client)], ["CREATING", "ACTIVE"]);
    assert_eq!(client.0.store().stats().unwrap().latest_commit, commit);

    assert!(
        client
            .error("CreatePartitionIndex", index("b", &["n"]))
            .ends_with("Partition Index a already exists with the same keys.")
    );
    assert!(client.error("CreatePartitionIndex", index("b", &["x"])).ends_with("Verify the indexKeys : [x]"));
    assert!(
        client
            .error("CreatePartition", json!({"PartitionInput": {"Values": ["x", "eu"]}}))
            .contains("does not fit")
    );
    assert!(
        client.error("UpdateTable", json!({"TableInput": {"Name": "t"}})).contains("has a partition index")
    );
    client.ok("DeletePartitionIndex", json!({"IndexName": "a"}));
    assert_eq!([states(&client), states(&client)], ["DELETING", ""]);

    let four = [&["n"][..], &["order"], &["n", "order"], &["order", "n"]]
        .map(|keys| json!({"IndexName": keys.concat(), "Keys": keys}));
    assert!(
        client
            .error("CreateTable", json!({"TableInput": table("u"), "PartitionIndexes": four}))
            .ends_with("Maximum: 3")
    );
    client.error("GetTable", json!({"Name": "u"}));
}

#[test]
fn statistics_go_with_their_partition() {
    let client = Client::new();
    let get = json!({"PartitionValues": ["1", "eu"], "ColumnNames": ["C", "other"]});
    client.ok(
        "UpdateColumnStatisticsForPartition",
        json!({"PartitionValues": ["1", "eu"], "ColumnStatisticsList": [statistics("c")]}),
    );
    let found = client.ok("GetColumnStatisticsForPartition", get.clone());
    assert_eq!(
        (&found["ColumnStatisticsList"], &found["Errors"][0]["ColumnName"]),
        (&json!([statistics("c")]), &json!("other"))
    );
    assert_eq!(client.ok("GetColumnStatisticsForTable", get.clone())["ColumnStatisticsList"], json!([]));

    client.ok("DeletePartition", json!({"PartitionValues": ["1", "eu"]}));
    client.ok("CreatePartition", json!({"PartitionInput": {"Values": ["1", "eu"]}}));
    assert_eq!(client.ok("GetColumnStatisticsForPartition", get)["ColumnStatisticsList"], json!([]));
}

#[test]
fn functions_are_listed_across_databases_and_renamed() {
    let client = Client::new();
    client.ok("CreateDatabase", json!({"DatabaseInput": {"Name": "other"}}));
    for (database, name) in [("db", "Trino__a.b__1"), ("db", "trino__axb__1"), ("other", "f"), ("other", "g")]
    {
        client.ok(
            "CreateUserDefinedFunction",
            json!({"DatabaseName": database, "FunctionInput": {"FunctionName": name}}),
        );
    }
    let names =
        |request| client.pages("GetUserDefinedFunctions", request, "UserDefinedFunctions", "/FunctionName");
    assert_eq!(names(json!({"Pattern": r"trino__\Qa.b\E__.*"})), "trino__a.b__1");
    client.ok(
        "UpdateUserDefinedFunction",
        json!({"DatabaseName": "other", "FunctionName": "f", "FunctionInput": {"FunctionName": "h"}}),
    );
    assert_eq!(
        names(json!({"DatabaseName": null, "Pattern": ".*", "MaxResults": 1})),
        "trino__a.b__1|trino__axb__1|g|h"
    );
}

#[test]
fn everything_is_dumped_imported_reset_and_collected() {
    let client = Client::new();
    let catalog = client.0.store().catalog();
    let (baseline, before) = (client.0.baseline().unwrap(), dumped(&catalog));
    client.ok(
        "TagResource",
        json!({"ResourceArn": ARN.replace("123456789012", ""), "TagsToAdd": {"cost": "low"}}),
    );
    client.ok("UntagResource", json!({"ResourceArn": ARN, "TagsToRemove": ["team"]}));
    assert_eq!(client.ok("GetTags", json!({"ResourceArn": ARN})), json!({"Tags": {"cost": "low"}}));
    client.ok("CreateUserDefinedFunction", json!({"FunctionInput": {"FunctionName": "f", "ClassName": "F"}}));
    client.ok("CreatePartitionIndex", json!({"PartitionIndex": {"IndexName": "i", "Keys": ["n"]}}));
    client.ok("UpdateColumnStatisticsForTable", json!({"ColumnStatisticsList": [statistics("c")]}));
    client.ok(
        "UpdateColumnStatisticsForPartition",
        json!({"PartitionValues": ["1", "eu"], "ColumnStatisticsList": [statistics("c")]}),
    );
    for format in [DumpFormat::Json, DumpFormat::Ndjson, DumpFormat::Snapshot] {
        let (mut bytes, copy) = (Vec::new(), empty());
        dump(&catalog.view().unwrap(), &DumpOptions::new().format(format), &mut bytes).unwrap();
        let report = import_with(&copy, ImportOptions::new(), &bytes).unwrap();
        assert_eq!(
            [report.tags, report.functions, report.partition_indexes, report.column_statistics]
                .map(|changes| changes.created),
            [1, 1, 1, 2]
        );
        assert_eq!(dumped(&copy), dumped(&catalog));
        import_with(&copy, ImportOptions::new(), &bytes).unwrap();
        assert_eq!(copy.view().unwrap().commit(), 1);
    }
    client.ok("DeleteDatabase", json!({"Name": "db"}));
    let prune = || client.0.store().compact(Retention::new().keep_history(Keep::Count(1))).unwrap();
    prune();
    client.0.reset(&baseline).unwrap();
    assert_eq!(dumped(&catalog), before);

    drop(baseline);
    client.ok("DeleteDatabase", json!({"Name": "db"}));
    prune();
    assert_eq!(
        client.0.store().stats().unwrap().bytes_by_kind.into_keys().collect::<Vec<_>>(),
        ["commit log"]
    );
}

#[test]
fn the_strict_mode_takes_the_kindnesses_away() {
    let (kind, strict) = (Client::new(), Client::on(empty().store().clone(), true));
    let column = |client: &Client| {
        client.ok("GetTable", json!({"Name": "t"}))["Table"]["StorageDescriptor"]["Columns"][0]["Name"]
            .clone()
    };
    assert_eq!([column(&kind), column(&strict)], ["userId", "userid"]);
    for filter in ["order = 'eu'", "`n` = 1", &format!("n = 1{}", " ".repeat(2048))] {
        kind.ok("GetPartitions", json!({"Expression": filter}));
        strict.error("GetPartitions", json!({"Expression": filter}));
    }
    let listed = |client: &Client, filter: &str| {
        client.pages("GetPartitions", json!({"Expression": filter}), "Partitions", "/Values/0")
    };
    assert_eq!(
        [listed(&kind, "n < 2"), listed(&strict, "n < 2"), listed(&strict, "n IS NULL")],
        ["0 1", "|0 1|", ""]
    );
    for client in [&kind, &strict] {
        client.ok("CreatePartition", json!({"PartitionInput": {"Values": ["null", "eu"]}}));
    }
    assert_eq!(listed(&kind, "n < 2"), "0 1");
    assert!(
        strict.error("GetPartitions", json!({"Expression": "n < 2"})).starts_with("InvalidStateException")
    );
}

#[test]
fn the_docs_list_exactly_the_dispatchers_operations() {
    let page = include_str!("../../docs/operations.md");
    let listed: Vec<&str> = page.split("\n## ").nth(1).unwrap().split('`').skip(1).step_by(2).collect();
    assert_eq!(listed, Glue::operations().collect::<Vec<_>>());
}

#[test]
fn query_as_of_time_reads_the_past_until_it_is_pruned() {
    let (catalog, tick) = ticking();
    let client = Client::on(catalog.store().clone(), false);
    tick(60);
    client.ok("DeleteDatabase", json!({"Name": "db"}));
    let then = NOW as f64 + 59.5;
    let requests = [
        ("GetTable", json!({"Name": "t", "QueryAsOfTime": then}), "/Table/Name", "t"),
        ("GetTables", json!({"QueryAsOfTime": then}), "/TableList/0/Name", "t"),
        (
            "GetPartitions",
            json!({"QueryAsOfTime": then, "Expression": "n > 10"}),
            "/Partitions/0/Values/0",
            "11",
        ),
    ];
    for (operation, request, pointer, expected) in &requests {
        assert_eq!(client.ok(operation, request.clone()).pointer(pointer).unwrap(), expected);
    }
    catalog.store().compact(Retention::new().keep_history(Keep::Count(1))).unwrap();
    for (operation, request, ..) in requests {
        assert!(client.error(operation, request).ends_with("the oldest one left, labels aside, is 4"));
    }
}

#[test]
fn long_filters_that_are_paged_in_turn_each_give_their_own_rows() {
    let catalog = empty();
    fill(&catalog, &[("n", "int")], numbered(0..900));
    let api = Api::on(catalog.store());
    let mut listings = [0, 1].map(|rest| {
        let terms = Vec::from_iter((0..300).map(|n| format!("n = {}", 3 * n + rest)));
        let request = json!({"DatabaseName": "db", "TableName": "t", "Expression": terms.join(" OR "), "MaxResults": 100});
        (rest, request)
    });
    for page in 0..3 {
        for (rest, request) in &mut listings {
            let mut answer = api.ok("GetPartitions", request.clone());
            let expected =
                Vec::from_iter((100 * page..100 * page + 100).map(|n| (3 * n + *rest).to_string()));
            assert_eq!(each(&answer["Partitions"], "/Values/0"), expected.join(" "));
            request["NextToken"] = answer["NextToken"].take();
        }
    }
}
