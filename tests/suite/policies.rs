//! IAM's policy language.

use gluestore::access::{AccessRequest, Decision, Policy, Principals};
use serde_json::{Value, json};

fn decide(statement: &Value) -> Decision {
    let context = |key: &str| match key {
        "aws:username" => Some(vec!["ana".to_owned()]),
        "aws:SourceIp" => Some(vec!["10.1.2.3".to_owned()]),
        "aws:CurrentTime" => Some(vec!["2026-06-01T00:00:00Z".to_owned()]),
        "aws:TagKeys" => Some(vec!["a".to_owned(), "b".to_owned()]),
        "aws:RequestTag/absent" => Some(Vec::new()),
        _ => None,
    };
    let request = AccessRequest::new(
        "arn:aws:iam::123456789012:user/ana",
        "glue:GetTable",
        "arn:aws:glue:us-east-1:123456789012:table/ana/t",
        &context,
    );
    Policy::parse(&json!({"Statement": [statement]}).to_string()).unwrap().decide(&request)
}

#[test]
fn a_statement_that_cannot_be_evaluated_never_allows_and_always_denies() {
    let (yes, no, maybe) = (Some(true), Some(false), None);
    let when = |operator: &str, key: &str, value: Value| json!({"Condition": {operator: {key: value}}});
    for (members, applies) in [
        (json!({"Action": "GLUE:get?able"}), yes),
        (json!({"Action": ["glue:GetTables", "s3:*"]}), no),
        (json!({"NotAction": "glue:Delete*"}), yes),
        (json!({"NotAction": "glue:Get*"}), no),
        (json!({"Resource": "arn:aws:glue:*:*:table/${aws:username}/*"}), yes),
        (json!({"Resource": "arn:aws:glue:*:*:table/ANA/*"}), no),
        (json!({"NotResource": "arn:aws:glue:*:*:table/hr/*"}), yes),
        (json!({"Resource": "arn:aws:glue:*:*:table/${aws:userid}/*"}), maybe),
        (json!({"Resource": "*", "NotResource": "x"}), maybe),
        (json!({"Conditon": {}}), maybe),
        (when("StringEquals", "aws:username", json!(["bo", "ana"])), yes),
        (when("StringNotEquals", "aws:username", json!(["bo", "ana"])), no),
        (when("StringLike", "aws:username", json!("a*")), yes),
        (when("IpAddress", "aws:SourceIp", json!("10.0.0.0/8")), yes),
        (when("NotIpAddress", "aws:SourceIp", json!("10.1.2.0/24")), no),
        (when("IpAddress", "aws:SourceIp", json!("ten")), maybe),
        (when("DateLessThan", "aws:CurrentTime", json!("2026-01-01T00:00:00Z")), no),
        (when("ForAllValues:StringEquals", "aws:TagKeys", json!(["a"])), no),
        (when("ForAnyValue:StringEquals", "aws:TagKeys", json!(["a"])), yes),
        (when("StringEquals", "aws:RequestTag/absent", json!("x")), no),
        (when("StringNotEquals", "aws:RequestTag/absent", json!("x")), yes),
        (when("StringEqualsIfExists", "aws:RequestTag/absent", json!("x")), yes),
        (when("Null", "aws:RequestTag/absent", json!(true)), yes),
        (when("Bool", "aws:MultiFactorAuthPresent", json!(false)), maybe),
        (when("BinaryEquals", "aws:username", json!("YQ==")), maybe),
    ] {
        for (effect, expected) in [
            ("Allow", (applies == yes).then_some(Decision::Allow)),
            ("Deny", (applies != no).then_some(Decision::Deny)),
        ] {
            let mut statement = members.clone();
            statement["Effect"] = effect.into();
            for name in ["Action", "Resource"]
                .into_iter()
                .filter(|name| members.get(name).or(members.get(format!("Not{name}"))).is_none())
            {
                statement[name] = "*".into();
            }
            assert_eq!(decide(&statement), expected.unwrap_or(Decision::Silent), "{statement}");
        }
    }
}

#[test]
fn faults_in_the_file_name_their_place_and_no_secret() {
    let key = json!({"AccessKeyId": "A", "SecretAccessKey": "hunter2"});
    let arn = "arn:aws:iam::123456789012:user/a";
    for (principals, expected) in [
        (json!([]), "it has no Principals"),
        (json!([{"Arn": "hunter2"}]), "Principals[0]: its Arn must be like"),
        (json!([{"Arn": arn, "Keys": [key, key]}]), "Principals[0]: Keys[1]: this AccessKeyId comes twice"),
        (
            json!([{"Arn": arn, "Keys": [{"AccessKeyId": "A", "hunter2": ""}]}]),
            "Principals[0]: Keys[0]: it must be an object",
        ),
    ] {
        let error =
            Principals::parse(&json!({"Principals": principals}).to_string()).unwrap_err().to_string();
        assert!(error.starts_with(expected) && !error.contains("hunter2"), "{error}");
    }
    assert!(Principals::parse(include_str!("../../examples/principals.json")).unwrap().warnings().is_empty());
}
