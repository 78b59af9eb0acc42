//! Declarations of registers, parameters and variables, with their initialisers.

use super::token::{self, Tokens};
use super::types::vector_length;
use super::{Literal, Space, Type};

/// The most bytes that a module's initialisers may give. Padding lets a few characters ask for many.
pub(super) const MOST_INITIALISED: usize = 256 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Declaration {
    /// With a `count`, the registers `name0` to `name{count - 1}`.
    Register {
        name: String,
        count: Option<u32>,
        ty: Type,
        vector: u32,
    },
    Variable(Variable),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub space: Space,
    /// 0 for an array of no stated length, such as dynamic shared memory.
    pub size: u64,
    pub alignment: u32,
    /// As in `.u64` or `.b8[24]`.
    pub ptx_type: String,
    /// Declared `.extern`.
    pub external: bool,
    /// The bytes that it starts with, as far as the initialiser goes; the rest are zero.
    pub initial: Vec<u8>,
    /// The places in `initial` that hold an address, which is known only once the module is loaded.
    pub relocations: Vec<Relocation>,
}

/// `size` bytes at `offset` hold `(address of symbol + addend) >> shift`.
#[derive(Clone, Debug, PartialEq)]
pub struct Relocation {
    pub offset: usize,
    pub size: usize,
    pub symbol: String,
    pub addend: u64,
    pub shift: u32,
}

/// What the words before the name say.
#[derive(Clone, Copy, Default)]
struct Qualifiers<'a> {
    /// `None` for a register.
    space: Option<Space>,
    ty: Option<(Type, &'a str)>,
    vector: Option<u32>,
    alignment: Option<u32>,
    external: bool,
}

impl Declaration {
    /// Takes one declaration, which may declare several names, up to its `;` or the next parameter.
    pub fn parse(tokens: &mut Tokens) -> Option<Vec<Self>> {
        let qualifiers = qualifiers(tokens)?;
        let mut declarations = vec![declarator(tokens, qualifiers)?];
        let mut initialised = declarations[0].initialised();
        while tokens.peek() == Some(",") && tokens.clone().nth(1).is_some_and(token::is_name) {
            tokens.next();
            let next = declarator(tokens, qualifiers)?;
            initialised += next.initialised();
            declarations.push(next);
            if initialised > MOST_INITIALISED {
                break;
            }
        }
        Some(declarations)
    }

    /// How many bytes its initialiser gives.
    pub(super) fn initialised(&self) -> usize {
        self.variable().map_or(0, |variable| variable.initial.len())
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Register { name, .. } | Self::Variable(Variable { name, .. }) => name,
        }
    }

    pub fn variable(&self) -> Option<&Variable> {
        match self {
            Self::Variable(variable) => Some(variable),
            Self::Register { .. } => None,
        }
    }
}

fn qualifiers<'a>(tokens: &mut Tokens<'a>) -> Option<Qualifiers<'a>> {
    let mut found = Qualifiers::default();
    // The space and alignment after `.ptr` are those of what the parameter points to.
    let mut pointee = false;
    while tokens.peek()?.starts_with('.') {
        for word in tokens.next()?.split('.') {
            match word {
                "ptr" => pointee = true,
                "extern" => found.external = true,
                "attribute" => skip_parentheses(tokens),
                "align" => {
                    let alignment = u32::try_from(tokens.integer()?).ok()?;
                    if !pointee {
                        found.alignment = Some(alignment.max(1));
                    }
                }
                _ if pointee => {}
                "texref" | "samplerref" | "surfref" if found.space == Some(Space::Param) => {
                    found.ty = Type::parse("u64").map(|ty| (ty, word));
                }
                _ => {
                    found.space = found.space.or(Space::parse(word));
                    found.vector = found.vector.or(vector_length(word));
                    found.ty = found.ty.or(Type::parse(word).map(|ty| (ty, word)));
                }
            }
        }
    }
    Some(found)
}

pub(super) fn skip_parentheses(tokens: &mut Tokens) {
    let mut depth = 0;
    tokens.find(|token| {
        depth += i64::from(*token == "(") - i64::from(*token == ")");
        depth <= 0 || *token == ";"
    });
}

