//! Device `printf`. As with the real driver, the host's C library formats each value.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::io::Write;

use super::state::{Machine, Thread};
use crate::interpreter::tracker::{At, Tracker};

enum Argument {
    Int(i32),
    Long(u64),
    Double(f64),
    Text(CString),
}

impl<'p, T: Tracker<'p>> Machine<'p, T> {
    /// Returns how many arguments it read, each at its natural alignment from `values` on.
    pub(super) fn printf(
        &mut self,
        thread: &Thread<'p, T>,
        at: At<'p>,
        format: u64,
        values: u64,
    ) -> u64 {
        let format = self.string(thread, at, format);
        let (mut offset, mut count) = (0u64, 0);
        let text = expand(&format, |size, is_text| {
            offset = offset.next_multiple_of(size) + size;
            count += 1;
            let address = values.wrapping_add(offset - size);
            let bits = self.peek(thread, at, address, size as usize).unwrap_or(0);
            (bits, if is_text { self.string(thread, at, bits) } else { Vec::new() })
        });
        // A kernel cannot tell whether its output arrived.
        let mut stdout = std::io::stdout();
        stdout.write_all(&text).and_then(|()| stdout.flush()).ok();
        count
    }
}

/// `next` takes an argument of the given size: its bits and, if asked, the string it points to.
fn expand(mut format: &[u8], mut next: impl FnMut(u64, bool) -> (u64, Vec<u8>)) -> Vec<u8> {
    let mut text = Vec::new();
    while let Some(percent) = format.iter().position(|&byte| byte == b'%') {
        text.extend(&format[..percent]);
        format = &format[percent..];
        let is_conversion = |byte: &u8| !b"#-+ .*0123456789hlzjt".contains(byte);
        let Some(end) = format[1..].iter().position(is_conversion) else { break };
        let (specification, rest) = format.split_at(end + 2);
        format = rest;

        let (mut flags, mut long) = (String::new(), false);
        for &byte in &specification[1..=end] {
            match byte {
                b'*' => flags += &(next(4, false).0 as i32).to_string(),
                b'l' | b'z' | b'j' | b't' => long = true,
                _ => flags.push(byte.into()),
            }
        }
        let conversion = char::from(specification[end + 1]);
        let argument = match conversion {
            'd' | 'i' | 'o' | 'u' | 'x' | 'X' if long => {
                flags.push('l');
                Argument::Long(next(8, false).0)
            }
            'd' | 'i' | 'o' | 'u' | 'x' | 'X' | 'c' => Argument::Int(next(4, false).0 as i32),
            'p' => Argument::Long(next(8, false).0),
            'e' | 'E' | 'f' | 'F' | 'g' | 'G' | 'a' | 'A' => {
                Argument::Double(f64::from_bits(next(8, false).0))
            }
            's' => Argument::Text(CString::new(next(8, true).1).unwrap_or_default()),
            _ => {
                text.extend(if conversion == '%' { b"%" } else { specification });
                continue;
            }
        };
        text.extend(convert(&format!("%{flags}{conversion}\0"), argument));
    }
    text.extend(format);
    text
}

fn convert(specification: &str, argument: Argument) -> Vec<u8> {
    let mut buffer = vec![0u8; 1 << 16];
    let (into, room, format) =
        (buffer.as_mut_ptr().cast(), buffer.len(), specification.as_ptr().cast());
    // SAFETY: the specification ends in a NUL, and has no `*`, no `$` and one conversion, which
    // `expand` matched to the argument's type. `snprintf` writes no more than `room` bytes.
    let length = unsafe {
        match argument {
            Argument::Int(value) => libc::snprintf(into, room, format, value),
            Argument::Long(value) => libc::snprintf(into, room, format, value),
            Argument::Double(value) => libc::snprintf(into, room, format, value),
            Argument::Text(text) => libc::snprintf(into, room, format, text.as_ptr()),
        }
    };
    buffer.truncate((length.max(0) as usize).min(room - 1));
    buffer
}

#[test]
fn formats_as_c_does() {
    let mut values = [-3i64 as u64, 1 << 40, 6, 2.5f64.to_bits(), 0].into_iter();
    let next = |_, _| (values.next().unwrap(), b"hi".to_vec());
    let text = expand(b"%03d %llx %*.2f %-3s| 100%% %n %", next);
    assert_eq!(String::from_utf8(text).unwrap(), "-03 10000000000   2.50 hi | 100% %n %");
}
