//! The capture worker: copies out of a held process the memory that its suspects can reach.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap};
use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::census::Survey;
use crate::capsule::{AddressMap, CHUNK, Contents, Data, Extent, map_in_parallel};
use crate::cuda::DeviceAddr;
use crate::gpu::{Channel, Context, Pages, Shared, caught, inherited};
use crate::trace::{AllocationId, Share};

/// What to do about stream-ordered memory that could not be read.
pub const POOL_ADVICE: &str = "`--guard` keeps stream-ordered memory readable, unless a graph \
                               allocated it or its pool is shared or capped";

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct CaptureLimits {
    /// In bytes, after compression.
    pub size: u64,
    pub time: Duration,
    /// How much is copied at a time, and then packed by several threads. A multiple of `CHUNK`.
    pub batch: u64,
}

impl CaptureLimits {
    pub fn new(size: u64, time: Duration) -> Self {
        Self { size, time, batch: 32 * CHUNK }
    }
}

#[derive(Serialize, Deserialize)]
pub struct CopyRequest {
    pub device: [u8; 16],
    pub roots: Vec<u64>,
    /// These are followed only once all that the others lead to has been copied.
    pub later_roots: Vec<u64>,
    pub map: AddressMap,
    pub sources: BTreeMap<AllocationId, BufferSource>,
    /// The pointers in each buffer as it was rebuilt, for those that cannot be captured.
    pub rebuilt: BTreeMap<AllocationId, BTreeSet<u64>>,
    /// Inherited descriptors: physical memory by its key, and the process's own memory.
    pub files: HashMap<u64, RawFd>,
    pub host_memory: Option<RawFd>,
    pub limits: CaptureLimits,
    pub survey: Survey,
}

#[derive(Serialize, Deserialize)]
pub struct BufferSource {
    pub address: DeviceAddr,
    pub size: u64,
    pub pieces: Vec<Piece>,
}

/// A part of a buffer that one handle reaches.
#[derive(Serialize, Deserialize)]
pub struct Piece {
    pub offset: u64,
    pub size: u64,
    pub share: Share,
}

pub type Captured = BTreeMap<AllocationId, Result<Contents, String>>;

pub fn serve(channel: &Channel) -> Result<()> {
    let request: CopyRequest = channel.request()?;
    // Closing them lets the process's memory go, since this worker lives on.
    let physical: Vec<_> = request.files.values().copied().map(inherited).collect();
    let host = request.host_memory.map(inherited);
    let captured = caught(|| {
        let (context, request) = (&Context::open(request.device)?, &request);
        let (pages, opened) = (Pages::new(context), HashMap::new());
        let mut importer = Importer { context, request, host, pages, opened };
        let mut read = |id, offset, into: &mut [u8]| importer.read(id, offset, into);
        Ok((Copier::new(request, &mut read).run(), request.survey.run(read)))
    });
    drop(physical);
    channel.reply(&captured.map_err(|error| format!("{error:#}")))
}

/// Reads another process's memory through the handles that it took.
struct Importer<'a> {
    context: &'a Context,
    request: &'a CopyRequest,
    host: Option<File>,
    pages: Pages<'a>,
    /// The address here of each piece that has been opened.
    opened: HashMap<(AllocationId, u64), u64>,
}

impl Importer<'_> {
    fn read(&mut self, id: AllocationId, start: u64, into: &mut [u8]) -> Result<()> {
        let end = start + into.len() as u64;
        for piece in &self.request.sources.get(&id).context("it cannot be reached")?.pieces {
            let (from, to) = (start.max(piece.offset), end.min(piece.offset + piece.size));
            if from < to {
                let into = &mut into[(from - start) as usize..(to - start) as usize];
                if let Share::Host(address) = piece.share {
                    let memory = self.host.as_ref().context("the process may not be read")?;
                    memory.read_exact_at(into, address.0 + (from - piece.offset))?;
                } else {
                    self.context.download(self.open(id, piece)? + (from - piece.offset), into)?;
                }
            }
        }
        Ok(())
    }

    fn open(&mut self, id: AllocationId, piece: &Piece) -> Result<u64> {
        if let Some(&address) = self.opened.get(&(id, piece.offset)) {
            return Ok(address);
        }
        let address = match piece.share {
            Share::Ipc(ref handle) => self.pages.import(Shared::Ipc(handle))?,
            Share::Physical { key, size, offset } => {
                let file = *self.request.files.get(&key).context("its memory has been released")?;
                self.pages.import(Shared::Physical { file, size })? + offset
            }
            Share::Pool { key, ref exports } => {
                let file = *self.request.files.get(&key).context("its pool was not exported")?;
                let imported = self.pages.import(Shared::Pooled { file, exports });
                imported.map_err(|error| anyhow!("{error:#}; {POOL_ADVICE}"))?
            }
            Share::Host(_) | Share::None => bail!("the driver has no handle to it"),
        };
        self.opened.insert((id, piece.offset), address);
        Ok(address)
    }
}

/// Fills its last argument from an offset in a buffer.
type Read<'a> = &'a mut dyn FnMut(AllocationId, u64, &mut [u8]) -> Result<()>;

/// Ordered by the distance from a pointer, and then with the smaller buffer first.
type Batch = Reverse<(u64, u64, AllocationId, u64)>;

