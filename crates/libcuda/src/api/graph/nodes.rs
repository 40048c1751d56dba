//! Each kind of node: adding one, reading its parameters, and changing them in a graph or an executable graph.

use std::sync::Arc;

use softwarp_device::LaunchShape;

use super::action::kind;
use super::executable::set_action;
use super::memory::{AllocationParams, GraphMemory};
use super::{Action, Launch, graphs, read_edges};
use crate::api::attributes::{Hints, Value};
use crate::api::copy::CopyParams;
use crate::api::event::slot;
use crate::api::fill::FillParams;
use crate::api::launch::Arguments;
use crate::api::stream::HostParams;
use crate::api::words::WordParams;
use crate::driver::{self, driver};
use crate::ffi::{In, Out, Pointer};
use crate::handle::Handle;
use crate::status::{Result, Status, guard, require};

/// `CUDA_KERNEL_NODE_PARAMS_v1`, with pointers to read or addresses to write.
#[derive(Clone, Copy)]
#[repr(C)]
struct OldKernelParams<P> {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    arguments: [P; 2],
}

/// Its later versions.
#[derive(Clone, Copy)]
#[repr(C)]
struct KernelParams<P> {
    old: OldKernelParams<P>,
    kernel: Handle,
    context: Handle,
}

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`, likewise.
#[derive(Clone, Copy)]
#[repr(C)]
struct BatchParams<P> {
    context: Handle,
    count: u32,
    words: P,
    flags: u32,
}

fn kernel(KernelParams { old, kernel, context }: KernelParams<In<Pointer>>) -> Result<Action> {
    let OldKernelParams { function, grid, block, shared, arguments: [each, extra] } = old;
    let handle = if function == Handle::NULL { kernel } else { function };
    let session =
        driver()?.functions.get(handle).map(|found| found.0).or_else(|_| driver::session(context))?;
    let arguments = Arguments { each, extra: Some(extra) };
    let launch = Launch::new(&session, handle, LaunchShape::new(grid, block, shared), &arguments)?;
    Ok(Action::Kernel(launch, Hints::default()))
}

fn old_kernel(old: OldKernelParams<In<Pointer>>) -> Result<Action> {
    kernel(KernelParams { old, kernel: Handle::NULL, context: Handle::NULL })
}

fn describe_kernel(launch: &Launch) -> KernelParams<u64> {
    let LaunchShape { grid, block, dynamic_shared: shared, .. } = launch.shape;
    let old = OldKernelParams { function: launch.handle, grid, block, shared, arguments: launch.arguments() };
    KernelParams { old, kernel: Handle::NULL, context: launch.context }
}

fn batch(BatchParams { context, count, words, flags }: BatchParams<In<WordParams>>) -> Result<Action> {
    require(flags == 0)?;
    Ok(Action::Words(driver::session(context)?.handle, words.all(count as usize)?.into()))
}

fn describe_batch(context: Handle, words: &[WordParams]) -> BatchParams<u64> {
    BatchParams { context, count: words.len() as u32, words: words.as_ptr() as u64, flags: 0 }
}

fn wait(event: Handle) -> Result<Action> {
    Ok(Action::Wait(event, slot(event)?))
}

fn record(event: Handle) -> Result<Action> {
    Ok(Action::Record(event, slot(event)?))
}

fn free(address: u64) -> Result<Action> {
    Ok(Action::Free(graphs()?.memories.at(address).ok_or(Status::INVALID_VALUE)?))
}

/// Where a new node goes.
struct Place {
    graph: Handle,
    after: In<Handle>,
    data: In<u64>,
    count: usize,
}

impl Place {
    fn new(graph: Handle, after: In<Handle>, count: usize) -> Self {
        Self { graph, after, data: Pointer::NULL.to(), count }
    }

    fn add(self, out: Out<Handle>, action: Action) -> Result {
        let (out, action) = (out.required()?, action.checked()?);
        out.put(graphs()?.add_node(self.graph, read_edges(self.after, self.data, self.count)?, action)?)
    }
}

/// The calls that add a node of one kind and change it. A context after their last parameter is left unread: any
/// context can do a copy or a fill.
macro_rules! node_calls {
    ($(fn $add:ident, fn $set_in_executable:ident $(, fn $set:ident)? ($given:ident: $type:ty) => $action:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $add(out: Out<Handle>, graph: Handle, after: In<Handle>, count: usize, $given: $type) -> Status {
            guard(|| Place::new(graph, after, count).add(out, $action))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $set_in_executable(executable: Handle, node: Handle, $given: $type) -> Status {
            guard(|| set_action(executable, node, $action.checked()?))
        }

        node_calls!(@set $($set)? ($given: $type) $action);
    )*};
    (@set ($($parameter:tt)*) $action:expr) => {};
    (@set $set:ident ($given:ident: $type:ty) $action:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $set(node: Handle, $given: $type) -> Status {
            guard(|| $action.checked().and_then(|action| graphs()?.set_action(node, action)))
        }
    };
}

node_calls! {
    fn cuGraphAddKernelNode, fn cuGraphExecKernelNodeSetParams,
    fn cuGraphKernelNodeSetParams(params: In<OldKernelParams<In<Pointer>>>) => old_kernel(params.get(0)?)?;

    fn cuGraphAddKernelNode_v2, fn cuGraphExecKernelNodeSetParams_v2,
    fn cuGraphKernelNodeSetParams_v2(params: In<KernelParams<In<Pointer>>>) => kernel(params.get(0)?)?;

    fn cuGraphAddMemcpyNode, fn cuGraphExecMemcpyNodeSetParams,
    fn cuGraphMemcpyNodeSetParams(params: In<CopyParams>) => Action::Copy(Arc::new(params.get(0)?));

    fn cuGraphAddMemsetNode, fn cuGraphExecMemsetNodeSetParams,
    fn cuGraphMemsetNodeSetParams(params: In<FillParams>) => Action::Fill(params.get(0)?);

    fn cuGraphAddHostNode, fn cuGraphExecHostNodeSetParams,
    fn cuGraphHostNodeSetParams(params: In<HostParams>) => Action::Host(params.get(0)?);

    fn cuGraphAddChildGraphNode,
    fn cuGraphExecChildGraphNodeSetParams(child: Handle) => Action::Child { graph: child, moved: false };

    fn cuGraphAddEventWaitNode, fn cuGraphExecEventWaitNodeSetEvent,
    fn cuGraphEventWaitNodeSetEvent(event: Handle) => wait(event)?;

    fn cuGraphAddEventRecordNode, fn cuGraphExecEventRecordNodeSetEvent,
    fn cuGraphEventRecordNodeSetEvent(event: Handle) => record(event)?;

    fn cuGraphAddBatchMemOpNode, fn cuGraphExecBatchMemOpNodeSetParams,
    fn cuGraphBatchMemOpNodeSetParams(params: In<BatchParams<In<WordParams>>>) => batch(params.get(0)?)?;
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphAddEmptyNode(
    out: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
) -> Status {
    guard(|| Place::new(graph, after, count).add(out, Action::Empty))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphAddMemAllocNode(
    out: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
    params: Out<AllocationParams>,
) -> Status {
    guard(|| {
        let given = params.as_input().get(0)?;
        let memory = GraphMemory::described_by(given)?;
        Place::new(graph, after, count).add(out, Action::Allocate(memory.clone()))?;
        params.put(given.at(memory.address()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphAddMemFreeNode(
    out: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
    address: u64,
) -> Status {
    guard(|| Place::new(graph, after, count).add(out, free(address)?))
}

/// The calls that give a node's parameters, if it is of their kind.
macro_rules! getters {
    ($(fn $name:ident: $pattern:pat => $type:ty = $value:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(node: Handle, out: Out<$type>) -> Status {
            guard(|| match &graphs()?.node(node)?.action {
                $pattern => out.put($value),
                _ => Err(Status::INVALID_VALUE),
            })
        }
    )*};
}

getters! {
    fn cuGraphKernelNodeGetParams: Action::Kernel(launch, _) => OldKernelParams<u64> = describe_kernel(launch).old;
    fn cuGraphKernelNodeGetParams_v2: Action::Kernel(launch, _) => KernelParams<u64> = describe_kernel(launch);
    fn cuGraphMemcpyNodeGetParams: Action::Copy(params) => CopyParams = **params;
    fn cuGraphMemsetNodeGetParams: Action::Fill(params) => FillParams = *params;
    fn cuGraphHostNodeGetParams: Action::Host(params) => HostParams = *params;
    fn cuGraphChildGraphNodeGetGraph: Action::Child { graph, .. } => Handle = *graph;
    fn cuGraphEventWaitNodeGetEvent: Action::Wait(event, _) => Handle = *event;
    fn cuGraphEventRecordNodeGetEvent: Action::Record(event, _) => Handle = *event;
    fn cuGraphMemAllocNodeGetParams: Action::Allocate(memory) => AllocationParams<u64> = memory.params();
    fn cuGraphMemFreeNodeGetParams: Action::Free(memory) => u64 = memory.address();
    fn cuGraphBatchMemOpNodeGetParams: Action::Words(context, words) => BatchParams<u64>
        = describe_batch(*context, words);
}

/// The start of `CUgraphNodeParams`: the kind, three zeros, and a member of the union.
#[derive(Clone, Copy)]
#[repr(C)]
struct Tagged<T>([u32; 4], T);

/// A member with two parts.
#[derive(Clone, Copy)]
#[repr(C)]
struct Pair<A, B>(A, B);

fn member<T: Copy>(params: Pointer) -> Result<T> {
    params.to::<Tagged<T>>().get(0).map(|tagged| tagged.1)
}

fn any_kind(params: Pointer) -> Result<Action> {
    let [kind, reserved @ ..] = params.to::<[u32; 4]>().get(0)?;
    require(reserved == [0; 3])?;
    match kind {
        kind::KERNEL => kernel(member(params)?),
        kind::COPY => Ok(Action::Copy(Arc::new(member::<Pair<[u64; 2], _>>(params)?.1))),
        kind::FILL => member(params).map(Action::Fill),
        kind::HOST => member(params).map(Action::Host),
        kind::CHILD => {
            let Pair(graph, ownership): Pair<_, u32> = member(params)?;
            require(ownership <= 1).map(|()| Action::Child { graph, moved: ownership == 1 })
        }
        kind::EMPTY => Ok(Action::Empty),
        kind::WAIT => wait(member(params)?),
        kind::RECORD => record(member(params)?),
        kind::ALLOCATE => GraphMemory::described_by(member(params)?).map(Action::Allocate),
        kind::FREE => free(member(params)?),
        kind::WORDS => batch(member(params)?),
        kind::SIGNAL_SEMAPHORES | kind::AWAIT_SEMAPHORES => Err(Status::unsupported("a semaphore node")),
        kind::CONDITIONAL => Err(Status::unsupported("a conditional node")),
        kind::COPIES | kind::FABRIC_COPIES => Err(Status::unsupported("a node with a batch of copies")),
        _ => Err(Status::INVALID_VALUE),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphAddNode_v2(
    out: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    data: In<u64>,
    count: usize,
    params: Pointer,
) -> Status {
    guard(|| {
        let action = any_kind(params)?;
        Place { graph, after, data, count }.add(out, action.clone())?;
        let Action::Allocate(memory) = action else { return Ok(()) };
        let given: AllocationParams = member(params)?;
        params.to_out().put(Tagged([kind::ALLOCATE, 0, 0, 0], given.at(memory.address())))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphAddNode(
    out: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    count: usize,
    params: Pointer,
) -> Status {
    cuGraphAddNode_v2(out, graph, after, Pointer::NULL.to(), count, params)
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphNodeSetParams(node: Handle, params: Pointer) -> Status {
    guard(|| any_kind(params)?.checked().and_then(|action| graphs()?.set_action(node, action)))
}

/// Since CUDA 13.4, a kernel's node must not name another context than its function's.
fn after_checking_context(params: Pointer, call: impl FnOnce() -> Status) -> Status {
    let checked = guard(|| {
        if params.to::<u32>().get(0)? != kind::KERNEL {
            return Ok(());
        }
        let KernelParams::<u64> { old, context, .. } = member(params)?;
        match driver()?.functions.get(old.function) {
            Ok((owner, _)) if ![Handle::NULL, owner.handle].contains(&context) => {
                Err(Status::INVALID_CONTEXT)
            }
            _ => Ok(()),
        }
    });
    if checked == Status::SUCCESS { call() } else { checked }
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphAddNode_v3(
    out: Out<Handle>,
    graph: Handle,
    after: In<Handle>,
    data: In<u64>,
    count: usize,
    params: Pointer,
) -> Status {
    after_checking_context(params, || cuGraphAddNode_v2(out, graph, after, data, count, params))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphNodeSetParams_v2(node: Handle, params: Pointer) -> Status {
    after_checking_context(params, || cuGraphNodeSetParams(node, params))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecNodeSetParams(executable: Handle, node: Handle, params: Pointer) -> Status {
    guard(|| set_action(executable, node, any_kind(params)?.checked()?))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphNodeGetParams(node: Handle, params: Pointer) -> Status {
    const WORDS_IN_ALL: usize = 32;
    fn put<T>(params: Pointer, kind: u32, member: T) -> Result {
        params.to_out().put([0u64; WORDS_IN_ALL]).and(params.to_out().put(Tagged([kind, 0, 0, 0], member)))
    }
    guard(|| {
        let action = graphs()?.node(node)?.action.clone();
        let (kind, context) = (action.kind(), driver::current().map_or(Handle::NULL, |it| it.handle));
        match &action {
            Action::Kernel(launch, _) => put(params, kind, describe_kernel(launch)),
            Action::Copy(copy) => put(params, kind, Pair([0, context.word()], **copy)),
            Action::Fill(fill) => put(params, kind, Pair(*fill, context)),
            Action::Host(call) => put(params, kind, *call),
            Action::Child { graph, moved } => put(params, kind, Pair(*graph, u64::from(*moved))),
            Action::Empty => put(params, kind, ()),
            Action::Wait(event, _) | Action::Record(event, _) => put(params, kind, *event),
            Action::Allocate(memory) => put(params, kind, memory.params()),
            Action::Free(memory) => put(params, kind, memory.address()),
            Action::Words(context, words) => put(params, kind, describe_batch(*context, words)),
        }
    })
}

fn with_hints<T>(node: Handle, then: impl FnOnce(&mut Hints) -> Result<T>) -> Result<T> {
    match &mut graphs()?.node(node)?.action {
        Action::Kernel(_, hints) => then(hints),
        _ => Err(Status::INVALID_VALUE),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphKernelNodeGetAttribute(node: Handle, id: u32, value: Out<Value>) -> Status {
    guard(|| with_hints(node, |hints| value.put(hints.get(id, false)?)))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphKernelNodeSetAttribute(node: Handle, id: u32, value: In<Value>) -> Status {
    guard(|| with_hints(node, |hints| hints.set(id, value.get(0)?, false)))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphKernelNodeCopyAttributes(to: Handle, from: Handle) -> Status {
    guard(|| {
        let copy = with_hints(from, |hints| Ok(hints.clone()))?;
        with_hints(to, |hints| Ok(std::mem::replace(hints, copy))).map(drop)
    })
}
