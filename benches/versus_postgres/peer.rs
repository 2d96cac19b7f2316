//! A normalised catalog in PostgreSQL, as a metastore has it, and tuned: prepared statements, `COPY`, one round trip for each read,
//! and descriptors that are stored once and kept decoded.

use std::collections::HashMap;

use gluestore::Store;
use gluestore::model::{Parameters, Partition, StorageDescriptor, Table, Timestamp, VersionId};
use postgres::binary_copy::BinaryCopyInWriter;
use postgres::types::Type;
use postgres::{Client, NoTls, Row, Statement};

use crate::common::data::{DATABASE, EVENTS};
use crate::{Node, Query};

const SCHEMA: &str = "
    CREATE SCHEMA peer;
    CREATE TABLE peer.descriptors (id bigserial PRIMARY KEY, hash bytea UNIQUE, body text);
    CREATE TABLE peer.tables (id bigserial PRIMARY KEY, db text, name text, version bigint, body text, descriptor bigint, location text,
        UNIQUE (db, name));
    CREATE TABLE peer.table_parameters (table_id bigint, name text, value text, PRIMARY KEY (table_id, name));
    CREATE TABLE peer.versions (table_id bigint, version bigint, body text, descriptor bigint, location text, PRIMARY KEY (table_id, version));
    CREATE TABLE peer.partitions (id bigint PRIMARY KEY, table_id bigint, dt text, region text, hour int, descriptor bigint, location text,
        created bigint, UNIQUE (table_id, dt, region, hour));
    CREATE INDEX ON peer.partitions (table_id, region, dt, hour);
    CREATE INDEX ON peer.partitions (table_id, hour, dt, region);
    CREATE TABLE peer.partition_parameters (partition_id bigint, name text, value text, PRIMARY KEY (partition_id, name));";

const UPDATE: &str = "WITH moved AS (UPDATE peer.tables SET version = version + 1 WHERE id = $1 AND version = $2 RETURNING *),
        archived AS (INSERT INTO peer.versions SELECT id, version, $5, descriptor, location FROM moved)
    INSERT INTO peer.table_parameters SELECT id, $3, $4 FROM moved ON CONFLICT (table_id, name) DO UPDATE SET value = $4";

pub struct Peer {
    client: Client,
    /// For a table, an update, a day's partitions and a region's.
    statements: [Statement; 4],
    descriptors: HashMap<i64, StorageDescriptor>,
}

fn flat(subquery: &str) -> String {
    format!("ARRAY(SELECT unnest(ARRAY[name, value]) FROM {subquery})")
}

fn parameters(row: &Row) -> Parameters {
    row.get::<_, Vec<&str>>(2).chunks(2).map(|pair| (pair[0], pair[1])).collect()
}

impl Peer {
    pub fn create(url: &str) {
        Client::connect(url, NoTls).unwrap().batch_execute(SCHEMA).unwrap();
    }

    pub fn open(url: &str) -> Self {
        let mut client = Client::connect(url, NoTls).unwrap();
        client.batch_execute("SET jit = off; SET random_page_cost = 1.1").unwrap();
        let table = format!(
            "SELECT descriptor, location, {}, body, version, id FROM peer.tables t WHERE db = $1 AND name = $2",
            flat("peer.table_parameters WHERE table_id = t.id")
        );
        let partitions = |key| {
            format!(
                "SELECT descriptor, location, {}, created, dt, region, hour FROM peer.partitions p
                WHERE table_id = (SELECT id FROM peer.tables WHERE db = $1 AND name = $2) AND {key} = $3 ORDER BY dt, region, hour",
                flat("peer.partition_parameters WHERE partition_id = p.id")
            )
        };
        let statements = [&table, UPDATE, &partitions("dt"), &partitions("region")]
            .map(|text| client.prepare(text).unwrap());
        Self { client, statements, descriptors: HashMap::new() }
    }

    pub fn analyze(&mut self) {
        self.client.batch_execute("VACUUM ANALYZE").unwrap();
    }

    pub fn bytes(&mut self, schema: &str) -> f64 {
        let sql = "SELECT sum(pg_total_relation_size(schemaname || '.' || tablename))::float8 FROM pg_tables WHERE schemaname = $1";
        self.client.query_one(sql, &[&schema]).unwrap().get(0)
    }

    fn store_descriptor(&mut self, descriptor: &StorageDescriptor) -> i64 {
        let mut shared = descriptor.clone();
        shared.location = None;
        let body = serde_json::to_string(&shared).unwrap();
        let sql = "INSERT INTO peer.descriptors (hash, body) VALUES ($1, $2) ON CONFLICT (hash) DO UPDATE SET hash = $1 RETURNING id";
        self.client.query_one(sql, &[&&blake3::hash(body.as_bytes()).as_bytes()[..], &body]).unwrap().get(0)
    }

