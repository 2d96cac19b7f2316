//! Hudi tables. Their columns and partitions come from their Parquet files, as those of a Hive table do.

use super::Metadata;
use crate::base::error::{Error, Result};
use crate::exchange::crawl::definition;
use crate::exchange::crawl::source::Source;
use crate::model::{Parameters, Table};

const TYPE: &str = "hoodie.table.type";
const KEYS: &str = "hoodie.table.partition.fields";
const MAX_PROPERTIES_BYTES: u64 = 16 << 20;

pub(super) fn read(source: &Source, metadata: &Metadata) -> Result<Table> {
    let file =
        metadata.file("hoodie.properties").ok_or_else(|| Error::invalid("it has no hoodie.properties"))?;
    let bytes = source.read(&metadata.path, file, MAX_PROPERTIES_BYTES)?;
    let text = String::from_utf8_lossy(&bytes);
    let settings =
        text.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| (name.trim(), value.trim()));
    Ok(Table::default()
        .parameters(settings.filter(|(name, _)| [TYPE, KEYS].contains(name)).collect::<Parameters>()))
}

/// The names of the partition keys. Since Hudi 1.0 each may have its kind after an escaped colon.
pub(in crate::exchange::crawl) fn keys(settings: &Table) -> Vec<&str> {
    let fields = settings.parameter(KEYS).unwrap_or_default().split(',');
    fields
        .filter_map(|field| field.split(['\\', ':']).next())
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .collect()
}

/// What Hudi's own sync registers, each with the end of its name: a table that merges on read is two.
pub(in crate::exchange::crawl) fn tables(settings: &Table, parquet: &Table) -> Vec<(&'static str, Table)> {
    const SNAPSHOT: &str = "org.apache.hudi.hadoop.HoodieParquetInputFormat";
    const REALTIME: &str = "org.apache.hudi.hadoop.realtime.HoodieParquetRealtimeInputFormat";
    let kinds: &[_] = match settings.parameter(TYPE) {
        Some("MERGE_ON_READ") => &[("_ro", SNAPSHOT, "true"), ("_rt", REALTIME, "false")],
        _ => &[("", SNAPSHOT, "false")],
    };
    let table = |&(ending, input_format, is_read_optimized): &(&'static str, &str, &str)| {
        let mut table = parquet.clone();
        table.storage_descriptor.get_or_insert_default().format.input_format = Some(input_format.into());
        let path = parquet.location().unwrap_or_default().trim_end_matches('/');
        definition::set_serde(&mut table, [("path", path), ("hoodie.query.as.ro.table", is_read_optimized)]);
        definition::set_parameters(&mut table, [("classification", "hudi"), (definition::PROVIDER, "hudi")]);
        (ending, table)
    };
    kinds.iter().map(table).collect()
}
