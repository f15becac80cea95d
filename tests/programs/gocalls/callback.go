//go:build callback

package main

// void calledBack(void);
// static void throughC(void) { calledBack(); }
import "C"

//export calledBack
func calledBack() {
	sink += grow(3)
}

//go:noinline
func rootCallback() {
	C.throughC()
	afterwards()
}

func init() {
	roots = append(roots, rootCallback)
}