    /// Rows start with the descriptor's id and the location.
    fn descriptor(&mut self, row: &Row) -> StorageDescriptor {
        let shared = self.descriptors.entry(row.get(0)).or_insert_with_key(|id| {
            serde_json::from_str(
                self.client
                    .query_one("SELECT body FROM peer.descriptors WHERE id = $1", &[id])
                    .unwrap()
                    .get(0),
            )
            .unwrap()
        });
        shared.clone().location(row.get::<_, &str>(1))
    }

    fn table_and_id(&mut self, name: &str) -> (Table, i64) {
        let row = self.client.query_one(&self.statements[0], &[&DATABASE, &name]).unwrap();
        let mut table: Table = serde_json::from_str(row.get(3)).unwrap();
        (table.parameters, table.version_id) =
            (Some(parameters(&row)), Some(VersionId(row.get::<_, i64>(4) as u64)));
        (table.storage_descriptor(self.descriptor(&row)), row.get(5))
    }
}

impl Node for Peer {
    fn create_tables(&mut self, tables: Vec<Table>) {
        for mut table in tables {
            let (descriptor, parameters) =
                (table.storage_descriptor.take().unwrap(), table.parameters.take().unwrap());
            let (id, (names, values)): (_, (Vec<_>, Vec<_>)) =
                (self.store_descriptor(&descriptor), parameters.iter().unzip());
            let sql = "WITH new AS (INSERT INTO peer.tables (db, name, version, body, descriptor, location) VALUES ($1, $2, 0, $3, $4, $5) RETURNING id)
                INSERT INTO peer.table_parameters SELECT id, unnest($6::text[]), unnest($7::text[]) FROM new";
            let body = serde_json::to_string(&table).unwrap();
            self.client
                .execute(
                    sql,
                    &[&DATABASE, &&*table.name, &body, &id, &descriptor.location.as_deref(), &names, &values],
                )
                .unwrap();
        }
    }

    fn add_partitions(&mut self, partitions: Vec<Partition>) {
        let (table, descriptor) = (
            self.table_and_id(EVENTS).1,
            self.store_descriptor(partitions[0].storage_descriptor.as_ref().unwrap()),
        );
        let mut tx = self.client.transaction().unwrap();
        let types =
            [Type::INT8, Type::INT8, Type::TEXT, Type::TEXT, Type::INT4, Type::INT8, Type::TEXT, Type::INT8];
        let mut rows =
            BinaryCopyInWriter::new(tx.copy_in("COPY peer.partitions FROM STDIN BINARY").unwrap(), &types);
        for (id, partition) in (0_i64..).zip(&partitions) {
            let [dt, region, hour] = [0, 1, 2].map(|key| partition.values[key].as_str());
            let (hour, created) =
                (hour.parse::<i32>().unwrap(), partition.creation_time.map(Timestamp::as_seconds));
            rows.write(&[&id, &table, &dt, &region, &hour, &descriptor, &partition.location(), &created])
                .unwrap();
        }
        rows.finish().unwrap();
        let types = [Type::INT8, Type::TEXT, Type::TEXT];
        let mut rows = BinaryCopyInWriter::new(
            tx.copy_in("COPY peer.partition_parameters FROM STDIN BINARY").unwrap(),
            &types,
        );
        for (id, partition) in (0_i64..).zip(&partitions) {
            partition
                .parameters
                .iter()
                .flat_map(|all| all.iter())
                .for_each(|(name, value)| rows.write(&[&id, &name, &value]).unwrap());
        }
        rows.finish().unwrap();
        tx.commit().unwrap();
    }

    fn table(&mut self, name: &str) -> Table {
        self.table_and_id(name).0
    }

    fn set_parameter(&mut self, table: &str, name: &str, value: &str) {
        loop {
            let (mut table, id) = self.table_and_id(table);
            table.parameters.get_or_insert_default().insert(name, value);
            table.storage_descriptor = None;
            let (version, body) =
                (table.version_id.unwrap().0 as i64, serde_json::to_string(&table).unwrap());
            if self.client.execute(&self.statements[1], &[&id, &version, &name, &value, &body]).unwrap() == 1
            {
                return;
            }
        }
    }

    fn partitions(&mut self, query: &Query) -> Vec<Partition> {
        let rows = self
            .client
            .query(&self.statements[if query.0 == "dt" { 2 } else { 3 }], &[&DATABASE, &EVENTS, &query.1])
            .unwrap();
        let partition = |row: &Row| {
            let mut partition =
                Partition::new([row.get(4), row.get(5), itoa::Buffer::new().format(row.get::<_, i32>(6))]);
            partition.parameters = Some(parameters(row));
            (partition
                .storage_descriptor(self.descriptor(row))
                .creation_time(Timestamp::from_seconds(row.get(3))))
            .database_name(DATABASE)
            .table_name(EVENTS)
            .catalog_id(Store::DEFAULT_ACCOUNT)
        };
        rows.iter().map(partition).collect()
    }
}
