//! The stores that new ones in memory are forked from, so that a snapshot is loaded once for all the tests of a process.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use gluestore::interchange::{Import, ImportOptions};
use gluestore::{Interrupt, Result, Store};

use crate::{ProcessLocal, invalid, with_timeout};

const KEPT: usize = 8;
/// File systems keep times this coarsely, so a file that is as new may change again and keep its time.
const TIME_STEP: Duration = Duration::from_millis(20);

#[derive(PartialEq)]
struct Source {
    /// The path, length and time of change of the file.
    file: Option<(PathBuf, u64, SystemTime)>,
    address: [String; 2],
    timeout: Option<Duration>,
}

/// The one that was used last is first.
static TEMPLATES: Mutex<VecDeque<(Source, ProcessLocal<Store>)>> = Mutex::new(VecDeque::new());

fn identify(path: &Path) -> Result<(PathBuf, u64, SystemTime)> {
    let read = || {
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(std::io::Error::other("it is not a file; import it into an empty store instead"));
        }
        let changed = metadata.modified()?;
        std::thread::sleep(changed.elapsed().map_or(Duration::ZERO, |age| TIME_STEP.saturating_sub(age)));
        Ok((path.canonicalize()?, metadata.len(), changed))
    };
    read().map_err(|cause| invalid(format!("cannot start from {}: {cause}", path.display())))
}

/// A store in memory that holds what `import` reads in the file, or nothing.
pub(crate) fn fork(
    file: Option<&Path>,
    (account, region): (&str, &str),
    timeout: Option<Duration>,
    interrupt: &Interrupt,
) -> Result<Store> {
    let source = Source {
        file: file.map(identify).transpose()?,
        address: [account, region].map(str::to_owned),
        timeout,
    };
    let templates = || TEMPLATES.lock().unwrap_or_else(PoisonError::into_inner);
    let known = {
        let mut all = templates();
        let found = all.iter().position(|(own, _)| *own == source).and_then(|at| all.remove(at));
        found.and_then(|(source, template)| {
            let store = template.get().ok()?.clone();
            all.push_front((source, template));
            Some(store)
        })
    };
    if let Some(template) = known {
        return template.fork();
    }
    let template = with_timeout(timeout).in_memory()?;
    let catalog = template.catalog_for(account, region)?.with_interrupt(interrupt);
    if let Some(file) = file {
        Import::new(ImportOptions::new().address(account, region).interrupt(interrupt))?
            .read_path(file)?
            .apply(&catalog)?;
        // Each fork would otherwise read the log again.
        template.sync()?;
    }
    let mut all = templates();
    all.push_front((source, ProcessLocal::new(template.clone())));
    all.truncate(KEPT);
    template.fork()
}
