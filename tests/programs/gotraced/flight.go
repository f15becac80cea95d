//go:build go1.25

package main

import (
	"io"
	"runtime/trace"
)

func recordFlight(file io.Writer) func() {
	recorder := trace.NewFlightRecorder(trace.FlightRecorderConfig{})
	check(recorder.Start())
	return func() {
		_, err := recorder.WriteTo(file)
		check(err)
	}
}
