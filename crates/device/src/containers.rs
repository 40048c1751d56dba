//! Which image of a fatbin or a host binary to load.

use softwarp_sass::cubin::{self, Content, Damaged, Fatbin, Member};
use softwarp_sass::encoding::ARCHITECTURES;
use softwarp_source::names::demangled;

use crate::{Error, ErrorKind, Image, ImageFormat, Profile, Result};

/// What to take from a fatbin that holds both PTX and machine code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ImageChoice {
    /// As a driver does: machine code that the device runs, or else PTX.
    #[default]
    Driver,
    Ptx,
    Sass,
}

/// What code is read for. All but the first take [notes](softwarp_ir::notes).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Run,
    Profile,
    Debug,
}

/// Everything that decides which code of a file is read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Selection<'a> {
    pub profile: Profile,
    pub image: ImageChoice,
    /// Whether to refuse what the profile's real driver would.
    pub strict: bool,
    /// In a host binary with several modules, a kernel of the one that is wanted.
    pub kernel: Option<&'a str>,
    pub purpose: Purpose,
    /// Whether an image keeps the bytes that it was read from, for captures.
    pub keeps_bytes: bool,
}

impl From<Damaged> for Error {
    fn from(damaged: Damaged) -> Error {
        Error::new(ErrorKind::InvalidImage, damaged.0)
    }
}

/// The fatbins in a file, or `None` if it is text or a bare cubin.
pub fn fatbins(bytes: &[u8]) -> Result<Option<Vec<Fatbin<'_>>>> {
    Ok((cubin::is_binary(bytes) && !cubin::is_cubin(bytes)).then(|| cubin::fatbins(bytes)).transpose()?)
}

impl Selection<'_> {
    /// Where a driver would find nothing for the device, the closest image is taken all the same.
    pub fn member<'f, 'b>(&self, fatbin: &'f Fatbin<'b>) -> Option<&'f Member<'b>> {
        let sm = self.profile.sm;
        let is_readable =
            |member: &Member| member.content == Content::Ptx || ARCHITECTURES.contains(&member.sm);
        let fitting = |content| fatbin.for_device(content, sm).filter(|member| is_readable(member));
        let closest = |content| fatbin.closest(content, sm, is_readable);
        let (sass, ptx) = (Content::Cubin, Content::Ptx);
        let in_order = match self.image {
            ImageChoice::Driver => [fitting(sass), fitting(ptx), closest(ptx), closest(sass)],
            ImageChoice::Ptx => [fitting(ptx), closest(ptx), fitting(sass), closest(sass)],
            ImageChoice::Sass => [fitting(sass), closest(sass), fitting(ptx), closest(ptx)],
        };
        // One that cannot be read is still the best to explain why.
        in_order.into_iter().flatten().next().or_else(|| fatbin.closest(sass, sm, |_| true))
    }

    /// Fails if strictness refuses all of its images.
    pub fn admit_fatbin(&self, fatbin: &Fatbin) -> Result<()> {
        let fits = |content| fatbin.for_device(content, self.profile.sm).is_some();
        if !self.strict || fits(Content::Cubin) || fits(Content::Ptx) {
            return Ok(());
        }
        let held: Vec<_> = fatbin.members.iter().map(Member::to_string).collect();
        Err(self.refusal(ErrorKind::NoBinary, &format!("a fatbin with only {}", held.join(", "))))
    }

    /// Passes an image that came alone, unless strictness refuses it.
    pub(crate) fn admit(&self, image: Image) -> Result<Image> {
        let (target, sm) = (image.target(), self.profile.sm);
        match image.format {
            _ if !self.strict => Ok(image),
            ImageFormat::Listing => Err(self.refusal(ErrorKind::InvalidImage, "a listing")),
            ImageFormat::Ptx if target > sm => {
                Err(self.refusal(ErrorKind::InvalidCode, &format!("PTX for sm_{target}")))
            }
            ImageFormat::Cubin if target > sm || target / 10 != sm / 10 => {
                Err(self.refusal(ErrorKind::NoBinary, &format!("a cubin for sm_{target}")))
            }
            _ => Ok(image),
        }
    }

    fn refusal(&self, kind: ErrorKind, what: &str) -> Error {
        Error::new(kind, format!("an {} GPU does not load {what}", self.profile))
            .with_help("SOFTWARP_DEVICE chooses another GPU, and SOFTWARP_STRICT=0 loads it anyway")
    }

    /// Reads the one module that is meant. A host binary has a fatbin for each source file, and some hold
    /// no kernel.
    pub(crate) fn read(&self, fatbins: &[Fatbin]) -> Result<Image> {
        let read = |(fatbin, member): &(&Fatbin, &Member)| {
            self.admit_fatbin(fatbin).and_then(|()| Image::read_member(member, self))
        };
        let members: Vec<_> =
            fatbins.iter().filter_map(|fatbin| Some((fatbin, self.member(fatbin)?))).collect();
        let Some(first) = members.first() else {
            return Err(Error::new(ErrorKind::Unsupported, "the fatbin holds neither PTX nor a cubin")
                .with_help("code for link-time optimisation must be linked first"));
        };
        if members.len() == 1 {
            return read(first);
        }
        let (mut found, mut failure) = (None, None);
        for member in &members {
            let image = match read(member) {
                Ok(image) => image,
                Err(error) if self.kernel.is_some() => {
                    failure.get_or_insert(error);
                    continue;
                }
                Err(error) => return Err(error),
            };
            let is_wanted =
                |name| self.kernel.is_none_or(|wanted| wanted == name || wanted == demangled(name));
            if !image.kernel_names().any(is_wanted) {
                continue;
            }
            if self.kernel.is_some() {
                return Ok(image);
            }
            if found.replace(image).is_some() {
                return Err(Error::invalid("the file holds several modules with kernels")
                    .with_help("name a kernel; `softwarp inspect` lists them"));
            }
        }
        match (found, failure, self.kernel) {
            (Some(image), ..) => Ok(image),
            (_, Some(error), _) => Err(error),
            (.., Some(name)) => {
                Err(Error::new(ErrorKind::NotFound, format!("the file has no kernel named `{name}`")))
            }
            _ => read(first),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(bytes: &[u8], sm: &str, strict: bool) -> Option<ErrorKind> {
        let selection = Selection { profile: Profile::named(sm).unwrap(), strict, ..Selection::default() };
        Image::read(bytes, &selection).err().map(|error| error.kind)
    }

    #[test]
    fn strictness_refuses_what_the_profile_would_not_load() {
        let ptx = b".version 7.0\n.target sm_80\n.entry k() { ret; }\0\0\0\0";
        let mut member = [0; 64];
        (member[0], member[4], member[8], member[28]) = (1, 64, ptx.len() as u8, 80);
        let header = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0, (64 + ptx.len()) as u8, 0, 0, 0, 0, 0, 0, 0];
        let fatbin = [&header[..], &member, ptx].concat();
        for (bytes, kind) in [(&ptx[..ptx.len() - 4], ErrorKind::InvalidCode), (&fatbin, ErrorKind::NoBinary)]
        {
            let cases = [("sm_75", true), ("sm_75", false), ("sm_90", true)];
            assert_eq!(cases.map(|(sm, strict)| refusal(bytes, sm, strict)), [Some(kind), None, None]);
        }
    }
}
