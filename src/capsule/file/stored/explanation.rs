//! The stored form of an explanation and its formulas.

use super::case::SourceLine;
use super::checking::AccessKind;
use super::convert::{Stored, stored};
use super::scalar::Scalar;
use crate::code::{self, ptx};
use crate::cuda::Dim3;
use crate::finding;

stored! {
    /// Always flattened, so that its owner has either a `ptx_line` key or a `sass_offset` key.
    enum CodeLoc for code::CodeLoc {
        #[serde(rename = "ptx_line")]
        PtxLine(line: u32),
        #[serde(rename = "sass_offset")]
        SassOffset(offset: u32),
    }

    struct Explanation for finding::Explanation {
        block: Dim3,
        thread: Dim3,
        #[serde(flatten)]
        at: CodeLoc,
        source: Vec<SourceLine>,
        #[serde(rename = "mishap")]
        fault: ThreadFault,
        conditions: Vec<Condition>,
        steps: Vec<Step>,
        #[serde(default)]
        failed_test: Option<FailedTest>,
    }

    struct FailedTest for finding::FailedTest {
        #[serde(flatten)]
        at: CodeLoc,
        tested: Scalar,
        order: Order,
        bound: Scalar,
        bound_argument: Option<u32>,
        element: Option<TestedElement>,
    }

    enum Order for finding::Order {
        Less, LessOrEqual, Equal, NotEqual, GreaterOrEqual, Greater, Unordered
    }

    struct TestedElement for finding::TestedElement {
        load: Load,
        value: Scalar,
        accepted: Vec<Interval>,
        substitute: Option<u64>,
        limit: Option<i64>,
        is_limit_given: bool,
        is_computed: bool,
        is_index: bool,
        peers: Option<Peers>,
    }

    struct Interval for finding::Interval { first: i64, last: i64 }

    struct Peers for finding::Peers { runs: Vec<Run>, is_exact: bool }

    struct Run for finding::Run { start: u64, step: u64, count: u64 }

    enum ThreadFault for finding::ThreadFault {
        Access { access: Access, address: Formula, within: Option<Window>, iterations: Option<u64> },
        StackOverflow { function: String, depth: u32, deepest: u64 },
        Assert { message: String, file: String, line: u32, function: String },
        Trap,
        TensorCopy(copy: Box<TensorCopy>),
        Surface(access: Box<SurfaceAccess>),
    }

    struct SurfaceAccess for finding::SurfaceAccess<finding::Formula> {
        kind: AccessKind,
        bytes: Option<u32>,
        is_layered: bool,
        extent: Vec<u64>,
        handle: Formula,
        coordinates: Vec<Formula>,
    }

    struct TensorCopy for finding::TensorCopy {
        kind: AccessKind,
        space: Space,
        map_address: u64,
        map: Vec<u8>,
        base: Formula,
        coordinates: Vec<Formula>,
        flaw: CopyFlaw,
    }

    enum CopyFlaw for finding::CopyFlaw {
        PrivateMap,
        WrongMap,
        InnerCoordinate,
        NegativeCoordinate,
        Outside { last: u64 },
        SharedAlignment { excess: u64 },
        SharedRoom { room: u64, is_dynamic: bool },
    }

    struct Access for ptx::Access {
        kind: AccessKind,
        space: Space,
        address: u64,
        size: u32,
        element: u32,
    }

    enum Space for ptx::Space { Global, Const, Shared, Local, Param }

    struct Window for finding::Window { variable: Option<String>, start: u64, size: u64 }

    struct Condition for finding::Condition {
        left: Formula,
        relation: Relation,
        right: Formula,
        #[serde(flatten)]
        at: CodeLoc,
    }

    enum Relation for finding::Relation { Less, LessOrEqual, Equal, NotEqual }

    struct Step for finding::Step {
        #[serde(flatten)]
        at: CodeLoc,
        register: String,
        value: u64,
    }

    struct Formula for finding::Formula { terms: Vec<Term> }

    struct Term for finding::Term { coefficient: i64, factors: Vec<Factor> }

    struct Factor for finding::Factor { atom: Atom, value: i64 }

    enum Atom for finding::Atom {
        Param { offset: u32, size: u32 },
        Builtin(name: String),
        Variable { name: String, space: Space },
        Iteration,
        Load(load: Box<Load>),
        Op { name: String, operands: Vec<Formula> },
        Wrapped(wrap: Box<Wrap>),
        Opaque,
    }

    struct Load for finding::Load {
        address: Formula,
        size: u32,
        #[serde(flatten)]
        at: CodeLoc,
    }

    struct Wrap for finding::Wrap {
        exact: Formula,
        bits: u32,
        #[serde(flatten)]
        at: CodeLoc,
        operands: Vec<i64>,
        #[serde(default)]
        operator: Option<char>,
    }
}
