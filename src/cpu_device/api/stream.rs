//! Streams and events. Work is done by the time it is queued, so there is never any to wait for.

use std::time::Instant;

use super::abi::Out;
use crate::cpu_device::state::{Driver, Stream, current};
use crate::cpu_device::{Handle, Outcome, require, unsupported};
use crate::cuda::{CuResult, DeviceAddr};

entry_points! {
    Context fn cuStreamCreate(stream: Out<Handle>, flags: u32) |driver| {
        stream.set(create(driver, flags)?)
    }

    // The range of priorities is 0 to 0, and the driver clamps a request to it.
    Context fn cuStreamCreateWithPriority(stream: Out<Handle>, flags: u32, _priority: i32) |driver| {
        stream.set(create(driver, flags)?)
    }

    Healthy fn cuStreamDestroy_v2(stream: Handle) |driver| {
        driver.streams.remove(&stream).map(drop).ok_or(CuResult::INVALID_HANDLE)
    }

    Waits fn cuStreamSynchronize | cuStreamSynchronize_ptsz | cuStreamQuery | cuStreamQuery_ptsz(
        stream: Handle,
    ) |driver| {
        driver.captures.ask_about(stream)?;
        driver.stream(stream).map(drop)
    }

    Context fn cuStreamGetCtx | cuStreamGetCtx_ptsz(stream: Handle, context: Out<Handle>) |driver| {
        context.set(driver.describe_stream(stream)?.context)
    }

    Context fn cuStreamGetFlags | cuStreamGetFlags_ptsz(stream: Handle, flags: Out<u32>) |driver| {
        driver.captures.ask_about(stream)?;
        flags.set(driver.describe_stream(stream)?.flags)
    }

    Context fn cuStreamIsCapturing | cuStreamIsCapturing_ptsz(stream: Handle, status: Out<u32>) |driver| {
        driver.describe_stream(stream)?;
        const SPOILT: u32 = 2;
        status.set(driver.captures.graph_of(stream).map_or(SPOILT, |graph| graph.is_some().into()))
    }

    Queued fn cuStreamWaitEvent | cuStreamWaitEvent_ptsz(stream: Handle, event: Handle, _flags: u32) |driver| {
        let is_blocking = driver.describe_stream(stream)?.is_blocking();
        if !driver.captures.join(stream, is_blocking, event)? {
            driver.stream(stream)?;
        }
        recorded(driver, event).map(drop)
    }

    Queued fn cuStreamWriteValue32 | cuStreamWriteValue32_ptsz
        | cuStreamWriteValue32_v2 | cuStreamWriteValue32_v2_ptsz(
        stream: Handle, address: DeviceAddr, value: u32, _flags: u32,
    ) |driver| {
        driver.stream(stream)?;
        require(address.0.is_multiple_of(4))?;
        driver.heap.space.write(address, &value.to_le_bytes())
    }

    // All earlier work is done, so a word that is not there yet could only come from the host.
    Queued fn cuStreamWaitValue32_v2 | cuStreamWaitValue32_v2_ptsz(
        stream: Handle, address: DeviceAddr, value: u32, flags: u32,
    ) |driver| {
        driver.stream(stream)?;
        let mut word = [0; 4];
        driver.heap.space.read(address, &mut word)?;
        let word = u32::from_le_bytes(word);
        // By `CUstreamWaitValue_flags`.
        let holds = [word.wrapping_sub(value) as i32 >= 0, word == value, word & value != 0, word | value != !0];
        if holds[flags as usize % 4] { Ok(()) } else { Err(unsupported("waiting for a word that is yet to be written")) }
    }

    // A host function may not call the driver, so it can run under the driver's lock.
    Queued fn cuLaunchHostFunc | cuLaunchHostFunc_ptsz(
        stream: Handle, function: Option<extern "C" fn(usize)>, data: usize,
    ) |driver| {
        driver.stream(stream)?;
        function.map(|function| function(data)).ok_or(CuResult::INVALID_VALUE)
    }

    Context fn cuEventCreate(event: Out<Handle>, _flags: u32) |driver| {
        let handle = driver.new_handle();
        driver.events.insert(handle, None);
        event.set(handle)
    }

    Healthy fn cuEventDestroy_v2(event: Handle) |driver| {
        driver.events.remove(&event).map(drop).ok_or(CuResult::INVALID_HANDLE)
    }

    Queued fn cuEventRecord | cuEventRecord_ptsz | cuEventRecordWithFlags | cuEventRecordWithFlags_ptsz(
        event: Handle, stream: Handle,
    ) |driver| {
        if !driver.captures.record_event(event, stream)? {
            driver.stream(stream)?;
        }
        *driver.events.get_mut(&event).ok_or(CuResult::INVALID_HANDLE)? = Some(Instant::now());
        Ok(())
    }

    Waits fn cuEventSynchronize | cuEventQuery(event: Handle) |driver| {
        recorded(driver, event).map(drop)
    }

    Waits fn cuEventElapsedTime | cuEventElapsedTime_v2(
        milliseconds: Out<f32>, start: Handle, end: Handle,
    ) |driver| {
        let times = recorded(driver, start)?.zip(recorded(driver, end)?);
        let (start, end) = times.ok_or(CuResult::INVALID_HANDLE)?;
        // One of the two differences saturates at zero.
        milliseconds.set(1000.0 * ((end - start).as_secs_f32() - (start - end).as_secs_f32()))
    }
}

fn create(driver: &mut Driver, flags: u32) -> Outcome<Handle> {
    require(flags <= 1)?;
    let handle = driver.new_handle();
    driver.streams.insert(handle, Stream { context: current(), flags });
    Ok(handle)
}

fn recorded(driver: &Driver, event: Handle) -> Outcome<Option<Instant>> {
    driver.events.get(&event).copied().ok_or(CuResult::INVALID_HANDLE)
}
