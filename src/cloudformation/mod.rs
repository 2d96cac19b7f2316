//! Deploying the Glue resources of a CloudFormation template to a catalog.
//!
//! ```
//! use gluestore::cloudformation::{Deployment, Template};
//!
//! let yaml = "
//! Parameters: {Name: {Type: String}}
//! Resources:
//!   Lake:
//!     Type: AWS::Glue::Database
//!     Properties: {CatalogId: !Ref AWS::AccountId, DatabaseInput: {Name: !Ref Name}}
//! Outputs: {Database: {Value: !Ref Lake}}";
//! let template = Template::read("lake.yaml", yaml.as_bytes())?;
//! let deployment = Deployment::new("analytics").parameter("Name", "lake");
//!
//! let catalog = gluestore::Store::in_memory()?.catalog();
//! let report = catalog.write(|tx| deployment.apply(tx, &template))?.into_value();
//! assert_eq!(report.outputs["Database"], "lake");
//! assert!(!catalog.write(|tx| deployment.apply(tx, &template))?.changed());
//! catalog.write(|tx| deployment.delete(tx))?;
//! # Ok::<(), gluestore::Error>(())
//! ```

mod deploy;
mod evaluate;
mod functions;
mod kinds;
mod node;
mod resource;
mod stack;
mod template;
mod yaml;

pub use self::deploy::{Deployment, Disposition, ResourceChange, StackReport};
pub use self::template::Template;
