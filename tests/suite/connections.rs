//! Connections, their secrets, and the resources beside them in templates and snapshots.

use gluestore::Store;
use serde_json::{Value, json};

use crate::support::{Api, Folder, each, empty};
use crate::wire::Served;

const PASSWORD: &str = "correct-horse-battery";

fn jdbc(name: &str) -> Value {
    let properties = json!({"JDBC_CONNECTION_URL": "jdbc:postgresql://db/x", "PASSWORD": PASSWORD, "KAFKA_SASL_PLAIN_PASSWORD": PASSWORD});
    json!({"ConnectionInput": {"Name": name, "ConnectionType": "JDBC", "MatchCriteria": [name], "ConnectionProperties": properties}})
}

#[test]
fn connections_on_the_wire() {
    let api = Api::on(empty().store());
    let baseline = (api.ok("CreateConnection", jdbc("a")), api.0.baseline().unwrap()).1;
    let authentication = json!({"AuthenticationType": "BASIC", "BasicAuthenticationCredentials": {"Username": "u", "Password": PASSWORD}});
    api.ok("CreateConnection", json!({"ConnectionInput": {"Name": "b", "ConnectionType": "SALESFORCE", "ConnectionProperties": {}, "SparkProperties": {"k": "v"}, "AuthenticationConfiguration": authentication}}));
    let get = |request: Value| api.ok("GetConnection", request)["Connection"].take();
    assert_eq!(
        get(json!({"Name": "a"}))["ConnectionProperties"],
        jdbc("a")["ConnectionInput"]["ConnectionProperties"]
    );
    assert_eq!(get(json!({"Name": "a", "HidePassword": true}))["ConnectionProperties"].get("PASSWORD"), None);
    let second = get(json!({"Name": "b", "ApplyOverrideForComputeEnvironment": "SPARK"}));
    assert_eq!(
        json!([second["AuthenticationConfiguration"], second["ConnectionProperties"]]),
        json!([{"AuthenticationType": "BASIC"}, {"k": "v"}])
    );
    let listed =
        |filter: Value| each(&api.ok("GetConnections", json!({"Filter": filter}))["ConnectionList"], "/Name");
    assert_eq!(
        [
            json!({}),
            json!({"MatchCriteria": ["a"]}),
            json!({"ConnectionSchemaVersion": 2}),
            json!({"ConnectionType": "KAFKA"})
        ]
        .map(listed),
        ["a b", "a", "b", ""]
    );

    let odd = |kind: &str, properties: Value| {
        api.call("CreateConnection", json!({"ConnectionInput": {"Name": "c", "ConnectionType": kind, "ConnectionProperties": properties}})).unwrap_err()
    };
    assert!(odd("JDBC", json!({"NO_SUCH_KEY": ""})).contains("'NO_SUCH_KEY'"));
    assert!(odd("NETWORK", json!({"HOST": "h"})).starts_with("InvalidInputException"));
    let long = odd("JDBC", json!({"PASSWORD": PASSWORD.repeat(1000)}));
    assert!(long.starts_with("ValidationException") && !long.contains(PASSWORD), "{long}");
    api.fails(
        "TestConnection",
        json!({"ConnectionName": "c"}),
        "Connection with name c in account 123456789012 is not found",
    );

    let deleted = api.ok("BatchDeleteConnection", json!({"ConnectionNameList": ["a", "c"]}));
    assert_eq!(
        json!([deleted["Succeeded"], deleted["Errors"]["c"]["ErrorCode"]]),
        json!([["a"], "EntityNotFoundException"])
    );
    api.0.reset(&baseline).unwrap();
    assert_eq!(
        (listed(json!({})), &get(json!({"Name": "a"}))["ConnectionProperties"]["PASSWORD"]),
        ("a".into(), &json!(PASSWORD))
    );
}

