//! Lake Formation's checks.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Guard;
use crate::base::error::{Error, ErrorKind, IfPresent, Result};
use crate::catalog::{View, closes_its_tables};
use crate::language::policy::{account_of, role_of};
use crate::model::Database;
use crate::model::StorageDescriptor;
use crate::model::Text;
use crate::model::name::aws_partition;
use crate::model::permission::Part;
use crate::services::access::grants::RECORDS;
use crate::services::access::{Grant, LakeResource, Permission};

/// The properties of a table that say where its files are read or written.
pub(crate) const LOCATION_PROPERTIES: [&str; 8] = [
    "location",
    "path",
    "storage.location.template",
    "metadata_location",
    "write.metadata.path",
    "write.data.path",
    "write.object-storage.path",
    "write.folder-storage.path",
];

/// Spark and Hudi read from the serde's `path`.
pub(crate) fn locations_in(descriptor: &StorageDescriptor) -> impl Iterator<Item = &str> {
    let others = descriptor.format.additional_locations.iter().flatten().map(Text::as_str);
    descriptor.location.as_deref().into_iter().chain(others).chain(descriptor.serde_path())
}

/// A role may be given by its name alone.
pub(crate) fn role_arn(catalog: &crate::catalog::Catalog, role: &str) -> String {
    if role.starts_with("arn:") {
        return role.to_owned();
    }
    format!("arn:{}:iam::{}:role/{role}", aws_partition(catalog.region()), catalog.account())
}

pub(crate) fn insufficient(permission: Permission, name: &str) -> Error {
    Error::new(
        ErrorKind::AccessDenied,
        format!("Insufficient Lake Formation permission(s): Required {permission:?} on {name}"),
    )
}

impl Guard {
    pub(super) fn is_admin(&self) -> bool {
        self.rules.settings.has_admin(&self.principal)
    }

    /// A run acts as its role, so naming one takes the right to pass it, as in AWS.
    pub(crate) fn permit_role(&self, role: &str) -> Result<()> {
        self.require("iam:PassRole", super::Target::Arn(&role_arn(self.now.catalog(), role)))
    }

    /// For a crawl's reading of a file. The server's operator has opened the place, so only a denial keeps a role out of it.
    pub(crate) fn permit_reading(&self, url: &str) -> Result<()> {
        const ACTION: &str = "s3:GetObject";
        let Some(key) = url.strip_prefix("s3://") else { return Ok(()) };
        let arn = format!("arn:{}:s3:::{key}", aws_partition(self.now.catalog().region()));
        match self.decide(ACTION, super::Target::Arn(&arn), None) {
            denial @ (super::Decision::Deny, _) => self.conclude(ACTION, denial),
            _ => Ok(()),
        }
    }

    /// The same caller's guard, for a request that sets or removes these tags.
    pub(super) fn with_request_tags(&self, request_tags: crate::model::Parameters) -> Self {
        let (now, rules) = (self.now.clone(), self.rules.clone());
        Self { request_tags, ..Self::new(self.authorizer.clone(), &self.principal, self.source, now, rules) }
    }

    /// A view lends its definer's grants to its readers.
    pub(crate) fn permit_definer(&self, table: &crate::model::Table) -> Result<()> {
        match table.view_definition.as_ref().and_then(|view| view.definer.as_ref()) {
            Some(definer) if definer != self.principal() => {
                self.require("iam:PassRole", super::Target::Arn(definer))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn may_have_records(&self, view: &View) -> bool {
        self.rules.has_records || !view.is_same_commit(&self.now)
    }

    pub(super) fn closes_its_tables(&self, view: &View, name: &str) -> Result<bool> {
        let (mut last, is_now) = (self.last_database.lock(), view.is_same_commit(&self.now));
        if let Some((_, closes)) = last.as_ref().filter(|(last, _)| is_now && last == name) {
            return Ok(*closes);
        }
        let closes = view.database(name).if_present()?.is_some_and(|database| closes_its_tables(&database));
        *last = is_now.then(|| (name.into(), closes));
        Ok(closes)
    }

    /// What the caller holds on a resource other than a table. `None` if it is open.
    pub(super) fn held_on(
        &self,
        view: &View,
        resource: &LakeResource,
    ) -> Result<Option<BTreeSet<Permission>>> {
        let grants = if self.may_have_records(view) && !self.is_admin() {
            view.record(resource)?.grants
        } else {
            None
        };
        Ok(grants.map(|all| {
            all.into_iter()
                .filter(|held| held.is_for(&self.principal))
                .flat_map(|held| held.permissions)
                .collect()
        }))
    }

    /// Whether the caller is an engine that the administrators trust to hide what grants exclude. AWS has the same settings.
    pub(crate) fn is_trusted_engine(&self) -> bool {
        let settings = &self.rules.settings.extra;
        let tags = self.authorizer.as_ref().and_then(|authorizer| authorizer.tags_of(&self.principal));
        let own = super::tag(&tags.unwrap_or_default(), "LakeFormationAuthorizedCaller");
        let mut trusted =
            settings.get("AuthorizedSessionTagValueList").and_then(Value::as_array).into_iter().flatten();
        settings.get("AllowExternalDataFiltering").is_some_and(|allows| *allows == true)
            && trusted.any(|value| own.iter().any(|own| value == own))
    }

    /// For pointing a table or a partition at a place under a closed location.
    pub(crate) fn permit_location(&self, location: &str) -> Result<()> {
        let mut verdicts = Vec::new();
        for entry in
            RECORDS.list(&self.now, "\narn:", "").take_while(|_| self.rules.has_records && !self.is_admin())
        {
            let (name, record) = entry?;
            if crate::catalog::kinds::lake_settings::covers(&name[1..], location) {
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
