//! The objects that are stored, each made from its number, exactly as a read must give it back.

use gluestore::Store;
use gluestore::model::{
    Column, Columns, Partition, SerdeInfo, Shared, SortColumn, StorageDescriptor, StorageFormat, Table,
    Timestamp,
};

pub const DATABASE: &str = "lake";
pub const EVENTS: &str = "events";
pub const WIDE: &str = "wide";
pub const REGIONS: usize = 40;
pub const HOURS: usize = 24;
pub const PER_DAY: usize = REGIONS * HOURS;
/// Every store's clock stands still here, so that answers can be compared whole.
pub const NOW: i64 = 1_790_000_000;

pub struct Data {
    pub partitions: usize,
    pub tables: usize,
    pub versions: usize,
    format: Shared<StorageFormat>,
    /// One list, or for untidy data many.
    event_columns: Vec<Columns>,
}

fn columns(seed: usize, count: usize) -> Columns {
    const WORDS: [&str; 12] = [
        "customer", "order", "device", "session", "campaign", "payment", "product", "shipment", "page",
        "store", "coupon", "review",
    ];
    const FACTS: [(&str, &str); 8] = [
        ("id", "bigint"),
        ("name", "string"),
        ("created_at", "timestamp"),
        ("amount", "decimal(18,4)"),
        ("is_active", "boolean"),
        ("labels", "array<string>"),
        ("score", "double"),
        ("origin", "struct<country:string,city:string>"),
    ];
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let column = |index: usize| {
        let (word, (fact, data_type)) =
            (WORDS[random.usize(..WORDS.len())], FACTS[random.usize(..FACTS.len())]);
        let column = Column::new(format!("{word}_{fact}_{index}"), data_type);
        if index.is_multiple_of(3) { column.comment(format!("The {fact} of the {word}")) } else { column }
    };
    (0..count).map(column).collect()
}

pub fn day(number: usize) -> String {
    Timestamp::from_seconds(1_700_006_400 + number as i64 * 86_400).to_string()[..10].to_owned()
}

pub fn region(number: usize) -> String {
    format!("region-{number:02}")
}

pub fn table_name(number: usize) -> String {
    format!("table_{number:05}")
}

impl Data {
    pub fn new(partitions: usize) -> Self {
        let serde = SerdeInfo::default()
            .serialization_library("org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe")
            .parameters([("serialization.format", "1")]);
        let format = StorageFormat::default()
            .input_format("org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat")
            .output_format("org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat")
            .compressed(false)
            .number_of_buckets(-1)
            .serde_info(serde)
            .sort_columns(Vec::<SortColumn>::new())
            .stored_as_sub_directories(false);
        let hundredth = partitions / 100;
        Self {
            partitions,
            tables: hundredth,
            versions: hundredth,
            format: format.into(),
            event_columns: vec![columns(0, 30)],
        }
    }

    /// Partitions with 1,000 lists of columns, random locations and a last key that is nearly unique. They
    /// arrive in random order, among a tenth more that are deleted again.
    pub fn untidy(partitions: usize) -> Self {
        Self { event_columns: (0..1000).map(|seed| columns(seed, 30)).collect(), ..Self::new(partitions) }
    }

    fn is_untidy(&self) -> bool {
        self.event_columns.len() > 1
    }

    fn table_of(&self, name: &str, columns: Columns) -> Table {
        let descriptor = StorageDescriptor::default().columns(columns).format(self.format.clone());
        Table::new(name)
            .database_name(DATABASE)
            .catalog_id(Store::DEFAULT_ACCOUNT)
            .owner("analytics")
            .table_type("EXTERNAL_TABLE")
            .create_time(Timestamp::from_seconds(NOW))
            .update_time(Timestamp::from_seconds(NOW))
            .retention(0)
            .is_registered_with_lake_formation(false)
            .is_multi_dialect_view(false)
            .is_materialized_view(false)
            .version_id(0)
            .storage_descriptor(descriptor.location(format!("s3://example-lake/warehouse/{name}/")))
            .partition_keys([
                Column::new("dt", "date"),
                Column::new("region", "string"),
                Column::new("hour", "int"),
            ])
            .parameters([
                ("EXTERNAL", "TRUE"),
                ("classification", "parquet"),
                ("parquet.compression", "ZSTD"),
            ])
    }

