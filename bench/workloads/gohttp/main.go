// Prints its URL on loopback, and describes each request's path in JSON until its input ends.
// With -gaps it also watches the clock, and answers each line as ../clock_gaps.c does.
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

var largestGap atomic.Int64

func watchClock() {
	start := time.Now()
	for last := time.Duration(0); ; {
		now := time.Since(start)
		if gap := int64(now - last); gap > largestGap.Load() {
			largestGap.Store(gap)
		}
		last = now
	}
}

func describe(writer http.ResponseWriter, request *http.Request) {
	path := request.URL.Path
	description := map[string]any{"path": path, "parts": strings.Split(path, "/")}
	if err := json.NewEncoder(writer).Encode(description); err != nil {
		log.Print(err)
	}
}

func main() {
	gaps := flag.Bool("gaps", false, "watch the clock")
	flag.Parse()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	go func() { log.Fatal(http.Serve(listener, http.HandlerFunc(describe))) }()
	if *gaps {
		go watchClock()
	}
	fmt.Printf("http://%s\n", listener.Addr())
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		fmt.Println(largestGap.Swap(0))
	}
}
