//! Byte strings, and values as byte strings.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn replace(haystack: &[u8], needle: &[u8], replacement: &[u8]) -> Vec<u8> {
    let mut result = Vec::with_capacity(haystack.len());
    let mut copied = 0;
    for start in memchr::memmem::find_iter(haystack, needle) {
        result.extend_from_slice(&haystack[copied..start]);
        result.extend_from_slice(replacement);
        copied = start + needle.len();
    }
    result.extend_from_slice(&haystack[copied..]);
    result
}

pub fn encode<T: Serialize + ?Sized>(value: &T) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(io::Error::other)
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}
