//! The sentences that describe one mistake.

pub struct Text {
    pub summary: String,
    /// What shows it, apart from any repair.
    pub evidence: String,
    pub notes: Vec<String>,
    pub help: Option<String>,
    /// Completes "check ...": the one thing to look up that shows whether this is the mistake.
    pub test: Option<String>,
}

impl Text {
    pub fn new(summary: impl Into<String>) -> Self {
        let (evidence, notes, help, test) = Default::default();
        Self { summary: summary.into(), evidence, notes, help, test }
    }

    pub fn because(self, evidence: impl Into<String>) -> Self {
        Self { evidence: evidence.into(), ..self }
    }

    pub fn note(self, note: impl Into<String>) -> Self {
        self.notes(Some(note))
    }

    pub fn notes(mut self, notes: impl IntoIterator<Item: Into<String>>) -> Self {
        self.notes.extend(notes.into_iter().map(Into::into));
        self
    }

    pub fn test(self, test: impl Into<String>) -> Self {
        Self { test: Some(test.into()), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}