#[test]
fn security_configurations_are_paged() {
    let api = Api::on(empty().store());
    for name in ["a", "b", "c"] {
        api.ok("CreateSecurityConfiguration", json!({"Name": name, "EncryptionConfiguration": {"S3Encryption": [{"S3EncryptionMode": "SSE-S3"}]}}));
    }
    let first = api.ok("GetSecurityConfigurations", json!({"MaxResults": 2}));
    let second = api.ok("GetSecurityConfigurations", json!({"NextToken": first["NextToken"]}));
    assert_eq!([&first, &second].map(|page| each(&page["SecurityConfigurations"], "/Name")), ["a b", "c"]);
}

/// Every zstd frame in the bytes, unpacked, and the bytes themselves.
pub fn unpacked(bytes: &[u8]) -> String {
    let mut all = bytes.to_vec();
    for at in (0..bytes.len()).filter(|at| bytes[*at..].starts_with(&[0x28, 0xB5, 0x2F, 0xFD])) {
        let _ = std::io::copy(&mut zstd::Decoder::new(&bytes[at..]).unwrap().single_frame(), &mut all);
    }
    String::from_utf8_lossy(&all).into_owned()
}

fn outputs(folder: &Folder) -> String {
    let commands = [
        "catalog-dump",
        "catalog-dump --format snapshot",
        "gluestore log --json",
        "gluestore log",
        "gluestore diff 0 --all",
        "gluestore stats --json",
    ];
    let output = |command: &str| folder.command(&Vec::from_iter(command.split(' '))).output().unwrap();
    commands
        .map(output)
        .map(|ran| {
            (assert!(ran.status.code() < Some(2), "{ran:?}"), unpacked(&[ran.stdout, ran.stderr].concat())).1
        })
        .concat()
}

#[test]
fn an_encrypted_password_is_in_no_file_and_no_output() {
    let folder = Folder::new();
    let (server, file) =
        (Served::start(&folder.store(), &[]), || unpacked(&std::fs::read(folder.store()).unwrap()));
    let mut connection = server.connect();
    let setting = json!({"ConnectionPasswordEncryption": {"ReturnConnectionPasswordEncrypted": true, "AwsKmsKeyId": "alias/glue"}});
    connection
        .call("PutDataCatalogEncryptionSettings", &json!({"DataCatalogEncryptionSettings": setting}))
        .unwrap();
    assert_eq!(
        connection.call("CreateConnection", &jdbc("a")).unwrap().1["__type"],
        "GlueEncryptionException"
    );
    folder.ok(&["gluestore", "key", "add", "alias/glue"]);
    assert_eq!(connection.call("CreateConnection", &jdbc("a")).unwrap().0, 200);

    let answer = connection.call("GetConnection", &json!({"Name": "a"})).unwrap().1;
    for name in ["ENCRYPTED_PASSWORD", "ENCRYPTED_KAFKA_SASL_PLAIN_PASSWORD"] {
        assert_eq!(
            folder
                .ok(&[
                    "gluestore",
                    "key",
                    "decrypt",
                    answer["Connection"]["ConnectionProperties"][name].as_str().unwrap()
                ])
                .trim(),
            PASSWORD
        );
    }
    let with_secrets = unpacked(
        &folder.command(&["catalog-dump", "--format", "snapshot", "--secrets"]).output().unwrap().stdout,
    );
    for text in [file(), answer.to_string(), with_secrets, outputs(&folder)] {
        assert!(text.contains("jdbc:postgresql") && !text.contains(PASSWORD));
    }

    // Without encryption the same search does find it in the file, and still in no output.
    connection
        .call("PutDataCatalogEncryptionSettings", &json!({"DataCatalogEncryptionSettings": {}}))
        .unwrap();
    connection.call("CreateConnection", &jdbc("b")).unwrap();
    assert!(file().contains(PASSWORD) && !outputs(&folder).contains(PASSWORD));
}

