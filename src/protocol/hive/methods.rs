//! The methods that are answered. Any other gets Thrift's exception for an unknown method.

use super::fault::Exception::{self, *};
use super::{
    Answer, Call, databases, events, functions, locks, partition_reads, partition_writes, statistics,
    table_reads, table_writes,
};
use crate::exchange::hive::objects::CATALOG;
use crate::exchange::hive::value::{Value, fields};

/// What an argument means. The versions of a method have the same ones in other places.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Argument {
    Cascade,
    Catalog,
    Column,
    Columns,
    Constraints,
    Context,
    Database,
    DeletesData,
    ExpectedKey,
    ExpectedValue,
    Filter,
    Ignored,
    /// `IF EXISTS`, or `IF NOT EXISTS`.
    IsOptional,
    Limit,
    Merges,
    /// Of a table or a function.
    Name,
    Names,
    NeedsResult,
    Object,
    Objects,
    /// The columns of all the partitions, if `SkipsColumns` says that those come without.
    PartitionColumns,
    PartitionName,
    PartitionNames,
    Pattern,
    SkippedTypes,
    SkipsColumns,
    Types,
    Values,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Plain,
    /// The arguments are the fields of one struct.
    Request,
    /// So they are, and the result is the first field of another.
    Wrapped,
    /// So they are, and the result says that the work has finished, or the newest clients would ask again.
    Polled,
}

use Argument::*;
use Form::*;

