//! Parses expressions.

use softwarp_device::{Error, Result};
use softwarp_ir::Format;
use softwarp_ir::address::Space;

use super::Type;
use crate::program::integer;

/// It bounds the depth of the tree too.
const TOKEN_LIMIT: usize = 256;

/// From the loosest to the tightest. `@` makes an array of so many elements, as in GDB.
const OPERATORS: [&[&str]; 11] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["@"],
    &["+", "-"],
    &["*", "/", "%"],
];

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Literal(Type, u64),
    Name(String),
    Unary(char, Box<Expression>),
    Binary(&'static str, Box<[Expression; 2]>),
    Cast(Type, Box<Expression>),
    Index(Box<[Expression; 2]>),
    Member(Box<Expression>, String),
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || "_$".contains(c)
}

fn tokens(mut text: &str) -> Result<Vec<&str>> {
    let mut tokens: Vec<&str> = Vec::new();
    while let Some(first) = text.trim_start().chars().next() {
        text = text.trim_start();
        let is_number = text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit());
        let follows_operand = tokens.last().is_some_and(|last| last.ends_with(|c| is_word(c) || c == ']'));
        // After a bracket it may be either, and then a space tells.
        let is_register = first == '%'
            && !follows_operand
            && text[1..].starts_with(|c: char| c.is_alphabetic() || c == '_');
        let length = if is_number && !(first == '.' && follows_operand) {
            let is_exponent = |at: usize| text[..at].ends_with(['e', 'E']) && !text.starts_with("0x");
            text.char_indices()
                .find(|&(at, c)| !(is_word(c) || c == '.' || "+-".contains(c) && is_exponent(at)))
                .map(|it| it.0)
        } else if is_word(first) || is_register {
            text.char_indices().skip(1).find(|&(_, c)| !is_word(c)).map(|it| it.0)
        } else {
            let is_pair = ["||", "&&", "==", "!=", "<=", ">=", "<<", ">>", "->"]
                .iter()
                .any(|pair| text.starts_with(pair));
            Some(if is_pair { 2 } else { first.len_utf8() })
        };
        let token;
        (token, text) = text.split_at(length.unwrap_or(text.len()));
        tokens.push(token);
        if tokens.len() > TOKEN_LIMIT {
            return Err(Error::invalid(format!(
                "an expression may have at most {TOKEN_LIMIT} words and signs"
            )));
        }
    }
    Ok(tokens)
}

impl Expression {
    pub fn parse(text: &str) -> Result<Expression> {
        let tokens = tokens(text)?;
        let mut parser = Parser(&tokens);
        let expression = parser.binary(0)?;
        if parser.0.is_empty() { Ok(expression) } else { Err(parser.unexpected("an operator")) }
    }
}

struct Parser<'a>(&'a [&'a str]);

impl<'a> Parser<'a> {
    fn unexpected(&self, wanted: &str) -> Error {
        Error::invalid(format!(
            "expected {wanted}, but found {}",
            self.0.first().map_or("nothing".into(), |token| format!("`{token}`"))
        ))
    }

    fn take(&mut self, is_wanted: impl Fn(&str) -> bool) -> Option<&'a str> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| is_wanted(first))?;
        self.0 = rest;
        Some(first)
    }

    fn eat(&mut self, token: &str) -> bool {
        self.take(|own| own == token).is_some()
    }

    fn closed_by(&mut self, bracket: &str) -> Result<Expression> {
        let inner = self.binary(0)?;
        if self.eat(bracket) { Ok(inner) } else { Err(self.unexpected(&format!("`{bracket}`"))) }
    }

    /// Of operators from this level on.
    fn binary(&mut self, loosest: usize) -> Result<Expression> {
        let mut left = self.unary()?;
        let operators = || {
            OPERATORS
                .iter()
                .enumerate()
                .skip(loosest)
                .flat_map(|(level, all)| all.iter().map(move |&it| (level, it)))
        };
        while let Some((level, operator)) = operators().find(|(_, operator)| self.eat(operator)) {
            left = Expression::Binary(operator, [left, self.binary(level + 1)?].into());
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expression> {
        if let Some(operator) =
            self.take(|token| matches!(token, "-" | "!" | "~" | "*" | "&")).and_then(|it| it.chars().next())
        {
            return Ok(Expression::Unary(operator, self.unary()?.into()));
        }
        if let Some(ty) = self.cast() {
            return Ok(Expression::Cast(ty, self.unary()?.into()));
        }
        let mut operand = self.primary()?;
        while let Some(operator) = self.take(|token| matches!(token, "[" | "." | "->")) {
            operand = match operator {
                "[" => Expression::Index([operand, self.closed_by("]")?].into()),
                _ => Expression::Member(
                    operand.into(),
                    self.take(|it| it.starts_with(is_word))
                        .ok_or_else(|| self.unexpected("a member"))?
                        .into(),
                ),
            };
        }
        Ok(operand)
    }

    /// Such as `(@shared float *)`.
    fn cast(&mut self) -> Option<Type> {
        let (inner, rest) =
            self.0.strip_prefix(&["("])?.split_at(self.0.iter().position(|&token| token == ")")? - 1);
        let (space, inner) = match inner {
            ["@", "constant", inner @ ..] => (Space::Const, inner),
            ["@", "parameter", inner @ ..] => (Space::Param, inner),
            ["@", space, inner @ ..] => {
                (*Space::ALL.iter().find(|known| known.to_string() == *space)?, inner)
            }
            _ => (Space::Generic, inner),
        };
        let (words, stars) =
            inner.split_at(inner.iter().position(|&token| token == "*").unwrap_or(inner.len()));
        let mut ty = Type::named(&words.join(" ")).filter(|_| stars.iter().all(|&star| star == "*"))?;
        for outer in (0..stars.len()).rev() {
            ty = Type::Pointer(ty.into(), if outer == 0 { space } else { Space::Generic });
        }
        self.0 = &rest[1..];
        Some(ty)
    }

    fn primary(&mut self) -> Result<Expression> {
        if self.eat("(") {
            return self.closed_by(")");
        }
        let is_operand = |token: &str| token.contains(is_word);
        let token = self.take(is_operand).ok_or_else(|| self.unexpected("a name or a number"))?;
        if !token.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return Ok(Expression::Name(token.into()));
        }
        let single = || {
            Some(Expression::Literal(
                Type::Float(Format::F32),
                token.strip_suffix('f')?.parse::<f32>().ok()?.to_bits().into(),
            ))
        };
        let double =
            || Some(Expression::Literal(Type::Float(Format::F64), token.parse::<f64>().ok()?.to_bits()));
        let whole = integer(token).map(|bits| {
            // As in C, a hexadecimal number that needs the sign bit is unsigned.
            let is_word = bits <= if token.starts_with("0x") { u32::MAX.into() } else { i32::MAX as u64 };
            let size = if is_word { 4 } else { 8 };
            Expression::Literal(Type::Integer { size, signed: bits >> (8 * size - 1) == 0 }, bits)
        });
        whole
            .or_else(single)
            .or_else(double)
            .ok_or_else(|| Error::invalid(format!("`{token}` is not a number")))
    }
}
