//! Builds the Maven project for one Redisson version, when its sources have changed.

use std::{
    env, fmt, fs,
    io::{self, Error},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use sha1_smol::Sha1;
use walkdir::WalkDir;

/// JVM flags for a quick start and a small heap, at the cost of peak speed.
const QUICK_START: [&str; 4] =
    ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m"];

/// A version of Redisson that the tests run against. Later versions compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Redisson {
    /// 3.11.4: five seconds for each fair waiter, and no replica acknowledgement.
    V3_11,
    /// 3.21.3: classic pub/sub in a cluster, and no unlock latch.
    V3_21,
    /// 4.9.0.
    V4_9,
}

impl Redisson {
    /// Every version, oldest first.
    pub const ALL: [Self; 3] = [Self::V3_11, Self::V3_21, Self::V4_9];
    /// The version of the demo and the benchmark.
    pub const NEWEST: Self = Self::V4_9;

    /// A command that runs `main_class`, such as `compat.Peer`, with the JVM's default settings.
    /// Blocks while Maven builds, if it has to.
    pub fn java(self, main_class: &str) -> io::Result<Command> {
        self.java_with(&[], main_class)
    }

    /// Like [`java`](Self::java), for a JVM that starts quickly and stays small. Not for timing.
    pub fn quick_java(self, main_class: &str) -> io::Result<Command> {
        self.java_with(&QUICK_START, main_class)
    }

    fn java_with(self, flags: &[&str], main_class: &str) -> io::Result<Command> {
        let output = self.build()?;
        let jars = fs::read_to_string(output.join("classpath"))?;
        let classpath = [output.join("classes")].into_iter().chain(env::split_paths(&jars));
        let mut java = Command::new(find("java", "a JDK, version 25 or later")?);
        java.args(flags)
            .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=error")
            .arg("-cp")
            .arg(env::join_paths(classpath).map_err(Error::other)?)
            .arg(main_class);
        Ok(java)
    }

    /// Returns the folder of an up-to-date build.
    fn build(self) -> io::Result<PathBuf> {
        let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("java");
        let builds = project.join("target");
        fs::create_dir_all(&builds)?;
        let mut turn = fd_lock::RwLock::new(fs::File::create(builds.join("lock"))?);
        let _turn = turn.write()?;

        // A folder per digest, so that a rebuild never changes classes under a running JVM.
        let output = builds.join(format!("{self}-{}", digest(&project)?));
        // Maven writes the classpath last, so it also marks a finished build.
        if !output.join("classpath").exists() {
            self.maven(&project, &output)?;
        }
        Ok(output)
    }

    fn maven(self, project: &Path, output: &Path) -> io::Result<()> {
        find("javac", "a JDK, version 25 or later")?;
        let mut maven = Command::new(find("mvn", "Maven")?);
        eprintln!("Building the Java side against Redisson {self}");
        let options = env::var("MAVEN_OPTS").unwrap_or_default();
        let result = maven
            .current_dir(project)
            .env("MAVEN_OPTS", format!("-XX:TieredStopAtLevel=1 {options}"))
            .args(["--batch-mode", "--no-transfer-progress"])
            .arg(format!("-Dredisson.version={self}"))
            .arg(format!("-Doutput={}", output.display()))
            .args(["compiler:compile", "dependency:build-classpath"])
            .stdin(Stdio::null())
            .output()?;
        if result.status.success() {
            return Ok(());
        }
        let log = [result.stdout, result.stderr].concat();
        let log = String::from_utf8_lossy(&log);
        Err(Error::other(format!("Maven could not build against Redisson {self}:\n{log}")))
    }
}

impl fmt::Display for Redisson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::V3_11 => "3.11.4",
            Self::V3_21 => "3.21.3",
            Self::V4_9 => "4.9.0",
        })
    }
}

fn find(program: &str, package: &str) -> io::Result<PathBuf> {
    which::which(program).map_err(|_| {
        Error::new(
            io::ErrorKind::NotFound,
            format!("`{program}` is not on PATH: install {package}"),
        )
    })
}

/// A digest of the names and contents of the project's sources.
fn digest(project: &Path) -> io::Result<String> {
    let mut digest = Sha1::from(fs::read(project.join("pom.xml"))?);
    for entry in WalkDir::new(project.join("src")).sort_by_file_name() {
        let entry = entry?;
        digest.update(entry.file_name().as_encoded_bytes());
        if entry.file_type().is_file() {
            digest.update(&fs::read(entry.path())?);
        }
    }
    Ok(digest.hexdigest())
}
