//! A contended Mutex, which records no owner, beside a Condvar and a channel.
use std::sync::{mpsc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

static LEDGER: Mutex<u32> = Mutex::new(0);
static IS_DONE: Mutex<bool> = Mutex::new(false);
static CHANGED: Condvar = Condvar::new();

#[inline(never)]
fn post_entry() {
    *LEDGER.lock().unwrap() += 1;
}

#[inline(never)]
fn await_change() {
    // Its futex then holds 2, as a contended Mutex's does.
    CHANGED.notify_all();
    CHANGED.notify_all();
    drop(CHANGED.wait_while(IS_DONE.lock().unwrap(), |done| !*done));
}

#[inline(never)]
fn receive(receiver: mpsc::Receiver<u32>) {
    assert!(receiver.recv() == Ok(1));
}

fn main() {
    let held = LEDGER.lock().unwrap();
    let (sender, receiver) = mpsc::channel();
    let threads = [
        thread::spawn(post_entry),
        thread::spawn(await_change),
        thread::spawn(move || receive(receiver)),
    ];
    thread::sleep(Duration::from_millis(500));
    drop(held);
    *IS_DONE.lock().unwrap() = true;
    CHANGED.notify_all();
    sender.send(1).unwrap();
    for each in threads {
        each.join().unwrap();
    }
}
