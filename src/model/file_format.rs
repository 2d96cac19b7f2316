//! The file formats that have a name.

pub(crate) struct FileFormat {
    /// As it follows `STORED AS`.
    pub(crate) name: &'static str,
    pub(crate) input: &'static str,
    pub(crate) output: &'static str,
    pub(crate) serde: &'static str,
}

pub(crate) const TEXT_FILE: FileFormat = FileFormat {
    name: "TEXTFILE",
    input: "org.apache.hadoop.mapred.TextInputFormat",
    output: "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
    serde: "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
};

pub(crate) const FILE_FORMATS: [FileFormat; 10] = [
    TEXT_FILE,
    FileFormat {
        name: "PARQUET",
        input: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
        output: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
        serde: "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
    },
    FileFormat {
        name: "ORC",
        input: "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat",
        output: "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
        serde: "org.apache.hadoop.hive.ql.io.orc.OrcSerde",
    },
    FileFormat {
        name: "AVRO",
        input: "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat",
        output: "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat",
        serde: "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
    },
    FileFormat { name: "JSON", serde: "org.apache.hive.hcatalog.data.JsonSerDe", ..TEXT_FILE },
    FileFormat { name: "CSV", serde: "org.apache.hadoop.hive.serde2.OpenCSVSerde", ..TEXT_FILE },
    FileFormat { name: "JSONFILE", serde: "org.apache.hadoop.hive.serde2.JsonSerDe", ..TEXT_FILE },
    FileFormat {
        name: "SEQUENCEFILE",
        input: "org.apache.hadoop.mapred.SequenceFileInputFormat",
        output: "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
        ..TEXT_FILE
    },
    FileFormat {
        name: "RCFILE",
        input: "org.apache.hadoop.hive.ql.io.RCFileInputFormat",
        output: "org.apache.hadoop.hive.ql.io.RCFileOutputFormat",
        serde: "org.apache.hadoop.hive.serde2.columnar.LazyBinaryColumnarSerDe",
    },
    FileFormat {
        name: "ION",
        input: "com.amazon.ionhiveserde.formats.IonInputFormat",
        output: "com.amazon.ionhiveserde.formats.IonOutputFormat",
        serde: "com.amazon.ionhiveserde.IonHiveSerDe",
    },
];
