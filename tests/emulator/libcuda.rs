//! A stand-in for the CUDA driver, which runs the kernels on the host and can fail any call.
//!
//! It has just the functions that the encoder calls, and refuses what a real driver would. `mod.rs`
//! builds and loads it. `EMULATED_DRIVER_VERSION` and `EMULATED_CAPABILITY` (as 75) age it.

// Every function here has the safety contract of the driver's function of the same name.
#![allow(unsafe_code, non_snake_case, clippy::missing_safety_doc, clippy::undocumented_unsafe_blocks)]

mod machine;

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use machine::{Allocation, Fault, INVALID_VALUE, Machine, NOT_READY, Status, Work, machine};

const OUT_OF_MEMORY: u32 = 2;
const INVALID_CONTEXT: u32 = 201;
const NOT_FOUND: u32 = 500;
const HOST_MEMORY: u32 = 1;
const ALREADY_REGISTERED: u32 = 712;
const CONTEXT: usize = 0xC0;

static COMPILER_IS_HELD: Mutex<bool> = Mutex::new(false);
static COMPILER_CHANGED: Condvar = Condvar::new();

thread_local!(static CONTEXT_DEPTH: Cell<u32> = const { Cell::new(0) });

unsafe extern "C" {
    fn find_kernel(name: *const c_char) -> usize;
    fn parameter_size(kernel: usize, index: usize) -> usize;
    fn run_kernel(
        kernel: usize,
        grid: &[u32; 3],
        threads: u32,
        shared: usize,
        profiles: bool,
        parameters: *const usize,
    );
}

fn setting(name: &str, default: i32) -> i32 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// A call that counts, and so can be made to fail.
fn fallible(body: impl FnOnce(&mut Machine) -> Status) -> u32 {
    let mut machine = machine();
    machine.calls += 1;
    let injected = machine.injected_status().filter(|&status| status != NOT_READY);
    injected.or_else(|| body(&mut machine).err()).unwrap_or(0)
}

fn in_context(body: impl FnOnce(&mut Machine) -> Status) -> u32 {
    if CONTEXT_DEPTH.get() == 0 { INVALID_CONTEXT } else { fallible(body) }
}

fn answer<T>(place: &mut T, value: T) -> u32 {
    fallible(|_| {
        *place = value;
        Ok(())
    })
}

/// Freeing waits for all work, as it does on a GPU.
fn free(remove: impl FnOnce(&mut Machine) -> bool) -> u32 {
    let mut machine = machine();
    machine.finish_all();
    machine.allocator_calls += 1;
    assert!(CONTEXT_DEPTH.get() > 0 && machine.context_references > 0 && remove(&mut machine), "a wrong free");
    0
}

fn create(handle: &mut usize, add: impl FnOnce(&mut Machine, usize)) -> u32 {
    in_context(|machine| {
        *handle = machine.new_handle();
        add(machine, *handle);
        Ok(())
    })
}

/// `rows` of `width` bytes. A copy with ordinary memory at either end is done before the call returns.
fn copy(stream: usize, to: [usize; 2], from: [usize; 2], width: usize, rows: usize, downloads: bool) -> u32 {
    in_context(|machine| {
        let (device, host) = if downloads { (from, to) } else { (to, from) };
        let find = |[start, pitch]: [usize; 2]| machine.allocation_at(start, (rows - 1) * pitch + width);
        find(device).filter(|found| !found.is_host && width <= to[1].min(from[1])).ok_or(INVALID_VALUE)?;
        let is_pinned = find(host).is_some();
        machine.queue(
            stream,
            Work::Run(Arc::new(move || {
                for row in 0..rows {
                    unsafe {
                        ((to[0] + row * to[1]) as *mut u8).copy_from((from[0] + row * from[1]) as *const u8, width)
                    };
                }
            })),
        )?;
        if !is_pinned {
            machine.finish(stream);
        }
        Ok(())
    })
}

#[repr(C)]
pub struct CopySide {
    x_and_y: [usize; 2],
    memory_type: u32,
    host: usize,
    device: usize,
    array: usize,
    pitch: usize,
}

#[repr(C)]
pub struct Copy2D {
    from: CopySide,
    to: CopySide,
    width: usize,
    height: usize,
}

#[repr(C)]
pub struct Launch {
    function: usize,
    grid: [u32; 3],
    threads: [u32; 3],
    shared_bytes: u32,
    parameters: *const *const u8,
}

