//! What the user can change in a launch before replaying it.

use super::Subject;
use crate::trace::Span;

pub struct Field {
    /// The `NAME` of an assignment.
    pub name: String,
    /// `None` for a part of the launch's shape.
    pub span: Option<Span>,
    pub recorded: String,
}

/// None unless the launch failed, since only then was its memory captured.
pub fn all(subject: &Subject) -> Vec<Field> {
    let Some(launch) = subject.launch().filter(|_| subject.finding.is_some()) else {
        return Vec::new();
    };
    let mut fields = Vec::new();
    let mut add = |span, recorded| {
        let field = |name| Field { name, span: Some(span), recorded };
        fields.extend(launch.assignment_name(span).map(field));
    };
    for row in subject.rows() {
        let Some(param) = row.param.map(|param| &launch.signature.params[param]) else { continue };
        let guilty = subject.verdict().argument == Some(row.span);
        let whole = guilty || subject.case().resolve(launch.value(row.span)).is_some();
        if param.size <= 8 || row.span.size < 8 || whole {
            add(row.span, row.value.clone());
            continue;
        }
        // Nothing says what a struct's fields are, so what is no pointer goes in 32-bit halves.
        for offset in [row.span.offset, row.span.offset + 4] {
            let half = Span { offset, size: 4 };
            add(half, (launch.value(half) as i32).to_string());
        }
    }
    let shape = launch.call.shape;
    let parts = [
        ("grid", shape.grid.as_size()),
        ("block", shape.block.as_size()),
        ("shared", shape.shared.to_string()),
    ];
    fields.extend(parts.map(|(name, recorded)| Field { name: name.into(), span: None, recorded }));
    fields
}
