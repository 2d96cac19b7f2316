//! The parameters that name no column, and so are shown to a caller from whom some columns are hidden.

use crate::model::Text;

/// A parameter that is missing here is hidden, which is safe. Add one only if no value of it can name a column or show data.
#[rustfmt::skip]
const PLAIN: &[&str] = &[
    // What kind of table it is, and where.
    "EXTERNAL", "classification", "typeOfData", "table_type", "table-format", "spark.sql.sources.provider", "presto_view",
    "storage_handler", "transactional", "transactional_properties", "bucketing_version", "has_encrypted_data", "path",
    "metadata_location", "previous_metadata_location", "format", "format-version", "write.format.default",
    "hoodie.query.as.ro.table", "spark.sql.partitionProvider", "partition_filtering.enabled",
    // How its files are compressed.
    "compressionType", "compression", "write.compression", "write_compression", "compression_level", "orc.compress",
    "parquet.compression", "parquet.compress", "avro.output.codec", "write.parquet.compression-codec",
    // How its rows are read.
    "delimiter", "field.delim", "line.delim", "escape.delim", "collection.delim", "colelction.delim", "mapkey.delim",
    "separatorChar", "quoteChar", "escapeChar", "areColumnsQuoted", "columnsOrdered", "serialization.format",
    "serialization.null.format", "serialization.encoding", "skip.header.line.count", "skip.footer.line.count",
    "timestamp.formats", "use.null.for.invalid.data", "case.insensitive", "ignore.malformed.json", "dots.in.keys",
    "parquet.column.index.access", "orc.column.index.access", "strip.outer.array", "sep", "quote", "escape", "header",
    "multiLine", "encoding",
    // Sizes, times and the writer's marks.
    "numFiles", "numRows", "totalSize", "rawDataSize", "objectCount", "recordCount", "sizeKey", "averageRecordSize",
    "spark.sql.statistics.numRows", "spark.sql.statistics.totalSize", "transient_lastDdlTime", "last_modified_by",
    "last_modified_time", "spark.sql.create.version", "UPDATED_BY_CRAWLER", "CrawlerSchemaSerializerVersion",
    "CrawlerSchemaDeserializerVersion",
    // Partition projection, beside the settings of each key.
    "projection.enabled", "storage.location.template",
    // On a column.
    "iceberg.field.id", "iceberg.field.optional", "iceberg.field.current",
];

const PROJECTION_SETTINGS: [&str; 7] =
    ["type", "range", "values", "format", "interval", "interval.unit", "digits"];

/// `keys` are the partition keys that the caller sees.
pub(super) fn is_plain(name: &str, keys: &[Text]) -> bool {
    let is_of_key = |rest: &str, key: &Text| {
        rest.split_at_checked(key.len()).is_some_and(|(own, setting)| {
            own.eq_ignore_ascii_case(key)
                && setting.strip_prefix('.').is_some_and(|setting| PROJECTION_SETTINGS.contains(&setting))
        })
    };
    PLAIN.iter().any(|plain| plain.eq_ignore_ascii_case(name))
        || name.strip_prefix("projection.").is_some_and(|rest| keys.iter().any(|key| is_of_key(rest, key)))
}
