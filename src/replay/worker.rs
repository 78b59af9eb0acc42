//! The replay worker: sets a launch up on the device, and runs it.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use rustix::fs::MemfdFlags;

use super::code::{Loaded, load};
use super::error::WorkerError;
use super::experiment::{Experiment, Replayed};
use super::obstacle::repeatable;
use super::placement::{Placed, Placement, Slot, gap_between, runs};
use super::protocol::{BufferSetup, LaunchSetup, Reply, Request};
use crate::capsule::{CHUNK, Capsule, Contents, Data, Extent, map_in_parallel};
use crate::checks::bounds::{Checked, Written};
use crate::code::ptx::HeapUse;
use crate::cuda::{CuResult, DeviceAddr, Dim3};
use crate::finding::{Coverage, Layout, Outcome, Side};
use crate::gpu::{
    Abilities, AddressTaken, Channel, Context, LoadedModule, PAGE, Pages, Textures, caught,
};

/// How far outside a variable an access is still attributed to it.
const VARIABLE_CLAIM: u64 = 1 << 20;
/// The driver takes addresses from the system in aligned blocks of this size.
pub const RESERVATION: u64 = 32 << 20;
/// No device has as much, so a capsule that asks for it is damaged.
const LARGEST_REGION: u64 = 1 << 44;
/// Unpacking takes most of the time of a replay with large buffers. Each extent is at most a `CHUNK`.
const UNPACKED_AT_ONCE: usize = 32;

pub fn serve(channel: &Channel) -> Result<()> {
    loop {
        let request = channel.request()?;
        let reply = caught(|| answer(channel, request)).unwrap_or_else(|error| {
            let taken = error.is::<AddressTaken>();
            if taken { Reply::AddressTaken } else { Reply::Error(WorkerError::of(&error)) }
        });
        channel.reply(&reply)?;
    }
}

fn answer(channel: &Channel, request: Request) -> Result<Reply> {
    let uuid = match &request {
        Request::Run(setup) => setup.device,
        Request::Open(device) => *device,
        _ => [0; 16],
    };
    let context = &Context::open(uuid)?;
    Ok(match request {
        Request::Abilities => Reply::Abilities(Abilities::of(context)?),
        Request::Open(_) => Reply::Name(context.name().into()),
        Request::Compile(image) => {
            let refusal = LoadedModule::load(context, &image, None).err();
            Reply::Log(refusal.map(|refusal| refusal.log).unwrap_or_default())
        }
        Request::Run(setup) => {
            let printed = divert_stderr()?;
            let replayed =
                run(context, *setup, || channel.reply(&Reply::Name(context.name().into())))?;
            if replayed.outcome == Outcome::Failed(CuResult::NOT_SUPPORTED) {
                bail!(printed().unwrap_or(CuResult::NOT_SUPPORTED.to_string()))
            }
            Reply::Ran(Replayed { printed: printed(), ..replayed })
        }
    })
}

/// Launches the program's own code once, with no worker and no time limit, so that a debugger or a
/// sanitizer that watches this process sees it.
pub fn in_process(capsule: &Capsule) -> Result<Outcome> {
    repeatable(capsule)?;
    let (capsule, ptx) = (&capsule.narrowed(0), capsule.ptx()?);
    caught(|| {
        let context = &Context::open(capsule.case.device.uuid)?;
        let launch = |layout| {
            let setup = LaunchSetup::new(
                capsule,
                &Experiment::plain(layout, ptx.as_deref()),
                Duration::MAX,
            )?;
            run(context, setup, || Ok(())).map(|replayed| replayed.outcome)
        };
        match launch(Layout::Recorded) {
            Err(error) if error.is::<AddressTaken>() => launch(Layout::Guarded(Side::After)),
            outcome => outcome,
        }
    })
}