const TEMPLATE: &str = r#"
Parameters: {DbPassword: {Type: String}}
Resources:
  Db: {Type: AWS::Glue::Database, Properties: {DatabaseInput: {Name: db}}}
  T: {Type: AWS::Glue::Table, Properties: {DatabaseName: !Ref Db, TableInput: {Name: t, StorageDescriptor: {SchemaReference: {SchemaVersionId: !Ref Second}}}}}
  Orders:
    Type: AWS::Glue::Connection
    Properties: {ConnectionInput: {Name: orders, ConnectionType: JDBC, ConnectionProperties: {PASSWORD: !Ref DbPassword, JDBC_ENFORCE_SSL: true}}}
  Settings: {Type: AWS::Glue::DataCatalogEncryptionSettings, Properties: {DataCatalogEncryptionSettings: {ConnectionPasswordEncryption: {ReturnConnectionPasswordEncrypted: false}}}}
  Security: {Type: AWS::Glue::SecurityConfiguration, Properties: {Name: sec, EncryptionConfiguration: {S3Encryptions: [{S3EncryptionMode: SSE-S3}]}}}
  Shop: {Type: AWS::Glue::Registry, Properties: {Name: shop, Tags: [{Key: a, Value: b}]}}
  Order:
    Type: AWS::Glue::Schema
    Properties: {Registry: {Arn: !GetAtt Shop.Arn}, Name: order, DataFormat: PROTOBUF, Compatibility: FULL, SchemaDefinition: 'syntax = "proto3"; message M { int32 a = 1; }'}
  Second: {Type: AWS::Glue::SchemaVersion, Properties: {Schema: {SchemaArn: !Ref Order}, SchemaDefinition: 'syntax = "proto3"; message M { int32 a = 1; bool b = 2; }'}}
  Owner: {Type: AWS::Glue::SchemaVersionMetadata, Properties: {SchemaVersionId: !GetAtt Order.InitialSchemaVersionId, Key: owner, Value: sales}}
  Admins: {Type: AWS::LakeFormation::DataLakeSettings, Properties: {Admins: [{DataLakePrincipalIdentifier: 'arn:aws:iam::123456789012:user/admin'}]}}
  Place: {Type: AWS::LakeFormation::Resource, Properties: {ResourceArn: 'arn:aws:s3:::lake', UseServiceLinkedRole: true}}
  Cells: {Type: AWS::LakeFormation::DataCellsFilter, Properties: {TableCatalogId: !Ref AWS::AccountId, DatabaseName: db, TableName: !Ref T, Name: f, ColumnNames: [b]}}
  Read:
    Type: AWS::LakeFormation::PrincipalPermissions
    Properties: {Principal: {DataLakePrincipalIdentifier: 'arn:aws:iam::123456789012:user/ana'}, Permissions: [SELECT], Resource: {DataCellsFilter: {DatabaseName: db, TableName: t, Name: f}}}
Outputs: {Leak: {Value: !Sub 'is ${DbPassword}'}}
"#;

