//! A Hive Metastore as a live catalog. It answers the calls to Glue that a pull makes, so that the rest of a pull is the same.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use thrift::protocol::{TMessageIdentifier, TMessageType, TType};

use super::remote::{Answer, FAILED_TRIES, MAX_ANSWER_BYTES, Refusal, pause};
use crate::base::error::{Error, ErrorKind, Quoted, Result};
use crate::exchange::hive::objects::{read_database, read_function, read_partitions, read_table};
use crate::exchange::hive::statistics;
use crate::exchange::hive::value::{Value, fields};
use crate::exchange::hive::wire::{Header, Scanner, read_message};
use crate::model::{Table, Text, Timestamp};

const TABLES_PER_CALL: usize = 100;
const PARTITIONS_PER_CALL: usize = 1000;
const NOT_FOUND: &str = "EntityNotFoundException";
const UNKNOWN: &str = "UnknownOperationException";

pub(super) struct Metastore {
    address: (String, u16),
    idle: Mutex<Vec<TcpStream>>,
    /// The names that a listing has yet to fetch, last first, by its database and table.
    pending: Mutex<HashMap<[Text; 2], Vec<Text>>>,
}

fn refusal(code: &str, message: String) -> Refusal {
    Refusal { code: code.to_owned(), status: None, error: Error::new(ErrorKind::Remote, message) }
}

impl Metastore {
    pub(super) fn new(url: &reqwest::Url) -> Result<Self> {
        let host = url
            .host_str()
            .ok_or_else(|| Error::invalid("the endpoint is not a URL like thrift://127.0.0.1:9083"))?;
        let (idle, pending) = Default::default();
        Ok(Self {
            address: (host.trim_matches(['[', ']']).to_owned(), url.port().unwrap_or(9083)),
            idle,
            pending,
        })
    }

    fn connect(&self) -> std::io::Result<TcpStream> {
        let mut stream = Err(std::io::ErrorKind::AddrNotAvailable.into());
        for address in self.address.to_socket_addrs()? {
            stream = stream.or_else(|_| TcpStream::connect_timeout(&address, Duration::from_secs(10)));
        }
        stream.and_then(|stream| stream.set_read_timeout(Some(Duration::from_secs(600))).map(|()| stream))
    }

    fn exchange(&self, call: &[u8]) -> Result<(Header, Value)> {
        let lost = |cause| Error::io("get an answer from the metastore", cause);
        let idle = self.idle.lock().pop();
        let mut stream = idle.map_or_else(|| self.connect(), Ok).map_err(lost)?;
        stream.write_all(call).map_err(lost)?;
        let (mut scanner, mut reply, mut chunk) =
            (Scanner::new(MAX_ANSWER_BYTES, MAX_ANSWER_BYTES / 16), Vec::new(), vec![0; 64 << 10]);
        let foreign = |error: Error| error.within("this is no Hive Metastore, or it asks for SASL or TLS");
        while scanner.end(&reply).map_err(foreign)?.is_none() {
            match stream.read(&mut chunk).map_err(lost)? {
                0 => return Err(lost(std::io::ErrorKind::UnexpectedEof.into())),
                len => reply.extend(&chunk[..len]),
            }
        }
        self.idle.lock().push(stream);
        read_message(&reply, scanner)
    }

    /// `missing` is the number of the method's exception for an object that is not there, or 0.
    fn call(&self, method: &str, arguments: Value, missing: i16) -> Result<Value, Refusal> {
        let call = Header { id: TMessageIdentifier::new(method, TMessageType::Call, 0), is_framed: false }
            .write(&arguments)?;
        // All calls only read, so one that is lost is sent again.
        let again = |outcome: Result<_>, tries| {
            outcome.or_else(|error| {
                if error.kind() == ErrorKind::Io {
                    pause(tries);
                    self.idle.lock().clear();
                    self.exchange(&call)
                } else {
                    Err(error)
                }
            })
        };
        let (header, reply) = (1..FAILED_TRIES)
            .fold(self.exchange(&call), again)
            .map_err(|error| refusal("", format!("{method} failed: {error}")))?;
        let failed = |code, exception: &Value| {
            Err(refusal(code, format!("{method} failed with {:.600}", exception.field(1).as_str())))
        };
        if header.id.message_type == TMessageType::Exception {
            return failed(if reply.field(2).integer() == Some(1) { UNKNOWN } else { "" }, &reply);
        }
        match if let Value::Struct(fields) = reply { fields.into_iter().next() } else { None } {
            Some((0, result)) => Ok(result),
            Some((id, exception)) => failed(if id == missing { NOT_FOUND } else { "" }, &exception),
            None => Err(refusal("", format!("{method} gave no result"))),
        }
    }

    fn tables(&self, database: &str, names: &[Text]) -> Result<Vec<Table>, Refusal> {
        // Hive 3 refuses to show some tables to a client that does not say that it can read insert-only ones.
        let capabilities = fields! {1 => Value::List(TType::I32, vec![2_i32.into()])};
        let tables = match self.call(
            "get_table_objects_by_name_req",
            fields! {1 => fields! {1 => database, 2 => Value::texts(names), 3 => capabilities}},
            3,
        ) {
            Err(refusal) if refusal.code == UNKNOWN => {
                self.call("get_table_objects_by_name", fields! {1 => database, 2 => Value::texts(names)}, 0)?
            }
            result => result?.field(1).clone(),
        };
        Ok(tables.items().iter().map(read_table).collect())
    }

