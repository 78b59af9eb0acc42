//! Gives a case and a diagnosis their stored form under serde, so that the fuzzer mutates the same
//! JSON that a file holds.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Case, Diagnosis, Stored};
use crate::capsule;

macro_rules! serde_as {
    ($working:ty, $stored:ty) => {
        impl Serialize for $working {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                <$stored>::store(self).serialize(to)
            }
        }

        impl<'de> Deserialize<'de> for $working {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                <$stored>::deserialize(from).map(Stored::load)
            }
        }
    };
}

serde_as!(capsule::Case, Case);
serde_as!(capsule::Diagnosis, Diagnosis);