#[test]
fn resources_go_through_a_template_and_a_snapshot() {
    let folder = Folder::new();
    let deploy = |password: &str| {
        folder.ok(&[
            "gluestore",
            "deploy",
            "t.yaml",
            "--stack",
            "s",
            "--parameter",
            &format!("DbPassword={password}"),
        ])
    };
    folder.write("t.yaml", TEMPLATE);
    let first = deploy("earlier");
    assert!(first.contains("is ****") && !first.contains("skipped"), "{first}");
    assert!(deploy("earlier").contains("Nothing changed"));
    assert_eq!(deploy(PASSWORD).matches("updated").count(), 1);
    assert!(
        folder
            .run(&["gluestore", "deploy", "t.yaml", "--stack", "s"])
            .err
            .contains("DbPassword has no value")
    );
    assert!(!outputs(&folder).contains(PASSWORD));

    for (flags, password) in [(&[][..], None), (&["--secrets"], Some(PASSWORD))] {
        let copy = Folder::new();
        folder.ok(&[
            &["catalog-dump", "--format", "snapshot", "-o", copy.path("s").to_str().unwrap()],
            flags,
        ]
        .concat());
        copy.ok(&["gluestore", "import", "s"]);
        let view = Store::open(copy.store()).unwrap().catalog().view().unwrap();
        assert_eq!(
            view.connection_with_secrets("orders").unwrap().connection_properties.get("PASSWORD"),
            password
        );
        assert_eq!(view.table_access(crate::access::USER, "db", "t").unwrap().columns, ["b"]);
        assert_eq!(view.schema_version("shop", "order", Some(1)).unwrap().metadata[0].1, "sales");
        assert_eq!(
            (
                view.tags("registry/shop").unwrap().get("a"),
                view.security_configurations().count(),
                view.registered_locations().count()
            ),
            (Some("b"), 1, 1)
        );
    }

    folder.write(
        "t.yaml",
        TEMPLATE
            .replace("bool b = 2", "bool b = 2; string c = 3")
            .replace("int32 a = 1; bool", "string a = 1; bool"),
    );
    assert!(
        folder
            .run(&["gluestore", "deploy", "t.yaml", "--stack", "s", "--parameter", "DbPassword=x"])
            .err
            .contains("at M.a: int32 cannot be read as string")
    );
    folder.ok(&["gluestore", "deploy", "--stack", "s", "--delete"]);
    let view = Store::open(folder.store()).unwrap().catalog().view().unwrap();
    assert_eq!(
        [
            view.connections().count(),
            view.registries().count(),
            view.grants(None).unwrap().len(),
            view.cell_filters().unwrap().len()
        ],
        [0; 4]
    );
}

#[test]
fn a_restored_url_does_not_get_a_later_password() {
    let (catalog, to) = (empty(), |url: &str| {
        let properties = json!({"JDBC_CONNECTION_URL": url, "PASSWORD": url});
        json!({"Name": "a", "ConnectionInput": {"Name": "a", "ConnectionType": "JDBC", "ConnectionProperties": properties, "SparkProperties": {"apiKey": url}}})
    });
    let api = Api::on(catalog.store());
    api.ok("CreateConnection", json!({"ConnectionInput": to("old")["ConnectionInput"]}));
    let past = catalog.view().unwrap();
    api.ok("UpdateConnection", to("new"));
    let get = |hide| api.ok("GetConnection", json!({"Name": "a", "HidePassword": hide}))["Connection"].take();
    assert_eq!(
        [get(false), get(true)].map(|mut found| found["SparkProperties"].take()),
        [json!({"apiKey": "new"}), json!({})]
    );
    catalog.write(|tx| tx.restore_catalog(&past)).unwrap();
    assert_eq!(get(false)["ConnectionProperties"], json!({"JDBC_CONNECTION_URL": "old"}));
}

#[test]
fn a_rotated_key_encrypts_every_password_again() {
    let (folder, catalog) = (crate::support::Folder::new(), crate::support::empty());
    let keys = gluestore::KeyFile::new(folder.path("keys"));
    keys.add("k").unwrap();
    let api = crate::support::Api(
        gluestore::glue::Glue::new(catalog.store().clone()).keys(keys.clone()),
        Default::default(),
    );
    let encryption = json!({"ConnectionPasswordEncryption": {"ReturnConnectionPasswordEncrypted": true, "AwsKmsKeyId": "k"}});
    api.call("PutDataCatalogEncryptionSettings", json!({"DataCatalogEncryptionSettings": encryption}))
        .unwrap();
    let properties = json!({"JDBC_CONNECTION_URL": "jdbc:mysql://host/db?password=two", "USERNAME": "me", "PASSWORD": "one"});
    api.call("CreateConnection", json!({"ConnectionInput": {"Name": "c", "ConnectionType": "JDBC", "ConnectionProperties": properties}})).unwrap();
    catalog.store().create_branch("etl", 2).unwrap();
    let ciphertexts = |branch| {
        let properties = catalog
            .on_branch(branch)
            .unwrap()
            .view()
            .unwrap()
            .connection_with_secrets("c")
            .unwrap()
            .connection_properties;
        let embedded = properties
            .get("JDBC_CONNECTION_URL")
            .unwrap()
            .split_once("(encrypted=")
            .unwrap()
            .1
            .trim_end_matches(')');
        [properties.get("ENCRYPTED_PASSWORD").unwrap(), embedded].map(str::to_owned)
    };
    let old = ciphertexts("main");
    keys.rotate("k", catalog.store()).unwrap();
    assert_eq!(keys.decrypt(&old[0]).unwrap(), b"one");

    let text = std::fs::read_to_string(folder.path("keys")).unwrap();
    folder.write("keys", text.lines().last().unwrap());
    assert!(keys.decrypt(&old[0]).is_err());
    for branch in ["main", "etl"] {
        assert_eq!(
            ciphertexts(branch).map(|ciphertext| keys.decrypt(&ciphertext).unwrap()),
            [b"one", b"two"]
        );
    }
}

