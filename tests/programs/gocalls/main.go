// Call trees and hard cases for a tracer, chosen by the first argument.
package main

import (
	"fmt"
	"os"
	"runtime"
	"time"
)

var modes = map[string]func(){
	"trees":      trees,
	"dynamic":    rootDynamic,
	"goroutines": goroutines,
	"family":     rootFamily,
	"growth":     func() { alone(rootGrowth) },
	"traceback":  rootTraceback,
	"crash":      rootCrash,
	"exec":       rootExec,
	"values":     values,
	"stress":     stress,
	"obey":       obey,
}

var sink int

// alone runs a function on a new goroutine, and waits until that is gone.
//
//go:noinline
func alone(function func()) {
	before := runtime.NumGoroutine()
	go function()
	for runtime.NumGoroutine() > before {
		time.Sleep(time.Millisecond)
	}
}

//go:noinline
func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(90)
	}
}

func main() {
	modes[os.Args[1]]()
	fmt.Println("finished")
}
