//! The one error type of the library.

use std::fmt;
use std::sync::Arc;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, and so what the caller should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The named object does not exist. [`Error::object`] says which kind.
    NotFound,
    /// An object of that name exists. Update it, or choose another name.
    AlreadyExists,
    /// The request breaks a rule. Correct it; trying again will not help.
    InvalidInput,
    /// Someone else changed the table first. Read it again and retry.
    Conflict,
    /// A table has as many of these as Glue allows. Delete one first.
    LimitExceeded,
    /// The commit was pruned. Read a later one.
    Expired,
    /// Another process holds the store. Nothing was written; retry later.
    Busy,
    /// The store was opened read-only.
    ReadOnly,
    /// The caller may not do this. Its policies or grants must change first.
    AccessDenied,
    /// There is no file at the store's path.
    StoreMissing,
    /// The file is not a store. It was left untouched.
    NotAStore,
    /// A newer release wrote the file. It was left untouched; upgrade.
    TooNew,
    /// The file fails its checks. Restore it from a backup, or salvage it.
    Damaged,
    /// Reading or writing failed, and nothing was stored. The same handle works again once the disk does.
    Io,
    /// The disk failed during a commit, which may or may not be there. Look before retrying.
    OutcomeUnknown,
    /// A password could not be encrypted or decrypted. Add the key, or correct the setting that names it.
    Encryption,
    /// A live Glue catalog could not be reached, or refused. Check the endpoint, credentials and permissions.
    Remote,
    /// The calling program's own failure, from [`Error::other`].
    Other,
    /// The file was removed, renamed, replaced or overwritten while the store was open. Nothing was stored.
    /// Move the file back, or open the store again to use the one that is there now.
    Replaced,
    /// An [`Interrupt`](crate::Interrupt) stopped the work. Nothing was stored.
    Interrupted,
}

/// The kind of object that an error or a change is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[non_exhaustive]
pub enum ObjectKind {
    /// A database.
    Database,
    /// A table.
    Table,
    /// One version of a table.
    TableVersion,
    /// A partition.
    Partition,
    /// A declared partition index.
    PartitionIndex,
    /// The statistics of one column.
    ColumnStatistics,
    /// A user-defined function.
    Function,
    /// A commit, or the label of one.
    Commit,
    /// A Type or an Element of the governed model, one of its imports, or a waiver.
    Governed,
    /// A CloudFormation stack.
    Stack,
    /// A connection.
    Connection,
    /// A security configuration, or the encryption settings.
    Setting,
    /// A schema registry.
    Registry,
    /// A schema.
    Schema,
    /// One version of a schema, or its metadata.
    SchemaVersion,
    /// The resource policy, a grant, a data cell filter or a registered location.
    Permission,
    /// A job, a crawler, a trigger, a workflow or a classifier, or a run of one; or a session, an endpoint or a transform.
    Job,
    /// A branch.
    Branch,
}

/// A failure: a [kind](Error::kind) for programs and a message for people.
///
/// ```
/// use gluestore::{ErrorKind, ObjectKind};
///
/// let view = gluestore::Store::in_memory()?.catalog().view()?;
/// let error = view.table("lake", "events").unwrap_err();
/// assert_eq!((error.kind(), error.object()), (ErrorKind::NotFound, Some(ObjectKind::Database)));
/// # Ok::<(), gluestore::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    object: Option<ObjectKind>,
    position: Option<usize>,
    /// Glue's name for it, where its kind is too coarse to tell.
    code: Option<&'static str>,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// Makes an error of one of the library's kinds.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            object: None,
            position: None,
            code: None,
            cause: None,
        }))
    }

    /// Carries an error of your own out of a transaction or a trait's method. [`Error::downcast_ref`] gives it back.
    ///
    /// ```
    /// # let catalog = gluestore::Store::in_memory()?.catalog();
    /// let failed = catalog.write(|_| "many".parse::<u32>().map_err(gluestore::Error::other));
    /// assert!(failed.unwrap_err().downcast_ref::<std::num::ParseIntError>().is_some());
    /// # Ok::<(), gluestore::Error>(())
    /// ```
    pub fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let cause = cause.into();
        let mut error = Self::new(ErrorKind::Other, cause.to_string());
        error.0.cause = Some(cause.into());
        error
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The kind of object that was missing, duplicated or contended.
    pub fn object(&self) -> Option<ObjectKind> {
        self.0.object
    }

    /// For a bad filter, the byte offset of the fault in its text.
    pub fn position(&self) -> Option<usize> {
        self.0.position
    }

    /// The error behind this one, such as a [`std::io::Error`], if it has that type. Its text is already in the message.
    pub fn downcast_ref<E: std::error::Error + 'static>(&self) -> Option<&E> {
        self.0.cause.as_deref()?.downcast_ref()
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    #[cold]
    pub(crate) fn damaged(what: impl fmt::Display) -> Self {
        Self::new(
            ErrorKind::Damaged,
            format!("the store is damaged ({what}); restore it from a backup, or run `gluestore salvage`"),
        )
    }

    /// `event` is what happened to the file, such as "was overwritten".
    #[cold]
    pub(crate) fn replaced(event: impl fmt::Display) -> Self {
        let message = format!(
            "the store's file {event} while it was open; put the right file at its path, and restart the program"
        );
        Self::new(ErrorKind::Replaced, message)
    }

    pub(crate) fn io(action: impl fmt::Display, cause: std::io::Error) -> Self {
        let mut error = Self::new(ErrorKind::Io, format!("cannot {action}: {cause}"));
        error.0.cause = Some(Arc::new(cause));
        error
    }

    pub(crate) fn not_found(object: ObjectKind, message: String) -> Self {
        Self::new(ErrorKind::NotFound, message).about(object)
    }

    pub(crate) fn exists(object: ObjectKind, message: String) -> Self {
        Self::new(ErrorKind::AlreadyExists, message).about(object)
    }

    pub(crate) fn coded(code: &'static str, message: String) -> Self {
        let mut error = Self::invalid(message);
        error.0.code = Some(code);
        error
    }

    pub(crate) fn code(&self) -> Option<&'static str> {
        self.0.code
    }

    pub(crate) fn about(mut self, object: ObjectKind) -> Self {
        self.0.object = Some(object);
        self
    }

    pub(crate) fn at(mut self, position: usize) -> Self {
        self.0.position = Some(position);
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Puts the place of the fault in front of the message.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {}

/// Users' text inside a message: quoted, free of control characters, and short.
pub(crate) struct Quoted<'a>(pub(crate) &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 120;
        match self.0.char_indices().nth(SHOWN) {
            Some((cut, _)) => write!(f, "{:?}...", &self.0[..cut]),
            None => write!(f, "{:?}", self.0),
        }
    }
}

/// Turns a missing object into `None`.
pub(crate) trait IfPresent<T> {
    fn if_present(self) -> Result<Option<T>>;
}

impl<T> IfPresent<T> for Result<T> {
    fn if_present(self) -> Result<Option<T>> {
        match self {
            Err(missing) if missing.kind() == ErrorKind::NotFound => Ok(None),
            other => other.map(Some),
        }
    }
}
