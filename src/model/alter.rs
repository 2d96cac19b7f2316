//! Changes to a table's definition, said as steps so that they apply to whatever it is by then.

use super::table_builder::{check_distinct, no_column, no_constraints};
use super::{Column, Table, TableFormat, Text};
use crate::base::error::{Error, Quoted, Result};

/// Where a column goes among the data columns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Position {
    /// Before all others.
    First,
    /// Just after the column of this name.
    After(Text),
    /// After all others.
    Last,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Add(Column, Position),
    Drop(Text),
    Rename(Text, Text),
    Retype(Text, Text),
    Move(Text, Position),
    CommentOn(Text, Text),
    Nullable(Text, bool),
    Replace(Vec<Column>),
    Property(Text, Option<Text>),
    Comment(Text),
}

/// Steps for [`Transaction::alter_table`](crate::Transaction::alter_table), which takes them in order.
///
/// In an Iceberg table a name may be the path of a nested field, such as `address.city`.
///
/// ```
/// use gluestore::model::{Alterations, Column, Position};
///
/// let alterations = Alterations::new()
///     .add_column(Column::new("country", "string"), Position::After("id".into()))
///     .retype_column("id", "bigint")
///     .set_property("owner.team", "growth")
///     .cascade(true);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Alterations {
    pub(crate) steps: Vec<Step>,
    /// Any other database, and the table.
    pub(crate) new_name: Option<(Option<Text>, Text)>,
    pub(crate) cascades: bool,
    /// An imported script says what an engine has made of the table, so it may change what only an engine can.
    pub(crate) is_imported: bool,
}

impl Alterations {
    /// No steps yet.
    pub fn new() -> Self {
        Self::default()
    }

    fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    /// Adds a data column.
    pub fn add_column(self, column: Column, position: Position) -> Self {
        self.then(Step::Add(column, position))
    }

    /// Drops a data column that the table is neither bucketed nor sorted by.
    pub fn drop_column(self, name: impl Into<Text>) -> Self {
        self.then(Step::Drop(name.into()))
    }

    /// Renames a column or a partition key. Bucketing and sorting follow.
    pub fn rename_column(self, name: impl Into<Text>, new_name: impl Into<Text>) -> Self {
        self.then(Step::Rename(name.into(), new_name.into()))
    }

    /// Gives a column or a partition key another Hive type.
    pub fn retype_column(self, name: impl Into<Text>, data_type: impl Into<Text>) -> Self {
        self.then(Step::Retype(name.into(), data_type.into()))
    }

    /// Moves a data column.
    pub fn move_column(self, name: impl Into<Text>, position: Position) -> Self {
        self.then(Step::Move(name.into(), position))
    }

    /// Sets the comment of a column or a partition key. An empty one removes it.
    pub fn comment_column(self, name: impl Into<Text>, comment: impl Into<Text>) -> Self {
        self.then(Step::CommentOn(name.into(), comment.into()))
    }

    /// Lets a column hold nulls, or forbids them. Only an Iceberg table that has no data yet can forbid them.
    pub fn set_nullable(self, name: impl Into<Text>, is_nullable: bool) -> Self {
        self.then(Step::Nullable(name.into(), is_nullable))
    }

    /// Replaces all the data columns.
    pub fn replace_columns(self, columns: impl IntoIterator<Item = Column>) -> Self {
        self.then(Step::Replace(columns.into_iter().collect()))
    }

    /// Sets one of the [properties](Table::properties). `comment` is reserved, and `format`, `input-format`,
    /// `output-format` and `serde-lib` cannot change.
    pub fn set_property(self, name: impl Into<Text>, value: impl Into<Text>) -> Self {
        self.then(Step::Property(name.into(), Some(value.into())))
    }

    /// Removes a property, if the table has it.
    pub fn remove_property(self, name: impl Into<Text>) -> Self {
        self.then(Step::Property(name.into(), None))
    }

    /// Sets the table's description. An empty one removes it.
    pub fn comment(self, comment: impl Into<Text>) -> Self {
        self.then(Step::Comment(comment.into()))
    }

    /// Renames the table, which keeps its versions, its partitions and its location.
    pub fn rename(self, name: impl Into<Text>) -> Self {
        Self { new_name: Some((None, name.into())), ..self }
    }

    /// Gives the partitions that declare columns the table's new ones.
    pub fn cascade(self, cascades: bool) -> Self {
        Self { cascades, ..self }
    }

