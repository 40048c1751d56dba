//! The parser's state, and its steps from token to token.

use std::collections::VecDeque;

use super::lexer::{Kind, Lexer, Token};
use super::{Datum, Name, Variable};
use crate::error::{Error, Line, Result};
use crate::limits;

#[derive(Clone)]
pub struct Parser<'a> {
    lexer: Lexer<'a>,
    pub(super) token: Token<'a>,
    previous_line: Line,
    /// The rest of a declaration that names several variables.
    pub(super) declared: VecDeque<Variable<'a>>,
    pub(super) map_f64_to_f32: bool,
    /// The debug data so far, if it is to be kept.
    pub sections: Option<Vec<(&'a str, Vec<Datum<'a>>)>>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let mut lexer = Lexer::new(text);
        let token = lexer.next()?;
        Ok(Self {
            lexer,
            token,
            previous_line: token.at,
            declared: VecDeque::new(),
            map_f64_to_f32: false,
            sections: None,
        })
    }

    /// The line of the last token that was read.
    pub fn line(&self) -> Line {
        self.previous_line
    }

    pub(super) fn advance(&mut self) -> Result<Token<'a>> {
        let token = self.token;
        self.previous_line = token.at;
        self.token = self.lexer.next()?;
        Ok(token)
    }

    /// Whether the next token is this mark, directive or word.
    pub(super) fn at(&self, text: &str) -> bool {
        self.token.text == text
    }

    pub(super) fn eat(&mut self, text: &str) -> Result<bool> {
        let found = self.at(text);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    pub(super) fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text)? { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    pub(super) fn name(&mut self) -> Result<Name<'a>> {
        if self.token.kind != Kind::Name {
            return Err(self.unexpected("a name"));
        }
        self.advance().map(|token| Name { text: token.text, at: token.at })
    }

    /// The next word without its dot, if it has one.
    pub(super) fn dotted(&self) -> Option<&'a str> {
        (self.token.kind == Kind::Dotted).then(|| &self.token.text[1..])
    }

    pub(super) fn string(&mut self) -> Result<&'a str> {
        if self.token.kind != Kind::String {
            return Err(self.unexpected("a string"));
        }
        self.advance().map(|token| &token.text[1..token.text.len() - 1])
    }

    /// An integer literal that fits `T`.
    pub(super) fn literal<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let value = match self.token.kind {
            Kind::Number(constant) => constant.as_integer().and_then(|value| value.try_into().ok()),
            _ => None,
        };
        let value = value.ok_or_else(|| self.unexpected("a whole number of moderate size"))?;
        self.advance()?;
        Ok(value)
    }

    /// One or more things with commas between them.
    pub(super) fn list<T>(&mut self, mut one: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut list = vec![one(self)?];
        while self.eat(",")? {
            list.push(one(self)?);
        }
        Ok(list)
    }

    /// A list in parentheses, which may be empty.
    pub(super) fn parenthesized<T>(&mut self, one: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let list = if self.at(")") { Vec::new() } else { self.list(one)? };
        self.expect(")")?;
        Ok(list)
    }

    #[cold]
    pub(super) fn unexpected(&self, wanted: &str) -> Error {
        if self.token.kind == Kind::End {
            return Error::invalid(self.previous_line, format!("the code is cut short: expected {wanted}"));
        }
        // A missing terminator belongs to the line that lacks it.
        let at = if wanted == "`;`" && self.token.at != self.previous_line {
            self.previous_line
        } else {
            self.token.at
        };
        Error::invalid(at, format!("expected {wanted}, found `{}`", self.token.text))
            .pointing_at(self.token.text)
    }

    pub(super) fn check_depth(&self, depth: usize) -> Result<()> {
        if depth > limits::NESTING { Err(Error::too_deep(self.token.at)) } else { Ok(()) }
    }
}
