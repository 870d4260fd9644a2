//! Spring's view of all properties: variables over documents, with `${name:default}` resolved.

use std::{cell::Cell, collections::BTreeSet, rc::Rc};

use crate::{
    Result,
    config::file::{
        Document, LARGEST_FILE, Variables, document,
        value::{ENVIRONMENT, Value},
        variables, yaml,
    },
};

const DEEPEST: usize = 32;

pub(super) struct Environment<'a> {
    pub(super) vars: &'a Variables,
    /// `SPRING_APPLICATION_JSON`, which outranks the variables.
    json: Vec<Document>,
    /// Roughly the bytes that placeholders may still expand to.
    budget: Cell<usize>,
    /// Later ones win.
    pub(super) documents: Vec<Rc<Document>>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Variables(&'a Variables),
    Document(&'a Document),
}

impl<'a> Environment<'a> {
    pub(super) fn new(vars: &'a Variables) -> Result<Self> {
        let json = Source::Variables(vars).get("spring.application.json");
        let json = json.map(|json| yaml::parse(&json.key, &json.text)).transpose()?;
        let budget = Cell::new(4 * LARGEST_FILE);
        Ok(Self { vars, budget, json: json.unwrap_or_default(), documents: Vec::new() })
    }

    /// The winning value, as it was written. It may be null, which hides the values below it.
    pub(super) fn raw(&self, key: &str) -> Option<Value> {
        self.sources().find_map(|source| source.get(key))
    }

    pub(super) fn get(&self, key: &str) -> Result<Option<Value>> {
        self.raw(key).map_or(Ok(None), |value| variables::usable(self.resolve(&value)?))
    }

    /// A list, whose items all come from the first source that has any.
    pub(super) fn list(&self, key: &str) -> Result<Vec<Value>> {
        self.split(self.lists(key).next().unwrap_or_default())
    }

    /// The items of a list from every source.
    pub(super) fn merged_list(&self, key: &str) -> Result<Vec<Value>> {
        self.split(self.lists(key).flatten().collect())
    }

    /// A list in one document, which need not be among ours.
    pub(super) fn list_in(&self, document: &Document, key: &str) -> Result<Vec<Value>> {
        self.split(document::items(key, |key| Source::Document(document).get(key)))
    }

    /// Each property that is not null or overridden, as it was written. Variables count where
    /// they are plainly meant for the service, or override a document.
    pub(super) fn settings(&self) -> Vec<Value> {
        let is_for_service = |name: &&String| {
            name.contains('.')
                || name.starts_with("SPRING_")
                || (name.starts_with("REDISSON_KEY") && name.ends_with("PREFIX"))
        };
        let variables = self.vars.keys().filter(is_for_service).filter_map(|name| self.raw(name));
        let documents = self.json.iter().chain(self.documents.iter().map(Rc::as_ref));
        let keys = documents.flat_map(Document::values).map(|value| {
            // A source replaces the whole of a list.
            document::relax(value.key.split('[').next().unwrap_or_default())
        });
        let mut settings: Vec<_> = variables.collect();
        for key in keys.collect::<BTreeSet<_>>() {
            let winner =
                self.sources().map(|source| source.all_of(&key)).find(|all| !all.is_empty());
            settings.extend(winner.unwrap_or_default());
        }
        settings.retain(|value| !value.text.is_empty());
        settings
    }

    /// The variables with `word` in their name that no setting has as a placeholder, in any spelling.
    pub(super) fn unused_variables(&self, word: &str) -> Vec<Value> {
        let letters = |text: &str| text.replace(['.', '-', '_'], "").to_ascii_uppercase();
        let settings = self.settings();
        let placeholders = settings.iter().flat_map(|value| value.text.split("${").skip(1));
        let used: BTreeSet<_> =
            placeholders.filter_map(|rest| rest.split([':', '}']).next()).map(letters).collect();
        let is_chosen = |name: &&String| name.contains(word) && !used.contains(&letters(name));
        self.vars.keys().filter(is_chosen).filter_map(|name| self.raw(name)).collect()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.lists(key).next().is_some_and(|items| items.iter().any(|item| !item.text.is_empty()))
    }

    /// Replaces placeholders, and marks those that have no value.
    pub(super) fn resolve(&self, value: &Value) -> Result<Value> {
        let expanded = self.expand(&value.text, 0);
        let cause = "its placeholders refer to themselves, or expand too far";
        Ok(value.with_text(expanded.ok_or_else(|| value.error(cause))?))
    }

    fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        let json = self.json.iter().map(Source::Document);
        json.chain([Source::Variables(self.vars)])
            .chain(self.documents.iter().rev().map(|document| Source::Document(document)))
    }

    fn lists(&self, key: &str) -> impl Iterator<Item = Vec<Value>> {
        let lists = self.sources().map(move |source| document::items(key, |key| source.get(key)));
        lists.filter(|items| !items.is_empty())
    }

    fn split(&self, items: Vec<Value>) -> Result<Vec<Value>> {
        let mut parts = Vec::new();
        for item in items {
            let Some(item) = variables::usable(self.resolve(&item)?)? else { continue };
            let texts = item.text.split(',').map(str::trim).filter(|text| !text.is_empty());
            for text in texts {
                if parts.len() == 1000 {
                    return Err(item.error("the list has more than 1000 items"));
                }
                parts.push(item.with_text(text));
            }
        }
        Ok(parts)
    }

    /// `None` once the depth or the budget is exceeded.
    fn expand(&self, text: &str, depth: usize) -> Option<String> {
        self.budget
            .set(self.budget.get().checked_sub(text.len() + 256).filter(|_| depth < DEEPEST)?);
        let (mut out, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            let Some(end) = find_outside_braces(after, '}') else { break };
            let inner = &after[..end];
            let colon = find_outside_braces(inner, ':');
            let name = self.expand(&inner[..colon.unwrap_or(end)], depth + 1)?;
            let found = self.raw(&name).map(|value| value.text);
            out.push_str(before);
            out.push_str(&match found.as_deref().or(colon.map(|colon| &inner[colon + 1..])) {
                Some(text) => self.expand(text, depth + 1)?,
                None => variables::unset(&name),
            });
            rest = &after[end + 1..];
        }
        Some(out + rest)
    }
}

