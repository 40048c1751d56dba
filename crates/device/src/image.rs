//! From bytes of any format to IR.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use softwarp_ir::notes::DebugInfo;
use softwarp_ir::{DataLayout, Entry, FunctionId, Kernel, Missing, Module, Variation};
use softwarp_sass::Program;
use softwarp_sass::cubin::{self, Member};
use softwarp_source::Language;

use crate::function::Resources;
use crate::schedule::sheltered;
use crate::{Capture, Error, ErrorKind, Purpose, Result, Selection, fatbins};

/// Enough of a file to tell a binary from text.
const MAGIC_BYTES: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageFormat {
    Ptx,
    Listing,
    Cubin,
}

/// Code that has been read and checked, and is on no device yet.
pub struct Image {
    pub format: ImageFormat,
    /// The file whose lines are the code's, for the checkers to name.
    pub file: Option<String>,
    pub(crate) code: Module,
    pub(crate) layout: DataLayout,
    /// For a cubin, whose kernels have no bodies in `code`: each is decoded when it is linked.
    program: Option<Program>,
    pub(crate) purpose: Purpose,
    pub(crate) bytes: Option<Arc<[u8]>>,
}

/// What `softwarp inspect` says of a kernel.
pub struct KernelSummary<'a> {
    pub name: &'a str,
    pub entry: &'a Entry,
    /// Or what keeps it from running.
    pub resources: Result<Resources, Vec<Missing>>,
}

impl Image {
    /// Stops just past the limit on size, so that an endless file is refused too. Of a capture it reads only the start.
    pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(path)?, Vec::new());
        file.by_ref().take(MAGIC_BYTES).read_to_end(&mut bytes)?;
        if Capture::is_start(&bytes) {
            return Ok(bytes);
        }
        let limit = if cubin::is_binary(&bytes) { cubin::MAX_BYTES } else { softwarp_source::MAX_BYTES };
        file.take(limit as u64 + 1 - MAGIC_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn read(bytes: &[u8], selection: &Selection) -> Result<Self> {
        match fatbins(bytes)? {
            Some(fatbins) => selection.read(&fatbins),
            None => selection.admit(Self::read_one(bytes, selection)?),
        }
    }

    /// One image of a fatbin.
    pub fn read_member(member: &Member, selection: &Selection) -> Result<Self> {
        let bytes = member.bytes()?;
        Self::read_one(&bytes, selection).map_err(|mut error| {
            // The line is one of the image, which nobody has as a file.
            let line = error.line.take().map(|line| format!(", line {line}")).unwrap_or_default();
            error.message = format!("in the {member}{line}: {}", error.message);
            error
        })
    }

    fn read_one(bytes: &[u8], selection: &Selection) -> Result<Self> {
        let (format, code, program) = sheltered(|| {
            if cubin::is_binary(bytes) {
                let program = noted(Program::from_cubin(bytes)?, selection);
                return Ok((ImageFormat::Cubin, program.outline().clone(), Some(program)));
            }
            lower(bytes, selection).map(|(format, code)| (format, code, None))
        })?;
        let (purpose, bytes) = (selection.purpose, selection.keeps_bytes.then(|| bytes.into()));
        Ok(Self { format, file: None, layout: DataLayout::new(&code), code, program, purpose, bytes })
    }

    /// Lends the module with the body of this kernel in it.
    fn with_kernel<T>(&self, kernel: FunctionId, then: impl FnOnce(&Module) -> T) -> T {
        match &self.program {
            Some(program) => program.with_kernel(kernel, then),
            None => then(&self.code),
        }
    }

    pub(crate) fn link(&self, kernel: FunctionId) -> Result<Kernel> {
        self.link_varied(kernel, &self.layout, Variation::default())
    }

    pub(crate) fn link_varied(
        &self,
        kernel: FunctionId,
        layout: &DataLayout,
        variation: Variation,
    ) -> Result<Kernel> {
        Ok(self.with_kernel(kernel, |module| softwarp_ir::link_varied(module, layout, kernel, variation))?)
    }

    /// The SM that the code was written for.
    pub fn target(&self) -> u32 {
        self.code.target
    }

    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        self.code.entries().map(|(_, function, _)| function.name.as_str())
    }

    /// The paths that line information counts.
    pub fn sources(&self) -> &BTreeMap<u16, String> {
        &self.code.files
    }

    pub fn debug_info(&self) -> &DebugInfo {
        &self.code.debug
    }

    pub fn variables(&self) -> &[softwarp_ir::Variable] {
        &self.code.variables
    }

    /// Links each kernel in turn.
    pub fn summaries(&self) -> impl Iterator<Item = Result<KernelSummary<'_>>> {
        self.code.entries().map(|(id, function, entry)| {
            let resources = match self.link(id) {
                Ok(kernel) => Ok(Resources::of(&kernel)),
                Err(error) if error.kind == ErrorKind::Unsupported => {
                    let mut missing = self.with_kernel(id, |module| softwarp_ir::missing(module, id))?;
                    if missing.is_empty() {
                        missing.push(Missing { name: error.message.clone(), at: Default::default() });
                    }
                    Err(missing)
                }
                Err(error) => return Err(error),
            };
            Ok(KernelSummary { name: &function.name, entry, resources })
        })
    }
}

fn noted(mut program: Program, selection: &Selection) -> Program {
    if selection.purpose != Purpose::Run {
        program.take_notes();
    }
    program
}

fn lower(bytes: &[u8], selection: &Selection) -> Result<(ImageFormat, Module)> {
    let found = softwarp_source::find_code(bytes).map_err(|error| {
        let is_ptx = matches!(error, softwarp_source::Error::MissingHeader { .. });
        Error::new(if is_ptx { ErrorKind::InvalidCode } else { ErrorKind::InvalidImage }, error.to_string())
    })?;
    let sm = selection.profile.sm;
    Ok(match found.language {
        Language::Ptx => {
            let lower = if selection.purpose == Purpose::Run {
                softwarp_ptx::lower
            } else {
                softwarp_ptx::lower_with_notes
            };
            (ImageFormat::Ptx, lower(&found.text, softwarp_ptx::Options { sm })?)
        }
        Language::Sass => {
            let program = Program::from_listing(&found.text, softwarp_sass::Options { sm })?;
            (ImageFormat::Listing, noted(program, selection).lift_all())
        }
    })
}
