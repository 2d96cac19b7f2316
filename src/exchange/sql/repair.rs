//! `MSCK REPAIR TABLE` and `ALTER TABLE ... RECOVER PARTITIONS`.

use super::Sql;
use crate::base::error::{Error, Result};
use crate::catalog::{Transaction, View};
use crate::exchange::crawl::{Data, Repair};
use crate::language::ddl::{Name, Statement};

#[derive(Default)]
pub(super) struct Repairs {
    data: Option<Data>,
    /// What was listed before the transaction, by table and by whether partitions are to be dropped.
    listed: Vec<(Name, bool, Repair)>,
}

impl Repairs {
    pub(super) fn run(
        &self,
        tx: &mut Transaction,
        name: &Name,
        (adds, drops): (bool, bool),
    ) -> Result<String> {
        let table = tx.table(&name.0, &name.1)?;
        let data = self
            .data
            .as_ref()
            .ok_or_else(|| Error::invalid("finding partitions reads folders; allow that with Sql::data"))?;
        match self
            .listed
            .iter()
            .find(|listed| (&listed.0, listed.1) == (name, drops) && listed.2.is_of(&table))
        {
            Some((.., repair)) => repair.apply(tx, &table, adds),
            None => Repair::read(tx, &table, data, drops)?.apply(tx, &table, adds),
        }
    }
}

impl Sql {
    /// Where `MSCK REPAIR TABLE` and `ALTER TABLE ... RECOVER PARTITIONS` may look for partitions.
    ///
    /// The folders of the tables that `view` has are listed now, so that no other writer has to wait for it.
    pub fn data(mut self, data: Data, view: &View) -> Self {
        for (_, statement) in &self.statements {
            // What fails here fails again in its statement's turn, unless an earlier one has mended it.
            if let Statement::Repair { table: name, drops, .. } = statement
                && let Ok(repair) =
                    view.table(&name.0, &name.1).and_then(|table| Repair::read(view, &table, &data, *drops))
            {
                self.repairs.listed.push((name.clone(), *drops, repair));
            }
        }
        self.repairs.data = Some(data);
        self
    }
}
