//! Outcomes as Markdown tables.

use crate::{
    load::Kind,
    outcome::{Figures, Outcome, Store},
    rows::{Plan, Row},
    wire::Side,
};

/// A heading and a value for each column of one line.
type Cells = Vec<(&'static str, String)>;

/// Renders rows one by one, and starts a new table when the group or the columns change.
#[derive(Default)]
pub struct Tables {
    group: &'static str,
    headings: Vec<&'static str>,
    pub missed: Vec<String>,
}

impl Tables {
    pub fn add(&mut self, row: &Row, outcome: &Outcome, store: &Store) -> String {
        let judged = row.targets.iter().filter_map(|target| target.judge(outcome, store));
        let verdicts: Vec<_> = judged.flatten().collect();
        let met = verdicts.iter().all(|verdict| verdict.met);
        if !met {
            self.missed.push(row.name.clone());
        }
        let texts = verdicts.iter().map(|verdict| match verdict.met {
            true => verdict.text.clone(),
            false => format!("**{}**", verdict.text),
        });
        let targets = texts.collect::<Vec<_>>().join("; ");
        let met = if met { "yes" } else { "**no**" };

        let mut text = String::new();
        for (index, figures) in lines(row, outcome).into_iter().enumerate() {
            let once = |text: &str| if index == 0 { text.to_owned() } else { String::new() };
            let mut cells = vec![("Row", once(&row.name)), ("Load", once(&row.description()))];
            cells.extend(figures);
            cells.push(("Target", once(&targets)));
            cells.push(("Met", once(if verdicts.is_empty() { "" } else { met })));
            let (headings, values): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
            text += &self.heading(row.group, headings);
            text += &format!("| {} |\n", values.join(" | "));
        }
        text
    }

    pub fn summary(&self) -> String {
        match self.missed.as_slice() {
            [] => "\nNo measured target is missed.".into(),
            missed => format!("\nRows that miss a target: {}.", missed.join(", ")),
        }
    }

    fn heading(&mut self, group: &'static str, headings: Vec<&'static str>) -> String {
        let mut text = String::new();
        if group != self.group {
            text += &format!("\n### {group}\n");
        }
        if group != self.group || headings != self.headings {
            text +=
                &format!("\n| {} |\n|{}\n", headings.join(" | "), "---|".repeat(headings.len()));
        }
        (self.group, self.headings) = (group, headings);
        text
    }
}

fn lines(row: &Row, outcome: &Outcome) -> Vec<Cells> {
    match outcome {
        Outcome::Sides { sides, .. } => {
            let line = if matches!(row.plan, Plan::Beside(_)) { beside } else { versus };
            let title = |side: Side| match row.plan {
                Plan::Versus(load, _) | Plan::Beside(load)
                    if side == Side::Java && load.kind == Kind::Timestamp =>
                {
                    "Spring"
                }
                _ => side.title(),
            };
            let mut sides: Vec<_> = sides.iter().collect();
            sides.sort_by_key(|(side, _)| **side != Side::Rust);
            sides.into_iter().map(|(side, figures)| line(title(*side), figures)).collect()
        }
        Outcome::Held(held) => vec![vec![
            ("Acquire, each", time(held.acquire_micros)),
            ("Bytes each", count(held.bytes)),
            ("After release", count(held.bytes_released)),
            ("After refill", count(held.bytes_refilled)),
            ("Client CPU", percent(held.client_cpu)),
            ("Redis CPU", percent(held.redis_cpu)),
            ("Longest call", time(held.longest_call_micros)),
        ]],
        Outcome::Waiters(waiters) => vec![vec![
            ("Connections", count(waiters.connections)),
            ("Bytes each", count(waiters.bytes)),
            ("Client CPU", percent(waiters.client_cpu)),
            ("Redis CPU", percent(waiters.redis_cpu)),
            ("Serve, each", time(waiters.serve_micros)),
        ]],
        Outcome::Command { added_micros } => vec![vec![("Adds", time(*added_micros))]],
    }
}

fn versus(side: &str, figures: &Figures) -> Cells {
    vec![
        ("Side", side.into()),
        ("Cycles/s", rate(figures)),
        ("p50 wait", time(figures.p50_micros)),
        ("p99 wait", time(figures.p99_micros)),
        ("Client CPU", time(figures.client_cpu)),
        ("Redis CPU", time(figures.redis_cpu)),
    ]
}

fn beside(side: &str, figures: &Figures) -> Cells {
    vec![
        ("Beside", side.into()),
        ("Java's cycles/s", rate(figures)),
        ("Java's share", percent(figures.rate / (figures.rate + figures.neighbour_rate))),
        ("Java's p99 wait", time(figures.p99_micros)),
        ("The other's cycles/s", count(figures.neighbour_rate)),
    ]
}

fn rate(figures: &Figures) -> String {
    match figures.errors {
        0 => count(figures.rate),
        errors => format!("{} ({errors} exceptions)", count(figures.rate)),
    }
}

fn count(value: f64) -> String {
    match value.round() as u64 {
        whole @ ..1000 => whole.to_string(),
        whole => format!("{},{:03}", count((whole / 1000) as f64), whole % 1000),
    }
}

fn time(micros: f64) -> String {
    match micros {
        ..100.0 => format!("{micros:.1} µs"),
        100.0..1e3 => format!("{micros:.0} µs"),
        1e3..1e6 => format!("{:.1} ms", micros / 1e3),
        _ => format!("{:.1} s", micros / 1e6),
    }
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}
