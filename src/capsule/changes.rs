//! Compares a case's launch with the last good launch of its kernel.

use super::{Buffer, Case, Change, GoodLaunch, Launch, Part};
use crate::code::ptx::Param;
use crate::trace::Span;

impl Case {
    /// How the launch, as it now stands, differs from its kernel's last good one: the arguments in
    /// their order, and then the shape. `None` if there was no good launch.
    pub fn changes(&self) -> Option<Vec<Change>> {
        let launch = self.launch()?;
        let good = launch.good.as_ref()?;
        let spans =
            launch.signature.params.iter().flat_map(|param| self.fields(launch, good, param));
        let mut changes: Vec<_> = spans.filter_map(|it| self.change(launch, good, it)).collect();
        let (was, is) = (good.shape, launch.call.shape);
        if was.grid != is.grid {
            changes.push(Change::Grid { was: was.grid, is: is.grid });
        }
        if was.block != is.block {
            changes.push(Change::Block { was: was.block, is: is.block });
        }
        if was.shared != is.shared {
            changes.push(Change::Shared { was: was.shared, is: is.shared });
        }
        Some(changes)
    }

    /// A parameter as it is, or a struct cut into what is or was a pointer, and words.
    fn fields(&self, launch: &Launch, good: &GoodLaunch, param: &Param) -> Vec<Span> {
        let is_struct =
            param.size > 8 || param.ptx_type.as_ref().is_some_and(|it| it.ends_with(']'));
        let param = Span { offset: param.offset, size: param.size };
        if !is_struct {
            return vec![param];
        }
        let (mut fields, mut offset) = (Vec::new(), param.offset);
        while param.contains(offset) {
            let (left, wide) = (param.size - (offset - param.offset), Span { offset, size: 8 });
            let is_pointer = left >= 8
                && offset.is_multiple_of(8)
                && (good.target(offset).is_some() || self.pointee(launch.value(wide)).is_some());
            let size = if is_pointer { 8 } else { left.min(Part::WORD) };
            fields.push(Span { offset, size });
            offset += size;
        }
        fields
    }

    fn change(&self, launch: &Launch, good: &GoodLaunch, span: Span) -> Option<Change> {
        let (was, is) = (good.value(span), launch.value(span));
        let target = good.target(span.offset).filter(|_| span.size == 8);
        match (target, self.pointee(is).filter(|_| span.size == 8)) {
            (Some(target), Some(buffer)) => {
                let (was, is) = (target.room(), buffer.range().end - is);
                let same_buffer = target.buffer == buffer.id;
                (was != is).then_some(Change::Room { span, was, is, same_buffer })
            }
            (Some(target), None) => {
                // A narrowed case no longer lists the variables of other modules.
                let is_unlisted = was == is && self.freed_at(is).is_none();
                (!is_unlisted).then_some(Change::Dangling { span, room: target.room(), is })
            }
            // A long run's log forgets old buffers, so only null is known to have led nowhere.
            (None, Some(_)) if was != 0 => None,
            (None, _) => (was != is).then_some(Change::Number { span, was, is }),
        }
    }

    /// The start of a freed buffer may also be the end of a live one.
    fn pointee(&self, pointer: u64) -> Option<&Buffer> {
        let live = self.live_at(pointer)?;
        (live.range().contains(&pointer) || self.freed_at(pointer).is_none()).then_some(live)
    }
}
