//! CloudFormation.

use gluestore::cloudformation::{Deployment, StackReport, Template};
use gluestore::history::{Merge, Side};
use gluestore::model::{Alterations, Database};
use gluestore::{Catalog, ErrorKind, Result};
use serde_json::{Value, json};

use crate::support::{empty, kind, values};

fn deploy_with(catalog: &Catalog, deployment: Deployment, text: impl ToString) -> Result<StackReport> {
    let template = Template::read("t.yaml", text.to_string().as_bytes())?;
    Ok(catalog.write(|tx| deployment.apply(tx, &template))?.into_value())
}

fn deploy(catalog: &Catalog, text: impl ToString) -> Result<StackReport> {
    deploy_with(catalog, Deployment::new("s"), text)
}

fn changes(report: &StackReport) -> String {
    Vec::from_iter(report.resources.iter().map(|each| format!("{} {:?}", each.logical_id, each.disposition)))
        .join(", ")
}

const FRAME: &str = "
Transform: AWS::Serverless-2016-10-31
Parameters:
  Stage: {Type: String, Default: dev, AllowedValues: [dev, prod]}
  Zones: {Type: CommaDelimitedList, Default: 'a, b'}
  Unused: {Type: String}
Mappings:
  Sizes: {dev: {n: 1}, prod: {n: 9}}
Conditions:
  IsProd: !Equals [!Ref Stage, prod]
  IsEither: !Or [!Condition IsProd, !And [!Not [!Condition IsProd], !Equals [1, '1']]]
Resources:
  Named: {Type: AWS::S3::Bucket, Properties: {BucketName: !Sub '${Stage}-data'}}
  Bare: {Type: AWS::S3::Bucket, Properties: {Tags: !Ref Unused}}
  Handler: {Type: AWS::Serverless::Function}
  OnlyProd: {Type: AWS::Glue::Database, Condition: IsProd, Properties: {DatabaseInput: {Name: prod}}}
  Db: {Type: AWS::Glue::Database, Properties: {CatalogId: !Ref 'AWS::AccountId', DatabaseInput: {Name: Lake}}}
  Other: {Type: AWS::Glue::Table, Properties: {DatabaseName: !Ref Db, TableInput: {Name: other}}}
  T:
    Type: AWS::Glue::Table
    Properties:
      DatabaseName: !Ref Db
      TableInput:
        Name: t
        Parameters:
          v: ";

fn evaluated(deployment: Deployment, expression: &str) -> Result<(Option<String>, Vec<String>)> {
    let catalog = empty();
    let report = deploy_with(&catalog, deployment, format!("{FRAME}{expression}\n"))?;
    Ok((catalog.view()?.table("lake", "t")?.parameters.unwrap().get("v").map(str::to_owned), report.warnings))
}

