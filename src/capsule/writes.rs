//! What the recorded copies, fills and launches may have written.

use std::ops::Range;

use super::{AddressMap, Buffer, Capsule, Case, Contents, Data, Extent, words};
use crate::trace::{Event, Place, Record, Seq};

/// What a copy or a fill does to device memory.
pub struct Write<'a> {
    pub range: Range<u64>,
    value: Value<'a>,
}

enum Value<'a> {
    Bytes(&'a [u8]),
    Pattern(u32),
    Unknown,
}

impl<'a> Write<'a> {
    pub fn of(event: &'a Event) -> Option<Self> {
        let (start, size, value) = match event {
            Event::Copy(copy) => {
                let Place::Device(to) = copy.to else { return None };
                (to.0, copy.size, copy.contents.as_deref().map_or(Value::Unknown, Value::Bytes))
            }
            Event::Fill(fill) => {
                (fill.to.0, fill.size, fill.pattern.map_or(Value::Unknown, Value::Pattern))
            }
            _ => return None,
        };
        Some(Self { range: start..start.saturating_add(size), value })
    }

    /// Brings rebuilt contents up to date, if the write starts in their buffer.
    pub fn apply(&self, buffer: &Buffer, contents: &mut Contents, map: &AddressMap) {
        if !buffer.range().contains(&self.range.start) {
            return;
        }
        let offset = self.range.start - buffer.address.0;
        let size = self.range.end.min(buffer.range().end) - self.range.start;
        match self.value {
            Value::Bytes(bytes) => {
                contents.write(offset, &bytes[..bytes.len().min(size as usize)]);
                contents.pointers.extend(map.pointers_in(bytes, self.range.start));
            }
            Value::Pattern(pattern) => {
                let word = pattern.rotate_left(8 * (offset % 4) as u32).to_le_bytes();
                contents.put(Extent { offset, size, data: Data::Repeat(word) });
            }
            Value::Unknown => _ = contents.forget(offset..offset + size),
        }
    }
}

impl Capsule {
    /// Applies the writes made during `span` to the contents that were rebuilt.
    pub fn catch_up(&mut self, span: Range<Seq>) {
        let map = self.case.address_map();
        for record in self.case.history.iter().filter(|record| span.contains(&record.seq)) {
            let Some(write) = Write::of(&record.event) else { continue };
            for buffer in self.case.buffers.iter().filter(|buffer| buffer.is_live_at(record.seq)) {
                if let Some(contents) =
                    self.memory.get_mut(&buffer.id).filter(|known| known.rebuilt)
                {
                    write.apply(buffer, contents, &map);
                }
            }
        }
    }
}

impl Case {
    /// The earlier work that may have written `bytes` of `buffer`, latest first: copies and fills
    /// that overlap them, and launches that were given a pointer to write the buffer through.
    pub fn writers(&self, buffer: &Buffer, bytes: Range<u64>) -> impl Iterator<Item = &Record> {
        let (span, whole) = (buffer.made.seq..self.now(), buffer.range());
        let earlier = self.history.iter().rev().filter(move |record| span.contains(&record.seq));
        earlier.filter(move |record| match &record.event {
            Event::Launch(launch) => words(&launch.call.buffer, 8).any(|(offset, word)| {
                let kernel = self.kernels.get(&launch.call.kernel);
                let param =
                    kernel.and_then(|kernel| kernel.params.get(kernel.param_at(offset as u32)?));
                let kind = param.and_then(|param| param.source_type.as_deref());
                whole.contains(&word) && !kind.is_some_and(|kind| kind.ends_with("const*"))
            }),
            event => Write::of(event).is_some_and(|write| {
                write.range.start < bytes.end && bytes.start < write.range.end
            }),
        })
    }

    /// As in "the copy at table.cu:20".
    pub fn work_name(&self, record: &Record) -> String {
        let what = match &record.event {
            Event::Launch(launch) => {
                let kernel =
                    self.kernels.get(&launch.call.kernel).map_or("?", |kernel| &kernel.name);
                format!("launch {} (`{kernel}`)", launch.id)
            }
            Event::Fill(_) => "the memset".into(),
            _ => "the copy".into(),
        };
        format!("{what}{}", self.at(record.stack))
    }
}
