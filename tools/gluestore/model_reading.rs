//! `model show`, `model ddl` and `model reconcile`.

use std::io::{self, BufWriter};
use std::path::Path;

use gluestore::governance::{Estate, GovernedType, Model, Pairing};
use gluestore::{Revision, View};
use serde_json::json;

use crate::common::text::counted;
use crate::common::{self, Failure, Outcome};
use crate::inputs::EstateOptions;
use crate::reading::Reading;
use crate::{Target, output};

#[derive(clap::Args)]
pub struct Show {
    /// Only this table
    #[arg(value_name = "DB.TABLE")]
    subject: Option<String>,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
pub struct Ddl {
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
#[command(after_help = "Each side is one of:
  FILE      anything that import reads, or another store
  catalog   this store's catalog
  model     its governed model
  import:N  the tables as the model's import N found them
  REV       a past commit of this store's catalog")]
pub struct Reconcile {
    #[arg(default_value = "catalog", help = "The first estate")]
    left: String,
    #[arg(default_value = "model", help = "The second")]
    right: String,
    #[command(flatten)]
    estate: EstateOptions,
    #[command(flatten)]
    reading: Reading,
}

fn model_in(view: &View) -> Outcome<Model<'_>> {
    let model = Model::of(view);
    match model.imports().next().transpose()? {
        Some(_) => Ok(model),
        None => {
            Err(Failure::Usage("there is no model yet; make one with `gluestore model import`".to_owned()))
        }
    }
}

fn print_type(governed: &GovernedType) -> Outcome {
    output::facts([
        ("type", governed.id()),
        ("maps to", governed.identity()),
        ("physical name", governed.physical_name()),
        ("partition keys", governed.partition_keys().join(", ")),
    ])?;
    output::line("")?;
    let rows = governed.elements().iter().map(|element| {
        let (primitive, allowed) =
            (format!("{:?}", element.primitive()), element.allowed_values().join(", "));
        Ok(vec![
            element.label().to_owned(),
            governed.id_of(element),
            primitive,
            element.data_type().to_owned(),
            allowed,
        ])
    });
    output::columns(&["ELEMENT", "ID", "PRIMITIVE", "TYPE", "ALLOWED"], rows).map(drop)
}

fn print_model(model: Model<'_>) -> Outcome {
    let types = model.types().map(|governed| {
        let governed = governed?;
        Ok(vec![
            governed.identity(),
            governed.id(),
            governed.elements().len().to_string(),
            governed.physical_name(),
        ])
    });
    output::columns(&["TABLE", "TYPE", "ELEMENTS", "PHYSICAL NAME"], types)?;
    output::line("")?;
    let imports = model.imports().take(10).map(|import| {
        let import = import?;
        let cells: [&dyn ToString; 5] =
            [&import.number, &import.time, &import.fingerprint, &import.datasets, &import.source];
        Ok(cells.map(ToString::to_string).into())
    });
    output::columns(&["IMPORT", "TIME", "FINGERPRINT", "TABLES", "SOURCE"], imports)?;
    let waivers = model.waivers()?;
    if !waivers.is_empty() {
        output::line("")?;
    }
    let rows = waivers.into_iter().map(|waiver| {
        let covered = match &waiver.findings[..] {
            [] => String::new(),
            [only] if only.subject == waiver.subject => only.detail.clone(),
            findings => counted(findings.len() as u64, "finding"),
        };
        Ok(vec![waiver.code.to_string(), waiver.subject, waiver.reason, covered])
    });
    output::columns(&["WAIVED", "SUBJECT", "REASON", "COVERS"], rows).map(drop)
}

fn export(model: Model<'_>) -> Outcome {
    let imports = model.imports().collect::<Result<Vec<_>, _>>()?;
    let mut state = json!(imports.first());
    let project = imports.first().map(|import| import.project.as_str()).unwrap_or_default();
    state["label"] = json!(format!("AWS Glue Data Catalog Integration — {project}"));
    state["vendor"] = json!("glue");
    state["snapshotStored"] = json!(true);
    let head = json!({"fingerprint": model.fingerprint()?, "state": state, "imports": imports, "waivers": model.waivers()?});
    output::json_with_list(&head, "types", model.types())
}

impl Show {
    pub fn run(&self, target: &Target) -> Outcome {
        let view = self.reading.view(target)?;
        let model = model_in(&view)?;
        match (&self.subject, self.reading.json) {
            (Some(identity), true) => output::json(&model.governed_type(identity)?),
            (Some(identity), false) => print_type(&model.governed_type(identity)?),
            (None, true) => export(model),
            (None, false) => print_model(model),
        }
    }
}

impl Ddl {
    pub fn run(&self, target: &Target) -> Outcome {
        let view = self.reading.view(target)?;
        if self.reading.json {
            let mut sql = Vec::new();
            let lossiness = model_in(&view)?.write_ddl(&mut sql)?;
            return output::json(&json!({"ddl": String::from_utf8_lossy(&sql), "lossiness": lossiness}));
        }
        for loss in model_in(&view)?.write_ddl(BufWriter::new(io::stdout().lock()))? {
            common::note(&format!("{:?} {}: {}", loss.kind, loss.subject, loss.message));
        }
        Ok(())
    }
}

impl Reconcile {
    fn side(&self, text: &str, target: &Target) -> Outcome<Estate> {
        let (view, import) = (|| self.reading.view(target), text.strip_prefix("import:").map(str::parse));
        let estate = match (text, import, text.parse::<Revision>()) {
            ("catalog", ..) => Estate::of_view(view()?)?.named("the catalog"),
            ("model", ..) => view()
                .and_then(|view| model_in(&view).map(drop).and_then(|()| Ok(Estate::of_model(view)?)))?,
            (_, Some(Ok(number)), _) => Estate::of_import(view()?, Some(number))?,
            (.., Ok(revision))
                if text != "-" && !Path::new(text).exists() && common::has_store(&target.store) =>
            {
                match view()?.catalog().view_at(revision.clone()) {
                    Err(_) if matches!(revision, Revision::Label(_)) => {
                        return Err(Failure::Usage(format!("there is no file and no label {text:?}")));
                    }
                    view => Estate::of_view(view?)?,
                }
            }
            _ => self.estate.of_files(&[text.into()], target)?,
        };
        estate.notes().iter().for_each(|note| common::note(note));
        Ok(self.estate.narrowed(estate))
    }

    pub fn run(&self, target: &Target) -> Outcome {
        let (left, right) = (self.side(&self.left, target)?, self.side(&self.right, target)?);
        let found = left.reconcile(&right)?;
        if self.reading.json {
            return output::json(&found);
        }
        let listed = |names: &[String]| if names.is_empty() { "-".to_owned() } else { names.join(", ") };
        let row =
            |each: &Pairing| Ok(vec![listed(&each.left), listed(&each.right), each.physical_name.clone()]);
        let rows = found.pairs.iter().chain(&found.only_left).chain(&found.only_right).map(row);
        output::columns(&["LEFT", "RIGHT", "PHYSICAL NAME"], rows)?;
        common::say(&format!(
            "{} in both, {} only in {}, {} only in {}.",
            counted(found.pairs.len() as u64, "location"),
            found.only_left.len(),
            left.name(),
            found.only_right.len(),
            right.name()
        ));
        Ok(())
    }
}