#[test]
fn every_function_and_scalar_gives_what_cloudformation_does() {
    for (expression, expected) in [
        ("!Ref Db", "lake"),
        ("!GetAtt Other.Id", "123456789012|lake|other"),
        ("{'Fn::GetAtt': [Other, Id]}", "123456789012|lake|other"),
        (
            "!Sub '${AWS::Partition}/${AWS::Region}/${AWS::StackName}/${Named}/${!dt}/$5'",
            "aws/us-east-1/s/dev-data/${dt}/$5",
        ),
        ("!Sub ['${a}-${Named.Arn}', {a: !Ref Stage}]", "dev-arn:aws:s3:::dev-data"),
        ("!Join ['+', [x, !Ref 'AWS::NoValue', !Select [1, !Ref Zones]]]", "x+b"),
        ("!Select ['2', !Split ['/', 'a//c']]", "c"),
        ("!If [IsProd, !Ref Unused, !If [IsEither, y, n]]", "y"),
        ("!FindInMap [Sizes, !Ref Stage, n]", "1"),
        ("{'Fn::Base64': !Sub '${Stage}'}", "ZGV2"),
        ("TRUE", "true"),
        ("off", "false"),
        ("'TRUE'", "TRUE"),
        ("2026-08-01", "2026-08-01"),
        ("1.50", "1.50"),
        ("|\n            a\r\n            b", "a\nb\n"),
    ] {
        assert_eq!(
            evaluated(Deployment::new("s"), expression).unwrap(),
            (Some(expected.to_owned()), vec![]),
            "{expression}"
        );
    }
    assert_eq!(evaluated(Deployment::new("s"), "!Ref AWS::NoValue").unwrap().0, None);
    assert_eq!(
        evaluated(Deployment::new("s").parameter("Stage", "prod"), "!Ref OnlyProd").unwrap().0.unwrap(),
        "prod"
    );

    for name in ["Bare", "Handler.Arn", "HandlerRole.Arn"] {
        let expression = format!("!Sub ${{{name}}}");
        let (made_up, warnings) = evaluated(Deployment::new("s"), &expression).unwrap();
        assert!(
            warnings[0]
                .contains(&format!("{} stands in; give it with --parameter {name}=VALUE", made_up.unwrap()))
        );
        assert_eq!(
            evaluated(Deployment::new("s").parameter(name, "real"), &expression).unwrap(),
            (Some("real".to_owned()), vec![])
        );
    }
}

#[test]
fn a_fault_is_an_error_with_its_place() {
    let bomb = (0..30).map(|n| format!("\n            - &a{} [*a{n}, *a{n}]", n + 1)).collect::<String>();
    let mut wrong = Vec::new();
    let deep = "[".repeat(200) + &"]".repeat(200);
    for (expression, expected) in [
        ("!Ref Unused", "26:14: the parameter Unused has no value; give it with --parameter Unused=VALUE"),
        ("!Sub s3://${dt}", "26:14: there is no parameter or resource \"dt\""),
        ("!Ref OnlyProd", "26:14: the resource OnlyProd is not created"),
        ("!GetAtt Other.Arn", "26:14: AWS::Glue::Table has no attribute \"Arn\""),
        ("!Ref T", "20:5: these resources depend on each other: T -> T"),
        ("!Select [2, !Ref Zones]", "26:23: this is no position in a list of 2"),
        ("!If [Nothing, a, b]", "26:19: there is no condition \"Nothing\""),
        ("!FindInMap [Sizes, qa, n]", "26:14: the Mappings have no \"Sizes / qa / n\""),
        ("!ImportValue shared", "26:14: no stack here exports shared"),
        ("!Cidr [a]", "26:14: the function \"Fn::Cidr\" is not supported"),
        ("[a]", "24:9: in TableInput: invalid type: sequence"),
        ("a\n          v: b", "27:14: \"v\" comes twice"),
        ("'a", "26:14: invalid YAML"),
        (&deep, "26:136: this nests deeper than 128"),
        (&format!("\n            - &a0 x{bomb}"), "46:31: with its aliases, the file has over"),
    ] {
        let error = evaluated(Deployment::new("s"), expression).unwrap_err().to_string();
        wrong.extend((!error.starts_with(&format!("t.yaml:{expected}"))).then_some(error));
    }
    assert_eq!(wrong, [""; 0]);
    for (name, value, expected) in
        [("Stage", "qa", "must be one of dev, prod"), ("Stge", "dev", "has no parameter or resource")]
    {
        assert!(
            evaluated(Deployment::new("s").parameter(name, value), "a")
                .unwrap_err()
                .to_string()
                .contains(expected)
        );
    }
}

fn stack() -> Value {
    let table = |name| {
        json!({"Type": "AWS::Glue::Table", "Properties": {"DatabaseName": {"Ref": "Db"}, "TableInput": {"Name": name,
            "PartitionKeys": [{"Name": "n", "Type": "int"}], "StorageDescriptor": {"Compressed": "True", "NumberOfBuckets": "-1"}}}})
    };
    json!({"Resources": {"A": table("a"), "B": table("b"), "Role": {"Type": "AWS::IAM::Role"},
        "Db": {"Type": "AWS::Glue::Database", "Properties": {"DatabaseInput": {"Name": "db"}}},
        "P": {"Type": "AWS::Glue::Partition", "Properties": {"DatabaseName": "db", "TableName": "a", "PartitionInput": {"Values": [1]}}}}})
}

