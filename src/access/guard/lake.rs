//! Lake Formation's checks.

use std::collections::BTreeSet;

use super::Guard;
use crate::access::grants::{Part, RECORDS};
use crate::access::table_access::{Records, allows, closes_its_tables, role_of};
use crate::access::{Grant, LakeResource, Permission, TableAccess, account_of};
use crate::error::{Error, ErrorKind, IfPresent, Result};
use crate::model::{Database, Table};

pub(crate) fn insufficient(permission: Permission, name: &str) -> Error {
    Error::new(
        ErrorKind::AccessDenied,
        format!("Insufficient Lake Formation permission(s): Required {permission:?} on {name}"),
    )
}

impl Guard {
    fn is_admin(&self) -> bool {
        self.rules.settings.has_admin(&self.principal)
    }

    /// A database that is gone may have been closed, so its past is too, wherever Lake Formation is in use.
    fn closes_its_tables(&self, name: &str) -> Result<bool> {
        let mut last = self.last_database.lock();
        if let Some((_, closes)) = last.as_ref().filter(|(last, _)| last == name) {
            return Ok(*closes);
        }
        let closes = self
            .now
            .database(name)
            .if_present()?
            .map_or(self.rules.has_records, |database| closes_its_tables(&database));
        Ok(last.insert((name.into(), closes)).1)
    }

    /// The records of a table, unless it is open to this principal.
    fn closed(&self, principal: &str, database: &str, name: &str) -> Result<Option<Records>> {
        if self.rules.settings.has_admin(principal) {
            return Ok(None);
        }
        let records = if self.rules.has_records {
            Records::of(&self.now, database, name)?
        } else {
            Records(Default::default())
        };
        Ok((records.are_closed() || self.closes_its_tables(database)?).then_some(records))
    }

    /// `None` if the table is open. It is judged as it is today, or as `past` if it is gone.
    pub(crate) fn access_of(
        &self,
        principal: &str,
        database: &str,
        name: &str,
        past: Option<&Table>,
    ) -> Result<Option<TableAccess>> {
        let Some(records) = self.closed(principal, database, name)? else { return Ok(None) };
        let today = self.now.whole_table(database, name).if_present()?;
        let mut table = today.or(past.cloned()).unwrap_or_default();
        // To have made today's table of this name gives no right to an earlier one.
        table
            .created_by
            .take_if(|creator| past.is_some_and(|past| past.created_by.as_ref() != Some(creator)));
        Ok(Some(records.access(principal, &table)))
    }

    pub(crate) fn access(
        &self,
        database: &str,
        name: &str,
        past: Option<&Table>,
    ) -> Result<Option<TableAccess>> {
        self.access_of(&self.principal, database, name, past)
    }

    /// A table that is not there today may be looked for, unless the request reads the past.
    pub(crate) fn permit_table(
        &self,
        permission: Permission,
        database: &str,
        name: &str,
        reads_past: bool,
    ) -> Result<()> {
        let is_allowed = self.access(database, name, None)?.is_none_or(|access| access.allows(permission))
            || (permission == Permission::Describe
                && !reads_past
                && self.now.table_fingerprint(database, name).if_present()?.is_none());
        if is_allowed { Ok(()) } else { Err(insufficient(permission, name)) }
    }

    /// For what shows all of a table, such as its Iceberg metadata.
    pub(crate) fn permit_whole(&self, database: &str, name: &str) -> Result<()> {
        let is_limited = self.access(database, name, None)?.is_some_and(|access| access.is_limited);
        if is_limited { Err(insufficient(Permission::Select, &format!("all of {name}"))) } else { Ok(()) }
    }

    /// What the caller holds on a resource other than a table. `None` if it is open.
    fn held_on(&self, resource: &LakeResource) -> Result<Option<BTreeSet<Permission>>> {
        let grants =
            if self.rules.has_records && !self.is_admin() { self.now.record(resource)?.grants } else { None };
        Ok(grants.map(|all| {
            all.into_iter()
                .filter(|held| held.is_for(&self.principal))
                .flat_map(|held| held.permissions)
                .collect()
        }))
    }

