//! The peak memory of the real programs, as Linux reports it.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub struct Usage {
    pub peak_mib: Option<f64>,
    pub seconds: f64,
}

pub fn peak_mib(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<f64>().ok()? / 1024.0)
}

pub fn watch(command: &mut Command) -> Usage {
    let (began, mut peak) = (Instant::now(), None);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        peak = peak_mib(child.id()).or(peak);
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success(), "{command:?} failed");
    Usage { peak_mib: peak, seconds: began.elapsed().as_secs_f64() }
}

/// Dumps a closed store and imports the dump into a new one, which must have the same fingerprint.
/// The dump stays beside the store, with its format as its extension.
pub fn dump_and_import(store: &Path, format: &str) -> [Usage; 2] {
    let (file, copy) = (store.with_extension(format), store.with_extension(format!("{format}-copy")));
    let dump = watch(
        Command::new(env!("CARGO_BIN_EXE_catalog-dump"))
            .arg(store)
            .args(["--format", format, "-o"])
            .arg(&file),
    );
    let import = watch(
        Command::new(env!("CARGO_BIN_EXE_gluestore")).arg("import").arg(&file).arg("--store").arg(&copy),
    );
    let fingerprint = |path| gluestore::Store::open(path)?.catalog().view()?.fingerprint();
    assert_eq!(fingerprint(store).unwrap(), fingerprint(&copy).unwrap());
    [dump, import]
}
