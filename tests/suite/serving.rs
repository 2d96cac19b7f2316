//! `gluestore serve` over a real socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use crate::support::{Folder, LAKE};

struct Served {
    child: Child,
    address: String,
}

impl Served {
    fn start(folder: &Folder, flags: &[&str]) -> Self {
        let mut command =
            folder.command(&[&["gluestore", "serve", "--listen", "127.0.0.1:0"], flags].concat());
        let (mut child, mut line) = (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { child, address: line.trim().strip_prefix("listening on http://").unwrap().to_owned() }
    }

    fn post(&self, path: &str, headers: &str, body: &str) -> (u16, String) {
        let (mut stream, mut response) = (TcpStream::connect(&self.address).unwrap(), String::new());
        let request = format!(
            "POST {path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        (response[9..12].parse().unwrap(), response)
    }

    fn call(&self, operation: &str, body: &str) -> (u16, String) {
        self.post("/", &format!("X-Amz-Target: AWSGlue.{operation}\r\n"), body)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn one_racing_update_wins_and_a_kill_loses_nothing() {
    let folder = Folder::with_lake();
    let server = Served::start(&folder, &[]);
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
        Served::start(&folder, &[])
            .call("GetTable", r#"{"DatabaseName": "lake", "Name": "orders"}"#)
            .1
            .contains(r#""VersionId":"42""#)
    );
}

#[test]
fn the_credential_picks_the_catalog() {
    let server = Served::start(&Folder::new(), &["--memory", "--import", LAKE]);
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
    assert_eq!(Served::start(&folder, &["--memory"]).post("/_gluestore/reset", "", "").0, 404);
    let server = Served::start(&folder, &["--memory", "--import", LAKE, "--test-controls"]);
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
    let server = Served::start(&folder, &["--memory", "--max-request-bytes", "100"]);
    assert_eq!(server.post("/", "Origin: null\r\nX-Amz-Target: AWSGlue.GetDatabases\r\n", "{}").0, 403);
    assert!(server.call("GetDatabases", &" ".repeat(101)).1.contains("longer than 100 bytes"));
    assert_eq!(folder.run(&["gluestore", "serve", "--memory", "--listen", &server.address]).status, 3);
    assert!(folder.run(&["gluestore", "serve", "--listen", "0.0.0.0:0"]).err.contains("--allow-remote"));
}
