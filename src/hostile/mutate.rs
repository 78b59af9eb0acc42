//! Changes a value so that it is still well formed, but need not make sense.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const EDGES: [u64; 10] =
    [0, 1, 7, 255, 1 << 15, 1 << 31, u32::MAX as u64, 1 << 40, 1 << 63, u64::MAX];

/// Each four bytes of `steering` pick a place in `value`, and a change to make there.
pub fn changed<T: DeserializeOwned>(value: &impl Serialize, steering: &[u8]) -> Option<T> {
    let mut root = serde_json::to_value(value).unwrap();
    let mut places = Vec::new();
    list(&root, String::new(), &mut places);
    for &[low, high, how, with] in steering.as_chunks().0.iter().take(8) {
        let place = &places[usize::from(u16::from_le_bytes([low, high])) % places.len()];
        let Some(old) = root.pointer_mut(place) else { continue };
        let (with, before) = (usize::from(with), old.clone());
        match (old, how % 4) {
            (Value::Bool(flag), _) => *flag = !*flag,
            (Value::Number(old), 0) => {
                *old = old.as_u64().unwrap_or(0).wrapping_add(with as u64).into()
            }
            (Value::Number(old), 1) => *old = (old.as_u64().unwrap_or(0) >> (with % 64)).into(),
            (old @ Value::Number(_), _) => *old = json!(EDGES[with % EDGES.len()]),
            (Value::String(text), 0) => text.clear(),
            (Value::String(text), _) => *text = "é\x1b[2J<&]]>\n`\"".repeat(with % 4) + text,
            (Value::Array(items), 0) => items.extend(items.clone()),
            (Value::Array(items), 1) => items.reverse(),
            (Value::Array(items), _) => items.truncate(with % 4),
            (Value::Object(entries), 0) => entries.clear(),
            (old, _) => *old = Value::Null,
        }
        // A change of the wrong type would only get the whole refused.
        if T::deserialize(&root).is_err() {
            *root.pointer_mut(place)? = before;
        }
    }
    serde_json::from_value(root).ok()
}

/// The JSON pointer of each place, but of only the first few items in a long list.
fn list(value: &Value, here: String, places: &mut Vec<String>) {
    let escape = |key: &str| key.replace('~', "~0").replace('/', "~1");
    let inside: Vec<(String, &Value)> = match value {
        Value::Array(items) => (0..6).map(|index| index.to_string()).zip(items).collect(),
        Value::Object(entries) => entries.iter().map(|(key, value)| (escape(key), value)).collect(),
        _ => Vec::new(),
    };
    inside.into_iter().for_each(|(key, value)| list(value, format!("{here}/{key}"), places));
    places.push(here);
}
