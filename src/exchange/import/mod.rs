//! Import, in two steps. Reading [stages](staging) every object in a temporary file, so the input
//! may come in any order and be of any size. [Applying](apply) then is one short transaction.

mod apply;
mod athena;
mod columns;
mod detect;
mod documents;
mod files;
mod for_services;
mod input;
mod json;
mod listings;
mod options;
mod outline;
mod preview;
mod replay;
mod report;
mod script;
mod small_kinds;
mod snapshot;
mod source;
mod stager;
mod staging;
mod walk;

use std::fmt;
use std::io::{Cursor, Read};
use std::path::Path;

use self::detect::Language;
use self::documents::{Document, Place};
use self::input::Input;
use self::listings::Listings;
pub use self::options::ImportOptions;
use self::report::Notes;
pub use self::report::{Changes, ImportReport};
use self::script::{ScriptWalk, Scripts};
use self::source::Hashed;
pub(crate) use self::source::{read_file, read_text};
use self::staging::Staging;
use self::walk::Walk;
use super::declared::{Declaration, Includes, ends_with};
use super::document::yaml;
use super::snapshot::{MARK_LEN, is_snapshot};
use super::{Snapshot, unreadable};
use crate::base::error::{Error, Result};
use crate::base::text_position::TextPosition;
use crate::catalog::{Catalog, Committed, Transaction};
use crate::language::ddl::Script;
use crate::model::Text;
use crate::model::name::NO_DATABASE;

/// Exported catalogs that have been read, to be stored as one commit.
///
/// The kind of each input is told from its content.
///
/// ```
/// use gluestore::interchange::{Import, ImportOptions};
///
/// let json = r#"{"TableList": [{"Name": "events", "DatabaseName": "lake"}]}"#;
/// let import = Import::new(ImportOptions::new())?.read("tables.json", json.as_bytes())?;
///
/// let catalog = gluestore::Store::in_memory()?.catalog();
/// assert_eq!(import.apply(&catalog)?.into_value().tables.created, 1);
/// assert!(!import.apply(&catalog)?.changed());
/// # Ok::<(), gluestore::Error>(())
/// ```
#[must_use]
pub struct Import {
    options: ImportOptions,
    staging: Staging,
    /// A snapshot that is the only input, with its name. An empty catalog takes it without staging.
    sole_snapshot: Option<(String, Snapshot)>,
    listings: Listings,
    scripts: Scripts,
    notes: Notes,
    /// Whether any input has defined or altered something.
    has_content: bool,
    /// Whether one is a template or the like, which has other files around it.
    has_declarations: bool,
    /// The first that may be well formed and yet define nothing, as long as another does.
    first_idle: Option<String>,
    /// The hash of every input's bytes, when they are read as an estate.
    artifact: Option<blake3::Hasher>,
    progress: Box<dyn Fn(u64) + Send + Sync>,
}

/// What an input has turned out to hold.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Found,
    /// A script or a template that defines no object of a catalog.
    Idle,
    Nothing,
}

fn nothing_in(name: &str) -> Error {
    Error::invalid(format!(
        "{name}:1:1: there is no database, table or partition in it, and no other object that import knows; \
         import reads DDL, templates, Terraform's files, dumps, and JSON such as the output of `aws glue get-tables` or `get-jobs`"
    ))
}

/// What is known of an estate's files besides their objects.
pub(crate) struct Artifact {
    pub(crate) hash: [u8; 32],
    pub(crate) names: Vec<String>,
    pub(crate) first_database: Option<Text>,
}

impl Import {
    /// An import that has read nothing yet.
    pub fn new(options: ImportOptions) -> Result<Self> {
        let (listings, scripts, notes, first_idle) = Default::default();
        Ok(Self {
            staging: Staging::new(options.interrupt.as_ref())?,
            options,
            sole_snapshot: None,
            listings,
            scripts,
            notes,
            has_content: false,
            has_declarations: false,
            first_idle,
            artifact: None,
            progress: Box::new(drop),
        })
    }

