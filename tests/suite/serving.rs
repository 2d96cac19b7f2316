//! `gluestore serve` over a real socket.

use std::time::{Duration, Instant};

use gluestore::Store;
use serde_json::json;

use crate::support::{Folder, LAKE};
use crate::wire::{Connection, Served, Tenant};

impl Served {
    fn post(&self, path: &str, headers: &str, body: &str) -> (u16, String) {
        self.connect().request(&format!("POST {path}"), headers, body).unwrap()
    }

    fn call(&self, operation: &str, body: &str) -> (u16, String) {
        self.post("/", &format!("X-Amz-Target: AWSGlue.{operation}\r\n"), body)
    }

    fn get(&self, path: &str) -> String {
        self.connect().request(&format!("GET {path}"), "", "").unwrap().1
    }

    /// Sends all of a write but its last byte, and waits until the server counts it.
    fn begin_write(&self) -> Connection {
        let (mut connection, began) = (self.connect(), Instant::now());
        let head = "POST / HTTP/1.1\r\nHost: test\r\nX-Amz-Target: AWSGlue.DeleteDatabase\r\nContent-Length: 14\r\n\r\n";
        connection.send(&format!(r#"{head}{{"Name":"raw""#)).unwrap();
        while !self.get("/metrics").contains("gluestore_requests_in_flight 1") {
            assert!(began.elapsed() < Duration::from_secs(60));
        }
        connection
    }
}

#[test]
fn one_racing_update_wins_and_a_kill_loses_nothing() {
    let folder = Folder::with_lake();
    let server = Served::start(&folder.store(), &[]);
    let update = || {
        server
            .call(
                "UpdateTable",
                r#"{"DatabaseName": "lake", "TableInput": {"Name": "orders"}, "VersionId": "41"}"#,
            )
            .0
    };
    let mut statuses = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(update)).map(|thread| thread.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 400, 400, 400, 400, 400, 400, 400]);
    assert!(folder.ok(&["catalog-dump"]).contains(r#""VersionId":"42""#));
    drop(server);
    assert!(
        Served::start(&folder.store(), &[])
            .call("GetTable", r#"{"DatabaseName": "lake", "Name": "orders"}"#)
            .1
            .contains(r#""VersionId":"42""#)
    );
}

#[test]
fn the_credential_picks_the_catalog() {
    let server = Served::start(&Folder::new().store(), &["--memory", "--import", LAKE]);
    let signed = |scope: &str| {
        format!("Authorization: AWS4-HMAC-SHA256 Credential={scope}/glue/aws4_request, Signature=0\r\n")
    };
    let has_lake = |scope| {
        server.post("/", &(signed(scope) + "X-Amz-Target: AWSGlue.GetDatabases\r\n"), "{}").1.contains("lake")
    };
    assert_eq!(
        ["a/b/20260801/us-east-1", "test/20260801/eu-west-1", "210987654321/20260801/us-east-1"]
            .map(has_lake),
        [true, false, false]
    );
    let identity = server.post(
        "/",
        &signed("210987654321/20260801/us-east-1"),
        "Action=GetCallerIdentity&Version=2011-06-15",
    );
    assert!(identity.1.contains("<Account>210987654321</Account>"));
}

#[test]
fn reset_exists_only_with_test_controls() {
    let folder = Folder::new();
    assert_eq!(Served::start(&folder.store(), &["--memory"]).post("/_gluestore/reset", "", "").0, 404);
    let server = Served::start(&folder.store(), &["--memory", "--import", LAKE, "--test-controls"]);
    for path in ["/_gluestore/reset", "/moto-api/reset"] {
        assert_eq!(server.call("DeleteDatabase", r#"{"Name": "lake"}"#).0, 200);
        assert_eq!(server.post(path, "Origin: http://example.com\r\n", "").0, 403);
        assert_eq!(server.post(path, "", "").0, 200);
    }
    assert!(!folder.store().exists());
}

#[test]
fn web_pages_long_requests_and_remote_addresses_are_refused() {
    let folder = Folder::new();
    let server = Served::start(&folder.store(), &["--memory", "--max-request-bytes", "100"]);
    assert_eq!(server.post("/", "Origin: null\r\nX-Amz-Target: AWSGlue.GetDatabases\r\n", "{}").0, 403);
    assert!(server.call("GetDatabases", &" ".repeat(101)).1.contains("longer than 100 bytes"));
    assert_eq!(folder.run(&["gluestore", "serve", "--memory", "--listen", &server.address]).status, 3);
    assert!(folder.run(&["gluestore", "serve", "--listen", "0.0.0.0:0"]).err.contains("--allow-remote"));
}

#[test]
fn overload_is_throttled_and_counted_and_sigterm_finishes_what_is_in_flight() {
    let folder = Folder::with_lake();
    let mut server = Served::start(&folder.store(), &["--max-requests", "1"]);
    let mut slow = server.begin_write();
    assert!(server.call("GetDatabases", "{}").1.contains("ThrottlingException"));
    assert!(
        server
            .get("/metrics")
            .contains(r#"requests_total{operation="GetDatabases",outcome="ThrottlingException"} 1"#)
    );
    assert_eq!(server.get("/health"), r#"{"Commit":1,"Status":"ok"}"#);

    let _idle = server.connect();
    server.terminate();
    while std::net::TcpStream::connect(&server.address).is_ok() {
        std::thread::sleep(Duration::from_millis(5));
    }
    slow.send("}").unwrap();
    assert_eq!(slow.receive().unwrap().0, 200);
    assert!(server.child.wait().unwrap().success());
    // redb's own reader refuses a file that was not closed.
    redb::ReadOnlyDatabase::open(folder.store()).unwrap();
    assert!(!folder.ok(&["gluestore", "ls"]).contains("raw"));
}

#[test]
fn a_request_that_stalls_or_cannot_finish_times_out() {
    let folder = Folder::with_lake();
    let server = Served::start(&folder.store(), &["--request-timeout", "1s", "--log-level", "off"]);
    let mut stalled = server.connect();
    stalled.send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n\r\n{").unwrap();
    let in_the_way = Store::open(folder.store())
        .unwrap()
        .catalog()
        .write(|_| Ok(server.call("DeleteDatabase", r#"{"Name": "raw"}"#)));
    let (status, body) = in_the_way.unwrap().into_value();
    assert!(status == 500 && body.contains("may or may not"), "{body}");
    assert_eq!(stalled.receive().unwrap().0, 408);

    let mut huge = server.connect();
    huge.send("POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 999999999999\r\n\r\n").unwrap();
    assert!(huge.receive().unwrap().1.contains("longer than"));
}

#[test]
#[ignore = "needs a small file system of its own, which tests/long mounts"]
fn on_a_full_disk_reads_go_on_and_writes_resume() {
    let disk = tempfile::tempdir_in(std::env::var("GLUESTORE_SMALL_DISK").unwrap()).unwrap();
    let mut refused = 0;
    for flags in [&["--log-level", "off"][..], &["--log-level", "off", "--exclusive"]] {
        let (store, filler) = (disk.path().join(flags.len().to_string()), disk.path().join("filler"));
        let (server, mut tenant) = (Served::start(&store, flags), Tenant::new(1));
        let mut connection = server.connect();
        connection.call("CreateDatabase", &json!({"DatabaseInput": {"Name": "db"}})).unwrap();
        for _ in 0..5 {
            std::io::copy(&mut std::io::repeat(1), &mut std::fs::File::create(&filler).unwrap()).unwrap_err();
            let until = refused + 10;
            while refused < until {
                let (status, body) = tenant.write(&mut connection).unwrap();
                if status != 200 {
                    assert!(status == 500 && server.get("/health").contains("writes failing"), "{body}");
                    refused += 1;
                }
                tenant.check(&mut connection).unwrap();
            }
            std::fs::remove_file(&filler).unwrap();
            assert_eq!(tenant.write(&mut connection).unwrap().0, 200);
            assert!(server.get("/health").contains("ok"));
        }
        drop(server);
        Store::open(&store).unwrap().verify().unwrap();
        std::fs::remove_file(store).unwrap();
    }
    println!("{refused} writes refused");
}
