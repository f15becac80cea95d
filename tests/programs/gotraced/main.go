// Writes an execution trace of orders, every tenth of which waits for a lock.
//
//	gotraced FILE ORDERS [profile|flight]
//
// With "serve" in place of FILE, it prints the URL of its own /debug/pprof/trace instead.
package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"sync"
	"time"
)

var (
	stock sync.Mutex
	kept  []byte
	sum   int
)

//go:noinline
func addUp(ctx context.Context) {
	defer trace.StartRegion(ctx, "price").End()
	for start := time.Now(); time.Since(start) < 500*time.Microsecond; {
		sum++
	}
	kept = make([]byte, 256<<10)
}

//go:noinline
func reserve(ctx context.Context, isContended bool, done chan<- bool) {
	trace.WithRegion(ctx, "reserve", func() {
		trace.Log(ctx, "item", "tea")
		if isContended {
			stock.Lock()
			time.AfterFunc(30*time.Millisecond, stock.Unlock)
		}
		stock.Lock()
		stock.Unlock()
	})
	done <- true
}

func order(number int) {
	ctx, task := trace.NewTask(context.Background(), "order")
	defer task.End()
	addUp(ctx)
	ctx, part := trace.NewTask(ctx, "shipping")
	defer part.End()
	done := make(chan bool)
	go reserve(ctx, number%10 == 9, done)
	<-done
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func serve() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	fmt.Printf("http://%s/debug/pprof/trace?seconds=1\n", listener.Addr())
	go http.Serve(listener, nil)
	for i := 0; ; i++ {
		order(i)
	}
}

func main() {
	if os.Args[1] == "serve" {
		serve()
	}
	file, err := os.Create(os.Args[1])
	check(err)
	orders, err := strconv.Atoi(os.Args[2])
	check(err)
	if len(os.Args) > 3 && os.Args[3] == "profile" {
		check(pprof.StartCPUProfile(io.Discard))
	}
	if len(os.Args) > 3 && os.Args[3] == "flight" {
		defer recordFlight(file)()
	} else {
		check(trace.Start(file))
		defer trace.Stop()
	}
	for i := 0; i < orders; i++ {
		order(i)
	}
	runtime.GC()
}