#[test]
fn a_stack_is_created_updated_and_deleted_in_a_commit_each() {
    let (catalog, mut template) = (empty(), stack());
    let commit = || catalog.view().unwrap().commit();
    assert_eq!(
        changes(&deploy(&catalog, &template).unwrap()),
        "Db Created, A Created, B Created, P Created, Role Skipped"
    );
    assert_eq!(
        catalog.view().unwrap().table("db", "a").unwrap().storage_descriptor.unwrap().format.compressed,
        Some(true)
    );
    catalog.write(|tx| tx.alter_table("db", "a", &Alterations::new().comment("a crawler's"))).unwrap();
    deploy(&catalog, serde_json::to_string_pretty(&template).unwrap().replace("  ", "\t")).unwrap();
    assert_eq!(commit(), 2);

    let resources = &mut template["Resources"];
    resources["A"]["Properties"]["TableInput"]["Owner"] = json!("me");
    resources["B"]["Properties"]["TableInput"]["Name"] = json!(null);
    resources["P"]["Properties"]["PartitionInput"]["Values"] = json!([2]);
    resources["P"]["UpdateReplacePolicy"] = json!("Retain");
    ["Db", "B"].into_iter().for_each(|id| resources[id]["DeletionPolicy"] = json!("Retain"));
    let report = deploy(&catalog, &template).unwrap();
    assert_eq!(
        changes(&report),
        "Db Unchanged, A Updated, B Created, P Created, P Retained, B Deleted, Role Skipped"
    );
    assert_eq!(values(catalog.view().unwrap().partitions("db", "a")), ["1", "2"]);

    let report = catalog.write(|tx| Deployment::new("s").delete(tx)).unwrap().into_value();
    assert_eq!((changes(&report).as_str(), commit()), ("P Deleted, B Retained, A Deleted, Db Retained", 4));
    let left = Vec::from_iter(catalog.view().unwrap().table_names("db").unwrap().map(Result::unwrap));
    assert!(left.len() == 1 && left[0].starts_with("b-"));
    assert_eq!(kind(catalog.write(|tx| Deployment::new("s").delete(tx))), Some(ErrorKind::NotFound));
    catalog.store().verify().unwrap();
}

#[test]
fn a_refused_deployment_stores_nothing() {
    let with = |pointer, value| {
        let mut template = stack();
        *template.pointer_mut(pointer).unwrap() = value;
        template
    };
    let catalog = empty();
    for (template, expected) in [
        (with("/Resources/P/Properties/PartitionInput/Values", json!([1, 2])), "2 values"),
        (with("/Resources/B/Properties/TableInput/Name", json!("A")), "are both \"db.a\""),
        (with("/Resources/B/Properties/DatabaseName", json!("nowhere")), "there is no database"),
        (
            with(
                "/Resources/Db",
                json!({"Type": "AWS::Glue::Database", "Properties": {}, "DeletePolicy": "Retain"}),
            ),
            "has no \"DeletePolicy\"",
        ),
        (
            with("/Resources/Role", json!({"Type": "X", "DependsOn": ["Nothing"]})),
            "DependsOn names \"Nothing\"",
        ),
        (
            with("/Resources/Db/Properties", json!({"CatalogId": "111111111111", "DatabaseInput": {}})),
            "another account's",
        ),
        (with("/Resources/Db", json!({"Type": "X", "DependsOn": "A"})), "depend on each other"),
    ] {
        let error = deploy(&catalog, template).unwrap_err().to_string();
        assert!(error.starts_with("t.yaml:1:") && error.contains(expected), "{error}");
    }
    assert_eq!(catalog.view().unwrap().commit(), 0);
    catalog.write(|tx| tx.create_database(Database::new("db"))).unwrap();
    assert_eq!(kind(deploy(&catalog, stack())), Some(ErrorKind::AlreadyExists));
}

