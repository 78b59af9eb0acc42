//! Wraps a deserializer so that each string, and each item of a list or a map, is paid for as it is
//! read. It knows no field by name, so it also bounds those that are added later.

use std::fmt;

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::allowance::Allowance;

/// What the allocator adds to a block, at most.
const BLOCK: usize = 32;

/// How many items' room a collection takes for its next item, and then for each later one.
type Growth = (usize, usize);
/// A struct's fields lie in the room that was paid for it.
const IN_PLACE: Growth = (0, 0);
/// A `Vec` begins with room for four, and doubles.
const LIST: Growth = (4, 2);
/// A node of a `BTreeMap` has room for eleven, and may be less than half full.
const MAP: Growth = (12, 3);

/// A deserializer, or any of the things that it and a type hand each other.
pub struct Metered<'a, T> {
    inner: T,
    allowance: &'a Allowance,
    growth: Growth,
}

impl<'a, T> Metered<'a, T> {
    pub fn new(inner: T, allowance: &'a Allowance) -> Self {
        Self { inner, allowance, growth: IN_PLACE }
    }

    fn wrap<U>(&self, inner: U, growth: Growth) -> Metered<'a, U> {
        Metered { inner, allowance: self.allowance, growth }
    }

    fn pay<E: Error>(&self, size: usize) -> Result<(), E> {
        self.allowance.spend(size as u64).map_err(E::custom)
    }

    fn pay_for_item<Item, E: Error>(&self) -> Result<(), E> {
        let (next, later) = self.growth;
        self.pay(next * size_of::<Item>() + if next == later { 0 } else { BLOCK })
    }
}

/// Methods that pass their visitor on, wrapped.
macro_rules! pass_visitor {
    ($growth:expr; $($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<V>(self, $($name: $type,)* visitor: V) -> Result<V::Value, Self::Error>
        where
            V: Visitor<'de>,
        {
            let visitor = self.wrap(visitor, $growth);
            self.inner.$method($($name,)* visitor)
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Metered<'_, D> {
    type Error = D::Error;

    pass_visitor!(LIST; deserialize_seq());
    pass_visitor!(MAP; deserialize_map() deserialize_any());
    pass_visitor!(IN_PLACE;
        deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_unit()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: Names)
        deserialize_enum(name: &'static str, variants: Names)
    );

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_identifier(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_ignored_any(visitor)
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

/// Methods for values that take no room of their own.
macro_rules! pass_value {
    ($($method:ident($($name:ident: $type:ty)?))*) => {$(
        fn $method<E: Error>(self, $($name: $type)?) -> Result<V::Value, E> {
            self.inner.$method($($name)?)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Metered<'_, V> {
    type Value = V::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.inner.expecting(formatter)
    }

    // Serde turns the narrower numbers into these, and every kind of string into `visit_str`.
    pass_value!(visit_none() visit_unit() visit_bool(value: bool) visit_f64(value: f64));
    pass_value!(visit_i64(value: i64) visit_i128(value: i128));
    pass_value!(visit_u64(value: u64) visit_u128(value: u128));

    fn visit_str<E: Error>(self, text: &str) -> Result<V::Value, E> {
        self.pay(text.len() + BLOCK)?;
        self.inner.visit_str(text)
    }

    /// These are the file's own bytes, which its size bounds.
    fn visit_borrowed_bytes<E: Error>(self, bytes: &'de [u8]) -> Result<V::Value, E> {
        self.pay(BLOCK)?;
        self.inner.visit_borrowed_bytes(bytes)
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(Metered::new(from, self.allowance))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<V::Value, D::Error> {
        self.inner.visit_newtype_struct(Metered::new(from, self.allowance))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        let items = self.wrap(items, self.growth);
        self.inner.visit_seq(items)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        let entries = self.wrap(entries, self.growth);
        self.inner.visit_map(entries)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, variant: A) -> Result<V::Value, A::Error> {
        self.inner.visit_enum(Metered::new(variant, self.allowance))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Metered<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(Metered::new(from, self.allowance))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Metered<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        let item = self.inner.next_element_seed(Metered::new(seed, self.allowance))?;
        if item.is_some() {
            self.pay_for_item::<S::Value, _>()?;
            self.growth.0 = self.growth.1;
        }
        Ok(item)
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Metered<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        let key = self.inner.next_key_seed(Metered::new(seed, self.allowance))?;
        if key.is_some() {
            self.pay_for_item::<S::Value, _>()?;
        }
        Ok(key)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.pay_for_item::<S::Value, _>()?;
        self.growth.0 = self.growth.1;
        self.inner.next_value_seed(Metered::new(seed, self.allowance))
    }
}

impl<'a, 'de, A: EnumAccess<'de>> EnumAccess<'de> for Metered<'a, A> {
    type Error = A::Error;
    type Variant = Metered<'a, A::Variant>;

    fn variant_seed<S>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error>
    where
        S: DeserializeSeed<'de>,
    {
        let (name, variant) = self.inner.variant_seed(seed)?;
        Ok((name, Metered::new(variant, self.allowance)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Metered<'_, A> {
    type Error = A::Error;

    pass_visitor!(IN_PLACE; tuple_variant(length: usize) struct_variant(fields: Names));

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.newtype_variant_seed(Metered::new(seed, self.allowance))
    }
}
