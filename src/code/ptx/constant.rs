//! Integer constant expressions, as in `[%rd1+4*8]`, which inline assembly leaves unfolded.

use super::token::{self, Tokens};

const DEEPEST: u32 = 32;

/// Takes an expression. `None` for comparisons, casts and whatever else depends on signedness.
pub fn integer(tokens: &mut Tokens) -> Option<i64> {
    binary(tokens, 0, 0)
}

fn binary(tokens: &mut Tokens, loosest: u8, depth: u32) -> Option<i64> {
    let mut left = unary(tokens, depth)?;
    loop {
        let operator = tokens.peek()?;
        let binding = match operator {
            "|" => 1,
            "^" => 2,
            "&" => 3,
            "<" | ">" => 4,
            "+" | "-" => 5,
            "*" | "/" | "%" => 6,
            _ => 0,
        };
        if binding <= loosest {
            return Some(left);
        }
        tokens.next();
        // A shift is two tokens.
        (!matches!(operator, "<" | ">") || tokens.eat(operator)).then_some(())?;
        let right = binary(tokens, binding, depth)?;
        left = match operator {
            "|" => left | right,
            "^" => left ^ right,
            "&" => left & right,
            "+" => left.wrapping_add(right),
            "-" => left.wrapping_sub(right),
            "*" => left.wrapping_mul(right),
            "<" => left.checked_shl(right.try_into().ok()?)?,
            _ if left < 0 || right < 0 => return None,
            ">" => left.checked_shr(right.try_into().ok()?)?,
            "/" => left.checked_div(right)?,
            _ => left.checked_rem(right)?,
        };
    }
}

fn unary(tokens: &mut Tokens, depth: u32) -> Option<i64> {
    (depth < DEEPEST).then_some(())?;
    match tokens.next()? {
        "+" => unary(tokens, depth + 1),
        "-" => unary(tokens, depth + 1).map(i64::wrapping_neg),
        "~" => unary(tokens, depth + 1).map(|value| !value),
        "(" => binary(tokens, 0, depth + 1).filter(|_| tokens.eat(")")),
        word => token::integer(word).map(|value| value as i64),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_precedence_of_c() {
        let value = |text: &str| integer(&mut Tokens::new(&format!("{text}]")));
        let known =
            [("+4*8", 32), ("+-4", -4), ("1+2*3-4-1", 2), ("(1+2)*0x10", 48), ("1<<2+1", 8)];
        for (text, expected) in known.into_iter().chain([("~7&64/2 % 5|1", 1), ("64>>2>>1", 8)]) {
            assert_eq!(value(text), Some(expected), "{text}");
        }
        for text in ["1/0", "-8>>1", "1<2", "1<<64", "1.5", "(1", &"(".repeat(100_000)] {
            assert_eq!(value(text), None, "{text:.9}");
        }
    }
}
