//! What may stand in a function's body.

use super::lexer::Kind;
use super::{Instruction, Linkage, Name, Parser, Statement};
use crate::error::Result;

impl<'a> Parser<'a> {
    /// The next statement of a body. An instruction is written to `instruction`, whose memory is reused.
    pub fn statement(&mut self, instruction: &mut Instruction<'a>) -> Result<Statement<'a>> {
        loop {
            if let Some(variable) = self.declared.pop_front() {
                return Ok(Statement::Variable(variable));
            }
            match self.token.text {
                _ if self.token.kind == Kind::Name => {
                    let name = self.name()?;
                    if self.eat(":")? {
                        return self.labelled(name);
                    }
                    instruction.guard = None;
                    return self.instruction(name, instruction).map(|()| Statement::Instruction);
                }
                "@" => {
                    self.advance()?;
                    instruction.guard = Some(self.term()?);
                    let opcode = self.name()?;
                    return self.instruction(opcode, instruction).map(|()| Statement::Instruction);
                }
                "{" => return self.advance().map(|_| Statement::Open),
                "}" => return self.advance().map(|_| Statement::Close),
                ";" => drop(self.advance()?),
                ".loc" => return self.loc(),
                ".pragma" => self.pragma()?,
                _ if self.token.kind == Kind::Dotted => {
                    let linkage = if self.eat(".extern")? { Linkage::Extern } else { Linkage::Internal };
                    self.declaration(linkage)?;
                }
                _ => return Err(self.unexpected("an instruction, a declaration or `}`")),
            }
        }
    }

    fn labelled(&mut self, name: Name<'a>) -> Result<Statement<'a>> {
        let statement = if self.eat(".branchtargets")? {
            Statement::BranchTargets {
                name,
                labels: self.list(|parser| Ok((parser.name()?, parser.range()?)))?,
            }
        } else if self.eat(".calltargets")? {
            Statement::CallTargets { name, functions: self.list(Self::name)? }
        } else if self.eat(".callprototype")? {
            let (_, signature) = self.named_signature()?;
            self.tuning()?;
            Statement::Prototype { name, signature }
        } else {
            return Ok(Statement::Label(name));
        };
        self.expect(";")?;
        Ok(statement)
    }

    pub(super) fn loc(&mut self) -> Result<Statement<'a>> {
        self.expect(".loc")?;
        let (place, mut inlined_at) = ([self.literal()?, self.literal()?, self.literal()?], None);
        while self.eat(",")? {
            if self.eat("inlined_at")? {
                inlined_at = Some([self.literal()?, self.literal()?, self.literal()?]);
            } else {
                self.expect("function_name")?;
                self.debug_value(0)?;
            }
        }
        Ok(Statement::Loc { place, inlined_at })
    }

    /// Pragmas advise NVIDIA's optimiser and never change a result.
    pub(super) fn pragma(&mut self) -> Result<()> {
        self.expect(".pragma")?;
        self.list(Self::string)?;
        self.expect(";")
    }
}
