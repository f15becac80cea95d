// Parks as many goroutines as its argument says, and wakes a thousand of them each second, until its
// input ends.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"strconv"
	"time"
)

//go:noinline
func serve(work chan struct{}) {
	for range work {
	}
}

func main() {
	count, err := strconv.Atoi(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	queues := make([]chan struct{}, count)
	for i := range queues {
		queues[i] = make(chan struct{})
		go serve(queues[i])
	}
	go func() {
		for i := 0; ; i += 7919 {
			time.Sleep(time.Millisecond)
			queues[i%count] <- struct{}{}
		}
	}()
	fmt.Println("ready")
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		log.Fatal(err)
	}
}
