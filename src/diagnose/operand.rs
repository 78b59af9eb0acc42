//! The memory that a cuBLAS call's arguments describe. Matrices are stored by columns.

use crate::capsule::{LibraryCall, LibraryValue};
use crate::frameworks::cublas;

/// An integer argument of the call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Named {
    pub name: &'static str,
    pub value: i64,
}

/// What an operand has in place of a size or a step that does not apply to it.
pub const ONE: Named = Named { name: "", value: 1 };

/// A batch of matrices. A vector is a matrix with one row, whose `step` is its increment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operand {
    /// The argument that points to it, or to its table.
    pub name: &'static str,
    pub entry: Option<u64>,
    pub pointer: u64,
    /// Whether its elements are the pointers to a batch's matrices.
    pub is_table: bool,
    pub is_output: bool,
    /// In bytes.
    pub element: u64,
    pub rows: Named,
    pub columns: Named,
    /// The elements from one column to the next.
    pub step: Named,
    pub batch: Named,
    /// The elements from one matrix to the next.
    pub stride: Named,
}

/// The names of an operand's pointer, table, type, step and stride.
type Names = [&'static str; 5];
const A: Names = ["A", "Aarray", "Atype", "lda", "strideA"];
const B: Names = ["B", "Barray", "Btype", "ldb", "strideB"];
const C: Names = ["C", "Carray", "Ctype", "ldc", "strideC"];
const X: Names = ["x", "xarray", "", "incx", "stridex"];
const Y: Names = ["y", "yarray", "", "incy", "stridey"];

/// Each operand, with the table that leads to it if there is one; its own `pointer` is then the
/// table's. `None` if the call has nothing to compute, or is not understood.
pub fn operands(call: &LibraryCall) -> Option<Vec<(Operand, Option<Operand>)>> {
    let named = |name| Some(Named { name, value: call.integer(name)? });
    let stored = |flag, rows: Named, columns: Named| match call.get(flag)? {
        LibraryValue::Operation(0) => Some((rows, columns)),
        LibraryValue::Operation(1 | 2) => Some((columns, rows)),
        _ => None,
    };
    let (m, n, batch) = (named("m")?, named("n")?, named("batchCount").unwrap_or(ONE));
    [m, n, batch].iter().all(|size| size.value > 0).then_some(())?;
    let shapes = match named("k") {
        Some(k) => [(A, stored("transa", m, k)?), (B, stored("transb", k, n)?), (C, (m, n))],
        None => {
            let (output, input) = stored("trans", m, n)?;
            [(A, (m, n)), (X, (ONE, input)), (Y, (ONE, output))]
        }
    };
    let operand = |(names, (rows, columns)): (Names, (Named, Named))| {
        let ([direct, table, data_type, step, stride], is_output) =
            (names, [C, Y].contains(&names));
        let name = if call.get(table).is_some() { table } else { direct };
        let LibraryValue::Pointer(pointer) = call.get(name)? else { return None };
        let element = match call.get(data_type) {
            Some(LibraryValue::DataType(code)) => cublas::data_type(code)?.1,
            _ => cublas::element_size(&call.function, is_output)?,
        };
        // A negative increment goes through the same elements from the other end.
        let step = Named { name: step, value: call.integer(step)?.checked_abs()? };
        let (entry, is_table) = (None, false);
        let one = Operand {
            name,
            entry,
            pointer,
            is_table,
            is_output,
            element,
            rows,
            columns,
            step,
            batch: ONE,
            stride: ONE,
        };
        Some(if name == table {
            let (rows, columns, step) = (ONE, batch, ONE);
            (one, Some(Operand { is_table: true, element: 8, rows, columns, step, ..one }))
        } else {
            (Operand { batch, stride: named(stride).unwrap_or(ONE), ..one }, None)
        })
    };
    // With `k` at zero the inputs are not read.
    let used =
        shapes.into_iter().filter(|(_, (rows, columns))| rows.value > 0 && columns.value > 0);
    used.map(operand).collect()
}

impl Operand {
    pub fn is_vector(&self) -> bool {
        self.rows == ONE
    }

    pub fn sizes(&self) -> impl Iterator<Item = Named> + use<> {
        [self.rows, self.columns, self.batch].into_iter().filter(|size| *size != ONE)
    }

    /// The bytes from the pointer to the first that the call uses, and to the end of the last.
    pub fn reach(&self) -> (i128, i128) {
        let (last, matrix) = (span(self.batch, self.stride), span(self.columns, self.step));
        let end = last.max(0).saturating_add(matrix).saturating_add(self.rows.value.into());
        (self.bytes(last.min(0)), self.bytes(end))
    }

    /// The sizes in bytes that a program would allocate for it: its reach, and that with the padding
    /// of the last column or the last matrix.
    pub fn footprints(&self) -> [i128; 3] {
        let (reach, whole) = (self.reach().1, product(self.batch, self.stride));
        let padding =
            self.bytes((i128::from(self.step.value) - i128::from(self.rows.value)).max(0));
        [reach, reach.saturating_add(padding), self.bytes(whole).max(reach)]
    }

    /// The same with another value for an argument. A step or a stride that left no gap is taken
    /// to have been computed from it.
    pub fn with(&self, name: &str, value: i64) -> Self {
        let mut new = *self;
        for it in [&mut new.rows, &mut new.columns, &mut new.step, &mut new.batch, &mut new.stride]
        {
            it.value = if it.name == name { value } else { it.value };
        }
        if name == self.rows.name && self.step.value == self.rows.value {
            new.step.value = value;
        }
        if name != self.stride.name && product(self.columns, self.step) == self.stride.value.into()
        {
            new.stride.value = new.columns.value.saturating_mul(new.step.value);
        }
        new
    }

    fn bytes(&self, elements: i128) -> i128 {
        elements.saturating_mul(self.element.into())
    }
}

fn product(a: Named, b: Named) -> i128 {
    i128::from(a.value) * i128::from(b.value)
}

/// From the first of `count` things that lie `step` apart to the last.
fn span(count: Named, step: Named) -> i128 {
    product(count, step) - i128::from(step.value)
}