fn run(
    context: &Context,
    mut setup: LaunchSetup,
    starting: impl Fn() -> Result<()>,
) -> Result<Replayed> {
    context.ensure_isolated()?;
    let sane = |region: &BufferSetup| region.size < LARGEST_REGION && region.address.0 < 1 << 62;
    ensure!(
        setup.regions.iter().chain(&setup.surroundings).all(sane),
        "a buffer's address or size is impossible"
    );
    // Before the module, whose code could otherwise take the recorded addresses.
    let mut pages = Pages::new(context);
    let mut placed = match setup.layout {
        Layout::Recorded => place_as_recorded(&mut pages, &setup)?,
        Layout::Guarded(side) => place_between_guards(&mut pages, &setup, side)?,
        Layout::Aligned | Layout::Tight => place_between_guards(&mut pages, &setup, Side::After)?,
    };
    if let Some(heap) = &setup.heap {
        context.set_heap_size(heap.size)?;
    }
    let Loaded { module, checked, doubt } = load(context, &setup)?;
    placed.extend(setup.regions.iter().filter_map(|region| {
        let (at, size) = module.variable(region.symbol.as_ref()?)?;
        Some(Placed { id: region.id, recorded: region.address, at, size, claim: VARIABLE_CLAIM })
    }));
    let placement = Placement::new(placed);
    for region in &setup.surroundings {
        load_contents(context, region, &as_recorded(region), &placement)?;
    }
    for region in &setup.regions {
        if let Some(placed) = placement.get(region.id) {
            load_contents(context, region, placed, &placement)?;
        }
    }
    placement.relocate(&mut setup.call.buffer, 0);
    let mut textures = Textures::create(&setup.textures, |address| {
        let holds = |region: &BufferSetup| address.wrapping_sub(region.address.0) < region.size;
        setup.regions.iter().chain(&setup.surroundings).find(|region| holds(region))?;
        let mut word = address.to_le_bytes();
        placement.relocate(&mut word, 0);
        Some(u64::from_le_bytes(word))
    })?;

    let mut control = None;
    if let Some(checked) = &checked {
        let allowed = placement.allowed(setup.granule);
        let (block, maps) =
            (checked.control_block(&allowed, setup.time_limit), checked.maps(&allowed));
        let block_end = block.len() as u64;
        let end = maps.iter().map(|map| map.end).fold(block_end, u64::max);
        let size = end.next_multiple_of(PAGE);
        let address = pages.reserve(size, None)?;
        pages.map(address..address + size)?;
        context.upload(address, &block)?;
        context.fill(address + block_end, end - block_end, [0; 4])?;
        let (pointer, _) = module.variable(Checked::SYMBOL).context("the checks were dropped")?;
        context.upload(pointer, &address.to_le_bytes())?;
        control = Some((checked, address, block, maps));
    }
    context.set_stack_limit(setup.stack_limit)?;
    let kernel = module.kernel(&setup.kernel.name, &setup.kernel.attributes)?;

    let mut call = setup.call.clone();
    if !setup.blocks.is_empty() {
        call.shape.grid = Dim3::new(setup.blocks.len() as u32, 1, 1);
    }
    let mut written = BTreeMap::new();
    let refill = setup.heap.as_ref().map(|heap| heap.refill(context, &module, &placement));
    let refill = refill.transpose()?;
    textures.free_stand_in();
    starting()?;
    let refilled = refill.map_or(Ok(()), |refill| refill());
    // The checks are to report on the last launch alone.
    if let (Some(_), Ok(()), Some((_, address, block, _))) = (&setup.heap, refilled, &control) {
        context.upload(*address, block)?;
    }
    let launched = refilled.and_then(|()| kernel.launch(&call, &setup.spans));
    let (outcome, coverage) = match launched.and_then(|()| context.synchronize()) {
        Err(error) => {
            // The process is about to end, and after a fault each release would be one more error.
            std::mem::forget((pages, module, textures));
            return Ok(Outcome::Failed(error).into());
        }
        Ok(()) => match control {
            None => match doubt {
                Some(doubt) => bail!("{doubt}, so a clean run shows nothing"),
                None => (Outcome::Clean, None),
            },
            Some((checked, address, mut block, maps)) => {
                context.download(address, &mut block)?;
                let results = checked.results(&block, setup.call.shape)?;
                for ((id, map), touched) in placement.ids().zip(maps).zip(&results.touched) {
                    if touched.as_ref().is_some_and(|touched| touched.written) {
                        written
                            .insert(id, read_map(context, address + map.start..address + map.end)?);
                    }
                }
                let outcome = match results.first {
                    Some(_) => Outcome::Strayed(results.failures.max(1)),
                    None if results.timed_out => Outcome::TimedOut,
                    None => Outcome::Clean,
                };
                let heap = heap_use(context, &module)?;
                (outcome, Some(Coverage { heap, ..placement.coverage(results) }))
            }
        },
    };
    let wanted = setup.regions.iter().filter(|region| region.read_back);
    let memory = wanted.filter_map(|region| placement.get(region.id));
    let memory = memory.map(|placed| Ok((placed.id, read_back(context, placed)?)));
    Ok(Replayed { coverage, written, memory: memory.collect::<Result<_>>()?, ..outcome.into() })
}

fn heap_use(context: &Context, module: &LoadedModule) -> Result<Option<HeapUse>> {
    let Some((address, _)) = module.variable(Checked::HEAP_SYMBOL) else { return Ok(None) };
    let mut counts = [0; 64];
    context.download(address, &mut counts)?;
    Ok(Some(Checked::heap_use(&counts)))
}

fn read_map(context: &Context, map: Range<u64>) -> Result<Written> {
    let (mut written, mut chunk) = (Written::default(), vec![0; CHUNK as usize]);
    for address in map.clone().step_by(CHUNK as usize) {
        let piece = &mut chunk[..CHUNK.min(map.end - address) as usize];
        context.download(address, piece)?;
        written.add(address - map.start, piece);
    }
    Ok(written)
}

