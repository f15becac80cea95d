// Goroutines that wait in every way, in a program that imports no profiling package.
// It prints what they wait on, says "ready", and then obeys the lines of its input.
package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"
)

var (
	ordersLock sync.Mutex
	tableLock  sync.RWMutex
	never      = make(chan int)
	open       []io.Closer
	kept       [][]byte
	garbage    []byte
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

//go:noinline
func receive() { <-never }

//go:noinline
func choose() {
	select {
	case <-never:
	case <-make(chan int):
	}
}

//go:noinline
func lock() { ordersLock.Lock() }

//go:noinline
func readLock() { tableLock.RLock() }

//go:noinline
func join(group *sync.WaitGroup) { group.Wait() }

//go:noinline
func sleep() { time.Sleep(time.Hour) }

//go:noinline
func fetch(from io.Reader) { from.Read(make([]byte, 1)) }

//go:noinline
func drain(from io.Reader) { from.Read(make([]byte, 1)) }

//go:noinline
func readInKernel(descriptor int) { syscall.Read(descriptor, make([]byte, 1)) }

func startWaiters() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	connection, err := net.Dial("tcp", listener.Addr().String())
	check(err)
	reader, writer, err := os.Pipe()
	check(err)
	var pipe [2]int
	check(syscall.Pipe(pipe[:]))
	var group sync.WaitGroup
	group.Add(1)
	ordersLock.Lock()
	tableLock.Lock()
	go receive()
	go choose()
	go lock()
	go readLock()
	go join(&group)
	go sleep()
	go fetch(connection)
	go drain(reader)
	go readInKernel(pipe[0])
	time.Sleep(50 * time.Millisecond)
	fmt.Printf("%s %p %p\n", listener.Addr(), &ordersLock, &tableLock)
	open = []io.Closer{writer, listener}
}

//go:noinline
func leaked() { <-never }

//go:noinline
func leak(count int) {
	for i := 0; i < count; i++ {
		go leaked()
	}
}

//go:noinline
func keep(megabytes int) {
	for i := 0; i < 16*megabytes; i++ {
		kept = append(kept, make([]byte, 64<<10))
	}
}

//go:noinline
func churn(megabytes int) {
	for i := 0; i < 1024*megabytes; i++ {
		garbage = make([]byte, 1024)
	}
}

//go:noinline
func longNap() time.Duration {
	start := time.Now()
	time.Sleep(3 * time.Millisecond)
	return time.Since(start)
}

//go:noinline
func shortNap() time.Duration {
	start := time.Now()
	time.Sleep(time.Millisecond)
	return time.Since(start)
}

func nap(rounds int) {
	var long, short time.Duration
	for i := 0; i < rounds; i++ {
		long += longNap()
		short += shortNap()
	}
	fmt.Println(long.Nanoseconds(), short.Nanoseconds())
}

//go:noinline
func spin(milliseconds int, done *sync.WaitGroup) {
	defer done.Done()
	sum := 0
	for start := time.Now(); time.Since(start) < time.Duration(milliseconds)*time.Millisecond; {
		for i := 0; i < 100000; i++ {
			sum += i * i
		}
	}
}

// Four goroutines take turns at one processor.
func compete(milliseconds int) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var done sync.WaitGroup
	done.Add(4)
	for i := 0; i < 4; i++ {
		go spin(milliseconds, &done)
	}
	done.Wait()
}

func collect(times int) {
	for i := 0; i < times; i++ {
		runtime.GC()
		time.Sleep(50 * time.Millisecond)
	}
	var statistics runtime.MemStats
	runtime.ReadMemStats(&statistics)
	fmt.Println(statistics.NumGC, statistics.PauseTotalNs, runtime.MemProfileRate)
}

func main() {
	commands := map[string]func(int){
		"leak": leak, "keep": keep, "churn": churn, "nap": nap, "compete": compete, "collect": collect,
		"pause": func(milliseconds int) { time.Sleep(time.Duration(milliseconds) * time.Millisecond) },
	}
	keep(8)
	startWaiters()
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var name string
		var amount int
		_, err := fmt.Sscan(lines.Text(), &name, &amount)
		check(err)
		commands[name](amount)
		fmt.Println("done")
	}
}