#[test]
fn parameters_are_remembered_unless_secret_and_exports_reach_other_stacks() {
    let (catalog, text) = (
        empty(),
        "
Parameters: {Name: {Type: String}, Key: {Type: String, NoEcho: true, Default: d, MaxLength: 7}}
Resources: {Db: {Type: AWS::Glue::Database, Properties: {DatabaseInput: {Name: !Ref Name}}}}
Outputs: {Db: {Value: !Ref Db, Export: {Name: shared}}, Url: {Value: !Sub 'x?${Key}'}}",
    );
    let first = deploy_with(
        &catalog,
        Deployment::new("s").parameter("Name", "lake").parameter("Key", "hunter2"),
        text,
    )
    .unwrap();
    assert_eq!(json!(first.outputs), json!({"Db": "lake", "Url": "x?****"}));
    assert!(deploy_with(&catalog, Deployment::new("s").parameter("Key", "too long"), text).is_err());
    let second = deploy(&catalog, text).unwrap();
    assert!(second.outputs.len() == 1 && second.warnings[0].ends_with("the output Url is left out"));

    let other = "Resources: {T: {Type: AWS::Glue::Table, Properties: {DatabaseName: !ImportValue shared, TableInput: {Name: t}}}}";
    deploy_with(&catalog, Deployment::new("other"), other).unwrap();
    let report = catalog.write(|tx| Deployment::new("s").delete(tx)).unwrap();
    assert_eq!((report.number(), report.into_value().warnings.len()), (3, 1));
}

fn with_tables(tables: &[(&str, &str)]) -> Value {
    let mut resources =
        json!({"Db": {"Type": "AWS::Glue::Database", "Properties": {"DatabaseInput": {"Name": "d"}}}});
    for (name, column) in tables {
        let input = json!({"Name": name, "StorageDescriptor": {"Columns": [{"Name": "a", "Type": column}]}});
        resources[name] = json!({"Type": "AWS::Glue::Table", "Properties": {"DatabaseName": {"Ref": "Db"}, "TableInput": input}});
    }
    json!({"Resources": resources})
}

#[test]
fn a_restore_of_the_catalog_takes_the_stacks_back_with_it() {
    let catalog = empty();
    let restore = |commit: u64| catalog.write(|tx| tx.restore_catalog(&catalog.view_at(commit)?)).unwrap();
    catalog.write(|tx| tx.create_database(Database::new("d"))).unwrap();
    catalog.write(|tx| tx.delete_database("d")).unwrap();
    ["int", "bigint"]
        .into_iter()
        .for_each(|column| drop(deploy(&catalog, with_tables(&[("t", column)])).unwrap()));
    restore(3);
    assert_eq!(
        changes(&deploy(&catalog, with_tables(&[("t", "bigint")])).unwrap()),
        "Db Unchanged, t Updated"
    );
    restore(1);
    assert_eq!(kind(catalog.write(|tx| Deployment::new("s").delete(tx))), Some(ErrorKind::NotFound));
}

#[test]
fn a_stack_that_both_sides_deployed_keeps_the_tables_of_both() {
    let main = empty();
    deploy(&main, with_tables(&[("t", "int")])).unwrap();
    main.store().create_branch("b", 1).unwrap();
    let branch = main.on_branch("b").unwrap();
    deploy(&branch, with_tables(&[("t", "int"), ("u", "int")])).unwrap();
    deploy(&main, with_tables(&[("t", "int"), ("v", "int")])).unwrap();
    main.write(|tx| Merge::of_branch(tx, &branch.view()?, Some(Side::Theirs))?.apply(tx)).unwrap();
    let report = deploy(&main, with_tables(&[("t", "int"), ("u", "int"), ("v", "int")])).unwrap();
    assert_eq!(changes(&report), "Db Unchanged, t Unchanged, u Unchanged, v Unchanged");
}
