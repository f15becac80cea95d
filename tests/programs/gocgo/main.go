// Works in C, called from Go, and in Go itself.
package main

/*
__attribute__((noinline)) static void spin_in_c(void) {
	for (long i = 0; i < 600000000; i++)
		__asm__ volatile("");
}
static void enter_c(void) { spin_in_c(); __asm__ volatile("" ::: "memory"); }
*/
import "C"

//go:noinline
func spinInGo(state uint64) uint64 {
	for i := 0; i < 200000000; i++ {
		state = (state ^ state>>29) * 0x9e3779b97f4a7c15
	}
	return state
}

func main() {
	C.enter_c()
	println(spinInGo(1))
}
