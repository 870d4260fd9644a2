//! Finds the files that Spring Boot would read along with the one that the caller named.

use std::path::{Path, PathBuf};

use super::{environment::Environment, profiles};
use crate::{
    Result,
    config::{
        file::{Variables, is_properties, properties, read, read_text, value::Value, yaml},
        invalid,
    },
};

const MOST_FILES: usize = 64;
const MOST_DOCUMENTS: usize = 256;
/// Later ones win.
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "properties"];

/// The file that the caller named, and its surroundings.
pub(super) struct Files<'a> {
    path: &'a Path,
    /// Stands in for the class path and for the service's working directory.
    root: &'a Path,
    stem: &'a str,
    /// The `prod` of `application-prod.yml`.
    profile: Option<&'a str>,
}

impl<'a> Files<'a> {
    pub(super) fn around(path: &'a Path) -> Self {
        let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
        let profile = stem.strip_prefix("application-");
        let stem = if profile.is_some() { "application" } else { stem };
        let folder = path.parent().unwrap_or(path);
        let root = folder.parent().filter(|_| folder.ends_with("config")).unwrap_or(folder);
        Self { path, root, stem, profile }
    }

    /// Reads everything twice, as Spring does: first to learn the profiles, then with them.
    pub(super) fn load<'v>(&self, vars: &'v Variables) -> Result<Environment<'v>> {
        let profiles = profiles::active(&self.pass(vars, None)?, self.profile)?;
        self.pass(vars, Some(&profiles))
    }

    /// The file that a resource such as `classpath:redisson.yaml` stands for.
    pub(super) fn locate(&self, resource: &Value, text: &str) -> Result<PathBuf> {
        match text.split_once(':') {
            Some(("file", path)) => {
                let beside = self.root.join(path);
                Ok(if beside.exists() { beside } else { path.into() })
            }
            Some(("classpath", path)) => Ok(self.root.join(path.trim_start_matches('/'))),
            Some((scheme, _)) if scheme.len() > 1 => Err(resource.error(
                "only file: and classpath: can be read here, and another source may name another \
                 server; use a file that has the final Redis settings",
            )),
            _ => Ok(self.root.join(text)),
        }
    }

    fn pass<'v>(&self, vars: &'v Variables, active: Option<&[String]>) -> Result<Environment<'v>> {
        if let Err(error) = self.path.metadata() {
            return Err(invalid(format!("cannot read {}: {error}", self.path.display())));
        }
        let environment = Environment::new(vars)?;
        let mut pass =
            Pass { files: self, environment, profiles: active, seen: Vec::new(), postponed: None };
        // A file with another extension has no siblings by Spring's rules.
        if self.path.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| own == *known)) {
            pass.read_root(pass.in_folders(&[self.root, &self.root.join("config")]))?;
        } else {
            pass.read_root(vec![Candidate::new(self.path.to_owned(), false)])?;
        }
        for key in ["spring.config.additional-location", "spring.config.import"] {
            for location in pass.environment.list_in_variables(key)? {
                pass.read_root(pass.imported(&location, self.root)?)?;
            }
        }
        Ok(pass.environment)
    }
}

/// A file that counts if it exists.
struct Candidate {
    path: PathBuf,
    is_properties: bool,
    for_profile: bool,
}

impl Candidate {
    fn new(path: PathBuf, for_profile: bool) -> Self {
        Self { is_properties: is_properties(&path), path, for_profile }
    }
}

struct Pass<'a, 'v> {
    files: &'a Files<'a>,
    environment: Environment<'v>,
    profiles: Option<&'a [String]>,
    seen: Vec<PathBuf>,
    /// While the plain files are read: the profiles' files, which win over all of them.
    postponed: Option<Vec<Candidate>>,
}

impl Pass<'_, '_> {
    /// `stem`, then `stem-profile` for each active profile, which is marked.
    fn stems(&self, stem: &str) -> Vec<(String, bool)> {
        let variants =
            self.profiles.into_iter().flatten().map(|name| (format!("{stem}-{name}"), true));
        [(stem.to_owned(), false)].into_iter().chain(variants).collect()
    }

    fn in_folders(&self, folders: &[&Path]) -> Vec<Candidate> {
        let mut candidates = Vec::new();
        for (stem, for_profile) in self.stems(self.files.stem) {
            for folder in folders {
                let paths = EXTENSIONS.map(|extension| folder.join(format!("{stem}.{extension}")));
                candidates.extend(paths.map(|path| Candidate::new(path, for_profile)));
            }
        }
        candidates
    }

    fn imported(&self, location: &Value, folder: &Path) -> Result<Vec<Candidate>> {
        let optional = location.text.strip_prefix("optional:");
        let text = optional.unwrap_or(&location.text);
        if text.contains(['*', ';']) {
            return Err(location.error("wildcards and groups are not supported; list each file"));
        }
        // A hint gives the format of a file without an extension: `.env[.properties]`.
        let (text, hint) = text.split_once("[.").unwrap_or((text, ""));
        let path = match text.contains(':') {
            true => self.files.locate(location, text)?,
            false => folder.join(text),
        };
        if !path.exists() && optional.is_none() {
            return Err(location.error(format!("{} does not exist", path.display())));
        }
        if text.ends_with('/') {
            return Ok(self.in_folders(&[&path]));
        }
        let is_properties = hint == "properties]" || is_properties(&path);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let dot = name.rfind('.').filter(|_| hint.is_empty());
        let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
        let candidate = |(stem, for_profile): (String, bool)| Candidate {
            path: path.with_file_name(stem + extension),
            is_properties,
            for_profile,
        };
        Ok(self.stems(stem).into_iter().map(candidate).collect())
    }

    fn read_root(&mut self, candidates: Vec<Candidate>) -> Result<()> {
        self.postponed = Some(Vec::new());
        self.read_all(candidates)?;
        let postponed = self.postponed.take().unwrap_or_default();
        self.read_all(postponed)
    }

    fn read_all(&mut self, mut candidates: Vec<Candidate>) -> Result<()> {
        candidates.retain(|candidate| candidate.path.exists());
        if let Some(postponed) = &mut self.postponed {
            postponed.extend(candidates.extract_if(.., |candidate| candidate.for_profile));
        }
        candidates
            .iter()
            .try_for_each(|candidate| self.read(&candidate.path, candidate.is_properties))
    }

    fn read(&mut self, path: &Path, as_properties: bool) -> Result<()> {
        let name = path.display().to_string();
        let identity = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if self.seen.contains(&identity) {
            return Ok(());
        }
        self.seen.push(identity);
        let documents = match as_properties {
            true => properties::parse(&name, &read(path)?)?,
            false => yaml::parse(&name, &read_text(path)?)?,
        };
        if self.seen.len() > MOST_FILES
            || self.environment.documents.len() + documents.len() > MOST_DOCUMENTS
        {
            return Err(invalid(format!("{name}: more than 64 files or 256 documents are in use")));
        }
        for document in documents {
            if !profiles::applies(&self.environment, &document, self.profiles)? {
                continue;
            }
            // An import may use the properties of its own document.
            self.environment.documents.push(document);
            let Some(document) = self.environment.documents.last() else { continue };
            let mut imports = Vec::new();
            for location in self.environment.list_in(document, "spring.config.import")? {
                imports.extend(self.imported(&location, path.parent().unwrap_or(path))?);
            }
            self.read_all(imports)?;
        }
        Ok(())
    }
}
