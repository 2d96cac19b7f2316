//! Columns, and where and how the data of a table or partition is stored.

use serde::de::MapAccess;
use serde::ser::SerializeMap;

use super::name::is_same_name;
use super::shape::{Member, Shape, shape_serde, shapes, write_present};
use super::{HiveType, Parameters, Shared, Text};

/// A list of columns or of partition keys.
pub type Columns = Shared<Vec<Column>>;

shapes! {
    /// A column or a partition key.
    Column {
        name: req Text = "Name",
        /// A Hive type such as `array<string>`, carried as it is written.
        data_type: opt Text = "Type",
        comment: opt Text = "Comment",
        parameters: opt Parameters = "Parameters",
    }

    /// The members of a [`StorageDescriptor`] that a table's partitions usually have in common.
    StorageFormat {
        additional_locations: list Text = "AdditionalLocations",
        input_format: opt Text = "InputFormat",
        output_format: opt Text = "OutputFormat",
        /// Stored as `false` if absent.
        compressed: opt bool = "Compressed",
        /// Stored as 0 if absent.
        number_of_buckets: opt_int i32 = "NumberOfBuckets",
        serde_info: opt SerdeInfo = "SerdeInfo",
        bucket_columns: list Text = "BucketColumns",
        /// Stored as an empty list if absent.
        sort_columns: list SortColumn = "SortColumns",
        skewed_info: opt SkewedInfo = "SkewedInfo",
        /// Stored as `false` if absent.
        stored_as_sub_directories: opt bool = "StoredAsSubDirectories",
        schema_reference: opt SchemaReference = "SchemaReference",
    }

    /// The serializer that reads and writes rows.
    SerdeInfo {
        name: opt Text = "Name",
        serialization_library: opt Text = "SerializationLibrary",
        parameters: opt Parameters = "Parameters",
    }

    /// A column that the data is sorted by.
    SortColumn {
        column: req Text = "Column",
        /// 1 is ascending and 0 descending.
        sort_order: req_int i32 = "SortOrder",
    }

    /// Values that are very frequent in a column.
    SkewedInfo {
        skewed_column_names: list Text = "SkewedColumnNames",
        skewed_column_values: list Text = "SkewedColumnValues",
        skewed_column_value_location_maps: opt Parameters = "SkewedColumnValueLocationMaps",
    }

    /// A version of a schema in a registry.
    SchemaReference {
        schema_id: opt SchemaId = "SchemaId",
        schema_version_id: opt Text = "SchemaVersionId",
        schema_version_number: opt_int i64 = "SchemaVersionNumber",
    }

    /// A schema in a registry, by ARN or by name.
    SchemaId {
        schema_arn: opt Text = "SchemaArn",
        schema_name: opt Text = "SchemaName",
        registry_name: opt Text = "RegistryName",
    }
}

impl Column {
    /// A column with a name and a Hive type.
    pub fn new(name: impl Into<Text>, data_type: impl Into<Text>) -> Self {
        Self::default().name(name).data_type(data_type)
    }

    /// Its type as a tree.
    pub fn hive_type(&self) -> HiveType {
        HiveType::parse(self.data_type.as_deref().unwrap_or_default())
    }

    /// Iceberg leaves a dropped or renamed column in Glue, and marks it as no longer current.
    pub fn is_current(&self) -> bool {
        self.parameters.as_ref().is_none_or(|marks| marks.get("iceberg.field.current") != Some("false"))
    }

    pub(crate) fn is_called(&self, name: &str) -> bool {
        is_same_name(&self.name, name)
    }
}

/// Where and how data is stored. In JSON the members of `format` sit beside the others, as in Glue.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct StorageDescriptor {
    /// `Columns`.
    pub columns: Option<Columns>,
    /// `Location`.
    pub location: Option<Text>,
    /// `Parameters`.
    pub parameters: Option<Parameters>,
    /// Every other member, unknown ones included.
    pub format: Shared<StorageFormat>,
}

impl StorageDescriptor {
    /// Sets `Columns`.
    #[must_use]
    pub fn columns(self, columns: impl Into<Columns>) -> Self {
        Self { columns: Some(columns.into()), ..self }
    }

    /// Sets `Location`.
    #[must_use]
    pub fn location(self, location: impl Into<Text>) -> Self {
        Self { location: Some(location.into()), ..self }
    }

    /// Sets `Parameters`.
    #[must_use]
    pub fn parameters(self, parameters: impl Into<Parameters>) -> Self {
        Self { parameters: Some(parameters.into()), ..self }
    }

    /// Sets every other member.
    #[must_use]
    pub fn format(self, format: impl Into<Shared<StorageFormat>>) -> Self {
        Self { format: format.into(), ..self }
    }

    /// Where Spark and Hudi read from.
    pub(crate) fn serde_path(&self) -> Option<&str> {
        self.format.serde_info.as_ref()?.parameters.as_ref()?.get("path")
    }

    /// Fills in the members that Glue adds.
    pub(crate) fn fill_defaults(&mut self) {
        let format = &mut self.format;
        let is_complete = format.compressed.is_some()
            && format.number_of_buckets.is_some()
            && format.sort_columns.is_some()
            && format.stored_as_sub_directories.is_some();
        if !is_complete {
            format.compressed.get_or_insert(false);
            format.number_of_buckets.get_or_insert(0);
            format.sort_columns.get_or_insert_default();
            format.stored_as_sub_directories.get_or_insert(false);
        }
    }
}

impl Shape for StorageDescriptor {
    const NAME: &'static str = "StorageDescriptor";

    fn read_member<'de, A: MapAccess<'de>>(&mut self, member: Member, map: &mut A) -> Result<(), A::Error> {
        match member {
            Member::Known("Columns") => self.columns = map.next_value()?,
            Member::Known("Location") => self.location = map.next_value()?,
            Member::Known("Parameters") => self.parameters = map.next_value()?,
            other => self.format.read_member(other, map)?,
        }
        Ok(())
    }

    fn write_members<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        write_present(map, "Columns", self.columns.as_ref())?;
        write_present(map, "Location", self.location.as_ref())?;
        self.format.write_members(map)?;
        write_present(map, "Parameters", self.parameters.as_ref())
    }

    fn names() -> impl Iterator<Item = &'static str> + Clone {
        ["Columns", "Location", "Parameters"].into_iter().chain(StorageFormat::names())
    }
}

shape_serde!(StorageDescriptor);
