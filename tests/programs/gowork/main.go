// Works in a frameless leaf, in inlined code, and in the allocator, which switches stacks.
package main

import "fmt"

var sink []byte

func mix(state uint64) uint64 {
	return (state ^ state>>29) * 0x9e3779b97f4a7c15 // the hot line
}

//go:noinline
func leaf(state uint64) uint64 {
	for i := 0; i < 1000; i++ {
		state = mix(state)
	}
	return state
}

//go:noinline
func middle(state uint64) uint64 {
	for i := 0; i < 200000; i++ {
		state = leaf(state + 1)
	}
	return state
}

//go:noinline
func allocate() {
	for i := 0; i < 20000; i++ {
		sink = make([]byte, 40000)
	}
}

func main() {
	done := make(chan uint64)
	go func() { done <- middle(1) }()
	fmt.Println(<-done)
	allocate()
}
