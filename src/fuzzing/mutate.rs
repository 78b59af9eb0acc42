//! Changes a value so that it is still well formed, but need not make sense.

use std::marker::PhantomData;
use std::sync::OnceLock;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const EDGE_VALUES: [u64; 10] =
    [0, 1, 7, 255, 1 << 15, 1 << 31, u32::MAX as u64, 1 << 40, 1 << 63, u64::MAX];

pub struct Mutator<T> {
    original: Value,
    /// The JSON pointer of each place, and whether `T` takes `null` or `{}` there.
    places: Vec<(String, [OnceLock<bool>; 2])>,
    of: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Mutator<T> {
    pub fn new(value: &T) -> Self {
        let (original, mut places) = (serde_json::to_value(value).unwrap(), Vec::new());
        list(&original, String::new(), &mut places);
        let places = places.into_iter().map(|place| (place, Default::default())).collect();
        Self { original, places, of: PhantomData }
    }

    /// Each four bytes of `mutations` pick a place, and a change to make there.
    pub fn changed(&self, mutations: &[u8]) -> Option<T> {
        let (mut root, mut undo) = (self.original.clone(), Vec::new());
        for &[low, high, how, with] in mutations.as_chunks().0.iter().take(8) {
            let index = usize::from(u16::from_le_bytes([low, high])) % self.places.len();
            let (place, takes) = &self.places[index];
            let Some(old) = root.pointer_mut(place) else { continue };
            let new = change(old, how, with.into());
            // A change of the wrong type would only get the whole refused.
            let fits = || {
                let mut alone = self.original.clone();
                *alone.pointer_mut(place).unwrap() = new.clone();
                T::deserialize(&alone).is_ok()
            };
            if !(new.is_null() || new.is_object())
                || *takes[usize::from(new.is_null())].get_or_init(fits)
            {
                undo.push((place, std::mem::replace(old, new)));
            }
        }
        if let Ok(changed) = T::deserialize(&root) {
            return Some(changed);
        }
        // Some number is too large for its type, or some string is no variant's name.
        let mut redo = Vec::new();
        for (place, old) in undo.into_iter().rev() {
            redo.push((place, std::mem::replace(root.pointer_mut(place)?, old)));
        }
        let mut changed = None;
        for (place, new) in redo.into_iter().rev() {
            let Some(old) = root.pointer_mut(place).map(|old| std::mem::replace(old, new)) else {
                continue;
            };
            match T::deserialize(&root) {
                Ok(value) => changed = Some(value),
                Err(_) => *root.pointer_mut(place)? = old,
            }
        }
        changed
    }
}

fn change(old: &Value, how: u8, with: usize) -> Value {
    match (old, how % 4) {
        (Value::Bool(flag), _) => json!(!flag),
        (Value::Number(old), 0) => json!(old.as_u64().unwrap_or(0).wrapping_add(with as u64)),
        (Value::Number(old), 1) => json!(old.as_u64().unwrap_or(0) >> (with % 64)),
        (Value::Number(_), _) => json!(EDGE_VALUES[with % EDGE_VALUES.len()]),
        (Value::String(_), 0) => json!(""),
        (Value::String(text), _) => json!("é\x1b[2J<&]]>\n`\"".repeat(with % 4) + text),
        (Value::Array(items), 0) => items.iter().chain(items).cloned().collect(),
        (Value::Array(items), 1) => items.iter().rev().cloned().collect(),
        (Value::Array(items), _) => items.iter().take(with % 4).cloned().collect(),
        (Value::Object(_), 0) => json!({}),
        _ => Value::Null,
    }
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
