//! Cuts PTX into statements. Each keeps its place in the text, so one that is not understood
//! survives untouched in a rewritten copy.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::Declaration;
use super::declaration::{MOST_INITIALISED, skip_parentheses};
use super::token::{self, Tokens};

/// Looking a name up costs a step for each block around it. Compilers nest only a few.
const DEEPEST_BLOCK: usize = 64;

#[derive(Debug)]
pub struct Statement {
    pub span: Range<usize>,
    /// From 1.
    pub line: u32,
    pub kind: Kind,
}

#[derive(Debug)]
pub enum Kind {
    AddressSize(u32),
    File(u64, String),
    Loc {
        at: Position,
        inlined_at: Option<Position>,
    },
    /// Up to, and not including, the body's `{`.
    Header(Box<Header>),
    Open,
    Close,
    Label(String),
    /// The labels that a `brx.idx` chooses from.
    BranchTargets(Vec<String>),
    Declarations(Vec<Declaration>),
    Instruction,
    Other,
}

/// A file's number, a line and a column.
pub type Position = [u64; 3];

#[derive(Clone, Debug)]
pub struct Header {
    pub name: String,
    pub is_kernel: bool,
    pub returns: Vec<Declaration>,
    pub params: Vec<Declaration>,
}

pub fn scan(text: &str) -> Result<Vec<Statement>> {
    let mut tokens = Tokens::new(text);
    let mut statements = Vec::new();
    let (mut line, mut counted) = (1, 0);
    let (mut depth, mut initialised) = (0usize, 0);
    while let Some(first) = tokens.peek() {
        let start = tokens.start();
        line += text[counted..start].bytes().filter(|&byte| byte == b'\n').count() as u32;
        counted = start;
        let kind = statement(&mut tokens, &mut initialised).with_context(|| {
            format!("PTX line {line}: the statement at `{first:.40}` is malformed or unfinished")
        })?;
        depth += usize::from(matches!(kind, Kind::Open));
        depth = depth.saturating_sub(matches!(kind, Kind::Close).into());
        ensure!(depth <= DEEPEST_BLOCK, "PTX line {line}: blocks nest over {DEEPEST_BLOCK} deep");
        ensure!(
            initialised <= MOST_INITIALISED,
            "PTX line {line}: the variables' initial values are over the limit of {} MiB",
            MOST_INITIALISED >> 20
        );
        statements.push(Statement { span: start..tokens.end(), line, kind });
    }
    Ok(statements)
}

fn statement(tokens: &mut Tokens, initialised: &mut usize) -> Option<Kind> {
    let mut whole = tokens.clone();
    Some(match tokens.next()? {
        "{" => Kind::Open,
        "}" => Kind::Close,
        ";" => Kind::Other,
        ".version" | ".target" => words(tokens).map(|_| Kind::Other)?,
        ".address_size" => Kind::AddressSize(tokens.integer()?.try_into().ok()?),
        ".section" => tokens.skip_past("}").then_some(Kind::Other)?,
        ".branchtargets" => Kind::BranchTargets(words(tokens)?),
        ".loc" => loc(tokens)?,
        ".file" => file(tokens)?,
        name if token::is_name(name) && tokens.eat(":") => Kind::Label(name.to_owned()),
        first if first.starts_with('.') => {
            *tokens = whole.clone();
            let leading = || whole.clone().take_while(|word| word.starts_with('.'));
            let says = |words: &[&str]| {
                leading().flat_map(|word| word.split('.')).any(|word| words.contains(&word))
            };
            if says(&["entry", "func"]) {
                return header(tokens, says(&["entry"])).map(|found| Kind::Header(found.into()));
            }
            let declares = says(&["reg", "global", "const", "shared", "local", "param"]);
            tokens.skip_past(";").then_some(())?;
            let declarations = declares.then(|| Declaration::parse(&mut whole)).flatten();
            *initialised +=
                declarations.iter().flatten().map(Declaration::initialised).sum::<usize>();
            declarations.filter(|_| whole.eat(";")).map_or(Kind::Other, Kind::Declarations)
        }
        _ => tokens.skip_past(";").then_some(Kind::Instruction)?,
    })
}

/// Words with commas between them.
fn words(tokens: &mut Tokens) -> Option<Vec<String>> {
    let mut found = vec![tokens.next()?.to_owned()];
    while tokens.eat(",") {
        found.push(tokens.next()?.to_owned());
    }
    Some(found)
}

fn file(tokens: &mut Tokens) -> Option<Kind> {
    let number = tokens.integer()?;
    let mut path = token::unquote(tokens.next()?)?;
    // LLVM may give the folder and the name apart.
    if tokens.peek().is_some_and(|next| next.starts_with('"')) {
        let name = token::unquote(tokens.next()?)?;
        path = std::path::Path::new(&path).join(name).to_string_lossy().into_owned();
    }
    if tokens.eat(",") {
        words(tokens)?;
    }
    Some(Kind::File(number, path))
}

fn loc(tokens: &mut Tokens) -> Option<Kind> {
    let position =
        |tokens: &mut Tokens| Some([tokens.integer()?, tokens.integer()?, tokens.integer()?]);
    let at = position(tokens)?;
    let mut inlined_at = None;
    while tokens.eat(",") {
        if tokens.next()? == "inlined_at" {
            inlined_at = Some(position(tokens)?);
        } else {
            tokens.next()?;
            if tokens.eat("+") {
                tokens.integer()?;
            }
        }
    }
    Some(Kind::Loc { at, inlined_at })
}

fn header(tokens: &mut Tokens, is_kernel: bool) -> Option<Header> {
    while tokens.peek()?.starts_with('.') {
        if tokens.next()?.ends_with(".attribute") {
            skip_parentheses(tokens);
        }
    }
    let returns = parameters(tokens)?;
    let name = tokens.next().filter(|name| token::is_name(name))?.to_owned();
    let params = parameters(tokens)?;
    // Tuning directives follow, of which only a `.pragma` has a `;` of its own.
    while !matches!(tokens.peek()?, "{" | ";") {
        if tokens.next()? == ".pragma" {
            tokens.skip_past(";");
        }
    }
    Some(Header { name, is_kernel, returns, params })
}

fn parameters(tokens: &mut Tokens) -> Option<Vec<Declaration>> {
    let mut found = Vec::new();
    if tokens.eat("(") {
        while !tokens.eat(")") {
            let plain = |all: &Vec<Declaration>| all.iter().all(|it| it.initialised() == 0);
            found.extend(Declaration::parse(tokens).filter(plain)?);
            tokens.eat(",");
        }
    }
    Some(found)
}
