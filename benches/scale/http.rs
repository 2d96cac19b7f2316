//! Answers over HTTP, on one kept-alive connection.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use gluestore::governance::{Audit, Estate};
use gluestore::interchange::{Import, ImportOptions};
use gluestore::model::{Alterations, Column, Position};
use gluestore::{Catalog, Store};
use serde_json::{Value, json};

use crate::common::data::{DATABASE, Data, EVENTS};
use crate::common::{self, medians, seconds};
use crate::reads::{filled, print};

pub struct Client {
    stream: BufReader<TcpStream>,
    /// It is used again, so that the client spends no time on fresh memory.
    body: Vec<u8>,
}

impl Client {
    fn on(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        Self { stream: BufReader::new(stream), body: Vec::new() }
    }

    /// The first line of a message, and its body.
    fn receive(&mut self) -> Option<(String, &[u8])> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            self.stream.read_line(&mut head).ok().filter(|len| *len > 0)?;
        }
        let len = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "))
            .map_or(0, |len| len.parse().unwrap());
        self.body.resize(self.body.len().max(len), 0);
        self.stream.read_exact(&mut self.body[..len]).unwrap();
        Some((head.lines().next()?.to_owned(), &self.body[..len]))
    }

    fn ask(&mut self, start: &str, headers: &str, body: &str) -> &[u8] {
        let request = format!(
            "{start} HTTP/1.1\r\nhost: localhost\r\n{headers}content-length: {}\r\n\r\n{body}",
            body.len()
        );
        self.stream.get_mut().write_all(request.as_bytes()).unwrap();
        let (status, answer) = self.receive().unwrap();
        assert!(status.ends_with("200 OK"), "{start} {body}: {status}");
        answer
    }

    pub fn call(&mut self, operation: &str, request: &str) -> &[u8] {
        self.ask("POST /", &format!("x-amz-target: AWSGlue.{operation}\r\n"), request)
    }
}

pub struct Served(pub Child, pub Client);

impl Served {
    pub fn start(store: &Path) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gluestore"));
        command.args(["serve", "--exclusive", "--listen", "127.0.0.1:0", "--store"]).arg(store);
        let (mut child, mut line) = (command.stdout(Stdio::piped()).spawn().unwrap(), String::new());
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut line).unwrap();
        let address = line.split(' ').nth(2).unwrap().trim_start_matches("http://");
        Self(child, Client::on(TcpStream::connect(address).unwrap()))
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// A thread that answers each of these requests with one write from memory.
fn replaying(answers: HashMap<String, Vec<u8>>) -> Client {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = Client::on(TcpStream::connect(listener.local_addr().unwrap()).unwrap());
    let whole = |body: Vec<u8>| {
        [format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len()).into_bytes(), body].concat()
    };
    let answers: HashMap<_, _> =
        answers.into_iter().map(|(request, body)| (request.into_bytes(), whole(body))).collect();
    std::thread::spawn(move || {
        let mut peer = Client::on(listener.accept().unwrap().0);
        while let Some(answer) = peer.receive().map(|(_, request)| &answers[request]) {
            peer.stream.get_mut().write_all(answer).unwrap();
        }
    });
    client
}

pub fn partitions(data: &Data) {
    let folder = common::folder();
    drop(filled(&folder.path().join("store"), data, 0));
    let mut served = Served::start(&folder.path().join("store"));
    let (mut request, mut answers) =
        (json!({"DatabaseName": DATABASE, "TableName": EVENTS, "MaxResults": 1000}), HashMap::new());
    for page in 0..data.partitions.min(51_000) / 1000 - 1 {
        let answer = served.1.call("GetPartitions", &request.to_string()).to_vec();
        let json: Value = serde_json::from_slice(&answer).unwrap();
        assert_eq!(
            json["Partitions"],
            json!(Vec::from_iter((0..1000).map(|nth| data.partition(page * 1000 + nth))))
        );
        answers.insert(request.to_string(), answer);
        request["NextToken"] = json["NextToken"].clone();
    }
    let (requests, mut peer) = (
        Vec::from_iter(answers.iter().map(|(request, answer)| (request.clone(), answer.len()))),
        replaying(answers),
    );
    let time = |client: &mut Client| {
        let ask =
            |(request, len): &(String, usize)| assert_eq!(client.call("GetPartitions", request).len(), *len);
        seconds(|| requests.iter().for_each(ask)) / requests.len() as f64
    };
    print(
        "GetPartitions, 1,000 a page, against the same bytes from memory",
        medians((0..15).map(|_| [time(&mut served.1), time(&mut peer)])),
    );
}

/// Gives a catalog a second version of its table of events, and an audit.
fn with_a_past(catalog: Catalog) {
    let steps = Alterations::new().add_column(Column::new("added", "int"), Position::Last);
    catalog.write(|tx| tx.alter_table(DATABASE, EVENTS, &steps)).unwrap();
    Audit::new(&catalog).run(&Estate::of_catalog(&catalog).unwrap()).unwrap();
}

pub fn pages(data: &Data) {
    let folder = common::folder();
    let [large, example] = ["large", "example"].map(|name| folder.path().join(name));
    with_a_past(filled(&large, data, data.partitions / 10));
    let (catalog, import) =
        (Store::open(&example).unwrap().catalog(), Import::new(ImportOptions::new()).unwrap());
    import
        .read_path(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/lake.json"))
        .unwrap()
        .apply(&catalog)
        .unwrap();
    with_a_past(catalog);
    let mut servers = [large, example].map(|store| Served::start(&store));
    let events = "db=lake&table=events";
    for (what, page) in [
        ("front", String::new()),
        ("a database", "tables?db=lake".to_owned()),
        ("a table", format!("table?{events}")),
        ("a table in the past", format!("table?{events}&at=1")),
        ("partitions", format!("partitions?{events}")),
        ("partitions of a day", format!("partitions?{events}&filter=dt%3D'2026-08-01'")),
        ("versions", format!("versions?{events}")),
        ("two versions", format!("compare?{events}&from=0")),
        ("history", "history".to_owned()),
        ("changes", "changes?from=1".to_owned()),
        ("audit", "audit".to_owned()),
        ("schemas", "schemas".to_owned()),
        ("storage", "storage".to_owned()),
        ("a search that reads every table", "tables?q=events".to_owned()),
    ] {
        let mut round = || {
            servers.each_mut().map(|served| seconds(|| _ = served.1.ask(&format!("GET /ui/{page}"), "", "")))
        };
        let first = round();
        if what == "partitions" {
            print("Page against the example's: partitions, first visit", first);
        }
        print(
            &format!("Page against the example's: {what}"),
            medians((0..if first[0] > 0.5 { 3 } else { 31 }).map(|_| round())),
        );
    }
}