    /// A grant on anything in a database lets its holder see the database.
    pub(super) fn holds_on_database(&self, permission: Permission, name: &str) -> Result<bool> {
        let resource = LakeResource::Database(name.into());
        let mut is_held = self.held_on(&resource)?.is_none_or(|held| allows(&held, permission));
        let mut inner = RECORDS.values(&self.now, &resource.record());
        while !is_held
            && permission == Permission::Describe
            && let Some(record) = inner.next()
        {
            is_held = record?.grants.iter().flatten().any(|held| held.is_for(&self.principal));
        }
        Ok(is_held)
    }

    pub(crate) fn permit_database(&self, permission: Permission, name: &str) -> Result<()> {
        let is_held = match permission {
            Permission::CreateDatabase => {
                self.held_on(&LakeResource::Catalog)?.is_none_or(|held| allows(&held, permission))
            }
            _ => self.holds_on_database(permission, name)?,
        };
        if is_held { Ok(()) } else { Err(insufficient(permission, name)) }
    }

    /// For pointing a table or a partition at a place under a closed location.
    pub(crate) fn permit_location(&self, location: &str) -> Result<()> {
        let mut verdicts = Vec::new();
        for entry in
            RECORDS.list(&self.now, "\narn:", "").take_while(|_| self.rules.has_records && !self.is_admin())
        {
            let (name, record) = entry?;
            if crate::access::settings::covers(&name[1..], location) {
                verdicts.extend(record.grants.map(|all| all.iter().any(|held| held.is_for(&self.principal))));
            }
        }
        if verdicts.is_empty() || verdicts.contains(&true) {
            Ok(())
        } else {
            Err(insufficient(Permission::DataLocationAccess, location))
        }
    }

    /// Administrators may manage any permission. While there are none, IAM alone decides who may.
    pub(crate) fn manages_lake(&self) -> bool {
        let has_admins =
            self.rules.settings.data_lake_admins.as_ref().is_some_and(|admins| !admins.is_empty());
        self.is_admin() || (!has_admins && account_of(&self.principal) == self.now.catalog().account())
    }

    /// To open a database's tables is to grant them to everyone.
    pub(crate) fn permit_defaults(&self, old: &Database, new: &Database) -> Result<()> {
        let opens = closes_its_tables(old)
            && new.create_table_default_permissions.is_some()
            && !closes_its_tables(new);
        if opens && !self.manages_lake() {
            Err(insufficient(Permission::All, "the tables, with the grant option"))
        } else {
            Ok(())
        }
    }

    /// Others may grant or revoke what they have the grant option for, and anything on a table that they created.
    pub(crate) fn permit_granting(&self, grant: &Grant) -> Result<()> {
        if self.manages_lake() {
            return Ok(());
        }
        let mut grantable = BTreeSet::new();
        let mut add = |resource: &LakeResource| {
            let all = self.now.record(resource)?.grants.into_iter().flatten();
            let is_wide_enough = |part: &Part| *part == Part::Whole || *part == grant.resource.part();
            grantable.extend(
                all.filter(|held| held.is_for(&self.principal) && is_wide_enough(&held.part))
                    .flat_map(|held| held.grantable),
            );
            Ok::<(), Error>(())
        };
        add(&grant.resource)?;
        if let LakeResource::Table(database, name)
        | LakeResource::Columns(database, name, _)
        | LakeResource::Cells(database, name, _) = &grant.resource
        {
            add(&LakeResource::Tables(database.clone()))?;
            let creator = self.now.table(database, name).if_present()?.and_then(|table| table.created_by);
            grantable.extend(
                creator.filter(|creator| role_of(creator) == self.principal).map(|_| Permission::All),
            );
        }
        let is_covered =
            |permission: &&Permission| grantable.contains(permission) || grantable.contains(&Permission::All);
        grant
            .permissions
            .union(&grant.grantable)
            .find(|permission| !is_covered(permission))
            .map_or(Ok(()), |lacking| Err(insufficient(*lacking, "the resource, with the grant option")))
    }
}
