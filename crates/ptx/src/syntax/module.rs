//! What may stand at module scope.

use super::lexer::Kind;
use super::{Datum, FunctionHead, Header, Item, Linkage, Name, Parser, Signature, Tuning};
use crate::error::{Error, Result};
use crate::limits;

/// Directives that take one number and guide NVIDIA's optimiser.
const ADVICE: [&str; 6] = [
    ".maxnreg",
    ".minnctapersm",
    ".maxnctapersm",
    ".maxclusterrank",
    ".abi_preserve",
    ".abi_preserve_control",
];

impl<'a> Parser<'a> {
    pub fn header(&mut self) -> Result<Header> {
        self.expect(".version")?;
        let number = self.token.text.split_once('.');
        let version = number.and_then(|(major, minor)| Some((major.parse().ok()?, minor.parse().ok()?)));
        let version = version.ok_or_else(|| self.unexpected("a version such as 8.0"))?;
        if version > limits::VERSION {
            return Err(Error::version(self.token.at, self.token.text));
        }
        self.advance()?;
        let mut header = Header { version, sm: 0, map_f64_to_f32: false, address_size: None };
        let at = self.token.at;
        self.target(&mut header)?;
        while self.at(".target") {
            self.target(&mut header)?;
        }
        if header.sm == 0 {
            return Err(Error::invalid(at, "`.target` names no architecture, such as sm_80"));
        }
        if self.eat(".address_size")? {
            if !self.at("32") && !self.at("64") {
                return Err(self.unexpected("32 or 64"));
            }
            header.address_size = Some(self.literal()?);
        }
        self.map_f64_to_f32 = header.map_f64_to_f32;
        Ok(header)
    }

    fn target(&mut self, header: &mut Header) -> Result<()> {
        self.expect(".target")?;
        for Name { text, at } in self.list(Self::name)? {
            match text {
                "map_f64_to_f32" => header.map_f64_to_f32 = true,
                "debug" | "texmode_unified" | "texmode_independent" => {}
                _ => {
                    let number =
                        text.strip_prefix("sm_").or(text.strip_prefix("compute_")).unwrap_or_default();
                    let sm = number.strip_suffix(['a', 'f']).unwrap_or(number).parse().ok();
                    let sm = sm.filter(|sm| (10..1000).contains(sm));
                    header.sm = sm.ok_or_else(|| Error::invalid(at, format!("unknown target `{text}`")))?;
                }
            }
        }
        Ok(())
    }

