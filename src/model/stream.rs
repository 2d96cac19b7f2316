//! JSON for runs of tables or partitions, which mostly have the columns and format of the one before.

use serde::Serialize;

use super::{Partition, StorageDescriptor, Table};

/// An object that has a storage descriptor.
pub(crate) trait Described: Serialize {
    fn descriptor(&mut self) -> &mut Option<StorageDescriptor>;
}

impl Described for Table {
    fn descriptor(&mut self) -> &mut Option<StorageDescriptor> {
        &mut self.storage_descriptor
    }
}

impl Described for Partition {
    fn descriptor(&mut self) -> &mut Option<StorageDescriptor> {
        &mut self.storage_descriptor
    }
}

/// Appends a value of the model, none of which JSON cannot hold.
pub(crate) fn put_json(out: &mut Vec<u8>, value: &(impl Serialize + ?Sized)) {
    let _ = serde_json::to_writer(out, value);
}

/// Appends a member to an object that has been opened and not closed.
pub(crate) fn put_member(out: &mut Vec<u8>, name: &str, value: Option<&(impl Serialize + ?Sized)>) {
    if let Some(value) = value {
        put_name(out, name);
        put_json(out, value);
    }
}

pub(crate) fn put_name(out: &mut Vec<u8>, name: &str) {
    out.extend_from_slice(if out.ends_with(b"{") { b"\"" } else { b",\"" });
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b"\":");
}

/// Writes objects, and copies the text of columns and a format that it has just written.
#[derive(Default)]
pub(crate) struct ObjectWriter {
    /// A descriptor with only those, and its JSON without the closing brace.
    last: Option<(StorageDescriptor, Vec<u8>)>,
}

impl ObjectWriter {
    /// Writes a table as a `TableVersion`.
    pub(crate) fn put_version(&mut self, out: &mut Vec<u8>, table: Table) {
        let id = table.version_id;
        out.extend_from_slice(b"{\"Table\":");
        self.put(out, table);
        put_member(out, "VersionId", id.as_ref());
        out.push(b'}');
    }

    pub(crate) fn put(&mut self, out: &mut Vec<u8>, mut object: impl Described) {
        let descriptor = object.descriptor().take();
        put_json(out, &object);
        let Some(mut shared) = descriptor else { return };
        let (location, parameters) = (shared.location.take(), shared.parameters.take());
        let (_, text) = match &mut self.last {
            Some(last) if last.0 == shared => last,
            stale => {
                let mut text = stale.take().map(|(_, text)| text).unwrap_or_default();
                text.clear();
                put_json(&mut text, &shared);
                text.pop();
                stale.insert((shared, text))
            }
        };
        out.pop();
        put_name(out, "StorageDescriptor");
        out.extend_from_slice(text);
        put_member(out, "Location", location.as_ref());
        put_member(out, "Parameters", parameters.as_ref());
        out.extend_from_slice(b"}}");
    }
}
