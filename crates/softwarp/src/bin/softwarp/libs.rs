//! `softwarp libs`, and the folder that it prints.
//!
//! Cargo cannot give a library a versioned name, so the folder is made of links here. It holds no other
//! library, which makes it safe to put on `LD_LIBRARY_PATH`.

use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use softwarp_device::{Error, Result};

use crate::report::file_error;
use crate::terminal::output;

/// How the name of every folder of ours starts.
const FOLDER: &str = "softwarp-libs";

/// The loader splits its lists of paths at these, or expands what follows, and has no way to quote them.
const UNQUOTABLE: &[u8] = b" :;$";

pub const BUILD_HELP: &str = "`cargo install` gives only the command; `pip install` from the same URL gives the libraries too, \
and so does `cargo build --release` in a checkout";

/// Where the wheel puts the libraries, from the folder above the command's.
const INSTALLED: &str = "lib/softwarp";

pub struct Library {
    /// The name that Cargo gives it.
    pub built: &'static str,
    /// The names that programs look for. The first is its soname.
    pub names: &'static [&'static str],
}

/// The driver comes first: the others need it.
pub const LIBRARIES: &[Library] = &[
    Library { built: "libcuda.so", names: &["libcuda.so.1", "libcuda.so"] },
    Library { built: "libcudart13.so", names: &["libcudart.so.13", "libcudart.so"] },
    Library { built: "libcudart12.so", names: &["libcudart.so.12"] },
    Library { built: "libcublas13.so", names: &["libcublas.so.13", "libcublas.so"] },
    Library { built: "libcublaslt13.so", names: &["libcublasLt.so.13", "libcublasLt.so"] },
];

/// A folder in which each library that was built has all its names.
pub struct Folder {
    pub path: PathBuf,
    pub present: Vec<&'static Library>,
    pub absent: Vec<&'static Library>,
}

pub fn libs() -> Result<()> {
    let folder = Folder::prepare()?;
    output(|out| out.write_all(folder.path.as_os_str().as_bytes()).and_then(|()| writeln!(out)))
}

impl Folder {
    /// The folder lies beside the libraries, unless that place is read-only or the loader cannot be told its path.
    pub fn prepare() -> Result<Self> {
        let program =
            std::env::current_exe().map_err(|error| file_error("find", Path::new("this program"), error))?;
        let beside = program.parent().unwrap_or(Path::new("/"));
        let mut homes = [beside.to_owned(), beside.parent().unwrap_or(beside).join(INSTALLED)].into_iter();
        let home = &*homes.find(|home| home.join(LIBRARIES[0].built).is_file()).unwrap_or(beside.into());
        let driver = home.join(LIBRARIES[0].built);
        if !driver.is_file() {
            return Err(Error::invalid(format!("{} does not exist", driver.display())).with_help(BUILD_HELP));
        }
        let (present, absent) = LIBRARIES.iter().partition(|library| home.join(library.built).is_file());
        let mut folder = Self { path: home.join(FOLDER), present, absent };
        // Relative links let the whole installation be moved.
        let Err(mut failure) = folder.fill(Path::new(".."), |path| fs::create_dir_all(path)) else {
            return Ok(folder);
        };
        for path in elsewhere(home) {
            folder.path = path;
            match folder.fill(home, create_private) {
                Ok(()) => return Ok(folder),
                Err(error) => failure = error,
            }
        }
        Err(file_error("keep links to the libraries in", &folder.path, failure)
            .with_help("set XDG_CACHE_HOME to a writable folder with no space, `:`, `;` or `$` in its path"))
    }

    /// Writes nothing if the folder is as it should be.
    fn fill(&self, libraries: &Path, create: fn(&Path) -> io::Result<()>) -> io::Result<()> {
        if self.path.as_os_str().as_bytes().iter().any(|byte| UNQUOTABLE.contains(byte)) {
            return Err(io::Error::other("the dynamic loader cannot be given such a path"));
        }
        create(&self.path)?;
        for library in &self.present {
            let target = libraries.join(library.built);
            for link in library.names.iter().map(|name| self.path.join(name)) {
                if !fs::read_link(&link).is_ok_and(|current| current == target) {
                    replace(&link, |draft| symlink(&target, draft))?;
                }
            }
        }
        Ok(())
    }
}

/// Whether this is the folder of any installation of Softwarp, or lies in one.
pub fn is_ours(path: &Path) -> bool {
    let mut names = path.ancestors().take(2).filter_map(Path::file_name);
    names.any(|name| name.as_bytes().starts_with(FOLDER.as_bytes()))
}

/// Other processes may be doing the same, or using the file, so it appears in one step.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_file_name(format!(".draft-{:x}", fastrand::u64(..)));
    make(&draft).and_then(|()| fs::rename(&draft, path)).inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// The user's cache, and then the folder for temporary files.
fn elsewhere(home: &Path) -> impl Iterator<Item = PathBuf> {
    let mut hasher = DefaultHasher::new();
    (home, user().ok()).hash(&mut hasher);
    let name = format!("{FOLDER}-{:016x}", hasher.finish());
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = [variable("XDG_CACHE_HOME"), variable("HOME").map(|home| home.join(".cache"))];
    let places = cache.into_iter().flatten().chain([std::env::temp_dir()]);
    places.filter(|place| place.is_absolute()).map(move |place| place.join(&name))
}

fn user() -> io::Result<u32> {
    Ok(fs::metadata("/proc/self")?.uid())
}

/// Programs will load code from the folder, so nobody else may be able to change it.
fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let found = fs::symlink_metadata(path)?;
    let is_private = found.is_dir() && found.uid() == user()? && found.mode() & 0o022 == 0;
    if is_private { Ok(()) } else { Err(io::Error::other("another user can change it")) }
}
