//! Hooks for modules and libraries, and for the variables in them.

use crate::cuda::{CuResult, DeviceAddr};
use crate::shim::session::call::Call;
use crate::shim::sys::{driver, peek, signals};
use crate::shim::tracking::images;
use crate::trace::{Attempt, Event, Image, ModuleId, Symbol};

pub fn load(call: &Call, out: u64, image: u64) -> CuResult {
    load_image(call, out, signals::without_write_signals(|| images::in_memory(call.session, image)))
}

pub fn load_file(call: &Call, out: u64, path: u64) -> CuResult {
    load_image(call, out, signals::without_write_signals(|| images::in_file(call.session, path)))
}

fn load_image(call: &Call, out: u64, image: Image) -> CuResult {
    let caller = call.caller();
    let id = {
        let state = &mut *call.state();
        state.modules.count += 1;
        let id = ModuleId(state.modules.count);
        state.log.put(caller, Event::Module { id, image });
        id
    };
    let result = call.forward_output(out, |handle| {
        call.state().modules.handles.insert(handle, id);
    });
    call.attempts(Attempt::Load { module: id, left: peek::read(out).unwrap_or(0) });
    result
}

pub fn unload(call: &Call, handle: u64) -> CuResult {
    call.session.await_report();
    let id = call.state().modules.get(handle);
    call.forward_then(|| {
        if let Some(id) = id {
            let state = &mut *call.state();
            state.modules.handles.retain(|_, module| *module != id);
            for function in state.kernels.unload(id) {
                state.legacy.forget(function);
            }
            state.allocations.unload(id);
        }
    })
}

pub fn of_library(call: &Call, out: u64, library: u64) -> CuResult {
    call.forward_output(out, |module| {
        let table = &mut call.state().modules;
        table.handles.extend(table.get(library).map(|id| (module, id)));
    })
}

/// Makes a call that looks `name` up in a module.
pub fn look_up(call: &Call, out: u64, module: u64, name: u64) -> CuResult {
    let result = call.forward();
    if !result.is_ok() {
        let left = peek::read(out).unwrap_or(0);
        call.attempts(Attempt::LookUp { module, name: peek::name(name), left });
    }
    result
}

pub fn variable(call: &Call, out: u64, size_out: u64, handle: u64, name: u64) -> CuResult {
    let result = look_up(call, out, handle, name);
    let module = call.state().modules.get(handle).filter(|_| result.is_ok());
    // The program may have asked for only one of the two.
    let ask_again = || {
        let ask = match call.name() {
            "cuModuleGetGlobal" => driver::cuModuleGetGlobal_v2,
            "cuLibraryGetGlobal" => driver::cuLibraryGetGlobal,
            _ => driver::cuLibraryGetManaged,
        };
        let (mut address, mut size) = (DeviceAddr::NULL, 0);
        ask(&mut address, &mut size, handle, name).ok().map(|()| (address, size))
    };
    if let Some(module) = module
        && let Some((address, size)) = peek::read(out).zip(peek::read(size_out)).or_else(ask_again)
    {
        let symbol = Symbol { module, name: peek::name(name), address, size };
        let caller = call.caller();
        let state = &mut *call.state();
        if state.allocations.add_symbol(address, size, module) {
            state.log.put(caller, Event::Symbol(symbol));
        }
    }
    result
}
