//! Who may do what: IAM policies, the catalog's resource policy, and Lake Formation's grants.
//!
//! These hold for requests through `Glue` and the server, once those have an [`Authorizer`]. A program that has the
//! [`Store`](crate::Store) itself may do anything.
//!
//! ```
//! use gluestore::access::{ColumnChoice, Grant, LakeResource, Permission};
//! use gluestore::model::{Column, Database, Table};
//!
//! let analyst = "arn:aws:iam::123456789012:user/analyst";
//! let catalog = gluestore::Store::in_memory()?.catalog();
//! catalog.write(|tx| {
//!     tx.create_database(Database::new("hr"))?;
//!     tx.build_table("hr", Table::builder("staff").columns([Column::new("name", "string"), Column::new("pay", "int")]))?;
//!     let columns = LakeResource::Columns("hr".into(), "staff".into(), ColumnChoice::AllBut(vec!["pay".into()]));
//!     tx.grant(&Grant::new(analyst, columns, [Permission::Select]))
//! })?;
//! assert_eq!(catalog.view()?.table_access(analyst, "hr", "staff")?.columns, ["name"]);
//! # Ok::<(), gluestore::Error>(())
//! ```

mod condition;
mod grants;
#[cfg(feature = "glue")]
pub(crate) mod guard;
#[cfg(any(feature = "glue", feature = "cloudformation"))]
mod lake_json;
mod policy;
mod principals;
mod settings;
mod table_access;

pub use self::grants::{CellFilter, ColumnChoice, EVERYONE, Grant, LakeResource, Permission};
#[cfg(feature = "glue")]
pub(crate) use self::lake_json::check_account;
pub use self::policy::Policy;
pub use self::principals::Principals;
pub use self::settings::{LakeSettings, RegisteredLocation, ResourcePolicy};
pub use self::table_access::TableAccess;
use crate::model::Parameters;

/// What a set of policies says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    /// Nothing. The request is refused unless another policy allows it.
    Silent,
    /// It may go on, unless another policy denies it.
    Allow,
    /// It is refused, whatever others say.
    Deny,
}

/// One action on one resource. A request asks this of its resource and of each ancestor.
pub struct AccessRequest<'a> {
    pub(crate) principal: &'a str,
    pub(crate) action: &'a str,
    pub(crate) resource: &'a str,
    pub(crate) context: &'a dyn Fn(&str) -> Option<Vec<String>>,
}

impl<'a> AccessRequest<'a> {
    /// `context` answers [`AccessRequest::context`].
    pub fn new(
        principal: &'a str,
        action: &'a str,
        resource: &'a str,
        context: &'a dyn Fn(&str) -> Option<Vec<String>>,
    ) -> Self {
        Self { principal, action, resource, context }
    }

    /// The caller's ARN. For a session of a role, the role's.
    pub fn principal(&self) -> &str {
        self.principal
    }

    /// Such as `glue:GetTable`.
    pub fn action(&self) -> &str {
        self.action
    }

    /// An ARN.
    pub fn resource(&self) -> &str {
        self.resource
    }

    /// The values of a condition key: none if the request lacks it, and `None` if gluestore cannot tell.
    pub fn context(&self, key: &str) -> Option<Vec<String>> {
        (self.context)(key)
    }
}

impl std::fmt::Debug for AccessRequest<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} asks for {} on {}", self.principal, self.action, self.resource)
    }
}

/// Speaks for the callers' identity policies. [`Principals`] is one, and so is any function of that shape.
pub trait Authorizer: Send + Sync + 'static {
    /// What the principal's own policies say. gluestore adds the resource policy and Lake Formation.
    fn decide(&self, request: &AccessRequest<'_>) -> Decision;

    /// The tags for `aws:PrincipalTag`, if it knows them.
    fn tags_of(&self, _principal: &str) -> Option<Parameters> {
        None
    }
}

impl<F: Fn(&AccessRequest<'_>) -> Decision + Send + Sync + 'static> Authorizer for F {
    fn decide(&self, request: &AccessRequest<'_>) -> Decision {
        self(request)
    }
}

/// The account in an ARN.
pub(crate) fn account_of(arn: &str) -> &str {
    arn.split(':').nth(4).unwrap_or_default()
}