    pub(crate) fn apply_to(&self, table: &mut Table) -> Result<()> {
        let (has_columns, format) = (!table.columns().is_empty(), table.format());
        let (mut changes_columns, old) = (false, table.clone());
        let is_declared = self.is_imported && !table.has_placeholder();
        for step in &self.steps {
            let is_of_columns = !matches!(step, Step::Property(..) | Step::Comment(_));
            if is_of_columns && !is_declared && !matches!(format, TableFormat::Hive | TableFormat::Parquet) {
                let fix = if format == TableFormat::Iceberg {
                    "give the warehouse that holds it, as with --warehouse"
                } else {
                    "alter them with an engine"
                };
                return Err(Error::invalid(format!(
                    "the columns of this {format} table are defined outside the catalog; {fix}"
                )));
            }
            let moves_pointer =
                matches!(step, Step::Property(name, _) if name.ends_with("metadata_location"));
            if format == TableFormat::Iceberg
                && table.metadata_location().is_some()
                && !moves_pointer
                && !is_declared
            {
                return Err(Error::invalid(
                    "the properties of this iceberg table are kept in its metadata file; give the warehouse that holds it, as with --warehouse",
                ));
            }
            changes_columns |= is_of_columns;
            match step {
                Step::Property(name, value) if self.is_imported => table.put_property(name, value.clone())?,
                _ => step.apply_to(table)?,
            }
        }
        table
            .check_is_creatable()
            .or_else(|error| if format == TableFormat::Iceberg { Ok(()) } else { Err(error) })?;
        // Spark reads a data source at its `path`, whatever the location is.
        if table.location() != old.location()
            && table.spark_provider().is_some()
            && old.serde_setting("path").is_some()
        {
            table.put_property("serde.parameter.path", table.location().map(Text::from))?;
        }
        if !changes_columns {
            return Ok(());
        }
        super::effective::spark::follow_columns(table, &old);
        if has_columns && table.columns().is_empty() {
            return Err(Error::invalid("a table needs a column that is not a partition key"));
        }
        let lost =
            ordering_names(table).find(|name| !table.columns().iter().any(|column| column.is_called(name)));
        lost.map_or(Ok(()), |name| {
            Err(Error::invalid(format!(
                "the table is bucketed or sorted by {}, which must stay",
                Quoted(name)
            )))
        })
    }
}

fn ordering_names(table: &Table) -> impl Iterator<Item = &Text> {
    let format = table.storage_descriptor.iter().map(|descriptor| &descriptor.format);
    format.flat_map(|format| {
        format
            .bucket_columns
            .iter()
            .flatten()
            .chain(format.sort_columns.iter().flatten().map(|sorted| &sorted.column))
    })
}

fn data_columns(table: &mut Table) -> &mut Vec<Column> {
    table.storage_descriptor.get_or_insert_default().columns.get_or_insert_default()
}

fn any_column<'t>(table: &'t mut Table, name: &str) -> Result<&'t mut Column> {
    let is_data = table.columns().iter().any(|column| column.is_called(name));
    let columns = if is_data { Some(data_columns(table)) } else { table.partition_keys.as_deref_mut() };
    columns.into_iter().flatten().find(|column| column.is_called(name)).ok_or_else(|| no_column(name))
}

fn position_of(table: &Table, name: &str) -> Result<usize> {
    table.columns().iter().position(|column| column.is_called(name)).ok_or_else(|| {
        match table.keys().iter().any(|key| key.is_called(name)) {
            true => Error::invalid(format!(
                "{} is a partition key, and has no place among the data columns",
                Quoted(name)
            )),
            false => no_column(name),
        }
    })
}

fn check_free(table: &Table, column: &Column) -> Result<()> {
    let holder = table.columns().iter().chain(table.keys()).find(|other| other.is_called(&column.name));
    check_distinct(holder.into_iter().chain([column]))
}

fn insert(table: &mut Table, column: Column, position: &Position) -> Result<()> {
    let at = match position {
        Position::First => 0,
        Position::After(name) => position_of(table, name)? + 1,
        Position::Last => table.columns().len(),
    };
    data_columns(table).insert(at, column);
    Ok(())
}

fn rename(table: &mut Table, name: &str, new_name: &Text) -> Result<()> {
    let renamed = any_column(table, name)?.clone().name(new_name);
    if !renamed.is_called(name) {
        check_free(table, &renamed)?;
    }
    let old = std::mem::replace(any_column(table, name)?, renamed);
    if let Some(descriptor) = &mut table.storage_descriptor {
        let format = &mut *descriptor.format;
        let sorted = format.sort_columns.iter_mut().flatten().map(|sorted| &mut sorted.column);
        let skewed =
            format.skewed_info.iter_mut().flat_map(|skew| skew.skewed_column_names.iter_mut().flatten());
        let names = format.bucket_columns.iter_mut().flatten().chain(sorted).chain(skewed);
        names.filter(|name| old.is_called(name)).for_each(|name| name.clone_from(new_name));
    }
    Ok(())
}

impl Step {
    fn apply_to(&self, table: &mut Table) -> Result<()> {
        let unless_empty = |text: &Text| Some(text.clone()).filter(|text| !text.is_empty());
        match self {
            Self::Add(column, position) => {
                check_free(table, column).and_then(|()| insert(table, column.clone(), position))?
            }
            Self::Drop(name) => drop(position_of(table, name).map(|at| data_columns(table).remove(at))?),
            Self::Rename(name, new_name) => rename(table, name, new_name)?,
            Self::Retype(name, data_type) => any_column(table, name)?.data_type = Some(data_type.clone()),
            Self::CommentOn(name, comment) => any_column(table, name)?.comment = unless_empty(comment),
            Self::Move(name, Position::After(other))
                if table.columns()[position_of(table, name)?].is_called(other) => {}
            Self::Move(name, position) => {
                let column = position_of(table, name).map(|at| data_columns(table).remove(at))?;
                insert(table, column, position)?;
            }
            Self::Nullable(name, true) => drop(any_column(table, name)?),
            Self::Nullable(name, false) => return Err(no_constraints(name)),
            Self::Replace(columns) => {
                check_distinct(table.keys().iter().chain(columns))?;
                data_columns(table).clone_from(columns);
            }
            Self::Property(name, value) => table.change_property(name, value.clone())?,
            Self::Comment(comment) => {
                table.description = unless_empty(comment);
                // Athena and Hive keep a table's comment here.
                if let Some(parameters) =
                    table.parameters.as_mut().filter(|found| found.get("comment").is_some())
                {
                    parameters.remove("comment");
                    table.description.iter().for_each(|comment| _ = parameters.insert("comment", comment));
                }
            }
        }
        Ok(())
    }
}