impl Source<'_> {
    /// The value of `key`, or everything in the list of that name.
    fn all_of(self, key: &str) -> Vec<Value> {
        match self {
            Self::Document(document) => {
                let items = document.starting_with(&format!("{key}["));
                document.get_relaxed(key).into_iter().chain(items).cloned().collect()
            }
            Self::Variables(_) => document::items(key, |key| self.get(key)),
        }
    }

    fn get(self, key: &str) -> Option<Value> {
        match self {
            // Only a name in lower-case kebab form matches other spellings.
            Self::Document(document) if key.contains(|c: char| c == '_' || c.is_uppercase()) => {
                document.get(key).cloned()
            }
            Self::Document(document) => document.get_relaxed(key).cloned(),
            Self::Variables(vars) => {
                let upper = key.to_ascii_uppercase().replace(['.', '['], "_");
                let plain = upper.replace(']', "");
                let closed = upper.replace(']', "_");
                let names = [plain.replace('-', ""), plain.replace('-', "_"), closed];
                let lower = names.clone().map(|name| name.to_ascii_lowercase());
                let relaxed = document::relax(key);
                let is_property =
                    |name: &String| name.contains('.') && document::relax(name) == relaxed;
                // A system property wins over a variable.
                let (key, text) = vars
                    .get_key_value(key)
                    .or_else(|| vars.iter().find(|(name, _)| is_property(name)))
                    .or_else(|| names.iter().find_map(|name| vars.get_key_value(name)))
                    .or_else(|| lower.iter().find_map(|name| vars.get_key_value(name)))?;
                let source = ENVIRONMENT.into();
                Some(Value { source, line: None, key: key.clone(), text: text.clone() })
            }
        }
    }
}

fn find_outside_braces(text: &str, wanted: char) -> Option<usize> {
    let mut depth = 0_usize;
    text.find(|c| {
        let found = depth == 0 && c == wanted;
        match c {
            '{' => depth += 1,
            '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        found
    })
}
