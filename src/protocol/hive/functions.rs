use thrift::protocol::TType;

use super::methods::Argument::{Object, Pattern};
use super::{Answer, Call, Need, changes, check_catalog, fits, list};
use crate::base::error::{IfPresent, Result};
use crate::catalog::View;
use crate::exchange::hive::objects::{read_function, write_function};
use crate::exchange::hive::value::Value;
use crate::model::{Function, Text};
use crate::services::access::Permission::{Alter, Describe};

const CREATE: Need = ("glue:CreateUserDefinedFunction", Alter);
const DELETE: Need = ("glue:DeleteUserDefinedFunction", Alter);

/// Checks the need, and gives the database that holds the function.
fn home(
    call: &Call<'_>,
    view: &View,
    (action, permission): Need,
    (database, name): (&str, &str),
) -> Result<Text> {
    let permit = |database: &str| {
        call.session.check(|guard| {
            let database = guard.database(view, database)?;
            database.require_on_function(action, name).and_then(|()| database.permit(permission))
        })
    };
    permit(database)?;
    let home = view.follow_database_link(database)?;
    permit(&home).map(|()| home)
}

/// A database that is missing has none.
fn listed(call: &Call<'_>, view: &View, database: &str) -> Result<Vec<Function>> {
    let mut functions = Vec::new();
    for function in view.functions(database).if_present()?.into_iter().flatten() {
        let function = function?;
        let is_listed = call
            .session
            .judge(view, (database, None), |database| database.lists_function(&function.function_name))?;
        functions.extend(is_listed.unwrap_or(true).then_some(function));
    }
    Ok(functions)
}

pub(super) fn create(call: &Call<'_>) -> Answer {
    check_catalog(call.get(Object).field(9).as_str())?;
    let function = read_function(call.get(Object));
    call.write(|tx| {
        let database = home(
            call,
            tx,
            CREATE,
            (function.database_name.as_deref().unwrap_or_default(), &function.function_name),
        )?;
        Ok(tx.create_function(&database, function)?.into())
    })
}

pub(super) fn get(call: &Call<'_>) -> Answer {
    let (view, (database, name)) = (call.view()?, call.names()?);
    let home = home(call, &view, ("glue:GetUserDefinedFunction", Describe), (&database, &name))?;
    // Spark looks for these words.
    let function = view.function(&home, &name).map_err(|error| match error.kind() {
        crate::base::error::ErrorKind::NotFound => {
            error.within(format_args!("Function {database}.{name} does not exist"))
        }
        _ => error,
    })?;
    Ok(write_function(&function.database_name(database)))
}

pub(super) fn names(call: &Call<'_>) -> Answer {
    let view = call.view()?;
    let Some(database) = call.listed_database(&view, "glue:GetUserDefinedFunctions")? else {
        return Ok(Value::texts([""; 0]));
    };
    let names = listed(call, &view, &database)?.into_iter().map(|function| function.function_name);
    Ok(Value::texts(names.filter(|name| fits(call.get(Pattern), name))))
}

pub(super) fn all(call: &Call<'_>) -> Answer {
    let (view, mut functions) = (call.view()?, Vec::new());
    for database in call.databases(&view, &Value::Absent)? {
        functions.extend(listed(call, &view, &database)?);
    }
    list(TType::Struct, functions.iter().map(|function| Ok(write_function(function))))
}

pub(super) fn alter(call: &Call<'_>) -> Answer {
    let ((database, name), new) = (call.names()?, read_function(call.get(Object)));
    let to = (new.database_name.as_deref().unwrap_or(&database), &*new.function_name);
    call.write(|tx| {
        let from = home(call, tx, ("glue:UpdateUserDefinedFunction", Alter), (&database, &name))?;
        let function = changes::function(tx.function(&from, &name)?, &new);
        if to == (&*database, &*name) {
            return Ok(tx.update_function(&from, &name, function)?.into());
        }
        let (from, to) = (home(call, tx, DELETE, (&database, &name))?, home(call, tx, CREATE, to)?);
        tx.delete_function(&from, &name)?;
        Ok(tx.create_function(&to, function)?.into())
    })
}

pub(super) fn drop(call: &Call<'_>) -> Answer {
    let (database, name) = call.names()?;
    call.write(|tx| Ok(tx.delete_function(&home(call, tx, DELETE, (&database, &name))?, &name)?.into()))
}
