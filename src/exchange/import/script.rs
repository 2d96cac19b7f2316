//! Finds the catalog objects in DDL, and stages them. What alters them is kept for [later](super::replay).

use std::collections::{BTreeMap, HashMap, HashSet};

use super::input::Input;
use super::listings::{Listings, Owner};
use super::report::Notes;
use super::stager::Stager;
use crate::base::error::{Error, Result};
use crate::base::text_position::TextPosition;
use crate::exchange::dump::ONLY_DATABASE_COMMENT;
use crate::language::ddl::{Command, Name, Script, Statement, statement_len};
use crate::model::Text;
use crate::model::name::{full_name, stored_name};

pub(super) struct Step {
    /// The number of its input.
    pub(super) input: usize,
    pub(super) position: TextPosition,
    pub(super) command: Command,
}

/// What the statements so far have done.
#[derive(Default)]
pub(super) struct Scripts {
    /// The databases and tables that they have defined, and whether with `IF NOT EXISTS`.
    created: HashMap<Owner, bool>,
    /// Those of them that they have since dropped or renamed.
    gone: HashSet<Owner>,
    /// The tables whose columns come from a query.
    unknown: HashSet<Name>,
    pub(super) steps: Vec<Step>,
}

fn owner((database, table): &Name) -> Owner {
    (database.clone(), Some(table.clone()))
}

impl Scripts {
    fn exists(&self, name: &Owner) -> bool {
        self.created.contains_key(name) && !self.gone.contains(name)
    }

    pub(super) fn has_table(&self, database: &str, table: &str) -> bool {
        self.created.contains_key(&(database.into(), Some(table.into())))
    }

    pub(super) fn has_dropped_database(&self, name: &Text) -> bool {
        self.gone.contains(&(name.clone(), None))
    }

    pub(super) fn is_only_if_absent(&self, database: &str, table: Option<&str>) -> bool {
        !self.created.is_empty() && self.created.get(&(database.into(), table.map(Text::from))) == Some(&true)
    }
}

pub(super) struct ScriptWalk<'a> {
    pub(super) stager: &'a mut Stager,
    pub(super) listings: &'a mut Listings,
    pub(super) scripts: &'a mut Scripts,
    pub(super) notes: &'a mut Notes,
    pub(super) input: usize,
}

/// Turns rising offsets in a text into positions.
struct Positions<'t>(&'t str, usize, TextPosition);

impl Positions<'_> {
    fn at(&mut self, offset: usize) -> TextPosition {
        let passed = self.0.as_bytes().get(self.1..offset).unwrap_or_default();
        (self.1, self.2) = (self.1 + passed.len(), self.2.after(passed));
        self.2
    }
}

/// What became of a statement.
enum Taken {
    Kept,
    Noted(String),
    Skipped(String),
}

fn named(what: &str, name: Option<Text>) -> Result<Text> {
    stored_name(what, &name.unwrap_or_default())
}

/// The length of the next piece, which is text.
fn next_piece(input: &mut Input<'_>) -> Result<Option<usize>> {
    if input.peek()?.is_none() {
        return Ok(None);
    }
    let len = input.look_ahead(|text, is_all| statement_len(text).or(is_all.then_some(text.len())))?;
    let len = len.ok_or_else(|| input.too_large())?;
    match str::from_utf8(&input.rest()[..len]) {
        Ok(_) => Ok(Some(len)),
        Err(bad) => Err(input.error(bad.valid_up_to(), "the text is not UTF-8; save the file as UTF-8")),
    }
}

/// Reads on to find the other placeholders that have no value, so that one error names them all.
fn all_missing(script: &mut Script, input: &mut Input<'_>) -> Option<Error> {
    script.missing()?;
    while let Ok(Some(len)) = next_piece(input) {
        drop(script.read(&String::from_utf8_lossy(&input.rest()[..len])));
        input.next += len;
    }
    script.missing()
}

