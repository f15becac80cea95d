// Calls a small function as often as its argument says, and prints the nanoseconds for each call.
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"time"
)

var total int

//go:noinline
func step(n int) int { return n + 1 }

//go:noinline
func makeCalls(count int) {
	for i := 0; i < count; i++ {
		total = step(total)
	}
}

func main() {
	count, err := strconv.Atoi(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	start := time.Now()
	makeCalls(count)
	fmt.Println(float64(time.Since(start)) / float64(count))
}
