//! Parses the instructions that nvdisasm prints. It knows their syntax, and nothing of their meaning.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instruction<'a> {
    pub offset: u32,
    /// All of it but the offset and the semicolon.
    pub text: &'a str,
    pub guard: Option<Predicate>,
    pub opcode: &'a str,
    pub modifiers: Vec<&'a str>,
    pub operands: Vec<Operand<'a>>,
    /// Whether the guard or an operand could not be parsed. Then there are no operands.
    pub malformed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operand<'a> {
    pub kind: Kind<'a>,
    /// `-x`. The sign of an immediate is part of its value.
    pub negated: bool,
    /// `~x`.
    pub inverted: bool,
    /// `|x|`.
    pub absolute: bool,
    /// As in `H0_H0`. Hints to the register cache are left out.
    pub suffixes: Vec<&'a str>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind<'a> {
    Register(Register),
    Predicate(Predicate),
    /// Printed in hexadecimal.
    Integer(i64),
    /// Printed in decimal, or as an infinity or a NaN, whose payload nvdisasm does not show.
    Float(f64),
    Constant(Constant),
    Address(Address),
    /// Any other word, such as `SR_TID.X`, `PR` or `B0`.
    Name(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    pub uniform: bool,
    /// `None` for `RZ` and `URZ`, which read as 0.
    pub number: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Predicate {
    pub uniform: bool,
    /// `None` for `PT` and `UPT`, which read as true.
    pub number: Option<u8>,
    pub negated: bool,
}

/// `c[bank][index+offset]`. An index of `RZ` is none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Constant {
    pub bank: u32,
    pub index: Option<Register>,
    pub offset: i32,
}

/// `[base+uniform+offset]`, less any `desc[URn]` before it, which is no part of the address.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Address {
    pub base: Option<Register>,
    /// The bits of the base, where `.64` or `.U32` gives them.
    pub base_bits: Option<u32>,
    /// The power of two by which `.X4`, `.X8` or `.X16` multiplies the base.
    pub shift: u32,
    pub uniform: Option<Register>,
    pub offset: i32,
}

impl Instruction<'_> {
    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    /// Fails if there is any other modifier.
    pub fn only(&self, known: &[&str]) -> Option<()> {
        self.modifiers.iter().all(|modifier| known.contains(modifier)).then_some(())
    }

    /// The opcode, or for a uniform instruction that of its plain twin.
    pub fn family(&self) -> &str {
        const TWINS: [&str; 24] = [
            "MOV",
            "IADD3",
            "IADD",
            "VIADD",
            "IMAD",
            "LEA",
            "SHF",
            "LOP3",
            "PLOP3",
            "ISETP",
            "SEL",
            "IMNMX",
            "VIMNMX",
            "IABS",
            "PRMT",
            "SGXT",
            "BMSK",
            "FLO",
            "POPC",
            "BREV",
            "LDC",
            "P2UR",
            "R2UP",
            "VIADDMNMX",
        ];
        const FLOAT_TWINS: [&str; 13] = [
            "FADD", "FMUL", "FFMA", "FSEL", "FSET", "FSETP", "FMNMX", "FRND", "I2F", "I2FP", "F2I",
            "F2F", "F2FP",
        ];
        let is_twin = |twin: &&str| TWINS.contains(twin) || FLOAT_TWINS.contains(twin);
        self.opcode.strip_prefix('U').filter(is_twin).unwrap_or(self.opcode)
    }
}

impl Operand<'_> {
    /// Whether it has no sign, bars or suffix.
    pub fn is_plain(&self) -> bool {
        !self.negated && !self.inverted && !self.absolute && self.suffixes.is_empty()
    }

    pub fn register(&self) -> Option<Register> {
        if let Kind::Register(register) = self.kind { Some(register) } else { None }
    }

    pub fn predicate(&self) -> Option<Predicate> {
        if let Kind::Predicate(predicate) = self.kind { Some(predicate) } else { None }
    }

    pub fn integer(&self) -> Option<i64> {
        if let Kind::Integer(value) = self.kind { Some(value) } else { None }
    }

    pub fn name(&self) -> Option<&str> {
        if let Kind::Name(name) = self.kind { Some(name) } else { None }
    }

    /// The value of `PT` or `!PT`.
    pub fn truth(&self) -> Option<bool> {
        self.predicate().filter(|found| found.number.is_none()).map(|found| !found.negated)
    }
}

impl Register {
    /// The register `count` places on, in a pair or a vector. Every part of `RZ` is `RZ`.
    pub fn plus(self, count: u8) -> Option<Self> {
        let Some(number) = self.number else { return Some(self) };
        Some(Self { number: Some(number.checked_add(count)?), ..self })
    }
}