    pub fn events(&self) -> Table {
        self.table_of(EVENTS, self.event_columns[0].clone())
    }

    /// Each has 30 columns of its own.
    pub fn table(&self, number: usize) -> Table {
        self.table_of(&table_name(number), columns(number + 2, 30))
    }

    /// The table grows from 100 columns to 299, and every version has new statistics.
    pub fn version(&self, number: usize) -> Table {
        let mut random = fastrand::Rng::with_seed(number as u64);
        let mut table =
            self.table_of(WIDE, columns(1, 100 + number * 200 / self.versions)).version_id(number as u64);
        let parameters = table.parameters.get_or_insert_default();
        parameters.insert("numRows", random.u64(..1 << 32).to_string());
        parameters.insert("totalSize", random.u64(..1 << 40).to_string());
        parameters.insert("transient_lastDdlTime", (NOW + number as i64 * 600).to_string());
        table
    }

    /// The numbers from `partitions` on are those of the partitions that get deleted.
    pub fn values(&self, number: usize) -> [String; 3] {
        let (is_doomed, number) =
            number.checked_sub(self.partitions).map_or((false, number), |nth| (true, nth * 10));
        let hour = match self.is_untidy() {
            true => {
                (number % HOURS) << 26
                    | fastrand::Rng::with_seed(!number as u64).usize(..1 << 25) << 1
                    | usize::from(is_doomed)
            }
            false => number % HOURS,
        };
        [day(number / PER_DAY), region(number / HOURS % REGIONS), hour.to_string()]
    }

    pub fn doomed(&self) -> std::ops::Range<usize> {
        self.partitions..self.partitions + if self.is_untidy() { self.partitions / 10 } else { 0 }
    }

    /// Partitions are numbered in key order.
    pub fn partition(&self, number: usize) -> Partition {
        let mut random = fastrand::Rng::with_seed(number as u64);
        let [dt, region, hour] = self.values(number);
        let location = match random.u8(..if self.is_untidy() { 1 } else { 100 }) {
            0 => format!("s3://example-backfill/{:032x}/", random.u128(..)),
            _ => format!("s3://example-lake/warehouse/events/dt={dt}/region={region}/hour={hour}/"),
        };
        let descriptor = StorageDescriptor::default()
            .columns(
                self.event_columns
                    [fastrand::Rng::with_seed(number as u64 * 31).usize(..self.event_columns.len())]
                .clone(),
            )
            .format(self.format.clone());
        let parameters = [
            ("numFiles", random.u64(1..200)),
            ("numRows", random.u64(..10_000_000)),
            ("rawDataSize", random.u64(..8_000_000_000)),
            ("totalSize", random.u64(..2_000_000_000)),
            (
                "transient_lastDdlTime",
                1_700_006_400
                    + (number / PER_DAY * 86_400 + number % HOURS * 3600) as u64
                    + random.u64(..600),
            ),
        ];
        Partition::new([dt, region, hour])
            .database_name(DATABASE)
            .table_name(EVENTS)
            .catalog_id(Store::DEFAULT_ACCOUNT)
            .creation_time(Timestamp::from_seconds(NOW))
            .storage_descriptor(descriptor.location(location))
            .parameters(parameters.map(|(name, value)| (name, value.to_string())))
    }

    /// The partitions' numbers as they arrive. Tidy ones come by day, then hour, then region.
    pub fn arrivals(&self) -> Vec<usize> {
        let arrival = |nth: usize| nth / PER_DAY * PER_DAY + nth % REGIONS * HOURS + nth % PER_DAY / REGIONS;
        let in_time = (0..self.partitions.next_multiple_of(PER_DAY))
            .map(arrival)
            .filter(|number| *number < self.partitions);
        let mut all = Vec::from_iter(in_time.chain(self.doomed()));
        if self.is_untidy() {
            fastrand::Rng::with_seed(1).shuffle(&mut all);
        }
        all
    }
}
