//! The capsule file. `docs/formats.md` has its layout.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::contents::blob;
use super::{Capsule, Case, Contents, Diagnosis, bytes};
use crate::trace::{AllocationId, ModuleId, Span};

const MAGIC: &[u8; 16] = b"cufault capsule\n";
const VERSION: u32 = 1;

/// The most that the story, and that all the images together, may unpack to.
const STORY_LIMIT: u64 = 128 << 20;
const IMAGES_LIMIT: u64 = 1 << 30;
/// The driver takes no larger parameter buffer.
const PARAMS_LIMIT: u32 = 32 << 10;

/// Stored as JSON, so that a later release can add to it and still read this one's.
#[derive(Serialize, Deserialize)]
struct Story {
    case: Case,
    diagnosis: Option<Diagnosis>,
}

#[derive(Serialize, Deserialize)]
struct Packed(#[serde(with = "blob")] Arc<[u8]>);

#[derive(Serialize, Deserialize)]
struct Body {
    story: Packed,
    images: BTreeMap<ModuleId, Packed>,
    memory: BTreeMap<AllocationId, Contents>,
}

impl Packed {
    fn new(bytes: &[u8]) -> Result<Self> {
        Ok(Self(zstd::bulk::compress(bytes, 0)?.into()))
    }

    /// Takes what it unpacks to out of `room`.
    fn unpack(&self, room: &mut u64) -> Result<Vec<u8>> {
        let size = zstd::zstd_safe::get_frame_content_size(&self.0).ok().flatten();
        let size = size.context("a part of it is damaged")?;
        let left = room.checked_sub(size);
        *room =
            left.with_context(|| format!("a part of it unpacks to {}, too much", bytes(size)))?;
        let bytes = zstd::bulk::decompress(&self.0, size as usize)?;
        Ok(bytes)
    }
}

impl Capsule {
    /// Writes a file that only the user can read, and that is never seen half written.
    pub fn save(&self, path: &Path) -> Result<()> {
        let save = || {
            let story = Story { case: self.case.clone(), diagnosis: self.diagnosis.clone() };
            let images = self.images.iter().map(|(id, image)| Ok((*id, Packed::new(image)?)));
            let mut body = postcard::to_stdvec(&Body {
                story: Packed::new(&serde_json::to_vec(&story)?)?,
                images: images.collect::<Result<_>>()?,
                memory: self.memory.clone(),
            })?;
            if let Some(outputs) = &self.outputs {
                body = postcard::to_extend(outputs, body)?;
            }
            let folder = std::path::absolute(path)?;
            let mut file = tempfile::NamedTempFile::new_in(folder.parent().unwrap_or(&folder))?;
            for part in [MAGIC, &VERSION.to_le_bytes()[..], &xxh3_64(&body).to_le_bytes(), &body] {
                file.write_all(part)?;
            }
            file.persist(path)?;
            anyhow::Ok(())
        };
        save().with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            ensure!(path.metadata()?.is_file(), "it is not a regular file");
            Self::decode(&fs::read(path)?)
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let rest = bytes.strip_prefix(MAGIC).context("it is not a capsule")?;
        let (version, rest) = rest.split_first_chunk().context("it is cut short")?;
        let version = u32::from_le_bytes(*version);
        ensure!(version <= VERSION, "capsule format {version} needs a newer cufault");
        let (checksum, body) = rest.split_first_chunk().context("it is cut short")?;
        let intact = u64::from_le_bytes(*checksum) == xxh3_64(body);
        ensure!(intact, "it is damaged or cut short: the checksum does not match");

        let damaged = "it is damaged, though its checksum matches";
        let (body, rest): (Body, _) = postcard::take_from_bytes(body).context(damaged)?;
        let outputs = (!rest.is_empty()).then(|| postcard::from_bytes(rest)).transpose();
        let [mut for_story, mut for_images] = [STORY_LIMIT, IMAGES_LIMIT];
        let Story { case, diagnosis } =
            serde_json::from_slice(&body.story.unpack(&mut for_story)?)?;
        let images =
            body.images.iter().map(|(id, image)| Ok((*id, image.unpack(&mut for_images)?.into())));
        let (images, outputs) = (images.collect::<Result<_>>()?, outputs.context(damaged)?);
        let capsule = Self { case, diagnosis, images, memory: body.memory, outputs };
        capsule.check().map(|()| capsule)
    }

    /// Refuses what no recording can hold, and what the rest of cufault takes to be impossible.
    fn check(&self) -> Result<()> {
        let case = &self.case;
        let fits = |span: Span| span.offset.saturating_add(span.size) <= PARAMS_LIMIT;
        let sane = case.suspects.iter().all(|launch| launch.spans().all(fits));
        ensure!(sane, "its kernel has more than 32 KiB of parameters");
        let placed = case.buffers.iter().all(|buffer| buffer.range().end < 1 << 62);
        ensure!(placed, "a buffer's address or size is impossible");
        let sizes: BTreeMap<_, _> = case.buffers.iter().map(|it| (it.id, it.size)).collect();
        let mut all = self.memory.iter().chain(self.outputs.iter().flatten());
        let inside = all.all(|(id, known)| sizes.get(id).is_some_and(|&size| known.fits(size)));
        ensure!(inside, "its memory does not fit its buffers");
        let grid = case.launch().map_or(0, |launch| launch.call.shape.grid.count());
        ensure!(case.blocks.iter().all(|&block| block < grid), "it keeps a block outside its grid");
        Ok(())
    }
}
