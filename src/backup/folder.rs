//! Backups in a folder.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Backup, Objects};
use crate::engine::{scratch_beside, sync_directory_of};

struct Folder(PathBuf);

impl Backup {
    /// The backup in a folder, which the first save creates.
    pub fn in_folder(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { place: path.display().to_string(), objects: Box::new(Folder(path)) }
    }
}

fn create_folder(path: &Path) -> io::Result<()> {
    if path.as_os_str().is_empty() || path.is_dir() {
        return Ok(());
    }
    path.parent().map(create_folder).transpose()?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)?;
    sync_directory_of(path)
}

impl Objects for Folder {
    fn create(&self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        let path = self.0.join(name);
        path.parent().map(create_folder).transpose()?;
        let mut scratch = scratch_beside(&path)?;
        scratch.write_all(&bytes)?;
        scratch.as_file().sync_all()?;
        scratch.persist_noclobber(&path).map_err(|failed| failed.error)?;
        sync_directory_of(&path)
    }

    fn get(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.0.join(name))
    }

    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        match fs::read_dir(self.0.join(folder)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            entries => entries?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect(),
        }
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        let path = self.0.join(name);
        fs::remove_file(&path).and_then(|()| sync_directory_of(&path))
    }
}
