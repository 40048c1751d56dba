//! An image with its data on the device.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use softwarp_check::Owner;
use softwarp_ir::address::Space;
use softwarp_ir::{DataLayout, FunctionId, VariableId, Variation};
use softwarp_profile::Profiler;

use crate::engines::Executable;
use crate::function::{Function, FunctionState, Knobs};
use crate::memory::{Allocation, Memory};
use crate::{Error, ErrorKind, Id, Image, MemoryKind, Profile, Purpose, Result, checking};

pub struct Module {
    pub id: Id,
    pub(crate) image: Arc<Image>,
    pub(crate) profile: Profile,
    pub(crate) data: Allocation,
    /// Takes the place of the image's when a checker is on.
    spaced: Option<DataLayout>,
    pub(crate) functions: Vec<FunctionState>,
    /// The settings that each kernel has until its function is given others.
    pub(crate) inherited: Arc<[Knobs]>,
    by_name: FxHashMap<String, usize>,
    variables: FxHashMap<String, VariableId>,
}

impl Module {
    pub(crate) fn new(
        image: Arc<Image>,
        inherited: Arc<[Knobs]>,
        profile: Profile,
        memory: &Arc<Memory>,
    ) -> Result<Arc<Self>> {
        let place = |size, align| memory.allocate(size, align, MemoryKind::Module);
        Self::placed(image, inherited, profile, memory.checker.is_some(), place)
    }

    /// `place` is given the size and the alignment of its data.
    pub(crate) fn placed(
        image: Arc<Image>,
        inherited: Arc<[Knobs]>,
        profile: Profile,
        is_spaced: bool,
        place: impl FnOnce(u64, u64) -> Result<Allocation>,
    ) -> Result<Arc<Self>> {
        let spaced = is_spaced.then(|| checking::layout(&image));
        let layout = spaced.as_ref().unwrap_or(&image.layout);
        let data = place(layout.size.max(1), layout.align)?;
        data.clear();
        let functions = image.code.entries().map(|(id, ..)| FunctionState::new(id)).collect();
        let by_name = image.kernel_names().map(str::to_owned).zip(0..).collect();
        // Backwards, so that the first of a name wins.
        let variables = image.code.variables.entries().rev();
        let variables =
            variables.filter(|(_, variable)| matches!(variable.space, Space::Global | Space::Const));
        let variables = variables.map(|(id, variable)| (variable.name.clone(), id)).collect();
        let module =
            Self { id: Id::fresh(), image, profile, data, spaced, functions, inherited, by_name, variables };
        module.managed().for_each(|(address, size)| module.data.mark_managed(address, size));
        module.announce_variables();
        module.initialize().map(|()| Arc::new(module))
    }

    fn layout(&self) -> &DataLayout {
        self.spaced.as_ref().unwrap_or(&self.image.layout)
    }

    pub(crate) fn is_spaced(&self) -> bool {
        self.spaced.is_some()
    }

    /// Of its variables, in its data.
    pub(crate) fn offsets(&self) -> BTreeMap<String, u64> {
        self.variables.iter().map(|(name, &id)| (name.clone(), self.layout().offset(id))).collect()
    }

    fn announce_variables(&self) {
        let Some(checker) = &self.data.memory().checker else { return };
        for (id, variable) in self.image.code.variables.entries() {
            if matches!(variable.space, Space::Global | Space::Const) {
                let (address, size) = self.place(id);
                checker.allocated(address..address + size, Owner::Variable(variable.name.clone()), None);
            }
        }
    }

    pub(crate) fn link(&self, id: FunctionId) -> Result<Arc<Executable>> {
        let Some(checker) = &self.data.memory().checker else {
            let kernel = self.image.link_varied(id, self.layout(), Variation::default())?;
            if self.image.purpose != Purpose::Profile {
                return Ok(Executable::new(Arc::new(kernel), None, None));
            }
            let (profiler, probed) = Profiler::new(&kernel)?;
            return Ok(Executable::new(Arc::new(probed), None, Some(Arc::new(profiler))));
        };
        let code = checking::link(checker, &self.image, self.layout(), id)?;
        Ok(Executable::new(code.kernel().clone(), Some(code), None))
    }

    fn initialize(&self) -> Result<()> {
        let mut written = Ok(());
        self.layout().initialize(&self.image.code, self.data.address(), |address, bytes| {
            written = written.clone().and(self.data.memory().write(address, bytes));
        });
        written.map_err(|error| Error::new(ErrorKind::Bug, format!("initialising a variable: {error}")))
    }

    /// Makes it as new, but for its managed variables.
    pub(crate) fn reset(&self) -> Result<()> {
        let memory = self.data.memory();
        let mut kept: Vec<_> =
            self.managed().map(|(address, size)| (address, vec![0; size as usize])).collect();
        kept.iter_mut().try_for_each(|(address, bytes)| memory.read(*address, bytes))?;
        self.data.clear();
        self.initialize()?;
        self.functions.iter().for_each(FunctionState::reset);
        kept.iter().try_for_each(|(address, bytes)| memory.write(*address, bytes))
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    pub fn function(self: &Arc<Self>, name: &str) -> Result<Function> {
        let absent = || Error::new(ErrorKind::NotFound, format!("the module has no kernel named `{name}`"));
        Ok(self.function_at(*self.by_name.get(name).ok_or_else(absent)?))
    }

    /// `index` is that of a function of a module with the same image.
    pub fn function_at(self: &Arc<Self>, index: usize) -> Function {
        Function { module: self.clone(), index, for_all_contexts: false }
    }

    pub fn kernel_count(&self) -> usize {
        self.functions.len()
    }

    /// The address and size of a global or constant variable.
    pub fn variable(&self, name: &str) -> Result<(u64, u64)> {
        let absent = || Error::new(ErrorKind::NotFound, format!("the module has no variable named `{name}`"));
        Ok(self.place(*self.variables.get(name).ok_or_else(absent)?))
    }

    pub fn is_managed(&self, name: &str) -> bool {
        self.variables.get(name).is_some_and(|&id| self.image.code.variables[id].managed)
    }

    fn place(&self, id: VariableId) -> (u64, u64) {
        (self.data.address() + self.layout().offset(id), self.image.code.variables[id].size)
    }

    fn managed(&self) -> impl Iterator<Item = (u64, u64)> {
        self.variables.values().filter(|&&id| self.image.code.variables[id].managed).map(|&id| self.place(id))
    }

    pub(crate) fn has_variables(&self, managed: bool) -> bool {
        self.variables.values().any(|&id| self.image.code.variables[id].managed == managed)
    }
}
