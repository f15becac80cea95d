// Allocates and collects, then prints the runtime's own account and stays idle for a while.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"
)

var kept [][]byte

func main() {
	fmt.Println("ready")
	if len(os.Args) > 1 && os.Args[1] == "wait" {
		fmt.Scanln()
	}
	for i := 0; i < 50; i++ {
		go func() { time.Sleep(time.Hour) }()
		go func() {}()
	}
	// These readings move the totals from one generation to the next under the observer.
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	for i := 0; i < 200000; i++ {
		kept = append(kept, make([]byte, 1+i%2000))
		if i%5000 == 0 {
			kept = nil
		}
		if i%4 == 0 {
			metrics.Read(sample)
		}
	}
	debug.SetGCPercent(-1)
	runtime.GC()
	var statistics runtime.MemStats
	runtime.ReadMemStats(&statistics)
	goroutines := runtime.NumGoroutine()
	time.Sleep(1200 * time.Millisecond)
	json.NewEncoder(os.Stdout).Encode([]interface{}{statistics, goroutines})
	if len(os.Args) > 1 && os.Args[1] == "exec" {
		syscall.Exec(os.Args[0], os.Args[:1], os.Environ())
	}
}
