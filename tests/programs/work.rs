//! A trait method, into which a helper is inlined, run on a spawned thread.
mod engine {
    pub trait Task {
        fn run(&self) -> u64;
    }

    pub struct Spinner(pub u64);

    #[inline(always)]
    fn mix(state: u64) -> u64 {
        (state ^ (state >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    impl Task for Spinner {
        #[inline(never)]
        fn run(&self) -> u64 {
            let mut state = self.0;
            let mut step = 0;
            while step < self.0 {
                state = mix(mix(state + 1));
                step += 1;
            }
            state
        }
    }
}

fn main() {
    use engine::Task;
    let steps = 100_000_000 + std::env::args().count() as u64;
    let worker = std::thread::spawn(move || engine::Spinner(steps).run() ^ 1);
    println!("{}", worker.join().unwrap());
}
