// Blocks in writes that are part done, at many depths of stack, while the collector runs. When its
// input ends it drains them, and fails unless each has written everything.
package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
)

const size = 1 << 20

//go:noinline
func in_write(depth int, descriptor int, bytes []byte) int {
	if depth > 0 {
		return in_write(depth-1, descriptor, bytes)
	}
	count, _ := syscall.Write(descriptor, bytes)
	return count
}

func main() {
	bytes := make([]byte, size)
	counts := make(chan int)
	var readers []*os.File
	for depth := 0; depth < 80; depth++ {
		var ends [2]int
		if err := syscall.Pipe(ends[:]); err != nil {
			panic(err)
		}
		readers = append(readers, os.NewFile(uintptr(ends[0]), "pipe"))
		go func(depth int) {
			count := in_write(depth, ends[1], bytes)
			syscall.Close(ends[1])
			counts <- count
		}(depth)
	}
	fmt.Println("ready")
	io.Copy(io.Discard, os.Stdin)
	for _, reader := range readers {
		runtime.GC()
		read, _ := io.Copy(io.Discard, reader)
		if written := <-counts; read != size || written != size {
			panic(fmt.Sprint(written, " written, ", read, " read"))
		}
	}
}
