package main

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

//go:noinline
func showScalars(n int, s string, ok bool, f float64) float64 {
	if ok {
		return f * float64(n+len(s))
	}
	return 0
}

//go:noinline
func showWidths(tiny int8, small uint16, huge uint64, single float32) int32 {
	return int32(tiny) * (int32(small) + int32(huge&1) + int32(single))
}

//go:noinline
func showSlice(numbers []int) []int { return numbers[1:] }

//go:noinline
func showString(text string) string { return text[1:] }

//go:noinline
func showError(err error) error { return err }

//go:noinline
func showResults(n int) (int, error) {
	if n < 0 {
		return 0, errors.New("negative")
	}
	return n, nil
}

// There are registers for nine integers.
//
//go:noinline
func showMany(a, b, c, d, e, f, g, h, i, j int, k string) int {
	return a + b + c + d + e + f + g + h + i + j + len(k)
}

type point struct{ x, y float32 }

type order struct {
	name  string
	at    point
	count int8
	wait  time.Duration
	extra int
}

// An array of two keeps it out of the registers.
type crate struct {
	small, tiny int16
	label       string
	corners     [2]int
	held        interface{}
}

type link struct{ next *link }

//go:noinline
func showStructs(first int, o order, c crate) point { return point{o.at.y, float32(c.tiny)} }

//go:noinline
func showAny(value interface{}) {}

//go:noinline
func showStringer(value fmt.Stringer) {}

//go:noinline
func showDuration(d time.Duration) time.Duration { return -d / 1000000 }

//go:noinline
func values() {
	showScalars(3, "text", true, 1.5)
	showWidths(-3, 65535, 1<<64-1, 0.25)
	showSlice(append(make([]int, 0, 4), 1, 2, 3))
	showString("a \"b\"\n")
	showError(nil)
	showError(errors.New("boom"))
	showResults(3)
	showResults(-1)
	showMany(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, "eleven")
	showStructs(1, order{"tea", point{1.5, 2}, -3, time.Second, 9}, crate{4, 5, "box", [2]int{}, 7})
	for _, value := range []interface{}{nil, uint16(300), "text", 2.5, []int{1}, order{name: "tea"}, link{}, (*link)(nil)} {
		showAny(value)
	}
	showStringer(1500 * time.Microsecond)
	showStringer(syscall.SIGINT)
	showDuration(time.Hour + 3*time.Second + 250*time.Millisecond)
}
