//! For serde: encodes a vector of plain data with one copy, rather than an element at a time.

use alloc::vec::Vec;

use bytemuck::Pod;
use serde::{Deserialize, Deserializer, Serializer};

pub fn serialize<T: Pod, S: Serializer>(items: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytemuck::cast_slice(items))
}

pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let bytes = <&[u8]>::deserialize(deserializer)?;
    let mut items = alloc::vec![T::zeroed(); bytes.len() / size_of::<T>()];
    let whole: &mut [u8] = bytemuck::cast_slice_mut(&mut items);
    whole.copy_from_slice(&bytes[..whole.len()]);
    Ok(items)
}
