//! What a node does, in the terms in which the program said it and can ask for it again.

use std::sync::Arc;

use softwarp_device::{ErrorKind, EventSlot, Function, KernelCall, LaunchShape, Operation};

use super::memory::GraphMemory;
use crate::api::attributes::Hints;
use crate::api::copy::CopyParams;
use crate::api::fill::FillParams;
use crate::api::function::{function_handle_in, function_in};
use crate::api::launch::{Arguments, BUFFER, END, SIZE};
use crate::api::stream::HostParams;
use crate::api::words::{self, WordParams};
use crate::driver::{Session, driver};
use crate::handle::Handle;
use crate::status::{Result, Status, require};

/// `CUgraphNodeType`.
pub mod kind {
    pub const KERNEL: u32 = 0;
    pub const COPY: u32 = 1;
    pub const FILL: u32 = 2;
    pub const HOST: u32 = 3;
    pub const CHILD: u32 = 4;
    pub const EMPTY: u32 = 5;
    pub const WAIT: u32 = 6;
    pub const RECORD: u32 = 7;
    pub const SIGNAL_SEMAPHORES: u32 = 8;
    pub const AWAIT_SEMAPHORES: u32 = 9;
    pub const ALLOCATE: u32 = 10;
    pub const FREE: u32 = 11;
    pub const WORDS: u32 = 12;
    pub const CONDITIONAL: u32 = 13;
    pub const COPIES: u32 = 14;
    pub const FABRIC_COPIES: u32 = 18;
}

#[derive(Clone)]
pub enum Action {
    Kernel(Arc<Launch>, Hints),
    Copy(Arc<CopyParams>),
    Fill(FillParams),
    Host(HostParams),
    /// A node owns its graph: the one that was `moved` into it, or else a clone.
    Child {
        graph: Handle,
        moved: bool,
    },
    Empty,
    Wait(Handle, Arc<EventSlot>),
    Record(Handle, Arc<EventSlot>),
    Allocate(Arc<GraphMemory>),
    Free(Arc<GraphMemory>),
    /// With the context that was named.
    Words(Handle, Arc<[WordParams]>),
}

/// A kernel with a copy of its arguments.
pub struct Launch {
    pub handle: Handle,
    pub context: Handle,
    pub shape: LaunchShape,
    pub function: Function,
    params: Vec<u8>,
    /// The `kernelParams` or the `extra` that leads to `params`.
    list: Vec<u64>,
    is_packed: bool,
}

impl Launch {
    pub fn new(
        session: &Arc<Session>,
        handle: Handle,
        shape: LaunchShape,
        arguments: &Arguments,
    ) -> Result<Arc<Self>> {
        let (function, handle) = (function_in(session, handle)?, function_handle_in(session, handle)?);
        let (params, is_packed) = (arguments.gather(&function)?, arguments.is_packed());
        let start = params.as_ptr() as u64;
        let list = if is_packed {
            let mut list = vec![BUFFER, start, SIZE, 0, END, params.len() as u64];
            list[3] = &raw const list[5] as u64;
            list
        } else {
            function.entry().params.iter().flatten().map(|param| start + u64::from(param.offset)).collect()
        };
        Ok(Arc::new(Self { handle, context: session.handle, shape, function, params, list, is_packed }))
    }

    /// `kernelParams` and `extra`, for as long as this lives.
    pub fn arguments(&self) -> [u64; 2] {
        let list = if self.list.is_empty() { 0 } else { self.list.as_ptr() as u64 };
        if self.is_packed { [0, list] } else { [list, 0] }
    }
}

impl Action {
    pub fn kind(&self) -> u32 {
        match self {
            Action::Kernel(..) => kind::KERNEL,
            Action::Copy(_) => kind::COPY,
            Action::Fill(_) => kind::FILL,
            Action::Host(_) => kind::HOST,
            Action::Child { .. } => kind::CHILD,
            Action::Empty => kind::EMPTY,
            Action::Wait(..) => kind::WAIT,
            Action::Record(..) => kind::RECORD,
            Action::Allocate(_) => kind::ALLOCATE,
            Action::Free(_) => kind::FREE,
            Action::Words(..) => kind::WORDS,
        }
    }

    pub fn label(&self) -> &str {
        match self {
            Action::Kernel(launch, _) => launch.function.name(),
            Action::Copy(_) => "MEMCPY",
            Action::Fill(_) => "MEMSET",
            Action::Host(_) => "HOST",
            Action::Child { .. } => "GRAPH",
            Action::Empty => "EMPTY",
            Action::Wait(..) => "EVENT_WAIT",
            Action::Record(..) => "EVENT_RECORD",
            Action::Allocate(_) => "MEM_ALLOC",
            Action::Free(_) => "MEM_FREE",
            Action::Words(..) => "BATCH_MEM_OP",
        }
    }

    pub fn operation(&self) -> Result<Operation> {
        Ok(match self {
            Action::Kernel(launch, hints) => Operation::Launch(KernelCall {
                function: launch.function.clone(),
                shape: hints.shape(launch.shape),
                params: launch.params.clone(),
            }),
            Action::Copy(params) => Operation::Copy(params.transfer()?),
            Action::Fill(params) => params.operation(),
            Action::Host(params) => params.operation()?,
            Action::Wait(_, slot) => Operation::Wait(slot.clone()),
            Action::Record(_, slot) => Operation::Record(slot.clone()),
            Action::Words(_, batch) => words::operation(batch)?,
            Action::Child { .. } | Action::Empty | Action::Allocate(_) | Action::Free(_) => Operation::Empty,
        })
    }

    /// Fails as the same call on a stream would.
    pub fn checked(self) -> Result<Self> {
        match (driver()?.device.check(&self.operation()?), &self) {
            // A node gets its cluster's shape later, as an attribute.
            (Err(error), Action::Kernel(_, hints))
                if error.kind == ErrorKind::InvalidCluster && hints.is_empty() => {}
            (Err(error), Action::Kernel(..)) => return Err(Status::explained(error)),
            (outcome, _) => outcome?,
        }
        Ok(self)
    }

    /// As new parameters for a node, which keeps its kind and its attributes.
    pub fn in_place_of(self, old: &Action) -> Result<Self> {
        require(self.kind() == old.kind() && !matches!(self, Action::Allocate(_) | Action::Free(_)))?;
        Ok(match (self, old) {
            (Action::Kernel(launch, _), Action::Kernel(_, hints)) => Action::Kernel(launch, hints.clone()),
            (other, _) => other,
        })
    }

    /// Whether an executable graph may change from `old`, which is of the same kind, to this.
    pub fn may_follow(&self, old: &Action) -> bool {
        match (self, old) {
            (Action::Kernel(new, hints), Action::Kernel(old, old_hints)) => {
                let cooperates = |hints: &Hints| hints.shape(new.shape).cooperative;
                new.context == old.context && cooperates(hints) == cooperates(old_hints)
            }
            (Action::Copy(new), Action::Copy(old)) => {
                new.extent == old.extent || [new, old].iter().all(|copy| copy.extent[1..] == [1, 1])
            }
            (Action::Fill(new), Action::Fill(old)) => {
                let size = |fill: &FillParams| (fill.width, fill.pitch, fill.element);
                new.height == old.height && (new.height <= 1 || size(new) == size(old))
            }
            (Action::Words(_, new), Action::Words(_, old)) => {
                new.iter().map(|word| word.kind).eq(old.iter().map(|word| word.kind))
            }
            _ => true,
        }
    }
}