impl ScriptWalk<'_> {
    /// Reads statements to the end of the input. Returns whether any defined or altered something.
    pub(super) fn input(mut self, input: &mut Input<'_>, mut script: Script) -> Result<bool> {
        let (mut found, mut skipped) = (false, BTreeMap::<String, u64>::new());
        while let Some(len) = next_piece(input)? {
            let start = input.position();
            let text = &*String::from_utf8_lossy(&input.rest()[..len]);
            if let Some(name) = text.strip_prefix(ONLY_DATABASE_COMMENT).and_then(|rest| rest.lines().next())
                && let Ok(name) = serde_json::from_str::<Text>(name)
            {
                self.listings
                    .limit_input_to(&name, false)
                    .map_err(|error| error.within(input.describe(start)))?;
            }
            let mut positions = Positions(text, 0, start);
            let statements = match script.read(text) {
                Ok(statements) => statements,
                Err(error) => {
                    let place = input.describe(positions.at(error.position().unwrap_or(0)));
                    return Err(Error::invalid(format!(
                        "{place}: {}",
                        all_missing(&mut script, input).unwrap_or(error)
                    )));
                }
            };
            for (offset, statement) in statements {
                let position = positions.at(offset);
                match self
                    .stage(statement, position, &mut positions)
                    .map_err(|error| error.within(input.describe(position)))?
                {
                    Taken::Kept => found = true,
                    Taken::Noted(note) => self.notes.add(format!("{}: {note}", input.describe(position))),
                    Taken::Skipped(name) => *skipped.entry(name).or_default() += 1,
                }
            }
            input.next += len;
        }
        if !skipped.is_empty() {
            let counts = Vec::from_iter(skipped.iter().map(|(name, count)| format!("{count} {name}")));
            self.notes.add(format!(
                "{}: skipped, as they define nothing: {}",
                input.name(),
                counts.join(", ")
            ));
        }
        Ok(found)
    }

    /// Returns false if an earlier statement's object stays.
    fn create(&mut self, name: Owner, if_absent: bool) -> bool {
        if if_absent && self.scripts.exists(&name) {
            return false;
        }
        // After a DROP, nothing is there to stay.
        let is_dropped =
            self.listings.dropped.contains(&name) || self.listings.dropped.contains(&(name.0.clone(), None));
        self.scripts.gone.remove(&name);
        name.1.iter().for_each(|table| _ = self.scripts.unknown.remove(&(name.0.clone(), table.clone())));
        self.scripts.created.insert(name, if_absent && !is_dropped);
        true
    }

    fn keep(&mut self, command: Command, position: TextPosition) -> Taken {
        self.scripts.steps.push(Step { input: self.input, position, command });
        Taken::Kept
    }

    /// Returns whether the input had made it.
    fn drop(&mut self, name: Owner) -> bool {
        let exists = self.scripts.exists(&name);
        self.scripts.gone.extend(exists.then(|| name.clone()));
        self.listings.dropped.insert(name);
        exists
    }

    fn command(&mut self, command: Command, position: TextPosition) -> Taken {
        let source = if let Command::Copy { source, .. } = &command { Some(source) } else { command.table() };
        if source.is_some_and(|name| self.scripts.unknown.contains(name))
            && !matches!(command, Command::DropTable { .. })
        {
            let made = match &command {
                Command::Alter(_, steps) => {
                    steps.new_name.clone().map(|(database, name)| (database.unwrap_or_default(), name))
                }
                _ => command.table().cloned(),
            };
            return made
                .map_or(Taken::Skipped("ALTER TABLE".to_owned()), |name| self.of_query(name, position));
        }
        match &command {
            Command::DropTable { table, .. } => {
                self.scripts.unknown.remove(table);
                if !self.drop(owner(table)) {
                    return Taken::Skipped("DROP".to_owned());
                }
            }
            Command::DropDatabase { name, .. } => {
                let is_inside = |own: &&Owner| own.0 == *name && self.scripts.exists(own);
                for table in Vec::from_iter(
                    self.scripts.created.keys().filter(is_inside).filter_map(|own| own.1.clone()),
                ) {
                    self.command(
                        Command::DropTable { table: (name.clone(), table), is_view: false, if_present: true },
                        position,
                    );
                }
                self.drop((name.clone(), None));
                return Taken::Skipped("DROP".to_owned());
            }
            Command::Copy { table, if_absent, .. } if !self.create(owner(table), *if_absent) => {
                return repeated();
            }
            Command::Alter(table, steps) => {
                if let Some((database, name)) = steps.new_name.clone()
                    && self.drop(owner(table))
                {
                    self.create((database.unwrap_or_default(), Some(name)), false);
                }
            }
            _ => {}
        }
        self.keep(command, position)
    }

    fn of_query(&mut self, name: Name, position: TextPosition) -> Taken {
        self.command(Command::DropTable { table: name.clone(), is_view: false, if_present: true }, position);
        let note = format!(
            "not kept: the table {}, whose columns come from a query; once it has run, import its SHOW CREATE TABLE output",
            full_name(&name.0, Some(&name.1))
        );
        self.scripts.unknown.insert(name);
        Taken::Noted(note)
    }

    fn stage(
        &mut self,
        statement: Statement,
        position: TextPosition,
        positions: &mut Positions<'_>,
    ) -> Result<Taken> {
        match statement {
            Statement::Command(command) => return Ok(self.command(command, position)),
            Statement::FromQuery { table, if_absent: true } if self.scripts.exists(&owner(&table)) => {
                return Ok(repeated());
            }
            // A stored table that it replaces counts as dropped, since no gate can tell that its columns stay.
            Statement::FromQuery { table, if_absent } => {
                let (name, stays) =
                    (owner(&table), if_absent && !self.listings.dropped.contains(&owner(&table)));
                let taken = self.of_query(table, position);
                if stays {
                    self.listings.dropped.remove(&name);
                }
                return Ok(taken);
            }
            Statement::Query(_) => return Ok(Taken::Skipped("SHOW".to_owned())),
            Statement::Repair { .. } => return Ok(Taken::Skipped("MSCK".to_owned())),
            Statement::Skipped(name) => return Ok(Taken::Skipped(name)),
            Statement::NotKept(loss) => return Ok(Taken::Noted(format!("not kept: {loss}"))),
            Statement::Database { mut database, if_absent } => {
                database.name = stored_name("database", &database.name)?;
                // Each script of a folder may begin with this.
                if !self.create((database.name.clone(), None), if_absent) {
                    return Ok(Taken::Kept);
                }
                self.stager.database(*database, position)
            }
            Statement::Table { mut table, if_absent, .. } => {
                let database = named("database", table.database_name.take())?;
                table.name = stored_name("table", &table.name)?;
                if !self.create((database.clone(), Some(table.name.clone())), if_absent) {
                    return Ok(repeated());
                }
                self.stager.table(&database, *table, None, position)
            }
            Statement::Partitions { database, table, .. }
                if self.scripts.unknown.contains(&(database.clone(), table.clone())) =>
            {
                return Ok(Taken::Skipped("ALTER TABLE".to_owned()));
            }
            Statement::Partitions { database, table, partitions } => {
                partitions.into_iter().try_for_each(|(offset, new)| {
                    self.stager.new_partition((&database, &table), new, positions.at(offset))
                })
            }
            Statement::WholePartition(mut partition) => {
                let database = named("database", partition.database_name.take())?;
                self.stager.partition(
                    (&database, &named("table", partition.table_name.take())?),
                    *partition,
                    position,
                )
            }
        }
        .map(|()| Taken::Kept)
    }
}

fn repeated() -> Taken {
    Taken::Noted("not kept: an earlier statement created this, and this one says IF NOT EXISTS".to_owned())
}
