// Writes Go's own profile of what it does, to compare dwell's with: goprofiled KIND FILE.
// It then says "done", and waits for the end of its input.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync"
	"time"
)

var (
	kept    []interface{}
	garbage []byte
	total   int
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func inlined(size int) []byte { return make([]byte, size) }

//go:noinline
func keepBlocks() {
	for i := 0; i < 3000; i++ {
		kept = append(kept, inlined(100+i%7*1000))
	}
}

//go:noinline
func churn() {
	for i := 0; i < 200000; i++ {
		garbage = inlined(64 + i%3*400)
	}
}

//go:noinline
func calledByReflect() { kept = append(kept, make([]byte, 8<<20)) }

//go:noinline
func descend(depth int) {
	if depth == 0 {
		kept = append(kept, make([]byte, 9<<20))
		return
	}
	descend(depth - 1)
}

func allocate() {
	keepBlocks()
	churn()
	reflect.ValueOf(calledByReflect).Call(nil)
	descend(200)
	runtime.GC()
}

//go:noinline
func awaitOrder(orders chan int) { <-orders }

//go:noinline
func awaitLock(lock *sync.Mutex) { lock.Lock() }

func park() {
	var lock sync.Mutex
	lock.Lock()
	for i := 0; i < 250; i++ {
		go awaitOrder(make(chan int))
	}
	pprof.Do(context.Background(), pprof.Labels("tenant", "acme", "wait", "mine"), func(context.Context) {
		for i := 0; i < 7; i++ {
			go awaitLock(&lock)
		}
	})
	var many []string
	for i := 0; i < 14; i++ {
		many = append(many, "key"+strconv.Itoa(i), "value"+strconv.Itoa(i))
	}
	pprof.Do(context.Background(), pprof.Labels(many...), func(context.Context) {
		go awaitOrder(nil)
	})
	time.Sleep(200 * time.Millisecond)
}

//go:noinline
func consume(items chan int, done *sync.WaitGroup) {
	for range items {
	}
	done.Done()
}

//go:noinline
func contend(lock *sync.Mutex, done *sync.WaitGroup) {
	for i := 0; i < 100; i++ {
		lock.Lock()
		time.Sleep(2 * time.Millisecond)
		lock.Unlock()
	}
	done.Done()
}

func block() {
	runtime.SetBlockProfileRate(1)
	var done sync.WaitGroup
	var lock sync.Mutex
	items := make(chan int)
	done.Add(6)
	for i := 0; i < 2; i++ {
		go consume(items, &done)
	}
	for i := 0; i < 4; i++ {
		go contend(&lock, &done)
	}
	for i := 0; i < 300; i++ {
		time.Sleep(2 * time.Millisecond)
		items <- i
	}
	close(items)
	done.Wait()
}

func toil(steps int) {
	sum := 0
	for i := 0; i < steps; i++ {
		sum += i * i % 7
	}
	total += sum
}

//go:noinline
func forAlice(context.Context) { toil(90000) }

//go:noinline
func forBob(context.Context) { toil(30000) }

//go:noinline
func forNobody() { toil(30000) }

//go:noinline
func forBatch(ctx context.Context) {
	for i := 0; i < 2000; i++ {
		toil(30000)
		pprof.Do(ctx, pprof.Labels("user", "bob"), forBob)
		if i%500 == 0 {
			runtime.GC()
		}
	}
}

// The labels change far more often than anything outside could look at them.
func compute() {
	for i := 0; i < 3000; i++ {
		pprof.Do(context.Background(), pprof.Labels("user", "alice"), forAlice)
		pprof.Do(context.Background(), pprof.Labels("user", "bob"), forBob)
		forNobody()
	}
	pprof.Do(context.Background(), pprof.Labels("user", "batch"), forBatch)
}

func main() {
	kind := os.Args[1]
	file, err := os.Create(os.Args[2])
	check(err)
	time.Sleep(100 * time.Millisecond)
	if kind == "cpu" {
		check(pprof.StartCPUProfile(file))
		compute()
		pprof.StopCPUProfile()
	} else {
		map[string]func(){"heap": allocate, "goroutine": park, "block": block}[kind]()
		check(pprof.Lookup(kind).WriteTo(file, 0))
	}
	check(file.Close())
	fmt.Println("done")
	_, err = io.Copy(io.Discard, os.Stdin)
	check(err)
	runtime.KeepAlive(kept)
}
