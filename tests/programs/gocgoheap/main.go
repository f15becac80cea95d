// Keeps ten blocks of 1,000 bytes in C, called from Go.
package main

/*
#include <stdlib.h>
static void *volatile kept;
__attribute__((noinline)) static void keep_in_c(void) { kept = malloc(1000); }
*/
import "C"

//go:noinline
func keepFromGo() {
	C.keep_in_c()
}

func main() {
	for i := 0; i < 10; i++ {
		keepFromGo()
	}
}
