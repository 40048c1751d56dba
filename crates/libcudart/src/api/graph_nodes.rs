//! The graph nodes that the runtime describes otherwise than the driver: kernels, copies, and the union of all kinds.

use softwarp_shim::{guard, unsupported};

use crate::context::enter;
use crate::copies::{Box3D, Direction, DriverBox, Linear};
use crate::registry;
use crate::status::{Result, Status, require};
use crate::types::{Address, Dim3, Handle, In, Out, Pointer};

/// `cudaKernelNodeParams`, which is also the start of the driver's structure.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Launch {
    function: Address,
    grid: Dim3,
    block: Dim3,
    shared: u32,
    arguments: Address,
    extra: Address,
}

/// `CUDA_KERNEL_NODE_PARAMS`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct DriverLaunch {
    launch: Launch,
    kernel: Handle,
    context: Handle,
}

impl Launch {
    fn for_driver(self) -> Result<DriverLaunch> {
        let launch = Launch { function: registry::function(self.function)?.0, ..self };
        Ok(DriverLaunch { launch, ..DriverLaunch::default() })
    }
}

#[unsafe(no_mangle)]
extern "C" fn cudaGraphKernelNodeGetParams(node: Handle, out: Out<Launch>) -> Status {
    guard(|| {
        enter()?;
        let mut found = DriverLaunch::default();
        cu!(cuGraphKernelNodeGetParams_v2(node, &mut found))?;
        out.put(Launch { function: registry::host_of(Handle(found.launch.function)), ..found.launch })
    })
}

forward! { enter:
    fn cudaGraphAddKernelNode(node: Pointer, graph: Handle, after: Pointer, count: u64, kernel: In<Launch>)
        => cuGraphAddKernelNode_v2(node, graph, after, count, &kernel.get(0)?.for_driver()?);
    fn cudaGraphKernelNodeSetParams(node: Handle, kernel: In<Launch>)
        => cuGraphKernelNodeSetParams_v2(node, &kernel.get(0)?.for_driver()?);
    fn cudaGraphExecKernelNodeSetParams(exec: Handle, node: Handle, kernel: In<Launch>)
        => cuGraphExecKernelNodeSetParams_v2(exec, node, &kernel.get(0)?.for_driver()?);
}

#[unsafe(no_mangle)]
extern "C" fn cudaGraphMemcpyNodeGetParams(node: Handle, out: Out<Box3D>) -> Status {
    guard(|| {
        enter()?;
        let mut found = DriverBox::default();
        cu!(cuGraphMemcpyNodeGetParams(node, &mut found))?;
        out.put(found.for_runtime())
    })
}

/// Each way to describe a copy can add a node, change one, or change one in an executable graph.
macro_rules! copy_nodes {
    ($(fn $add:ident, fn $set:ident, fn $set_in_exec:ident($($parameter:ident: $type:ty),*) => $copy:expr;)*) => {
        forward! { enter: $(
            fn $add(node: Pointer, graph: Handle, after: Pointer, count: u64, $($parameter: $type),*)
                => cuGraphAddMemcpyNode(node, graph, after, count, &$copy.for_driver()?, enter()?);
            fn $set(node: Handle, $($parameter: $type),*) => cuGraphMemcpyNodeSetParams(node, &$copy.for_driver()?);
            fn $set_in_exec(exec: Handle, node: Handle, $($parameter: $type),*)
                => cuGraphExecMemcpyNodeSetParams(exec, node, &$copy.for_driver()?, enter()?);
        )* }
    };
}

copy_nodes! {
    fn cudaGraphAddMemcpyNode, fn cudaGraphMemcpyNodeSetParams, fn cudaGraphExecMemcpyNodeSetParams(
        copy: In<Box3D>
    ) => copy.get(0)?;

    fn cudaGraphAddMemcpyNode1D, fn cudaGraphMemcpyNodeSetParams1D, fn cudaGraphExecMemcpyNodeSetParams1D(
        to: Address, from: Address, size: u64, direction: Direction
    ) => Linear { to, from, size, direction }.boxed();

    fn cudaGraphAddMemcpyNodeToSymbol, fn cudaGraphMemcpyNodeSetParamsToSymbol,
    fn cudaGraphExecMemcpyNodeSetParamsToSymbol(
        symbol: Address, from: Address, size: u64, offset: u64, direction: Direction
    ) => Linear::to_symbol(symbol, from, size, offset, direction)?.boxed();

    fn cudaGraphAddMemcpyNodeFromSymbol, fn cudaGraphMemcpyNodeSetParamsFromSymbol,
    fn cudaGraphExecMemcpyNodeSetParamsFromSymbol(
        to: Address, symbol: Address, size: u64, offset: u64, direction: Direction
    ) => Linear::from_symbol(to, symbol, size, offset, direction)?.boxed();
}

