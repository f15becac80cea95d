// Prints its id, waits for a line, calls leaf for 50 ms and ends.
package main

import (
	"fmt"
	"os"
	"syscall"
	"time"
)

var total int

//go:noinline
func leaf() { total += total % 7 }

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

//go:noinline
func repeat() {
	for end := cpuTime() + 50*time.Millisecond; cpuTime() < end; {
		for i := 0; i < 10000; i++ {
			leaf()
		}
	}
}

func main() {
	fmt.Println(os.Getpid())
	fmt.Scanln()
	repeat()
}
