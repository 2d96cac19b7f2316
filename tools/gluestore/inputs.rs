//! Files on the command line that import reads.

use std::path::{Path, PathBuf};

use gluestore::governance::Estate;
use gluestore::interchange::{Import, ImportOptions};
use gluestore::{Catalog, ErrorKind, Store};

use crate::Target;
use crate::common::{self, Outcome};

#[derive(clap::Args)]
pub struct InputLimits {
    /// The most JSON or DDL that one object may take [default: 67108864]
    #[arg(long, value_name = "BYTES")]
    max_object_bytes: Option<usize>,
    /// How many times its size a compressed file may expand to [default: 10000]
    #[arg(long, value_name = "TIMES")]
    max_expansion: Option<u64>,
}

impl InputLimits {
    pub fn options(&self) -> ImportOptions {
        let options =
            self.max_object_bytes.into_iter().fold(ImportOptions::new(), ImportOptions::max_object_bytes);
        self.max_expansion.into_iter().fold(options, ImportOptions::max_expansion)
    }
}

/// `-` is standard input.
pub fn read_all(import: Import, files: &[PathBuf]) -> gluestore::Result<Import> {
    files.iter().try_fold(import, |import, file| {
        if file == Path::new("-") {
            import.read("standard input", std::io::stdin().lock())
        } else {
            import.read_path(file)
        }
    })
}

/// The store at `path`, or `None` if that is some other file.
pub fn store_at(path: &Path) -> Outcome<Option<Store>> {
    if !path.is_file() {
        return Ok(None);
    }
    match Store::options().read_only(true).open(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotAStore | ErrorKind::StoreMissing) => Ok(None),
        store => Ok(Some(store?)),
    }
}

/// How to take the tables of files or of a catalog.
#[derive(clap::Args)]
pub struct EstateOptions {
    /// Only this database; also that of the tables in files that name none
    #[arg(long, value_name = "DB")]
    database: Option<String>,
    #[command(flatten)]
    limits: InputLimits,
}

impl EstateOptions {
    pub fn narrowed(&self, estate: Estate) -> Estate {
        self.database.as_deref().into_iter().fold(estate, Estate::database)
    }

    pub fn of_catalog(&self, catalog: &Catalog) -> Outcome<Estate> {
        Ok(self.narrowed(Estate::of_catalog(catalog)?))
    }

    /// One of the files may be another store, if it is the only one.
    pub fn of_files(&self, files: &[PathBuf], target: &Target) -> Outcome<Estate> {
        if let [only] = files
            && let Some(store) = store_at(only)?
        {
            return Ok(self
                .of_catalog(&target.address.catalog_in(&store)?)?
                .named(only.display().to_string()));
        }
        let _spinner = common::spinner("reading");
        let options =
            self.database.as_deref().into_iter().fold(self.limits.options(), ImportOptions::database);
        Ok(self.narrowed(Estate::read(options, |import| read_all(import, files))?))
    }
}
