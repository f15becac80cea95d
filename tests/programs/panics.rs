//! Closures, trait objects, destructors and caught panics, with the same calls on every run.
use std::collections::BTreeMap;
use std::panic;

trait Shape {
    fn area(&self) -> u64;
}

struct Square(u64);
struct Triangle(u64, u64);

impl Shape for Square {
    fn area(&self) -> u64 {
        self.0 * self.0
    }
}

impl Shape for Triangle {
    fn area(&self) -> u64 {
        self.0 * self.1 / 2
    }
}

struct Noisy(u64);

impl Drop for Noisy {
    #[inline(never)]
    fn drop(&mut self) {
        println!("dropped {}", self.0);
    }
}

#[inline(never)]
fn make_shape(number: u64) -> Box<dyn Shape> {
    if number % 3 == 0 {
        Box::new(Square(number))
    } else {
        Box::new(Triangle(number, number + 1))
    }
}

#[inline(never)]
fn apply(function: &dyn Fn(u64) -> u64, value: u64) -> u64 {
    black_box(function)(value)
}

#[inline(never)]
fn refuse_odd(number: u64) -> u64 {
    let _held = Noisy(number);
    if number % 2 == 1 {
        panic!("{} is odd", number);
    }
    number / 2
}

fn main() {
    panic::set_hook(Box::new(|info| println!("{info}")));
    let mut shapes: Vec<_> = (0..black_box(60)).map(make_shape).collect();
    shapes.sort_by_key(|shape| shape.area() % 17);
    let offset = shapes.len() as u64;
    let mut names = BTreeMap::new();
    for shape in &shapes {
        let area = apply(&|area| area + offset, shape.area());
        names.insert(format!("{area:#x}"), (area as f64).sqrt());
    }
    println!("{names:?}");
    for number in 0..black_box(6) {
        match panic::catch_unwind(|| refuse_odd(number)) {
            Ok(half) => println!("half is {half}"),
            Err(payload) => println!("caught {:?}", payload.downcast_ref::<String>()),
        }
    }
}

// As std::hint's, which Debian 12's Rust lacks.
#[inline(always)]
fn black_box<T: Copy>(value: T) -> T {
    unsafe { (&value as *const T).read_volatile() }
}