fn read_back(context: &Context, placed: &Placed) -> Result<Contents> {
    let (mut contents, mut chunk) = (Contents::default(), vec![0; CHUNK as usize]);
    for offset in (0..placed.size).step_by(CHUNK as usize) {
        let bytes = &mut chunk[..CHUNK.min(placed.size - offset) as usize];
        context.download(placed.at + offset, bytes)?;
        contents.write(offset, bytes);
    }
    Ok(contents)
}

/// Collects what the driver prints from now on. The result gives the first line of it.
fn divert_stderr() -> Result<impl Fn() -> Option<String>> {
    let file = File::from(rustix::fs::memfd_create("stderr", MemfdFlags::CLOEXEC)?);
    rustix::stdio::dup2_stderr(&file)?;
    Ok(move || {
        let mut bytes = [0; 4096];
        let size = file.read_at(&mut bytes, 0).ok()?;
        String::from_utf8_lossy(&bytes[..size]).lines().next().map(String::from)
    })
}

fn allocations(setup: &LaunchSetup) -> impl Iterator<Item = &BufferSetup> + Clone {
    setup.regions.iter().filter(|region| region.symbol.is_none())
}

fn place_as_recorded(pages: &mut Pages, setup: &LaunchSetup) -> Result<Vec<Placed>> {
    let all = allocations(setup).chain(&setup.surroundings);
    let ranges = all.map(|region| region.address.0..region.address.0 + region.size);
    for run in runs(ranges.clone(), RESERVATION) {
        pages.reserve(run.end - run.start, Some(run.start))?;
    }
    runs(ranges, PAGE).into_iter().try_for_each(|run| pages.map(run))?;
    Ok(allocations(setup).map(as_recorded).collect())
}

fn as_recorded(&BufferSetup { id, address, size, .. }: &BufferSetup) -> Placed {
    Placed { id, recorded: address, at: address.0, size, claim: gap_between(1) / 2 }
}

fn place_between_guards(pages: &mut Pages, setup: &LaunchSetup, side: Side) -> Result<Vec<Placed>> {
    let aligned_as = |region: &BufferSetup| {
        if setup.layout == Layout::Aligned { DeviceAddr(0) } else { region.address }
    };
    let slot_of = |region: &BufferSetup| {
        // A texture needs more alignment than a buffer keeps, unless that starts its page.
        let mut textures = setup.textures.iter().filter_map(|it| it.resource.address());
        let is_texture = textures.any(|at| at.0.wrapping_sub(region.address.0) < region.size);
        let side = if is_texture { Side::Before } else { side };
        let slot = if setup.layout == Layout::Tight { Slot::tight } else { Slot::new };
        slot(aligned_as(region), region.size, region.room, side)
    };
    let slots: Vec<_> = allocations(setup).map(slot_of).collect();
    let gap = gap_between(slots.len());
    let total = slots.iter().map(|slot| slot.size + gap).sum::<u64>() + gap;
    let mut start = pages.reserve(total, None)? + gap;
    let mut placed = Vec::new();
    for (&BufferSetup { id, address, size, .. }, slot) in allocations(setup).zip(slots) {
        pages.map_filler(start..start + slot.pages.start)?;
        pages.map(start + slot.pages.start..start + slot.pages.end)?;
        pages.map_filler(start + slot.pages.end..start + slot.size)?;
        placed.push(Placed {
            id,
            recorded: address,
            at: start + slot.buffer,
            size,
            claim: gap / 2,
        });
        start += slot.size + gap;
    }
    Ok(placed)
}

/// The device has no way to hold an unknown byte, so those become zeros. The interpreter, on which
/// every conclusion about a value rests, still knows them as unknown.
fn load_contents(
    context: &Context,
    region: &BufferSetup,
    to: &Placed,
    all: &Placement,
) -> Result<()> {
    if region.symbol.is_none() && region.contents.known_bytes() < to.size {
        context.fill(to.at, to.size, [0; 4])?;
    }
    let unpack = |extent: &&Extent| {
        let Data::Packed(packed) = &extent.data else { return Ok(Vec::new()) };
        let mut bytes = extent.unpack(packed)?;
        if !region.contents.pointers.is_empty() {
            all.relocate(&mut bytes, to.at + extent.offset);
        }
        anyhow::Ok(bytes)
    };
    let extents = Vec::from_iter(region.contents.extents.iter().filter(|it| it.offset < to.size));
    for batch in extents.chunks(UNPACKED_AT_ONCE) {
        for (extent, bytes) in batch.iter().zip(map_in_parallel(batch, unpack)) {
            let (address, size) = (to.at + extent.offset, extent.size.min(to.size - extent.offset));
            match extent.data {
                Data::Initial => {}
                Data::Repeat(mut word) => {
                    word.rotate_left((extent.offset % 4) as usize);
                    context.fill(address, size, word)?;
                }
                Data::Packed(_) => context.upload(address, &bytes?[..size as usize])?,
            }
        }
    }
    Ok(())
}
