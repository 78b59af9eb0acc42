//! What `doctor` prints.

use super::style::{BAD, BOLD, GOOD, PLAIN, Page};

pub struct Check {
    what: &'static str,
    pub found: String,
    /// What to do, if something is lacking.
    pub advice: Option<String>,
}

impl Check {
    pub fn works(what: &'static str, found: String) -> Self {
        Self { what, found, advice: None }
    }

    pub fn lacks(what: &'static str, found: String, advice: &str) -> Self {
        Self { what, found, advice: Some(advice.into()) }
    }
}

/// With ANSI styles, for `anstream` to keep or drop.
pub fn checklist(checks: &[Check]) -> String {
    let mut page = Page::default();
    for Check { what, found, advice } in checks {
        let verdict = if advice.is_some() { (BAD, "lacking ") } else { (GOOD, "ok      ") };
        page.line(&[verdict, (BOLD, &format!("{what:13}")), (PLAIN, found)]);
        advice.iter().for_each(|advice| page.labelled(BOLD, "help", advice));
    }
    page.finish()
}