/// Its arguments and exceptions are in the order of their fields' numbers, from 1.
pub(super) struct Method {
    pub(super) name: &'static str,
    pub(super) form: Form,
    pub(super) arguments: &'static [Argument],
    pub(super) exceptions: &'static [Exception],
    pub(super) handler: fn(&Call<'_>) -> Answer,
}

const fn method(
    name: &'static str,
    form: Form,
    arguments: &'static [Argument],
    exceptions: &'static [Exception],
    handler: fn(&Call<'_>) -> Answer,
) -> Method {
    Method { name, form, arguments, exceptions, handler }
}

/// A client says who it is, which nothing proves, so it is not believed.
fn groups(call: &Call<'_>) -> Answer {
    Ok(Value::texts(call.get(Names).to_texts()))
}

/// The server has none of Hive's settings, so each is the default that the client gives.
fn default_setting(call: &Call<'_>) -> Answer {
    Ok(call.get(Object).as_str().into())
}

fn catalogs(_: &Call<'_>) -> Answer {
    Ok(Value::texts([CATALOG]))
}

fn nothing(_: &Call<'_>) -> Answer {
    Ok(Value::Absent)
}

fn yes(_: &Call<'_>) -> Answer {
    Ok(true.into())
}

/// Constraints and materialized views are refused when they are created, so there are none to list.
fn no_objects(_: &Call<'_>) -> Answer {
    Ok(Value::structs([]))
}

fn no_names(_: &Call<'_>) -> Answer {
    Ok(Value::texts([""; 0]))
}

fn no_constraints(_: &Call<'_>) -> Answer {
    let none = || Value::structs([]);
    Ok(fields! {1 => none(), 2 => none(), 3 => none(), 4 => none(), 5 => none(), 6 => none()})
}

#[rustfmt::skip]
pub(super) const ALL: &[Method] = &[
    method("set_ugi", Plain, &[Ignored, Names], &[Meta], groups),
    method("get_config_value", Plain, &[Name, Object], &[Application], default_setting),
    method("get_catalogs", Wrapped, &[], &[Meta], catalogs),
    method("flushCache", Plain, &[], &[], nothing),
    method("create_database", Plain, &[Object], &[AlreadyExists, InvalidObject, Meta], databases::create),
    method("create_database_req", Plain, &[Object], &[AlreadyExists, InvalidObject, Meta], databases::create),
    method("get_database", Plain, &[Database], &[NoSuchObject, Meta], databases::get),
    method("get_database_req", Request, &[Database, Catalog], &[NoSuchObject, Meta], databases::get),
    method("get_databases", Plain, &[Pattern], &[Meta], databases::names),
    method("get_all_databases", Plain, &[], &[Meta], databases::names),
    method("get_databases_req", Wrapped, &[Catalog, Pattern], &[Meta], databases::get_several),
    method("alter_database", Plain, &[Database, Object], &[Meta, NoSuchObject], databases::alter),
    method("alter_database_req", Request, &[Database, Object], &[Meta, NoSuchObject], databases::alter),
    method("drop_database", Plain, &[Database, DeletesData, Cascade], &[NoSuchObject, InvalidOperation, Meta], databases::drop),
    method("drop_database_req", Polled, &[Database, Catalog, IsOptional, DeletesData, Cascade], &[NoSuchObject, InvalidOperation, Meta], databases::drop),
    method("create_table", Plain, &[Object], &[AlreadyExists, InvalidObject, Meta, NoSuchObject], table_writes::create),
    method("create_table_with_environment_context", Plain, &[Object], &[AlreadyExists, InvalidObject, Meta, NoSuchObject], table_writes::create),
    method("create_table_with_constraints", Plain, &[Object, Constraints, Constraints, Constraints, Constraints, Constraints, Constraints], &[AlreadyExists, InvalidObject, Meta, NoSuchObject], table_writes::create),
    method("create_table_req", Request, &[Object, Ignored, Constraints, Constraints, Constraints, Constraints, Constraints, Constraints], &[AlreadyExists, InvalidObject, Meta, NoSuchObject], table_writes::create),
    method("translate_table_dryrun", Request, &[Object], &[AlreadyExists, InvalidObject, Meta, NoSuchObject], table_writes::unchanged),
    method("alter_table", Plain, &[Database, Name, Object], &[InvalidOperation, Meta], table_writes::alter),
    method("alter_table_with_environment_context", Plain, &[Database, Name, Object, Context], &[InvalidOperation, Meta], table_writes::alter),
    method("alter_table_with_cascade", Plain, &[Database, Name, Object, Cascade], &[InvalidOperation, Meta], table_writes::alter),
    method("alter_table_req", Wrapped, &[Catalog, Database, Name, Object, Context, Ignored, Ignored, Ignored, Ignored, ExpectedKey, ExpectedValue], &[InvalidOperation, Meta], table_writes::alter),
    method("drop_table", Plain, &[Database, Name, DeletesData], &[NoSuchObject, Meta], table_writes::drop),
    method("drop_table_with_environment_context", Plain, &[Database, Name, DeletesData], &[NoSuchObject, Meta], table_writes::drop),
    method("drop_table_req", Polled, &[Catalog, Database, Name, DeletesData], &[NoSuchObject, Meta], table_writes::drop),
    method("get_table", Plain, &[Database, Name], &[Meta, NoSuchObject], table_reads::get),
    method("get_table_req", Wrapped, &[Database, Name, Ignored, Catalog], &[Meta, NoSuchObject], table_reads::get),
    method("get_table_objects_by_name", Plain, &[Database, Names], &[], table_reads::get_several),
    method("get_table_objects_by_name_req", Wrapped, &[Database, Names, Ignored, Catalog, Ignored, Ignored, Ignored, Pattern], &[Meta, InvalidOperation, UnknownDatabase], table_reads::get_several),
    method("get_tables", Plain, &[Database, Pattern], &[Meta], table_reads::names),
    method("get_all_tables", Plain, &[Database], &[Meta], table_reads::names),
    method("get_tables_by_type", Plain, &[Database, Pattern, Types], &[Meta], table_reads::names),
    method("get_table_names_by_filter", Plain, &[Database, Filter, Limit], &[Meta, InvalidOperation, UnknownDatabase], table_reads::names_by_filter),
    method("get_table_meta", Plain, &[Database, Pattern, Types], &[Meta], table_reads::summaries),
    method("get_fields", Plain, &[Database, Name], &[Meta, UnknownTable, UnknownDatabase], table_reads::columns),
    method("get_fields_with_environment_context", Plain, &[Database, Name], &[Meta, UnknownTable, UnknownDatabase], table_reads::columns),
    method("get_fields_req", Wrapped, &[Catalog, Database, Name], &[Meta, UnknownTable, UnknownDatabase], table_reads::columns),
    method("get_schema", Plain, &[Database, Name], &[Meta, UnknownTable, UnknownDatabase], table_reads::columns_and_keys),
    method("get_schema_with_environment_context", Plain, &[Database, Name], &[Meta, UnknownTable, UnknownDatabase], table_reads::columns_and_keys),
    method("get_schema_req", Wrapped, &[Catalog, Database, Name], &[Meta, UnknownTable, UnknownDatabase], table_reads::columns_and_keys),
    method("get_primary_keys", Wrapped, &[], &[Meta, NoSuchObject], no_objects),
    method("get_foreign_keys", Wrapped, &[], &[Meta, NoSuchObject], no_objects),
    method("get_unique_constraints", Wrapped, &[], &[Meta, NoSuchObject], no_objects),
    method("get_not_null_constraints", Wrapped, &[], &[Meta, NoSuchObject], no_objects),
    method("get_default_constraints", Wrapped, &[], &[Meta, NoSuchObject], no_objects),
    method("get_check_constraints", Wrapped, &[], &[Meta, NoSuchObject], no_objects),
    method("get_all_table_constraints", Wrapped, &[], &[Meta, NoSuchObject], no_constraints),
    method("get_materialized_views_for_rewriting", Plain, &[], &[Meta], no_names),
    method("get_all_materialized_view_objects_for_rewriting", Plain, &[], &[Meta], no_objects),
    method("add_partition", Plain, &[Object], &[InvalidObject, AlreadyExists, Meta], partition_writes::add_one),
    method("add_partition_with_environment_context", Plain, &[Object], &[InvalidObject, AlreadyExists, Meta], partition_writes::add_one),
    method("add_partitions", Plain, &[Objects], &[InvalidObject, AlreadyExists, Meta], partition_writes::add_counting),
    method("add_partitions_req", Request, &[Database, Name, Objects, IsOptional, NeedsResult, Catalog, Ignored, SkipsColumns, PartitionColumns], &[InvalidObject, AlreadyExists, Meta], partition_writes::add_several),
    method("append_partition", Plain, &[Database, Name, Values], &[InvalidObject, AlreadyExists, Meta], partition_writes::append),
    method("append_partition_with_environment_context", Plain, &[Database, Name, Values], &[InvalidObject, AlreadyExists, Meta], partition_writes::append),
    method("append_partition_by_name", Plain, &[Database, Name, PartitionName], &[InvalidObject, AlreadyExists, Meta], partition_writes::append),
    method("append_partition_by_name_with_environment_context", Plain, &[Database, Name, PartitionName], &[InvalidObject, AlreadyExists, Meta], partition_writes::append),
    method("append_partition_req", Request, &[Catalog, Database, Name, PartitionName, Values], &[InvalidObject, AlreadyExists, Meta], partition_writes::append),
    method("alter_partition", Plain, &[Database, Name, Object], &[InvalidOperation, Meta], partition_writes::alter),
    method("alter_partition_with_environment_context", Plain, &[Database, Name, Object], &[InvalidOperation, Meta], partition_writes::alter),
    method("alter_partitions", Plain, &[Database, Name, Objects], &[InvalidOperation, Meta], partition_writes::alter),
    method("alter_partitions_with_environment_context", Plain, &[Database, Name, Objects], &[InvalidOperation, Meta], partition_writes::alter),
    method("alter_partitions_req", Wrapped, &[Catalog, Database, Name, Objects, Ignored, Ignored, Ignored, SkipsColumns, PartitionColumns], &[InvalidOperation, Meta], partition_writes::alter),
    method("rename_partition", Plain, &[Database, Name, Values, Object], &[InvalidOperation, Meta], partition_writes::rename),
    method("rename_partition_req", Wrapped, &[Catalog, Database, Name, Values, Object], &[InvalidOperation, Meta], partition_writes::rename),
    method("drop_partition", Plain, &[Database, Name, Values, DeletesData], &[NoSuchObject, Meta], partition_writes::drop_one),
    method("drop_partition_with_environment_context", Plain, &[Database, Name, Values, DeletesData], &[NoSuchObject, Meta], partition_writes::drop_one),
    method("drop_partition_by_name", Plain, &[Database, Name, PartitionName, DeletesData], &[NoSuchObject, Meta], partition_writes::drop_one),
    method("drop_partition_by_name_with_environment_context", Plain, &[Database, Name, PartitionName, DeletesData], &[NoSuchObject, Meta], partition_writes::drop_one),
    method("drop_partition_req", Request, &[Catalog, Database, Name, PartitionName, Values, DeletesData], &[NoSuchObject, Meta], partition_writes::drop_one),
    method("drop_partitions_req", Wrapped, &[Database, Name, Object, DeletesData, IsOptional, Ignored, Ignored, NeedsResult, Catalog], &[NoSuchObject, Meta], partition_writes::drop_several),
    method("get_partition", Plain, &[Database, Name, Values], &[Meta, NoSuchObject], partition_reads::get),
    method("get_partition_with_auth", Plain, &[Database, Name, Values], &[Meta, NoSuchObject], partition_reads::get),
    method("get_partition_by_name", Plain, &[Database, Name, PartitionName], &[Meta, NoSuchObject], partition_reads::get),
    method("get_partition_req", Wrapped, &[Catalog, Database, Name, Values], &[Meta, NoSuchObject], partition_reads::get),
    method("get_partitions", Plain, &[Database, Name, Limit], &[NoSuchObject, Meta], partition_reads::matching),
    method("get_partitions_with_auth", Plain, &[Database, Name, Limit], &[NoSuchObject, Meta], partition_reads::matching),
    method("get_partitions_req", Wrapped, &[Catalog, Database, Name, Limit], &[NoSuchObject, Meta], partition_reads::matching),
    method("get_partitions_ps", Plain, &[Database, Name, Values, Limit], &[Meta, NoSuchObject], partition_reads::matching),
    method("get_partitions_ps_with_auth", Plain, &[Database, Name, Values, Limit], &[NoSuchObject, Meta], partition_reads::matching),
    method("get_partitions_ps_with_auth_req", Wrapped, &[Catalog, Database, Name, Values, Limit, Ignored, Ignored, Ignored, Ignored, Ignored, Ignored, Ignored, PartitionNames], &[Meta, NoSuchObject], partition_reads::matching),
    method("get_partitions_by_filter", Plain, &[Database, Name, Filter, Limit], &[Meta, NoSuchObject], partition_reads::matching),
    method("get_partitions_by_filter_req", Request, &[Catalog, Database, Name, Filter, Limit], &[Meta, NoSuchObject], partition_reads::matching),
    method("get_partitions_by_expr", Request, &[Database, Name, Ignored, Ignored, Ignored, Catalog], &[Meta, NoSuchObject], partition_reads::unfiltered),
    method("get_partitions_by_names", Plain, &[Database, Name, PartitionNames], &[Meta, NoSuchObject], partition_reads::matching),
    method("get_partitions_by_names_req", Wrapped, &[Database, Name, PartitionNames], &[Meta, NoSuchObject], partition_reads::matching),
    method("get_num_partitions_by_filter", Plain, &[Database, Name, Filter], &[Meta, NoSuchObject], partition_reads::count),
    method("get_partition_names", Plain, &[Database, Name, Limit], &[NoSuchObject, Meta], partition_reads::names),
    method("fetch_partition_names_req", Request, &[Catalog, Database, Name, Limit], &[NoSuchObject, Meta], partition_reads::names),
    method("get_partition_names_ps", Plain, &[Database, Name, Values, Limit], &[Meta, NoSuchObject], partition_reads::names),
    method("get_partition_names_ps_req", Wrapped, &[Catalog, Database, Name, Values, Limit], &[Meta, NoSuchObject], partition_reads::names),
    method("partition_name_to_vals", Plain, &[PartitionName], &[Meta], partition_reads::values_in_name),
    method("partition_name_to_spec", Plain, &[PartitionName], &[Meta], partition_reads::keys_in_name),
    method("partition_name_has_valid_characters", Plain, &[], &[Meta], yes),
    method("update_table_column_statistics", Plain, &[Object], &[NoSuchObject, InvalidObject, Meta, InvalidInput], statistics::set),
    method("update_partition_column_statistics", Plain, &[Object], &[NoSuchObject, InvalidObject, Meta, InvalidInput], statistics::set),
    method("update_table_column_statistics_req", Wrapped, &[Objects, Merges], &[NoSuchObject, InvalidObject, Meta, InvalidInput], statistics::set),
    method("update_partition_column_statistics_req", Wrapped, &[Objects, Merges], &[NoSuchObject, InvalidObject, Meta, InvalidInput], statistics::set),
    method("set_aggr_stats_for", Request, &[Objects, Merges], &[NoSuchObject, InvalidObject, Meta, InvalidInput], statistics::set),
    method("get_table_column_statistics", Plain, &[Database, Name, Column], &[NoSuchObject, Meta, InvalidInput, InvalidObject], statistics::get_one),
    method("get_partition_column_statistics", Plain, &[Database, Name, PartitionName, Column], &[NoSuchObject, Meta, InvalidInput, InvalidObject], statistics::get_one),
    method("get_table_statistics_req", Wrapped, &[Database, Name, Columns, Catalog], &[NoSuchObject, Meta], statistics::of_table),
    method("get_partitions_statistics_req", Wrapped, &[Database, Name, Columns, PartitionNames, Catalog], &[NoSuchObject, Meta], statistics::of_partitions),
    method("delete_table_column_statistics", Plain, &[Database, Name, Column], &[NoSuchObject, Meta, InvalidObject, InvalidInput], statistics::delete),
    method("delete_partition_column_statistics", Plain, &[Database, Name, PartitionName, Column], &[NoSuchObject, Meta, InvalidObject, InvalidInput], statistics::delete),
    method("delete_column_statistics_req", Request, &[Catalog, Database, Name, PartitionNames, Columns], &[NoSuchObject, Meta, InvalidObject, InvalidInput], statistics::delete),
    method("create_function", Plain, &[Object], &[AlreadyExists, InvalidObject, Meta, NoSuchObject], functions::create),
    method("get_function", Plain, &[Database, Name], &[Meta, NoSuchObject], functions::get),
    method("get_functions", Plain, &[Database, Pattern], &[Meta], functions::names),
    method("get_all_functions", Wrapped, &[], &[Meta], functions::all),
    method("alter_function", Plain, &[Database, Name, Object], &[InvalidOperation, Meta], functions::alter),
    method("drop_function", Plain, &[Database, Name], &[NoSuchObject, Meta], functions::drop),
    method("lock", Plain, &[Object], &[NoSuchTxn], locks::lock),
    method("check_lock", Plain, &[Object], &[NoSuchTxn, Application, NoSuchLock], locks::check),
    method("heartbeat", Plain, &[Object], &[NoSuchLock, NoSuchTxn], locks::heartbeat),
    method("unlock", Plain, &[Object], &[NoSuchLock], locks::unlock),
    method("show_locks", Wrapped, &[Database, Name, PartitionName], &[], locks::show),
    method("get_current_notificationEventId", Wrapped, &[], &[], events::current),
    method("get_next_notification", Wrapped, &[Object, Limit, SkippedTypes, Catalog, Database, Names, Types], &[], events::next),
];
