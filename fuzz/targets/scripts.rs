//! SQL and CloudFormation templates, and the projections that they declare.

#![no_main]

use gluestore::cloudformation::{Deployment, Template};
use gluestore::interchange::{DumpFormat, DumpOptions, dump};
use gluestore::sql::Sql;
use gluestore_fuzz::empty;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (catalog, deployment) = (empty(), Deployment::new("s"));
    if let Ok(script) = Sql::parse(text, "default") {
        drop(catalog.write(|tx| script.warehouse("s3://w").run(tx)));
    } else if let Ok(template) = Template::read("t", text.as_bytes())
        && catalog.write(|tx| deployment.apply(tx, &template)).is_ok()
    {
        assert!(!catalog.write(|tx| deployment.apply(tx, &template)).unwrap().changed());
    }
    catalog.store().verify().unwrap();
    let view = catalog.view().unwrap();
    dump(&view, &DumpOptions::new().format(DumpFormat::DuckDb), std::io::sink()).unwrap();
    for database in view.databases().map(|database| database.unwrap().name) {
        for table in view.table_names(&database).unwrap() {
            drop(
                view.projected_partitions(&database, &table.unwrap(), "").map(|found| found.take(3).count()),
            );
        }
    }
});