impl Launch {
    fn work(&self) -> Result<Work, u32> {
        let &Launch { function, grid, threads: [threads, ..], shared_bytes, parameters } = self;
        let is_legal = grid[0] >= 1 && grid[1..].iter().all(|count| (1..65_536).contains(count));
        if !is_legal || !(1..=1024).contains(&threads) || shared_bytes > 48 << 10 {
            return Err(INVALID_VALUE);
        }
        let (kernel, profiles) = (function & !1, function & 1 == 1);
        let sizes =
            (0..).map(|index| (index, unsafe { parameter_size(kernel, index) })).take_while(|&(_, size)| size > 0);
        let values: Vec<Vec<u8>> = sizes
            .map(|(index, size)| unsafe { std::slice::from_raw_parts(*parameters.add(index), size) }.to_vec())
            .collect();
        Ok(Work::Run(Arc::new(move || {
            let addresses: Vec<usize> = values.iter().map(|value| value.as_ptr() as usize).collect();
            let shared = Allocation::new(shared_bytes as usize, 16);
            unsafe { run_kernel(kernel, &grid, threads, shared.start, profiles, addresses.as_ptr()) };
        })))
    }
}

/// A node is its place in its graph, counted from 1. Only chains can be run.
fn add_node(node: &mut usize, graph: usize, after: &[usize], work: Result<Work, u32>) -> u32 {
    in_context(|machine| {
        let nodes = machine.graphs.get_mut(&graph).ok_or(INVALID_VALUE)?;
        assert_eq!(after.iter().sum::<usize>(), nodes.len());
        nodes.push(work?);
        *node = nodes.len();
        Ok(())
    })
}

