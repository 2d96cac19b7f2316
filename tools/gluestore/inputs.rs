//! Files on the command line that import reads.

use std::path::{Path, PathBuf};

use gluestore::governance::Estate;
use gluestore::interchange::{Import, ImportOptions};
use gluestore::{Catalog, ErrorKind, Store, View};

use crate::Target;
use crate::common::{self, Failure, Outcome};

#[derive(clap::Args)]
pub struct Variables {
    /// The value of a placeholder in a script, or of a template's or Terraform's variable; give it once for each
    #[arg(long = "var", alias = "parameter", value_name = "K=V")]
    pairs: Vec<String>,
}

impl Variables {
    pub fn pairs(&self) -> Outcome<Vec<(String, String)>> {
        // It is not quoted, as it may be a secret.
        let pair =
            |text: &String| text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
        self.pairs
            .iter()
            .map(|text| pair(text).ok_or_else(|| Failure::Usage("write each --var as NAME=VALUE".to_owned())))
            .collect()
    }
}

#[derive(clap::Args)]
pub struct InputOptions {
    #[command(flatten)]
    variables: Variables,
    /// The most JSON or DDL that one object may take [default: 67108864]
    #[arg(long, value_name = "BYTES")]
    max_object_bytes: Option<usize>,
    /// How many times its size a compressed file may expand to [default: 10000]
    #[arg(long, value_name = "TIMES")]
    max_expansion: Option<u64>,
}

impl InputOptions {
    pub fn options(&self, target: &Target) -> Outcome<ImportOptions> {
        let catalog = target.address.main_in(&Store::in_memory()?)?;
        let mut options = ImportOptions::new().address(catalog.account(), catalog.region());
        options = self
            .variables
            .pairs()?
            .into_iter()
            .fold(options, |options, (name, value)| options.variable(name, value));
        options = self.max_object_bytes.into_iter().fold(options, ImportOptions::max_object_bytes);
        Ok(self.max_expansion.into_iter().fold(options, ImportOptions::max_expansion))
    }
}

/// The catalog that a script's `ALTER` statements would change, if there is one.
pub fn present(target: &Target) -> Option<View> {
    target.address.catalog_in(&store_at(&target.store).ok()??).ok()?.view().ok()
}

/// `-` is standard input.
pub fn read_all(import: Import, files: &[PathBuf]) -> gluestore::Result<Import> {
    let is_input = |file: &PathBuf| file == Path::new("-");
    files.chunk_by(|a, b| !is_input(a) && !is_input(b)).try_fold(import, |import, files| match files {
        [only] if is_input(only) => import.read("standard input", std::io::stdin().lock()),
        _ => import.read_paths(files),
    })
}

/// The store at `path`, or `None` if that is some other file.
pub fn store_at(path: &Path) -> Outcome<Option<Store>> {
    if !path.is_file() && !Store::is_url(path) {
        return Ok(None);
    }
    match Store::options().read_only(true).open(path) {
        Err(error)
            if path.is_file() && matches!(error.kind(), ErrorKind::NotAStore | ErrorKind::StoreMissing) =>
        {
            Ok(None)
        }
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
    input: InputOptions,
    /// The name of the table in a file that names none, such as Iceberg's metadata
    #[arg(long, value_name = "T")]
    table: Option<String>,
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
            return Ok(self.of_catalog(&target.address.catalog_in(&store)?)?.named(Store::display(only)));
        }
        let _spinner = common::spinner("reading");
        let options =
            self.database.as_deref().into_iter().fold(self.input.options(target)?, ImportOptions::database);
        let options = present(target)
            .iter()
            .fold(self.table.iter().fold(options, ImportOptions::table), ImportOptions::base);
        Ok(self.narrowed(Estate::read(options, |import| read_all(import, files))?))
    }
}
