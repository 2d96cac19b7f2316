//! `--warehouse`.

use gluestore::iceberg::Warehouse;
use gluestore::model::TableFormat;
use gluestore::{Action, Catalog, Event};

use crate::common::{self, Outcome};

#[derive(clap::Args)]
pub struct WarehouseFlags {
    /// A folder or s3://bucket/prefix for Iceberg metadata and the managed tables of --hive; may be repeated, and new tables go in the first
    #[arg(long, value_name = "URL", env = "GLUESTORE_WAREHOUSE")]
    warehouse: Vec<String>,
}

fn open<'p>(mut warehouses: impl Iterator<Item = &'p str>) -> Outcome<Option<Warehouse>> {
    let Some(first) = warehouses.next() else { return Ok(None) };
    Ok(Some(warehouses.try_fold(Warehouse::new(first)?, Warehouse::also)?.s3_settings(common::environment())))
}

impl WarehouseFlags {
    pub fn open(&self) -> Outcome<Option<Warehouse>> {
        open(self.warehouse.iter().map(String::as_str))
    }

    /// The first, if it is in a store such as HDFS. A Hive table can have its location there all the same.
    pub fn foreign(&self) -> Option<&str> {
        self.warehouse
            .first()
            .map(String::as_str)
            .filter(|place| place.contains("://") && Warehouse::new(place).is_err())
    }

    pub fn attach(
        &self,
        catalog: Catalog,
        default_format: TableFormat,
        is_dry_run: bool,
    ) -> Outcome<Catalog> {
        let warehouse =
            self.open()?.map(|warehouse| warehouse.default_format(default_format).dry_run(is_dry_run));
        Ok(warehouse.map_or(catalog.clone(), |warehouse| catalog.with_warehouse(&warehouse)))
    }

    /// Looks for the metadata file of each restored Iceberg table, on this machine and in the warehouse, and for the folder of a managed one.
    pub fn warn_of_lost_metadata(&self, catalog: &Catalog, events: &[Event]) -> Outcome {
        let Some(reachable) = open(self.warehouse.iter().map(String::as_str).chain(["/"]))? else {
            return Ok(());
        };
        let (view, mut files, mut unchecked) = (catalog.view()?, std::collections::BTreeMap::new(), 0);
        for event in events.iter().filter(|event| event.action == Action::Restored) {
            let tables: Box<dyn Iterator<Item = _>> = match &event.table_name {
                Some(name) => Box::new([view.table(&event.database_name, name)].into_iter()),
                None => Box::new(view.tables(&event.database_name)?),
            };
            for table in tables {
                let table = table?;
                let name = format!("{}.{}", event.database_name, table.name);
                if let Some(folder) = table.managed_folder().filter(|folder| !folder.exists()) {
                    common::note(&format!(
                        "the folder of {name} has been deleted or moved, so it has no rows: {}",
                        folder.display()
                    ));
                }
                files.extend(table.metadata_location().map(|file| (name, file.to_owned())));
            }
        }
        for (name, file) in files {
            match reachable.has_file(&file) {
                Ok(true) => {}
                Ok(false) => common::note(&format!(
                    "the metadata file of {name} is gone, so no engine can read it: {file}"
                )),
                Err(error) if error.downcast_ref::<std::io::Error>().is_some() => {
                    common::note(&error.to_string())
                }
                Err(_) => unchecked += 1,
            }
        }
        if unchecked > 0 {
            common::note(&format!(
                "Iceberg metadata files that were not looked for: {unchecked}; give their location with --warehouse"
            ));
        }
        Ok(())
    }
}
