//! The warnings that the library has logged in this process.

use std::{io, sync::Mutex};

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl io::Write for Recorder {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LINES.lock().unwrap().push(String::from_utf8_lossy(line).into_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn record() {
    tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).with_writer(|| Recorder).init();
}

pub fn warnings_about(name: &str) -> Vec<String> {
    LINES.lock().unwrap().iter().filter(|line| line.contains(name)).cloned().collect()
}
