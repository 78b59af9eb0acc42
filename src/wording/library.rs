//! Mistakes in the arguments of a call to a library.

use super::names::Names;
use super::text::Text;
use crate::capsule::{LibraryCall, bytes, count};
use crate::cuda::HostAddr;
use crate::diagnose::mistake::{BadOperand, OperandClue, OperandFlaw, OverrunBlame, StepHabit};
use crate::diagnose::operand::{Named, ONE, Operand};

pub fn bad_operand(names: &Names, call: &LibraryCall, mistake: &BadOperand) -> Text {
    let (operand, function) = (&mistake.operand, call.name());
    let it = format!("{} of {function}", name(operand));
    let recorded = match operand.entry {
        Some(_) => "the table holds that pointer, and the call's sizes say that it is used",
        None => "the call is on record with that pointer, and its sizes say that it is used",
    };
    let text = match mistake.flaw {
        OperandFlaw::Null => Text::new(format!("{it} is null")).help("allocate it before the call"),
        OperandFlaw::NeverAllocated(failed) => {
            let (call, at) =
                names.failure(failed).map(|(it, at)| (&*it.call, at)).unwrap_or_default();
            Text::new(format!("{it} is null because the {call}{at} failed"))
                .help("check the result of that call")
                .test(format!("whether that call was to allocate {}", name(operand)))
        }
        OperandFlaw::Host => {
            Text::new(format!("{it} points into {}", names.host_memory(HostAddr(operand.pointer))))
                .help("copy it to device memory, and pass that pointer")
        }
        OperandFlaw::Freed(buffer) => Text::new(format!(
            "{it} points into {}, which was freed{}",
            names.allocation_in_full(buffer),
            names.freed_at(buffer)
        ))
        .help("free it only after the call"),
        OperandFlaw::Wild => {
            Text::new(format!("{it} is {:#x}, which is in no allocation", operand.pointer))
                .help("fill the table with `batchCount` device pointers")
        }
        OperandFlaw::Overrun { buffer, bytes, is_shared, blamed } => {
            let side = if bytes < 0 { "before the start" } else { "past the end" };
            let buffer = names.allocation_in_full(buffer);
            let leaves = format!("{} {side} of {buffer}", size(bytes));
            let pool = "the allocation may hold more than this operand, as a framework's pool does, so \
                        the operand's own memory may end sooner; `--guard` turns the pools off";
            return overrun(operand, &function, &leaves, blamed)
                .because(format!(
                    "by the call's arguments {} and reaches {leaves}",
                    layout(operand)
                ))
                .notes(is_shared.then_some(pool));
        }
    };
    text.because(recorded)
}

fn overrun(operand: &Operand, function: &str, leaves: &str, blamed: OverrunBlame) -> Text {
    let it = name(operand);
    match blamed {
        OverrunBlame::Step { given: Named { name, value }, fitting, habit } => {
            let wrong = if value < 0 { "negative" } else { "too large" };
            let why = match habit {
                Some(StepHabit::InBytes) => format!(
                    "a size in bytes is used as a count of {}-byte elements",
                    operand.element
                ),
                _ => format!("at {value}, {it} reaches {leaves}"),
            };
            let advice = match habit {
                Some(StepHabit::RowMajor) => ": cuBLAS stores a matrix by columns",
                Some(StepHabit::Padded(_)) => ", or allocate the padding too",
                _ => "",
            };
            Text::new(format!("`{name}` of {function} is {wrong}: {why}"))
                .help(format!(
                    "pass the `{name}` that {it} is stored with, such as {fitting}{advice}"
                ))
                .test(format!("whether {it} is stored with `{name}` = {value}"))
        }
        OverrunBlame::Size { given: Named { name, value }, fitting } => Text::new(format!(
            "`{name}` of {function} is too large: it is {value}, and {it} has room for {fitting}"
        ))
        .help(format!("pass the `{name}` that {it} was allocated for"))
        .test(format!("whether `{name}` is meant to be {value}")),
        OverrunBlame::Allocation => {
            let needed = size(operand.reach().1);
            Text::new(format!("{it} of {function} needs {needed}, and so reaches {leaves}"))
                .help(format!("allocate at least {needed} for it"))
        }
    }
}

pub fn clue(clue: OperandClue) -> String {
    match clue {
        OperandClue::EndsWith(Named { name, value }) => {
            format!("with `{name}` = {value} the operand ends just where its buffer does")
        }
        OperandClue::AlsoEndsWith(Named { name, value }, other) => {
            format!("`{other}` is overrun too, and also has room for just `{name}` = {value}")
        }
        OperandClue::DenseInBytes(Named { name, .. }) => {
            format!("the buffer is exactly the dense operand, and `{name}` is its step in bytes")
        }
        OperandClue::Habit(Named { name, .. }, habit) => match habit {
            StepHabit::InBytes => format!("`{name}` fits if it is taken as bytes"),
            StepHabit::RowMajor => {
                format!("`{name}` is the number of columns, as for a matrix that is stored by rows")
            }
            StepHabit::Padded(unit) => {
                format!("`{name}` is the value that fits, rounded up to a multiple of {unit}")
            }
            StepHabit::Borrowed(other) => format!("`{name}` equals `{other}`"),
        },
    }
}

/// As in "`A`", or "entry 3 of `Aarray`".
fn name(operand: &Operand) -> String {
    let entry = operand.entry.map_or(String::new(), |entry| format!("entry {entry} of "));
    format!("{entry}`{}`", operand.name)
}

fn size(signed: i128) -> String {
    bytes(signed.unsigned_abs().try_into().unwrap_or(u64::MAX))
}

/// As in "`A` has 48 columns of 64 4-byte elements, 256 apart,".
fn layout(operand: &Operand) -> String {
    let Operand { element, rows, columns, step, batch, stride, .. } = *operand;
    let elements = |size: Named| count(size.value as u64, &format!("{element}-byte element"));
    let one = match operand {
        _ if operand.is_table => count(columns.value as u64, "pointer"),
        _ if operand.is_vector() => format!("{}, {} apart,", elements(columns), step.value),
        _ => {
            let columns = count(columns.value as u64, "column");
            format!("{columns} of {}, {} apart,", elements(rows), step.value)
        }
    };
    let times = match batch {
        ONE => String::new(),
        _ => format!(" {} at a stride of {},", count(batch.value as u64, "time"), stride.value),
    };
    format!("{} has {one}{times}", name(operand))
}
