//! `CUresult`, and how errors become one.

use softwarp_device::{Error, ErrorKind, FaultCause};

use crate::console;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(u32);

pub type Result<T = (), E = Status> = std::result::Result<T, E>;

macro_rules! errors {
    ($($name:ident = $code:literal,)*) => {
        impl Status {
            pub const SUCCESS: Status = Status(0);
            $(pub const $name: Status = Status($code);)*

            /// Every error, with its name after `CUDA_ERROR_`.
            pub const ERRORS: &[(Status, &str)] = &[$((Status::$name, stringify!($name))),*];
        }
    };
}

errors! {
    INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, DEINITIALIZED = 4, PROFILER_DISABLED = 5,
    PROFILER_NOT_INITIALIZED = 6, PROFILER_ALREADY_STARTED = 7, PROFILER_ALREADY_STOPPED = 8,
    STUB_LIBRARY = 34, CALL_REQUIRES_NEWER_DRIVER = 36, DEVICE_UNAVAILABLE = 46,
    MULTICAST_RESOURCE_FULL = 47, NO_DEVICE = 100,
    INVALID_DEVICE = 101, DEVICE_NOT_LICENSED = 102, INVALID_IMAGE = 200, INVALID_CONTEXT = 201,
    CONTEXT_ALREADY_CURRENT = 202, MAP_FAILED = 205, UNMAP_FAILED = 206, ARRAY_IS_MAPPED = 207,
    ALREADY_MAPPED = 208, NO_BINARY_FOR_GPU = 209, ALREADY_ACQUIRED = 210, NOT_MAPPED = 211,
    NOT_MAPPED_AS_ARRAY = 212, NOT_MAPPED_AS_POINTER = 213, ECC_UNCORRECTABLE = 214,
    UNSUPPORTED_LIMIT = 215, CONTEXT_ALREADY_IN_USE = 216, PEER_ACCESS_UNSUPPORTED = 217,
    INVALID_PTX = 218, INVALID_GRAPHICS_CONTEXT = 219, NVLINK_UNCORRECTABLE = 220,
    JIT_COMPILER_NOT_FOUND = 221, UNSUPPORTED_PTX_VERSION = 222, JIT_COMPILATION_DISABLED = 223,
    UNSUPPORTED_EXEC_AFFINITY = 224, UNSUPPORTED_DEVSIDE_SYNC = 225, CONTAINED = 226,
    INSUFFICIENT_LOADER_VERSION = 227,
    INVALID_SOURCE = 300, FILE_NOT_FOUND = 301, SHARED_OBJECT_SYMBOL_NOT_FOUND = 302,
    SHARED_OBJECT_INIT_FAILED = 303, OPERATING_SYSTEM = 304, INVALID_HANDLE = 400, ILLEGAL_STATE = 401,
    LOSSY_QUERY = 402, NOT_FOUND = 500, NOT_READY = 600, ILLEGAL_ADDRESS = 700,
    LAUNCH_OUT_OF_RESOURCES = 701, LAUNCH_TIMEOUT = 702, LAUNCH_INCOMPATIBLE_TEXTURING = 703,
    PEER_ACCESS_ALREADY_ENABLED = 704, PEER_ACCESS_NOT_ENABLED = 705, PRIMARY_CONTEXT_ACTIVE = 708,
    CONTEXT_IS_DESTROYED = 709, ASSERT = 710, TOO_MANY_PEERS = 711, HOST_MEMORY_ALREADY_REGISTERED = 712,
    HOST_MEMORY_NOT_REGISTERED = 713, HARDWARE_STACK_ERROR = 714, ILLEGAL_INSTRUCTION = 715,
    MISALIGNED_ADDRESS = 716, INVALID_ADDRESS_SPACE = 717, INVALID_PC = 718, LAUNCH_FAILED = 719,
    COOPERATIVE_LAUNCH_TOO_LARGE = 720, TENSOR_MEMORY_LEAK = 721, NOT_PERMITTED = 800,
    NOT_SUPPORTED = 801, SYSTEM_NOT_READY = 802, SYSTEM_DRIVER_MISMATCH = 803,
    COMPAT_NOT_SUPPORTED_ON_DEVICE = 804, MPS_CONNECTION_FAILED = 805, MPS_RPC_FAILURE = 806,
    MPS_SERVER_NOT_READY = 807, MPS_MAX_CLIENTS_REACHED = 808, MPS_MAX_CONNECTIONS_REACHED = 809,
    MPS_CLIENT_TERMINATED = 810, CDP_NOT_SUPPORTED = 811, CDP_VERSION_MISMATCH = 812,
    STREAM_CAPTURE_UNSUPPORTED = 900, STREAM_CAPTURE_INVALIDATED = 901, STREAM_CAPTURE_MERGE = 902,
    STREAM_CAPTURE_UNMATCHED = 903, STREAM_CAPTURE_UNJOINED = 904, STREAM_CAPTURE_ISOLATION = 905,
    STREAM_CAPTURE_IMPLICIT = 906, CAPTURED_EVENT = 907, STREAM_CAPTURE_WRONG_THREAD = 908, TIMEOUT = 909,
    GRAPH_EXEC_UPDATE_FAILURE = 910, EXTERNAL_DEVICE = 911, INVALID_CLUSTER_SIZE = 912,
    FUNCTION_NOT_LOADED = 913, INVALID_RESOURCE_TYPE = 914, INVALID_RESOURCE_CONFIGURATION = 915,
    KEY_ROTATION = 916, STREAM_DETACHED = 917, GRAPH_RECAPTURE_FAILURE = 918, FABRIC_NOT_READY = 919,
    UNKNOWN = 999,
}

