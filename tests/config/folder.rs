//! Configuration files in a temporary folder.

use std::fs;

use redisson_lock::{Config, Result};

/// Writes `files`, and reads the first with only `vars` set.
pub fn load(files: &[(&str, impl AsRef<[u8]>)], vars: &[(&str, &str)]) -> Result<Config> {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    Config::from_file_with_vars(folder.path().join(files[0].0), vars.iter().copied())
}

pub fn redisson(text: &str) -> Result<Config> {
    load(&[("redisson.yaml", text)], &[])
}

pub fn yml(text: &str) -> Result<Config> {
    load(&[("application.yml", text)], &[])
}

pub fn properties(text: &str) -> Result<Config> {
    load(&[("application.properties", text)], &[])
}
