//go:build tracing

package main

import (
	"io"
	"log"
	"runtime/trace"
)

// With this tag, the server runs under runtime/trace, whose output is dropped.
func init() {
	if err := trace.Start(io.Discard); err != nil {
		log.Fatal(err)
	}
}
