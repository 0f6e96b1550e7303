//! Writing files so that none is left half written, and none lands outside its folder.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::Error;

/// The file name for a relation. A quoted SQL name can hold anything, so whatever could mean something to a
/// file system is written as `%XX`.
pub(crate) fn file_name(relation: &str) -> String {
    let spell = |(at, c): (usize, char)| {
        let is_special = c.is_ascii_control() || "/\\%:*?\"<>|".contains(c) || (at == 0 && c == '.');
        if is_special { format!("%{:02X}", u32::from(c)) } else { c.into() }
    };
    relation.char_indices().map(spell).collect()
}

/// Writes `parts` to the file `name` in `folder`, which is made if need be.
pub(crate) fn write_whole(
    folder: &Path,
    name: &str,
    parts: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<PathBuf, Error> {
    std::fs::create_dir_all(folder).map_err(|error| Error::io("create", folder, &error))?;
    let path = folder.join(name);
    replace(&path, parts).map_err(|error| Error::io("write", &path, &error))?;
    Ok(path)
}

/// Writes `parts` to a path that the user gave, which may lead to a device or a pipe.
#[cfg(feature = "html")]
pub(crate) fn write_file(
    path: &Path,
    parts: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<(), Error> {
    let written = match path.metadata() {
        Ok(it) if !it.is_file() => std::fs::File::create(path).and_then(|file| write_parts(&file, parts)),
        _ => replace(&path.canonicalize().unwrap_or_else(|_| path.into()), parts),
    };
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::io("write", path, &error)),
        _ => Ok(()),
    }
}

fn write_parts(file: &std::fs::File, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> io::Result<()> {
    let mut out = BufWriter::new(file);
    parts.into_iter().try_for_each(|part| out.write_all(part.as_ref()))?;
    out.flush()
}

/// Makes a file appear at `path` whole or not at all.
fn replace(path: &Path, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> io::Result<()> {
    // Unlike a plain temporary file, this gets the permissions that the user's umask gives.
    let file = tempfile::Builder::new()
        .make_in(path.parent().unwrap_or(path), |path| std::fs::File::create_new(path))?;
    write_parts(file.as_file(), parts)?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