impl Status {
    pub fn of(error: &Error) -> Status {
        match error.kind {
            ErrorKind::Setting | ErrorKind::InvalidValue => Status::INVALID_VALUE,
            ErrorKind::NotFound => Status::NOT_FOUND,
            ErrorKind::OutOfMemory => Status::OUT_OF_MEMORY,
            ErrorKind::InvalidImage => Status::INVALID_IMAGE,
            ErrorKind::NoBinary => Status::NO_BINARY_FOR_GPU,
            ErrorKind::InvalidCode => Status::INVALID_PTX,
            ErrorKind::FutureVersion => Status::UNSUPPORTED_PTX_VERSION,
            ErrorKind::OutOfResources => Status::LAUNCH_OUT_OF_RESOURCES,
            ErrorKind::InvalidCluster => Status::INVALID_CLUSTER_SIZE,
            ErrorKind::CooperativeTooLarge => Status::COOPERATIVE_LAUNCH_TOO_LARGE,
            ErrorKind::AlreadyRegistered => Status::HOST_MEMORY_ALREADY_REGISTERED,
            ErrorKind::Closed => Status::CONTEXT_IS_DESTROYED,
            // The manual has finer codes for the last two, which a GPU does not use for them.
            ErrorKind::Fault(
                FaultCause::IllegalAddress | FaultCause::BadTarget | FaultCause::StackOverflow,
            ) => Status::ILLEGAL_ADDRESS,
            ErrorKind::Fault(FaultCause::Misaligned) => Status::MISALIGNED_ADDRESS,
            ErrorKind::Fault(FaultCause::WrongSpace) => Status::INVALID_ADDRESS_SPACE,
            ErrorKind::Fault(FaultCause::IllegalInstruction) => Status::ILLEGAL_INSTRUCTION,
            ErrorKind::Fault(FaultCause::Assertion) => Status::ASSERT,
            ErrorKind::Fault(FaultCause::Trap) => Status::LAUNCH_FAILED,
            // A GPU would hang until its watchdog ended the launch.
            ErrorKind::Fault(FaultCause::Timeout | FaultCause::Deadlock) => Status::LAUNCH_TIMEOUT,
            ErrorKind::Unsupported => Status::NOT_SUPPORTED,
            ErrorKind::Bug => Status::UNKNOWN,
        }
    }

    /// The error's code, after telling the user its cause, which a code cannot carry.
    pub fn explained(error: Error) -> Status {
        console::report(&error);
        crate::api::log_error(&error);
        Status::of(&error)
    }

    pub fn unsupported(what: &str) -> Status {
        softwarp_shim::unsupported(what)
    }
}

/// Explains only the errors that are not the program's own doing.
impl From<Error> for Status {
    fn from(error: Error) -> Status {
        match error.kind {
            ErrorKind::Setting | ErrorKind::Unsupported | ErrorKind::Bug => Status::explained(error),
            _ => Status::of(&error),
        }
    }
}

impl softwarp_shim::Code for Status {
    const SUCCESS: Self = Status::SUCCESS;
    const INVALID_VALUE: Self = Status::INVALID_VALUE;
    const NOT_SUPPORTED: Self = Status::NOT_SUPPORTED;
    const BUG: Self = Status::UNKNOWN;
}

pub fn guard(body: impl FnOnce() -> Result) -> Status {
    softwarp_shim::guard(body)
}

pub fn require(valid: bool) -> Result {
    softwarp_shim::require(valid)
}

pub fn ready(done: bool) -> Result {
    if done { Ok(()) } else { Err(Status::NOT_READY) }
}