/// The lines that start with an offset. Others are directives and comments.
pub fn parse(text: &str) -> Vec<Instruction<'_>> {
    text.lines().filter_map(line).collect()
}

fn line(line: &str) -> Option<Instruction<'_>> {
    let (offset, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
    let offset = u32::from_str_radix(offset, 16).ok()?;
    let text = rest.split(';').next()?.trim();
    let (guard, rest) = match text.strip_prefix('@').map(first_word) {
        Some((guard, rest)) => (Some(predicate(guard)), rest),
        None => (None, text),
    };
    let (mnemonic, rest) = first_word(rest);
    let mut parts = mnemonic.split('.');
    // What follows `(*` is a note, such as the targets of a branch.
    let words = rest.split("(*").next()?.split([',', ' ', '\t']).filter(|word| !word.is_empty());
    let operands = operands(words).filter(|_| guard != Some(None));
    Some(Instruction {
        offset,
        text,
        guard: guard.flatten(),
        opcode: parts.next()?,
        modifiers: parts.collect(),
        malformed: operands.is_none(),
        operands: operands.unwrap_or_default(),
    })
}

fn first_word(text: &str) -> (&str, &str) {
    text.trim_start().split_once([' ', '\t']).unwrap_or((text.trim_start(), ""))
}

fn operands<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<Vec<Operand<'a>>> {
    let mut operands = Vec::new();
    while let Some(word) = words.next() {
        // Some instructions print a constant with a space in it: `c[0x0] [0x160]`.
        let is_bank = word.contains("c[") && word.ends_with(']') && !word.contains("][");
        operands.push(operand(word, if is_bank { Some(words.next()?) } else { None })?);
    }
    Some(operands)
}

fn operand<'a>(word: &'a str, second: Option<&'a str>) -> Option<Operand<'a>> {
    let plain =
        |kind| Operand { kind, negated: false, inverted: false, absolute: false, suffixes: vec![] };
    let immediate = || integer(word).map(Kind::Integer).or_else(|| float(word).map(Kind::Float));
    if let Some(kind) = predicate(word).map(Kind::Predicate).or_else(immediate) {
        return Some(plain(kind));
    }
    let (negated, word) = prefix(word, '-');
    let (inverted, word) = prefix(word, '~');
    let (absolute, word) = prefix(word, '|');
    let (kind, rest) = if let Some(rest) = word.strip_prefix('c').filter(|r| r.starts_with('[')) {
        let (bank, rest) = bracketed(rest)?;
        let (inside, rest) = bracketed(second.unwrap_or(rest))?;
        (Kind::Constant(constant(bank, inside)?), rest)
    } else if word.starts_with('[') || word.starts_with("desc[") {
        let word = word.strip_prefix("desc").map_or(Some(word), |rest| Some(bracketed(rest)?.1))?;
        let (inside, rest) = bracketed(word)?;
        (Kind::Address(address(inside)?), rest)
    } else {
        let (first, rest) = word.split_at(word.find(['.', '|']).unwrap_or(word.len()));
        match register(first) {
            Some(register) => (Kind::Register(register), rest),
            None if negated || inverted || absolute => return None,
            None => return Some(plain(Kind::Name(word))),
        }
    };
    let is_closed = rest.matches('|').count() == usize::from(absolute);
    (is_closed && (rest.is_empty() || rest.starts_with(['.', '|']))).then_some(())?;
    let suffixes = rest.split(['.', '|']).filter(|suffix| !["", "reuse"].contains(suffix));
    Some(Operand { kind, negated, inverted, absolute, suffixes: suffixes.collect() })
}

fn prefix(word: &str, sign: char) -> (bool, &str) {
    word.strip_prefix(sign).map_or((false, word), |rest| (true, rest))
}

/// What is in the leading brackets, and what follows them.
fn bracketed(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('[')?.split_once(']')
}

fn register(word: &str) -> Option<Register> {
    let (uniform, word) = prefix(word, 'U');
    let number = word.strip_prefix('R')?;
    let number = if number == "Z" { None } else { Some(number.parse().ok()?) };
    Some(Register { uniform, number })
}

fn predicate(word: &str) -> Option<Predicate> {
    let (negated, word) = prefix(word, '!');
    let (uniform, word) = prefix(word, 'U');
    let number = word.strip_prefix('P')?;
    let number = if number == "T" { None } else { Some(number.parse().ok().filter(|&n| n < 7)?) };
    Some(Predicate { uniform, number, negated })
}

