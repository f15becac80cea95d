//go:build !go1.25

package main

import "io"

func recordFlight(io.Writer) func() {
	panic("the flight recorder came with Go 1.25")
}