/// Follows pointers from buffer to buffer, and packs what is nearest to them first.
pub struct Copier<'a> {
    request: &'a CopyRequest,
    read: Read<'a>,
    waiting: BinaryHeap<Batch>,
    followed: BTreeSet<u64>,
    captured: Captured,
}

impl<'a> Copier<'a> {
    pub fn new(request: &'a CopyRequest, read: Read<'a>) -> Self {
        let (waiting, followed, captured) = Default::default();
        Self { request, read, waiting, followed, captured }
    }

    pub fn run(mut self) -> Captured {
        let deadline = Instant::now() + self.request.limits.time;
        self.request.roots.iter().for_each(|&root| self.follow(root));
        let most = self.request.limits.batch;
        let (mut bytes, mut stored, mut done) = (vec![0; most as usize], 0, BTreeSet::new());
        let mut later = self.request.later_roots.iter();
        while let Some(Reverse((distance, size, id, batch))) = self.next(&mut later)
            && stored < self.request.limits.size
            && Instant::now() < deadline
        {
            if batch.saturating_mul(most) >= size || !done.insert((id, batch)) {
                continue;
            }
            let offset = batch * most;
            let bytes = &mut bytes[..most.min(size - offset) as usize];
            if let Err(error) = (self.read)(id, offset, bytes) {
                self.captured.insert(id, Err(format!("{error:#}")));
                self.follow_rebuilt(id);
                continue;
            }
            for (extent, pointers) in self.pack(id, offset, bytes) {
                stored +=
                    if let Data::Packed(packed) = &extent.data { packed.len() as u64 } else { 0 };
                self.keep(id, extent, pointers);
            }
            for next in [batch + 1, batch.wrapping_sub(1)] {
                self.waiting.push(Reverse((distance + 1, size, id, next)));
            }
        }
        self.captured
    }

    fn next(&mut self, later: &mut std::slice::Iter<u64>) -> Option<Batch> {
        while self.waiting.is_empty() {
            self.follow(*later.next()?);
        }
        self.waiting.pop()
    }

    fn follow(&mut self, pointer: u64) {
        if !self.followed.insert(pointer) {
            return;
        }
        let request = self.request;
        for id in request.map.near(pointer) {
            if let Some(source) = request.sources.get(&id) {
                let offset =
                    pointer.saturating_sub(source.address.0).min(source.size.saturating_sub(1));
                self.waiting.push(Reverse((0, source.size, id, offset / request.limits.batch)));
                self.captured.entry(id).or_insert(Ok(Contents::default()));
            } else {
                self.follow_rebuilt(id);
            }
        }
    }

    fn follow_rebuilt(&mut self, id: AllocationId) {
        self.request.rebuilt.get(&id).into_iter().flatten().for_each(|&next| self.follow(next));
    }

    fn keep(&mut self, id: AllocationId, extent: Extent, pointers: Vec<u64>) {
        pointers.iter().for_each(|&pointer| self.follow(pointer));
        if let Some(Ok(contents)) = self.captured.get_mut(&id) {
            contents.put(extent);
            contents.pointers.extend(pointers);
        }
    }

    /// Each chunk of `bytes`, packed, with the pointers in it.
    fn pack(&self, id: AllocationId, offset: u64, bytes: &[u8]) -> Vec<(Extent, Vec<u64>)> {
        let (map, address) = (&self.request.map, self.request.sources[&id].address.0);
        let pack = |&(chunk, offset): &(&[u8], u64)| {
            let extent = Extent::pack(offset, chunk);
            let varied = matches!(extent.data, Data::Packed(_));
            (extent, if varied { map.pointers_in(chunk, address + offset) } else { Vec::new() })
        };
        let chunks: Vec<_> =
            bytes.chunks(CHUNK as usize).zip((offset..).step_by(CHUNK as usize)).collect();
        map_in_parallel(&chunks, pack)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BATCH: u64 = 32 * CHUNK;

    /// The batches that are read of a buffer of 1,000, with a pointer into the 500th.
    fn batches_read(size: u64, time: Duration) -> Vec<u64> {
        let (id, address) = (AllocationId(1), 1 << 40);
        let request = CopyRequest {
            device: [0; 16],
            later_roots: Vec::new(),
            roots: vec![address + 500 * BATCH + 9],
            map: AddressMap::new([(address..address + 1000 * BATCH, id)].into_iter()),
            sources: [(
                id,
                BufferSource {
                    address: DeviceAddr(address),
                    size: 1000 * BATCH,
                    pieces: Vec::new(),
                },
            )]
            .into(),
            rebuilt: BTreeMap::new(),
            files: HashMap::new(),
            host_memory: None,
            limits: CaptureLimits::new(size, time),
            survey: Survey::default(),
        };
        let mut batches = Vec::new();
        let mut read = |_, offset, into: &mut [u8]| {
            batches.push(offset / BATCH);
            // Only the third takes any room.
            into[0] = u8::from(batches.len() == 3);
            Ok(())
        };
        Copier::new(&request, &mut read).run();
        batches
    }

    #[test]
    fn what_is_nearest_the_pointer_is_copied_until_a_limit_is_reached() {
        assert_eq!(batches_read(1, Duration::from_secs(3600)), [500, 499, 501]);
        assert!(batches_read(u64::MAX, Duration::ZERO).is_empty());
    }
}