fn integer(word: &str) -> Option<i64> {
    let (negative, word) = prefix(word, '-');
    let value = u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()? as i64;
    Some(if negative { value.wrapping_neg() } else { value })
}

fn float(word: &str) -> Option<f64> {
    let (negative, word) = prefix(prefix(word, '+').1, '-');
    let value = match word {
        "INF" => f64::INFINITY,
        "QNAN" | "SNAN" | "NAN" => f64::NAN,
        _ if word.starts_with(|first: char| first.is_ascii_digit()) => word.parse().ok()?,
        _ => return None,
    };
    Some(if negative { -value } else { value })
}

fn constant(bank: &str, inside: &str) -> Option<Constant> {
    let Address { base, base_bits: None, shift: 0, uniform, offset } = address(inside)? else {
        return None;
    };
    let mut registers = base.into_iter().chain(uniform).filter(|found| found.number.is_some());
    let index = registers.next();
    let bank = u32::try_from(integer(bank)?).ok()?;
    registers.next().is_none().then_some(Constant { bank, index, offset })
}

fn address(inside: &str) -> Option<Address> {
    let mut address = Address::default();
    for term in inside.split('+') {
        if let Some(offset) = integer(term) {
            address.offset = address.offset.checked_add(i32::try_from(offset).ok()?)?;
            continue;
        }
        let mut parts = term.split('.');
        let register = register(parts.next()?)?;
        let place = if register.uniform { &mut address.uniform } else { &mut address.base };
        place.replace(register).is_none().then_some(())?;
        for suffix in parts {
            match suffix {
                "reuse" => {}
                "64" if register.uniform => {}
                _ if register.uniform => return None,
                "64" => address.base_bits = Some(64),
                "U32" => address.base_bits = Some(32),
                "X4" => address.shift = 2,
                "X8" => address.shift = 3,
                "X16" => address.shift = 4,
                _ => return None,
            }
        }
    }
    Some(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only_operand(text: &str) -> Option<Operand<'_>> {
        operands(text.split(' '))?.pop()
    }

    fn r(number: u8) -> Register {
        Register { uniform: false, number: Some(number) }
    }

    #[test]
    fn a_line_has_an_offset_a_guard_modifiers_and_operands() {
        let text =
            ".headerflags x\n  /*01a0*/  @!UP1 BRX.U R4 -0x1b0 (*\"TARGETS a,b\"*); /* 0x1 */";
        let [i] = &parse(text)[..] else { panic!() };
        assert_eq!((i.offset, i.opcode, &i.modifiers[..]), (0x1a0, "BRX", &["U"][..]));
        assert_eq!(i.guard, Some(Predicate { uniform: true, number: Some(1), negated: true }));
        assert_eq!((i.operands[0].register(), i.operands[1].integer()), (Some(r(4)), Some(-0x1b0)));
    }

    #[test]
    fn operands_of_each_kind() {
        let uniform = Some(Register { uniform: true, number: Some(6) });
        let address = Address { base: Some(r(2)), offset: -8, ..Address::default() };
        for (text, kind) in [
            ("R7.reuse", Kind::Register(r(7))),
            ("-INF", Kind::Float(f64::NEG_INFINITY)),
            ("2.5e-01", Kind::Float(0.25)),
            ("SR_TID.X", Kind::Name("SR_TID.X")),
            ("c[0x3][R1+0x4]", Kind::Constant(Constant { bank: 3, index: Some(r(1)), offset: 4 })),
            ("c[0x0] [RZ]", Kind::Constant(Constant { bank: 0, index: None, offset: 0 })),
            ("desc[UR4][R2.64+-0x8]", Kind::Address(Address { base_bits: Some(64), ..address })),
            ("[R2.X16+UR6+-0x8]", Kind::Address(Address { shift: 4, uniform, ..address })),
        ] {
            assert_eq!(only_operand(text).filter(Operand::is_plain).unwrap().kind, kind);
        }
        for text in ["-|R3|.reuse.H0_H0", "-|R3.H0_H0|"] {
            let found = only_operand(text).unwrap();
            assert!(found.negated && found.absolute && found.suffixes == ["H0_H0"], "{text}");
        }
    }

    #[test]
    fn a_broken_operand_or_guard_leaves_the_opcode() {
        for text in ["LD R0, [R2", "LD R0, [R2+R3]", "LD |R0", "LD c[0x0]", "@Q LD R0", "LD -X"] {
            let line = format!("/*0000*/ {text} ;");
            let i = &parse(&line)[0];
            assert!(i.malformed && i.opcode == "LD" && i.operands.is_empty(), "{text}");
        }
    }
}
