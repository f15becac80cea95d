// Serves net/http/pprof on loopback, plain and over TLS, while it recurses and allocates.
// Prints the two URLs and its certificate.
package main

import (
	"context"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	_ "net/http/pprof"
	"os"
	"reflect"
	"runtime"
	"runtime/pprof"
	"sort"
)

var kept [][]byte

//go:noinline
func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	first := fibonacci(n - 1)
	second := fibonacci(n - 2)
	return first + second
}

//go:noinline
func belowReflect() {
	kept = append(kept, make([]byte, 32<<20))
}

//go:noinline
func parked(ready chan bool) {
	ready <- true
	select {}
}

func main() {
	reflect.ValueOf(belowReflect).Call(nil)
	runtime.GC()
	ready := make(chan bool)
	for i := 0; i < 3; i++ {
		go pprof.Do(context.Background(), pprof.Labels("role", `a "b"`), func(context.Context) { parked(ready) })
		<-ready
	}
	secure := httptest.NewTLSServer(http.DefaultServeMux)
	fmt.Println(httptest.NewServer(http.DefaultServeMux).URL, secure.URL)
	pem.Encode(os.Stdout, &pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	numbers := make([]int, 20000)
	for {
		for i := range numbers {
			numbers[i] = i * 7919 % len(numbers)
		}
		sort.Slice(numbers, func(a, b int) bool { return numbers[a] < numbers[b] })
		fibonacci(29)
	}
}