/// The start of `cudaGraphNodeParams` or `CUgraphNodeParams`: the kind, three zeros, and a member of the union.
#[derive(Clone, Copy)]
#[repr(C)]
struct Start<T>([u32; 4], T);

/// A member that names a context after its first `Head`, and goes on with `Tail`.
#[derive(Clone, Copy)]
#[repr(C)]
struct InContext<Head, Tail = ()>(Head, Handle, Tail);

/// The runtime means the current context by null, where the driver wants it named. CUDA 12 has no such field.
fn context(execution_context: Handle) -> Result<Handle> {
    if cfg!(cuda12) || execution_context == Handle::NULL {
        enter()
    } else {
        Err(unsupported("a node in an execution context"))
    }
}

/// Calls the driver with its own form of `node`.
fn with_driver_form(node: Pointer, call: impl FnOnce(Address) -> Result) -> Result {
    const KERNEL: u32 = 0;
    const COPY: u32 = 1;
    const FILL: u32 = 2;

    fn pass<T>(kind: u32, member: T, call: impl FnOnce(Address) -> Result) -> Result {
        /// The driver may read as far as the end of the whole union.
        #[repr(C)]
        struct Padded<T>(T, [u64; 30]);
        let mut node = Padded(Start([kind, 0, 0, 0], member), [0; 30]);
        call(&raw mut node as Address)
    }

    enter()?;
    let [kind, reserved @ ..] = node.to::<[u32; 4]>().get(0)?;
    require(reserved == [0; 3])?;
    match kind {
        KERNEL => {
            let Start(_, InContext(launch, named, ())) = node.to::<Start<InContext<Launch>>>().get(0)?;
            context(named)?;
            pass(kind, launch.for_driver()?, call)
        }
        COPY => {
            let Start(_, InContext(flags, named, copy)) = node.to::<Start<InContext<u64, Box3D>>>().get(0)?;
            pass(kind, InContext(flags, context(named)?, copy.for_driver()?), call)
        }
        FILL => {
            let Start(_, InContext(fill, named, ())) = node.to::<Start<InContext<[u64; 5]>>>().get(0)?;
            pass(kind, InContext(fill, context(named)?, ()), call)
        }
        // The others are alike, and the driver writes results into some.
        _ => call(node.address()),
    }
}

#[cfg_attr(not(cuda12), unsafe(export_name = "cudaGraphAddNode"))]
#[cfg_attr(cuda12, unsafe(no_mangle))]
extern "C" fn cudaGraphAddNode_v2(
    node: Pointer,
    graph: Handle,
    after: Pointer,
    edges: Pointer,
    count: u64,
    what: Pointer,
) -> Status {
    guard(|| with_driver_form(what, |what| cu!(cuGraphAddNode_v2(node, graph, after, edges, count, what))))
}

#[cfg(cuda12)]
#[unsafe(no_mangle)]
extern "C" fn cudaGraphAddNode(
    node: Pointer,
    graph: Handle,
    after: Pointer,
    count: u64,
    what: Pointer,
) -> Status {
    cudaGraphAddNode_v2(node, graph, after, Pointer::NULL, count, what)
}

#[unsafe(no_mangle)]
extern "C" fn cudaGraphNodeSetParams(node: Handle, what: Pointer) -> Status {
    guard(|| with_driver_form(what, |what| cu!(cuGraphNodeSetParams(node, what))))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGraphExecNodeSetParams(exec: Handle, node: Handle, what: Pointer) -> Status {
    guard(|| with_driver_form(what, |what| cu!(cuGraphExecNodeSetParams(exec, node, what))))
}