#[test]
fn credentials_for_authentication_are_kept_as_secrets_and_go_to_no_other_url() {
    let folder = Folder::new();
    let api = Api::on(&Store::open(folder.store()).unwrap());
    let oauth =
        json!({"TokenUrl": "https://first.example/token", "OAuth2Credentials": {"RefreshToken": PASSWORD}});
    let authentication = json!({"AuthenticationType": "OAUTH2", "OAuth2Properties": oauth});
    let input = json!({"Name": "c", "ConnectionType": "SALESFORCE", "ConnectionProperties": {}, "AuthenticationConfiguration": authentication});
    api.ok("CreateConnection", json!({"ConnectionInput": input}));
    let dump = |flags: &[&str]| folder.ok(&[&["catalog-dump"], flags].concat());
    assert!(!api.ok("GetConnection", json!({"Name": "c"})).to_string().contains(PASSWORD));
    assert!(!dump(&[]).contains(PASSWORD));

    for (host, status) in [("first", 0), ("second", 2)] {
        folder.write("edited.json", dump(&[]).replace("first.example", &format!("{host}.example")));
        assert_eq!(folder.run(&["gluestore", "import", "edited.json"]).status, status);
        assert!(dump(&["--secrets"]).contains(PASSWORD));
    }

    folder.write(
        "edited.json",
        dump(&["--secrets"]).replace("first.example", "second.example").replace(PASSWORD, "newer"),
    );
    for command in ["branch new", "--branch new import edited.json", "merge new"] {
        folder.ok(&Vec::from_iter(["gluestore"].into_iter().chain(command.split(' '))));
    }
    let merged = dump(&["--secrets"]);
    assert!(
        merged.contains("second.example") && merged.contains("newer") && !merged.contains(PASSWORD),
        "{merged}"
    );
}

#[test]
fn credentials_give_way_to_iam_and_are_no_change_while_they_are_not_stored() {
    let (folder, login) = (Folder::new(), json!({"Username": "app", "Password": PASSWORD}));
    let import = |authentication: Value| {
        let input = json!({"Name": "c", "ConnectionType": "SALESFORCE", "ConnectionProperties": {}, "AuthenticationConfiguration": authentication});
        folder.write("c.json", json!({"ConnectionList": [input]}).to_string());
        folder.ok(&["gluestore", "import", "c.json"])
    };
    let basic = json!({"AuthenticationType": "BASIC", "BasicAuthenticationCredentials": login});
    import(basic.clone());
    import(json!({"AuthenticationType": "IAM"}));
    let dump = folder.ok(&["catalog-dump", "--secrets"]);
    assert!(dump.contains("\"IAM\"") && !dump.contains(PASSWORD), "{dump}");

    let setting = json!({"ConnectionPasswordEncryption": {"ReturnConnectionPasswordEncrypted": true, "AwsKmsKeyId": "k"}});
    let api = Api::on(&Store::open(folder.store()).unwrap());
    api.ok("PutDataCatalogEncryptionSettings", json!({"DataCatalogEncryptionSettings": setting}));
    import(basic.clone());
    assert!(import(basic).contains("Nothing changed"));
}