    /// An import whose tables need name no database, and whose input is hashed.
    pub(crate) fn for_estate(options: ImportOptions) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        options.variables.0.iter().for_each(|pair| _ = hasher.update(format!("{pair:?}").as_bytes()));
        Ok(Self { artifact: Some(hasher), ..Self::new(options.prune(false))? })
    }

    /// `None` unless it was made [for an estate](Import::for_estate).
    pub(crate) fn artifact(&self) -> Option<Artifact> {
        let names = self.sole_snapshot.iter().map(|(name, _)| name).chain(&self.staging.inputs);
        Some(Artifact {
            hash: self.artifact.as_ref()?.finalize().into(),
            names: names.cloned().collect(),
            first_database: self.staging.first_database.clone(),
        })
    }

    /// Tells `progress` now and then how many objects have been read.
    pub fn on_progress(self, progress: impl Fn(u64) + Send + Sync + 'static) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Reads a file, or the files in a folder and below it.
    pub fn read_path(self, path: impl AsRef<Path>) -> Result<Self> {
        self.read_paths([path])
    }

    /// Reads a stream. Errors and notes call it `name`.
    pub fn read(mut self, name: &str, input: impl Read) -> Result<Self> {
        match self.read_input(Place { name, path: None, includes: &Includes::default() }, input)? {
            Reading::Found => {}
            Reading::Idle => _ = self.first_idle.get_or_insert_with(|| name.to_owned()),
            Reading::Nothing => return Err(nothing_in(name)),
        }
        Ok(self)
    }

    /// A sentence for each thing that the reading has left out so far. The report of [`Import::apply`] has them too.
    pub fn notes(&self) -> Vec<String> {
        self.notes.clone().into_list()
    }

    fn read_input(&mut self, place: Place<'_>, input: impl Read) -> Result<Reading> {
        let mut artifact = self.artifact.take();
        let is_estate = artifact.is_some();
        let reading = self.stage(place, Hashed(input, artifact.as_mut()), is_estate)?;
        self.artifact = artifact;
        self.has_content |= reading == Reading::Found;
        Ok(reading)
    }

    fn stage_sole_snapshot(&mut self) -> Result<()> {
        self.sole_snapshot.take().map_or(Ok(()), |(name, snapshot)| self.stage_snapshot(&name, &snapshot))
    }

    fn stage_declarations(&mut self, mut declarations: Vec<Declaration>) -> Result<()> {
        self.stage_sole_snapshot()?;
        declarations.sort_by(|a, b| a.file.cmp(&b.file));
        let mut rest = declarations.into_iter().peekable();
        while let Some(file) = rest.peek().map(|first| first.file.clone()) {
            let own = std::iter::from_fn(|| rest.next_if(|next| next.file == file));
            self.has_content |= self.staging.stage(&file, &self.progress, |stager| {
                documents::stage_all(
                    Document::Configuration,
                    own,
                    stager,
                    &mut self.listings,
                    &mut self.notes,
                )
            })?;
        }
        Ok(())
    }

    /// With `may_only_drop`, input that only drops objects counts, since it can be compared though not stored.
    fn check_has_content(&self, may_only_drop: bool) -> Result<()> {
        match &self.first_idle {
            Some(name) if !self.has_content && (!may_only_drop || self.listings.dropped.is_empty()) => {
                let notes = self.notes().into_iter().take(5).map(|note| format!("\n{note}"));
                Err(Error::invalid(format!("{}{}", nothing_in(name), String::from_iter(notes))))
            }
            _ => Ok(()),
        }
    }

    fn stage(&mut self, place: Place<'_>, mut input: impl Read, is_estate: bool) -> Result<Reading> {
        let name = place.name;
        let (limits, failed) = (self.options.limits, |cause| unreadable(Path::new(name), &cause));
        self.stage_sole_snapshot()?;
        let start = source::start_of(&mut input, MARK_LEN as u64).map_err(failed)?;
        let (is_snapshot, input) = (is_snapshot(&start), Cursor::new(start).chain(input));
        if is_snapshot {
            let snapshot = Snapshot::read_within(input, limits).map_err(|error| error.within(name))?;
            if self.staging.is_empty() {
                self.sole_snapshot = Some((name.to_owned(), snapshot));
            } else {
                self.stage_snapshot(name, &snapshot)?;
            }
            return Ok(Reading::Found);
        }
        let text = source::decoded(input, limits.max_expansion).map_err(failed)?;
        let mut input = Input::new(name, text, limits.max_object_bytes);
        input.peek()?;
        let language = input.look_ahead(|text, is_all| {
            (is_all || text.len() > detect::START_BYTES).then(|| detect::language_of(text))
        })?;
        let language = match language.unwrap_or_else(|| detect::language_of(input.rest())) {
            Language::Json
                if ends_with(Path::new(name), &files::SCRIPTS)
                    && !matches!(input.rest(), [b'{' | b'[', ..]) =>
            {
                Language::Sql
            }
            language => language,
        };
        let (mut options, number, mut is_document) = (self.options.clone(), self.staging.inputs.len(), false);
        self.listings.start_input();
        let found = self.staging.stage(name, &self.progress, |stager| {
            let (listings, notes) = (&mut self.listings, &mut self.notes);
            if language == Language::Sql {
                let script =
                    Script::new(options.database.unwrap_or("default".into())).variables(options.variables.0);
                return ScriptWalk { stager, listings, scripts: &mut self.scripts, notes, input: number }
                    .input(&mut input, script);
            }
            options.database = options.database.or(is_estate.then(|| NO_DATABASE.into()));
            let mut walk = Walk::new(&options, place, stager, listings, notes).skip_nameless(is_estate);
            let found = match (language != Language::Json).then(|| input.take_text()).transpose()? {
                None => walk.input(&mut input),
                Some(text) if language == Language::Hcl => {
                    walk.document(Document::Configuration, &text, TextPosition::START)
                }
                Some(text) if detect::is_template(&text) => {
                    walk.document(Document::Template, &text, TextPosition::START)
                }
                Some(text) => {
                    let json =
                        yaml::to_json(&text).map_err(|error| Error::invalid(format!("{name}:{error}")))?;
                    walk.input(&mut input.translated(json))
                }
            };
            is_document = walk.has_document;
            found
        })?;
        self.has_declarations |= is_document;
        Ok(match found {
            true => Reading::Found,
            false if is_document || language == Language::Sql => Reading::Idle,
            false => Reading::Nothing,
        })
    }

    /// Stores what was read as one commit, or as none if the catalog already has it all.
    pub fn apply(&self, catalog: &Catalog) -> Result<Committed<ImportReport>> {
        self.check_has_content(false)?;
        let commit = |store: &dyn Fn(&mut Transaction) -> Result<ImportReport>| {
            catalog.write_if_changing(|tx| {
                tx.set_message(self.options.message.clone().unwrap_or_else(|| "import".to_owned()));
                let mut report = store(tx)?;
                if report.resources.created + report.resources.updated > 0 {
                    report.notes.extend(small_kinds::notes_on_hidden_secrets(tx)?);
                }
                Ok(report)
            })
        };
        let Some((name, snapshot)) = &self.sole_snapshot else {
            return commit(&|tx| apply::apply(self, tx, false));
        };
        let staged = || {
            let mut import = Self::new(self.options.clone())?;
            import.stage_snapshot(name, snapshot).map(|()| import)
        };
        if !catalog.view()?.is_empty()? {
            return staged()?.apply(catalog);
        }
        commit(&|tx| {
            if tx.is_empty()? {
                snapshot::load(snapshot, tx).map_err(|error| error.within(name))
            } else {
                apply::apply(&staged()?, tx, false)
            }
        })
    }
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Import").field("options", &self.options).finish_non_exhaustive()
    }
}
