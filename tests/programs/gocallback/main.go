// Go calls C, which allocates and calls Go back, on Go's thread and on one of its own.
package main

/*
void leak(void);
void call_back(void);
void call_back_on_thread(void);
*/
import "C"

var sum int

//export spinInGo
func spinInGo() {
	for i := 0; i < 100000000; i++ {
		sum += i ^ sum
	}
}

//go:noinline
func viaC() {
	C.leak()
	C.call_back()
}

func main() {
	viaC()
	C.call_back_on_thread()
}
