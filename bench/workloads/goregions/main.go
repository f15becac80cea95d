// Empty runtime/trace regions, timed and printed as ../span_loop.h does it.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/trace"
	"syscall"
	"time"
)

func readCounterTwice(count int)

func makeRegions(count int) {
	background := context.Background()
	for i := 0; i < count; i++ {
		trace.StartRegion(background, "span").End()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func threadCPU() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_THREAD, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func timeLoop(loop func(count int), threads, count int) {
	used := make(chan time.Duration, threads)
	start := time.Now()
	for i := 0; i < threads; i++ {
		go func() {
			runtime.LockOSThread() // or the thread's clock would not be this goroutine's
			defer runtime.UnlockOSThread()
			before := threadCPU()
			loop(count)
			used <- threadCPU() - before
		}()
	}
	var cpu time.Duration
	for i := 0; i < threads; i++ {
		cpu += <-used
	}
	fmt.Println(float64(time.Since(start))/float64(count), float64(cpu)/float64(threads*count))
}

func main() {
	threads := flag.Int("threads", 1, "goroutines, each on a thread of its own")
	spans := flag.Int("spans", 1000000, "regions on each")
	output := flag.String("o", "trace.out", "where to write the trace")
	flag.Parse()

	timeLoop(readCounterTwice, *threads, *spans)
	file, err := os.Create(*output)
	check(err)
	check(trace.Start(file))
	timeLoop(makeRegions, *threads, *spans)
	trace.Stop()
	check(file.Close())
}
