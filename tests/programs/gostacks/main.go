// Spends its time where Go changes stacks, and writes Go's own profile if it is given a path.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"
)

//go:noinline
func recurse(depth int) int {
	var room [1024]byte
	if depth == 0 {
		return 0
	}
	room[depth] = 1
	return recurse(depth-1) + int(room[7])
}

//go:noinline
func grow(done chan int) { done <- recurse(40) }

type node struct{ left, right *node }

var kept *node

//go:noinline
func tree(depth int) *node {
	if depth == 0 {
		return nil
	}
	return &node{tree(depth - 1), tree(depth - 1)}
}

type spinner struct{ rounds, sum int }

//go:noinline
func (s spinner) spin(done chan int) {
	for i := 0; i < s.rounds; i++ {
		s.sum += i ^ s.sum
	}
	done <- s.sum
}

// Calls through it pass a wrapper that the compiler makes.
var anySpinner interface{ spin(chan int) } = &spinner{rounds: 1000000}

//go:noinline
func signalSelf() {
	for i := 0; i < 100; i++ {
		syscall.Tgkill(os.Getpid(), syscall.Gettid(), syscall.SIGURG)
	}
}

//go:noinline
func readClock() {
	for i := 0; i < 10000; i++ {
		time.Since(time.Now())
	}
}

var descendIndirectly func(depth int) int

// Its stacks are deep, and the call that grows one does not say which function it leads to.
func descend(depth int) int {
	var room [256]byte
	if depth == 0 {
		for i := 0; i < 10000; i++ {
			room[i%256] += byte(i)
		}
		return int(room[7])
	}
	room[depth%256] = 1
	return descendIndirectly(depth-1) + int(room[7])
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	if len(os.Args) > 2 {
		file, _ := os.Create(os.Args[2])
		pprof.StartCPUProfile(file)
		defer pprof.StopCPUProfile()
	}
	done := make(chan int)
	if os.Args[1] == "collect" {
		kept = tree(17)
	}
	for cpuTime() < 500*time.Millisecond {
		switch os.Args[1] {
		case "grow":
			for i := 0; i < 100; i++ {
				go grow(done)
				<-done
			}
		case "collect":
			runtime.GC()
		case "call":
			for i := 0; i < 1000; i++ {
				tree(0)
			}
		case "wrap":
			go anySpinner.spin(done)
			<-done
		case "descend":
			descendIndirectly = descend
			go func() { done <- descend(110) }()
			<-done
		case "clock":
			readClock()
		case "signal":
			signalSelf()
		}
	}
}
