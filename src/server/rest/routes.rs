//! The routes that are served, under the spec's names.

use iceberg::spec::{TableMetadata, ViewMetadata};

use super::{Answer, Call, config, namespaces, tables};

pub(super) struct Route {
    pub(super) name: &'static str,
    pub(super) method: &'static str,
    pub(super) path: &'static str,
    pub(super) handler: fn(&Call<'_>) -> Answer,
}

const fn route(
    name: &'static str,
    method: &'static str,
    path: &'static str,
    handler: fn(&Call<'_>) -> Answer,
) -> Route {
    Route { name, method, path, handler }
}

const NAMESPACE: &str = "namespaces/{namespace}";
const TABLES: &str = "namespaces/{namespace}/tables";
const TABLE: &str = "namespaces/{namespace}/tables/{table}";
const VIEWS: &str = "namespaces/{namespace}/views";
const VIEW: &str = "namespaces/{namespace}/views/{view}";

#[rustfmt::skip]
pub(super) const ROUTES: &[Route] = &[
    route("getConfig", "GET", "config", config),
    route("listNamespaces", "GET", "namespaces", namespaces::list),
    route("createNamespace", "POST", "namespaces", namespaces::create),
    route("loadNamespaceMetadata", "GET", NAMESPACE, namespaces::load),
    route("namespaceExists", "HEAD", NAMESPACE, namespaces::exists),
    route("dropNamespace", "DELETE", NAMESPACE, namespaces::drop),
    route("updateProperties", "POST", "namespaces/{namespace}/properties", namespaces::update),
    route("listTables", "GET", TABLES, tables::list::<TableMetadata>),
    route("createTable", "POST", TABLES, tables::create::<TableMetadata>),
    route("registerTable", "POST", "namespaces/{namespace}/register", tables::register::<TableMetadata>),
    route("loadTable", "GET", TABLE, tables::load::<TableMetadata>),
    route("tableExists", "HEAD", TABLE, tables::exists::<TableMetadata>),
    route("updateTable", "POST", TABLE, tables::commit::<TableMetadata>),
    route("dropTable", "DELETE", TABLE, tables::drop_table),
    route("renameTable", "POST", "tables/rename", tables::rename::<TableMetadata>),
    route("reportMetrics", "POST", "namespaces/{namespace}/tables/{table}/metrics", tables::report_metrics),
    route("commitTransaction", "POST", "transactions/commit", tables::commit_all),
    route("listViews", "GET", VIEWS, tables::list::<ViewMetadata>),
    route("createView", "POST", VIEWS, tables::create::<ViewMetadata>),
    route("registerView", "POST", "namespaces/{namespace}/register-view", tables::register::<ViewMetadata>),
    route("loadView", "GET", VIEW, tables::load::<ViewMetadata>),
    route("viewExists", "HEAD", VIEW, tables::exists::<ViewMetadata>),
    route("replaceView", "POST", VIEW, tables::commit::<ViewMetadata>),
    route("dropView", "DELETE", VIEW, tables::drop::<ViewMetadata>),
    route("renameView", "POST", "views/rename", tables::rename::<ViewMetadata>),
];