fn declarator(tokens: &mut Tokens, qualifiers: Qualifiers) -> Option<Declaration> {
    let name = tokens.next().filter(|name| token::is_name(name))?.to_owned();
    let (ty, type_name) = qualifiers.ty?;
    let vector = qualifiers.vector.unwrap_or(1);
    let Some(space) = qualifiers.space else {
        let mut count = None;
        if tokens.eat("<") {
            count = Some(u32::try_from(tokens.integer()?).ok()?);
            tokens.eat(">").then_some(())?;
        }
        return Some(Declaration::Register { name, count, ty, vector });
    };

    let mut ptx_type = format!(".{type_name}");
    let mut lengths = Vec::new();
    while tokens.eat("[") {
        let length = if tokens.peek()? == "]" { 0 } else { tokens.integer()? };
        tokens.eat("]").then_some(())?;
        ptx_type += &format!("[{length}]");
        lengths.push(length);
    }
    if vector > 1 {
        ptx_type.insert_str(0, &format!(".v{vector}"));
        lengths.push(vector.into());
    }
    let mut variable = Variable {
        name,
        space,
        size: bytes_in(ty, &lengths)?,
        alignment: qualifiers.alignment.unwrap_or(ty.size() * vector),
        ptx_type,
        external: qualifiers.external,
        initial: Vec::new(),
        relocations: Vec::new(),
    };
    if tokens.eat("=") {
        initialiser(tokens, ty, &lengths, &mut variable)?;
        variable.size = variable.size.max(variable.initial.len() as u64);
    }
    Some(Declaration::Variable(variable))
}

fn bytes_in(ty: Type, lengths: &[u64]) -> Option<u64> {
    lengths.iter().try_fold(u64::from(ty.size()), |size, &length| size.checked_mul(length))
}

fn initialiser(tokens: &mut Tokens, ty: Type, lengths: &[u64], into: &mut Variable) -> Option<()> {
    /// Short rows are padded only up to here, so that a few characters cannot ask for gigabytes.
    const MOST_PADDED: u64 = 1 << 24;
    const MOST_DIMENSIONS: usize = 32;

    if !tokens.eat("{") {
        return element(tokens, ty, into);
    }
    let (_, inner) = lengths.split_first().filter(|_| lengths.len() <= MOST_DIMENSIONS)?;
    let row = bytes_in(ty, inner)?;
    let mut next_row = into.initial.len() as u64;
    while !tokens.eat("}") {
        if tokens.peek()? == "{" && next_row > into.initial.len() as u64 {
            (next_row <= MOST_PADDED).then(|| into.initial.resize(next_row as usize, 0))?;
        }
        initialiser(tokens, ty, inner, into)?;
        next_row = next_row.saturating_add(row);
        tokens.eat(",");
    }
    Some(())
}

/// A number, `symbol + 4`, `generic(symbol) + 4`, or one byte of those, as in `0xFF00(symbol)`.
fn element(tokens: &mut Tokens, ty: Type, into: &mut Variable) -> Option<()> {
    let size = ty.size() as usize;
    let masked = !token::is_name(tokens.peek()?) && tokens.clone().nth(1) == Some("(");
    let mut shift = 0;
    if masked {
        shift = tokens.integer()?.trailing_zeros() % 64;
        tokens.next();
    }
    let mut bits = 0;
    if token::is_name(tokens.peek()?) {
        let generic = tokens.eat("generic") && tokens.eat("(");
        let symbol = tokens.next()?.to_owned();
        (!generic || tokens.eat(")")).then_some(())?;
        let signed = matches!(tokens.peek()?, "+" | "-");
        let addend = if signed { Literal::parse(tokens)?.bits(ty) } else { 0 };
        let offset = into.initial.len();
        into.relocations.push(Relocation { offset, size, symbol, addend, shift });
    } else {
        bits = Literal::parse(tokens)?.bits(ty) >> shift;
    }
    into.initial.extend(&u128::from(bits).to_le_bytes()[..size]);
    (!masked || tokens.eat(")")).then_some(())
}

impl Variable {
    /// Whether it stands for the shared memory whose size is given at launch.
    pub fn is_dynamic_shared(&self) -> bool {
        self.space == Space::Shared && self.external && self.size == 0
    }
}
