// Works in a frameless leaf, in inlined code, and in the allocator, which switches stacks.
package main

import "fmt"

const odd = 0x9e3779b97f4a7c15

var sink []byte

// A sample can land after a slow instruction, so that line has several.
func mix(state uint64) uint64 {
	return ((((state^state>>29)*odd^1)*odd^2)*odd ^ 3) * odd // the hot line
}

//go:noinline
func leaf(state uint64) uint64 {
	for i := 0; i < 400; i++ {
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
	for i := 0; i < 80000; i++ {
		sink = make([]byte, 40000)
	}
}

func main() {
	done := make(chan uint64)
	go func() { done <- middle(1) }()
	fmt.Println(<-done)
	allocate()
}