    /// The next names of a listing, and the token that says whether more are left.
    fn page(
        &self,
        request: &Json,
        size: usize,
        list: impl FnOnce() -> Result<Value, Refusal>,
    ) -> Result<(Vec<Text>, Json), Refusal> {
        let key =
            ["DatabaseName", "TableName"].map(|member| request[member].as_str().unwrap_or_default().into());
        let left = self.pending.lock().remove(&key).filter(|_| request["NextToken"].is_string());
        let mut left =
            left.map_or_else(|| list().map(|names| names.to_texts().into_iter().rev().collect()), Ok)?;
        let names = left.split_off(left.len().saturating_sub(size));
        let token = json!((!left.is_empty()).then(|| left.len().to_string()));
        if !left.is_empty() {
            self.pending.lock().insert(key, left);
        }
        Ok((names, token))
    }

    fn statistics(&self, request: &Json, (database, table): (&str, &str)) -> Result<Json, Refusal> {
        let texts = |member: &str| {
            Vec::from_iter(request[member].as_array().into_iter().flatten().filter_map(Json::as_str))
        };
        let (columns, values) = (Value::texts(texts("ColumnNames")), texts("PartitionValues"));
        let found = if values.is_empty() {
            self.call(
                "get_table_statistics_req",
                fields! {1 => fields! {1 => database, 2 => table, 3 => columns, 6 => "hive"}},
                1,
            )?
            .field(1)
            .clone()
        } else {
            let name = Value::texts(
                self.tables(database, &[table.into()])?.iter().map(|table| table.partition_name(&values)),
            );
            let all = self.call(
                "get_partitions_statistics_req",
                fields! {1 => fields! {1 => database, 2 => table, 3 => columns, 4 => name, 7 => "hive"}},
                1,
            )?;
            all.field(1).entries().first().map(|(_, found)| found.clone()).unwrap_or_default()
        };
        // The reply does not say when they were made.
        let found = found.items().iter().map(|value| statistics::read(value, Timestamp::default()));
        Ok(json!({"ColumnStatisticsList": found.collect::<Result<Vec<_>>>()?}))
    }

    pub(super) fn answer(&self, operation: &str, request: &Json) -> Result<Answer, Refusal> {
        let mut answer = self.answer_in_json(operation, request)?;
        let members = answer.as_object_mut().map(std::mem::take).into_iter().flatten();
        let members =
            members.map(|(name, member)| serde_json::value::to_raw_value(&member).map(|raw| (name, raw)));
        members.collect::<serde_json::Result<_>>().map_err(|cause| refusal("", cause.to_string()))
    }

    fn answer_in_json(&self, operation: &str, request: &Json) -> Result<Json, Refusal> {
        let [database, table, name] =
            ["DatabaseName", "TableName", "Name"].map(|member| request[member].as_str().unwrap_or_default());
        Ok(match operation {
            "GetDatabases" => {
                let mut databases = Vec::new();
                let most = if request["MaxResults"] == 1 { 1 } else { usize::MAX };
                for name in self.call("get_all_databases", fields! {}, 0)?.to_texts().into_iter().take(most) {
                    match self.call("get_database", fields! {1 => name}, 1) {
                        Err(refusal) if refusal.is_not_found() => {}
                        found => databases.push(read_database(&found?)),
                    }
                }
                json!({"DatabaseList": databases})
            }
            "GetDatabase" => {
                json!({"Database": read_database(&self.call("get_database", fields! {1 => name}, 1)?)})
            }
            "GetTables" => {
                let (names, token) = self.page(request, TABLES_PER_CALL, || {
                    self.call("get_all_tables", fields! {1 => database}, 0)
                })?;
                json!({"TableList": if names.is_empty() { Vec::new() } else { self.tables(database, &names)? }, "NextToken": token})
            }
            "GetTable" => {
                let missing = || refusal(NOT_FOUND, format!("there is no table {}", Quoted(name)));
                json!({"Table": self.tables(database, &[name.into()])?.pop().ok_or_else(missing)?})
            }
            // The first segment has them all.
            "GetPartitions"
                if request["Segment"]["SegmentNumber"].as_u64().is_some_and(|number| number > 0) =>
            {
                json!({})
            }
            "GetPartitions" => {
                let list =
                    || self.call("get_partition_names", fields! {1 => database, 2 => table, 3 => -1_i16}, 0);
                let (names, token) = self.page(request, PARTITIONS_PER_CALL, list)?;
                let found = self.call(
                    "get_partitions_by_names",
                    fields! {1 => database, 2 => table, 3 => Value::texts(names)},
                    2,
                )?;
                json!({"Partitions": read_partitions(found.items()), "NextToken": token})
            }
            "GetUserDefinedFunctions" => {
                let names = self.call("get_functions", fields! {1 => database, 2 => "*"}, 0)?.to_texts();
                let function = |name| {
                    self.call("get_function", fields! {1 => database, 2 => name}, 0)
                        .map(|found| read_function(&found))
                };
                json!({"UserDefinedFunctions": names.iter().map(function).collect::<Result<Vec<_>, _>>()?})
            }
            "GetColumnStatisticsForTable" | "GetColumnStatisticsForPartition" => {
                self.statistics(request, (database, table))?
            }
            _ => return Err(refusal(UNKNOWN, format!("a Hive Metastore has nothing like {operation}"))),
        })
    }
}