macro_rules! exports {
    ($(fn $name:ident($($parameter:ident: $type:ty),*) -> $result:ty $body:block)*) => {
        $(#[unsafe(no_mangle)] pub unsafe extern "C" fn $name($($parameter: $type),*) -> $result $body)*
    };
}

exports! {
    fn emulator_fail(after: u64, count: u64, status: u32) -> () {
        let mut machine = machine();
        let first = machine.calls + 1 + after;
        machine.fault = Some(Fault { calls: first..first.saturating_add(count), status });
    }

    fn emulator_calls() -> u64 { machine().calls }

    fn emulator_live_objects() -> usize {
        let Machine { allocations, streams, events, modules, graphs, context_references, .. } = &*machine();
        allocations.len() + streams.len() + events.len() + modules.len() + graphs.len() + context_references
    }

    fn emulator_allocated_bytes(is_host: bool) -> usize { machine().allocated_bytes(is_host) }
    fn emulator_allocator_calls() -> u64 { machine().allocator_calls }
    fn emulator_limit_pinned(bytes: usize) -> () { machine().max_pinned_bytes = bytes }

    fn emulator_hold_compiler(is_held: bool) -> () {
        *COMPILER_IS_HELD.lock().unwrap() = is_held;
        COMPILER_CHANGED.notify_all();
    }

    fn cuGetErrorName(status: u32, text: &mut *const c_char) -> u32 {
        *text = match status {
            OUT_OF_MEMORY => c"CUDA_ERROR_OUT_OF_MEMORY".as_ptr(),
            719 => c"CUDA_ERROR_LAUNCH_FAILED".as_ptr(),
            _ => return INVALID_VALUE,
        };
        0
    }

    fn cuGetErrorString(_status: u32, text: &mut *const c_char) -> u32 {
        *text = c"an emulated fault".as_ptr();
        0
    }

    fn cuInit(_flags: u32) -> u32 { fallible(|_| Ok(())) }
    fn cuDriverGetVersion(version: &mut i32) -> u32 { answer(version, setting("EMULATED_DRIVER_VERSION", 12_000)) }
    fn cuDeviceGetCount(count: &mut i32) -> u32 { answer(count, 1) }
    fn cuDeviceGet(device: &mut i32, ordinal: i32) -> u32 { answer(device, ordinal) }
    fn cuDeviceTotalMem_v2(bytes: &mut usize, _device: i32) -> u32 { answer(bytes, 8 << 30) }
    fn cuCtxGetDevice(device: &mut i32) -> u32 { answer(device, 0) }
    fn cuDeviceGetName(name: &mut [u8; 13], _length: i32, _device: i32) -> u32 { answer(name, *b"Emulated GPU\0") }

    fn cuDeviceGetAttribute(value: &mut i32, attribute: u32, _device: i32) -> u32 {
        let capability = setting("EMULATED_CAPABILITY", 75);
        answer(value, match attribute {
            16 => 2,
            75 => capability / 10,
            76 => capability % 10,
            _ => return INVALID_VALUE,
        })
    }

    fn cuDevicePrimaryCtxRetain(context: &mut usize, _device: i32) -> u32 {
        fallible(|machine| {
            machine.context_references += 1;
            *context = CONTEXT;
            Ok(())
        })
    }

    fn cuDevicePrimaryCtxRelease_v2(_device: i32) -> u32 {
        machine().context_references -= 1;
        0
    }

    fn cuCtxPushCurrent_v2(context: usize) -> u32 {
        assert_eq!(context, CONTEXT);
        CONTEXT_DEPTH.set(CONTEXT_DEPTH.get() + 1);
        0
    }

    fn cuCtxPopCurrent_v2(_context: usize) -> u32 {
        CONTEXT_DEPTH.set(CONTEXT_DEPTH.get().strict_sub(1));
        0
    }

    fn cuMemAlloc_v2(address: &mut usize, bytes: usize) -> u32 {
        in_context(|machine| {
            machine.allocator_calls += 1;
            let allocation = Allocation::new(bytes, 256);
            *address = allocation.start;
            machine.allocations.insert(allocation.start, allocation);
            Ok(())
        })
    }

    fn cuMemFree_v2(address: usize) -> u32 { free(|machine| machine.allocations.remove(&address).is_some()) }
    fn cuMemHostGetDevicePointer_v2(address: &mut usize, start: usize, _flags: u32) -> u32 { answer(address, start) }
    fn cuMemHostUnregister(start: usize) -> u32 { free(|machine| machine.allocations.remove(&start).is_some()) }

    fn cuMemHostRegister_v2(start: usize, bytes: usize, _flags: u32) -> u32 {
        in_context(|machine| {
            machine.allocator_calls += 1;
            if machine.allocation_at(start, 1).is_some() {
                return Err(ALREADY_REGISTERED);
            }
            if machine.allocated_bytes(true) + bytes > machine.max_pinned_bytes {
                return Err(OUT_OF_MEMORY);
            }
            machine.allocations.insert(start, Allocation::registered(start, bytes));
            Ok(())
        })
    }

    fn cuPointerGetAttributes(count: u32, attributes: *const u32, values: *const *mut c_void, address: usize) -> u32 {
        let machine = machine();
        let Some(found) = machine.allocation_at(address, 1) else { return 0 };
        for index in 0..count as usize {
            unsafe {
                match (*attributes.add(index), *values.add(index)) {
                    (2, kind) => *kind.cast() = if found.is_host { 1u32 } else { 2 },
                    (11, start) => *start.cast() = found.start,
                    (12, size) => *size.cast() = found.bytes,
                    _ => return INVALID_VALUE,
                }
            }
        }
        0
    }

    fn cuMemcpyHtoDAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) -> u32 {
        copy(stream, [to, bytes], [from, bytes], bytes, 1, false)
    }

    fn cuMemcpyDtoHAsync_v2(to: usize, from: usize, bytes: usize, stream: usize) -> u32 {
        copy(stream, [to, bytes], [from, bytes], bytes, 1, true)
    }

    fn cuMemcpy2DAsync_v2(what: &Copy2D, stream: usize) -> u32 {
        let side = |side: &CopySide| [if side.memory_type == HOST_MEMORY { side.host } else { side.device }, side.pitch];
        copy(stream, side(&what.to), side(&what.from), what.width, what.height, what.to.memory_type == HOST_MEMORY)
    }

    fn cuLibraryLoadData(
        module: &mut usize, ptx: *const c_char, _jit_options: usize, _jit_values: usize, _jit_count: u32,
        _options: usize, _values: usize, _count: u32
    ) -> u32 {
        drop(COMPILER_CHANGED.wait_while(COMPILER_IS_HELD.lock().unwrap(), |is_held| *is_held));
        let counts_cycles = unsafe { CStr::from_ptr(ptx) }.to_string_lossy().contains("1; // profile-stages");
        create(module, |machine, handle| _ = machine.modules.insert(handle, counts_cycles))
    }

    fn cuLibraryGetModule(module: &mut usize, library: usize) -> u32 { answer(module, library) }
    fn cuLibraryUnload(module: usize) -> u32 { free(|machine| machine.modules.remove(&module).is_some()) }

    fn cuModuleGetFunction(function: &mut usize, module: usize, name: *const c_char) -> u32 {
        in_context(|machine| {
            let kernel = Some(unsafe { find_kernel(name) }).filter(|&kernel| kernel != 0).ok_or(NOT_FOUND)?;
            *function = kernel | usize::from(machine.modules[&module]);
            Ok(())
        })
    }

    fn cuStreamCreate(stream: &mut usize, _flags: u32) -> u32 {
        create(stream, |machine, handle| _ = machine.streams.insert(handle, Default::default()))
    }

    fn cuStreamDestroy_v2(stream: usize) -> u32 { free(|machine| machine.streams.remove(&stream).is_some()) }
    fn cuStreamWaitEvent(_stream: usize, _event: usize, _flags: u32) -> u32 { in_context(|_| Ok(())) }

    fn cuStreamQuery(stream: usize) -> u32 {
        let status = in_context(|machine| machine.injected_status().map_or(Ok(()), Err));
        // A stream that reports a fault has stopped, too.
        if status != NOT_READY {
            machine().finish(stream);
        }
        status
    }

    fn cuEventCreate(event: &mut usize, _flags: u32) -> u32 {
        create(event, |machine, handle| _ = machine.events.insert(handle, None))
    }

    fn cuEventDestroy_v2(event: usize) -> u32 { free(|machine| machine.events.remove(&event).is_some()) }

    fn cuEventRecord(event: usize, stream: usize) -> u32 {
        in_context(|machine| {
            let is_idle = machine.streams.get(&stream).is_none_or(|queue| queue.is_empty());
            machine.events.insert(event, is_idle.then(Instant::now));
            if is_idle { Ok(()) } else { machine.queue(stream, Work::Record(event)) }
        })
    }

    fn cuLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, threads: u32, threads_y: u32, threads_z: u32,
        shared_bytes: u32, stream: usize, parameters: *const *const u8, _extra: usize
    ) -> u32 {
        let launch = Launch { function, grid: [x, y, z], threads: [threads, threads_y, threads_z], shared_bytes, parameters };
        in_context(|machine| machine.queue(stream, launch.work()?))
    }

    fn cuEventQuery(event: usize) -> u32 {
        in_context(|machine| {
            machine.injected_status().map_or(Ok(()), Err)?;
            machine.reach(event);
            Ok(())
        })
    }

    fn cuEventElapsedTime(milliseconds: &mut f32, start: usize, end: usize) -> u32 {
        in_context(|machine| {
            let (start, end) = machine.events[&start].zip(machine.events[&end]).ok_or(NOT_READY)?;
            *milliseconds = (end - start).as_secs_f32() * 1000.0;
            Ok(())
        })
    }

    fn cuGraphCreate(graph: &mut usize, _flags: u32) -> u32 {
        create(graph, |machine, handle| _ = machine.graphs.insert(handle, Vec::new()))
    }

    fn cuGraphInstantiateWithFlags(ready: &mut usize, graph: usize, _flags: u64) -> u32 {
        create(ready, |machine, handle| _ = machine.graphs.insert(handle, machine.graphs[&graph].clone()))
    }

    fn cuGraphDestroy(graph: usize) -> u32 { machine().graphs.remove(&graph).map_or(INVALID_VALUE, |_| 0) }
    fn cuGraphExecDestroy(graph: usize) -> u32 { unsafe { cuGraphDestroy(graph) } }

    fn cuGraphExecKernelNodeSetParams_v2(graph: usize, node: usize, launch: &Launch) -> u32 {
        in_context(|machine| launch.work().map(|work| machine.graphs.get_mut(&graph).unwrap()[node - 1] = work))
    }

    fn cuGraphLaunch(graph: usize, stream: usize) -> u32 {
        in_context(|machine| machine.graphs[&graph].clone().into_iter().try_for_each(|work| machine.queue(stream, work)))
    }

    fn cuGraphAddEventRecordNode(node: &mut usize, graph: usize, after: *const usize, count: usize, event: usize) -> u32 {
        add_node(node, graph, unsafe { std::slice::from_raw_parts(after, count) }, Ok(Work::Record(event)))
    }

    fn cuGraphAddKernelNode_v2(node: &mut usize, graph: usize, after: *const usize, count: usize, launch: &Launch) -> u32 {
        add_node(node, graph, unsafe { std::slice::from_raw_parts(after, count) }, launch.work())
    }
}
