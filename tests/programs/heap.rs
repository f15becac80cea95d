//! Allocates through the standard collections, and keeps the vector.
use std::collections::HashMap;

#[inline(never)]
fn keeps_vector(size: usize) -> &'static [u8] {
    Vec::leak(vec![1u8; size])
}

#[inline(never)]
fn fills_map(count: usize) -> usize {
    let mut map = HashMap::new();
    for key in 0..count {
        map.insert(key, format!("value {}", key));
    }
    map.len()
}

fn main() {
    let one = std::env::args().count();
    println!("{} {}", keeps_vector(70_000 * one).len(), fills_map(1000 * one));
}
