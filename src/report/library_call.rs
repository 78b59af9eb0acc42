//! The library call that made a launch, with its arguments by name.

use serde::Serialize;

use super::style::{BOLD, PLAIN, Page};
use crate::capsule::{Case, LibraryArgument, LibraryValue};
use crate::frameworks::cublas;

#[derive(Serialize)]
pub struct LibraryCallJson {
    function: String,
    arguments: Vec<ArgumentJson>,
}

#[derive(Serialize)]
struct ArgumentJson {
    name: String,
    /// A number for an integer, and otherwise a string.
    value: serde_json::Value,
}

pub fn json(case: &Case) -> Option<LibraryCallJson> {
    let call = case.launch()?.library.as_ref()?;
    let argument = |LibraryArgument { name, value }: &LibraryArgument| ArgumentJson {
        name: name.clone(),
        value: match *value {
            LibraryValue::Integer(number) => number.into(),
            other => describe(case, other).into(),
        },
    };
    Some(LibraryCallJson {
        function: call.name(),
        arguments: call.arguments.iter().map(argument).collect(),
    })
}

pub fn table(page: &mut Page, case: &Case) {
    let Some(call) = case.launch().and_then(|launch| launch.library.as_ref()) else { return };
    page.gap();
    page.line(&[(PLAIN, "  launched by "), (BOLD, &call.name())]);
    // The handle and the addresses of the scalars say nothing about the operands.
    let shown = call.arguments.iter().filter(|it| !matches!(it.value, LibraryValue::Address(_)));
    let width = shown.clone().map(|argument| argument.name.len()).max().unwrap_or(0);
    for LibraryArgument { name, value } in shown {
        page.line(&[(PLAIN, &format!("    {name:width$}  {}", describe(case, *value)))]);
    }
}

fn describe(case: &Case, value: LibraryValue) -> String {
    let or_number = |name: Option<&str>, code: u32| name.map_or(code.to_string(), str::to_owned);
    match value {
        LibraryValue::Pointer(0) | LibraryValue::Address(0) => "null".into(),
        LibraryValue::Pointer(pointer) | LibraryValue::Address(pointer) => {
            case.resolve(pointer).unwrap_or(format!("{pointer:#x}"))
        }
        LibraryValue::Integer(number) => number.to_string(),
        LibraryValue::Operation(code) => or_number(cublas::operation(code), code),
        LibraryValue::DataType(code) => or_number(cublas::data_type(code).map(|it| it.0), code),
    }
}