    /// The next item, or `None` at the end of the text.
    pub fn item(&mut self, header: &Header) -> Result<Option<Item<'a>>> {
        loop {
            if let Some(variable) = self.declared.pop_front() {
                return Ok(Some(Item::Variable(variable)));
            }
            match self.token.text {
                _ if self.token.kind == Kind::End => return Ok(None),
                ";" => drop(self.advance()?),
                ".pragma" => self.pragma()?,
                ".section" => self.section()?,
                ".loc" => drop(self.loc()?),
                // A later `.target` only widens what may be used, and any instruction may be used here.
                ".target" => self.target(&mut { *header })?,
                ".file" => return self.file().map(Some),
                ".alias" => return self.alias().map(Some),
                ".version" => {
                    let message = "a second module begins here; a file holds only one";
                    return Err(Error::invalid(self.token.at, message));
                }
                _ => {
                    let linkage = self.linkage()?;
                    if self.at(".entry") || self.at(".func") {
                        return self.function(linkage).map(Some);
                    }
                    self.declaration(linkage)?;
                }
            }
        }
    }

    fn linkage(&mut self) -> Result<Linkage> {
        let linkage = match self.token.text {
            ".visible" => Linkage::Visible,
            ".extern" => Linkage::Extern,
            ".weak" => Linkage::Weak,
            ".common" => Linkage::Common,
            _ => return Ok(Linkage::Internal),
        };
        self.advance().map(|_| linkage)
    }

    fn file(&mut self) -> Result<Item<'a>> {
        self.expect(".file")?;
        let (index, mut path) = (self.literal()?, self.string()?);
        // LLVM may put a directory first.
        if self.token.kind == Kind::String {
            path = self.string()?;
        }
        while self.eat(",")? {
            self.literal::<u64>()?;
        }
        Ok(Item::File { index, path })
    }

    fn alias(&mut self) -> Result<Item<'a>> {
        self.expect(".alias")?;
        let alias = self.name()?;
        self.expect(",")?;
        let target = self.name()?;
        self.expect(";")?;
        Ok(Item::Alias { alias, target })
    }

    fn function(&mut self, linkage: Linkage) -> Result<Item<'a>> {
        let is_kernel = self.advance()?.text == ".entry";
        if self.at(".attribute") {
            self.attributes()?;
        }
        let (name, signature) = self.named_signature()?;
        if is_kernel && !signature.results.is_empty() {
            return Err(Error::invalid(name.at, "a kernel cannot return a value"));
        }
        let head = FunctionHead { name, is_kernel, linkage, signature, tuning: self.tuning()? };
        let has_body = self.eat("{")?;
        // Before PTX 2.0 a prototype had no semicolon.
        if !has_body && !self.eat(";")? && (is_kernel || self.token.kind != Kind::Dotted) {
            return Err(self.unexpected("`{` or `;`"));
        }
        Ok(Item::Function { head, has_body })
    }

    /// `(results) name (parameters)`, where either list may be missing.
    pub(super) fn named_signature(&mut self) -> Result<(Name<'a>, Signature<'a>)> {
        let list = |parser: &mut Self| match parser.at("(") {
            true => parser.parenthesized(Self::parameter),
            false => Ok(Vec::new()),
        };
        let (results, name, parameters) = (list(self)?, self.name()?, list(self)?);
        Ok((name, Signature { results, parameters }))
    }

    pub(super) fn tuning(&mut self) -> Result<Tuning> {
        let mut tuning = Tuning::default();
        loop {
            if self.eat(".maxntid")? {
                tuning.max_threads = Some(self.extent()?);
            } else if self.eat(".reqntid")? {
                tuning.required_threads = Some(self.extent()?);
            } else if self.eat(".reqnctapercluster")? {
                tuning.required_cluster = Some(self.extent()?);
            } else if self.eat(".explicitcluster")? {
                tuning.explicit_cluster = true;
            } else if self.eat(".blocksareclusters")? {
                tuning.blocks_are_clusters = true;
            } else if ADVICE.contains(&self.token.text) {
                self.advance()?;
                self.literal::<u32>()?;
            } else if self.at(".pragma") {
                self.pragma()?;
            } else if !self.eat(".noreturn")? {
                return Ok(tuning);
            }
        }
    }

    fn extent(&mut self) -> Result<[u32; 3]> {
        let at = self.token.at;
        let given = self.list(Self::literal::<u32>)?;
        if given.len() > 3 || given.contains(&0) {
            return Err(Error::invalid(at, "expected one to three sizes above zero"));
        }
        Ok(std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1)))
    }

    /// DWARF data, which only the debugger needs: `.loc` and `.file` give us the lines.
    fn section(&mut self) -> Result<()> {
        self.expect(".section")?;
        let (name, mut data) = (self.token.text, Vec::new());
        self.debug_value(0)?;
        self.expect("{")?;
        while !self.eat("}")? {
            if let Some(size) = [".b8", ".b16", ".b32", ".b64"].iter().position(|size| self.at(size)) {
                self.advance()?;
                data.extend(self.list(|parser| parser.debug_value(1 << size))?);
            } else if self.token.kind == Kind::Name {
                data.push(Datum::Label(self.advance()?.text));
                self.expect(":")?;
            } else {
                return Err(self.unexpected("debug data or `}`"));
            }
            if self.sections.is_none() {
                data.clear();
            }
        }
        if let Some(sections) = &mut self.sections {
            sections.push((name, data));
        }
        Ok(())
    }

    /// A sum of numbers, labels and section names.
    pub(super) fn debug_value(&mut self, bytes: usize) -> Result<Datum<'a>> {
        let (mut number, mut names) = (0u64, Vec::new());
        loop {
            let negated = self.eat("-")?;
            match self.token.kind {
                Kind::Number(constant) => {
                    let term = constant.as_integer().unwrap_or(0);
                    number = number.wrapping_add(if negated { term.wrapping_neg() } else { term });
                }
                Kind::Name | Kind::Dotted => names.push((negated, self.token.text)),
                _ => return Err(self.unexpected("a number or a label")),
            }
            self.advance()?;
            if !self.eat("+")? && !self.at("-") {
                return Ok(Datum::Sum { bytes, number, names });
            }
        }
    }
}
