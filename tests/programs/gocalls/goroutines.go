package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

func inParallel(count int, work func(number int)) {
	var group sync.WaitGroup
	group.Add(count)
	for i := 0; i < count; i++ {
		go func(number int) {
			defer group.Done()
			work(number)
		}(i)
	}
	group.Wait()
}

//go:noinline
func pause() {
	runtime.Gosched()
	time.Sleep(time.Millisecond)
	empty()
}

//go:noinline
func rootWorker() {
	runtime.UnlockOSThread()
	for i := 0; i < 5; i++ {
		pause()
	}
}

// goroutines prints each one's id, and the thread on which it enters its root.
func goroutines() {
	inParallel(8, func(int) {
		runtime.LockOSThread()
		fmt.Println(string(bytes.Fields(debug.Stack())[1]), syscall.Gettid())
		rootWorker()
	})
}

//go:noinline
func grandchild() { empty() }

//go:noinline
func child() { alone(grandchild) }

//go:noinline
func rootFamily() {
	alone(child)
	afterwards()
}

//go:noinline
func grow(depth int) int {
	var ballast [200]int
	ballast[depth%len(ballast)] = depth
	if depth == 1 {
		return 0
	}
	return grow(depth-1) + ballast[depth*7%len(ballast)]
}

//go:noinline
func rootGrowth() {
	fmt.Println(grow(2000))
	runtime.GC() // shrinks the stack
	afterwards()
}

const (
	stressRounds = 40
	stressDepth  = 300
)

type node struct {
	next  *node
	value int
}

//go:noinline
func descend(depth int, list *node, bottom func() int) int {
	if depth == 1 {
		return bottom()
	}
	local := depth
	return descend(depth-1, &node{list, depth}, bottom) + load(&local) + list.value
}

//go:noinline
func attempt(bottom func() int) (result int) {
	defer func() {
		if reason := recover(); reason != nil {
			result = len(fmt.Sprint(reason))
		}
	}()
	return descend(stressDepth, &node{}, bottom)
}

//go:noinline
func rootStress(number int) (sum int) {
	var made func() int
	reflect.ValueOf(&made).Elem().Set(reflect.MakeFunc(reflect.TypeOf(made),
		func([]reflect.Value) []reflect.Value { return []reflect.Value{reflect.ValueOf(number)} }))
	bottoms := []func() int{
		made,
		func() int { panic(number) },
		func() int { return load(nil) },
		func() int { runtime.Gosched(); return len(make([]byte, 100000+number)) },
	}
	for round := 0; round < stressRounds; round++ {
		sum = sum*31 + attempt(bottoms[round%len(bottoms)])
		if round == number {
			runtime.GC()
		}
	}
	return sum
}

func stress() {
	check(pprof.StartCPUProfile(io.Discard))
	defer pprof.StopCPUProfile()
	var sums [64]int
	inParallel(len(sums), func(number int) { sums[number] = rootStress(number) })
	fmt.Println(sums)
}

var input = bufio.NewScanner(os.Stdin)

//go:noinline
func turnOnce(n int) int {
	empty()
	return leaf(load(&n))
}

//go:noinline
func rootTurn() {
	for n := 0; n < 100; n++ {
		if turnOnce(n) != n+1 {
			panic("a wrong result")
		}
	}
}

//go:noinline
func rootAsked() { cleanUp() }

//go:noinline
func hold() {
	fmt.Println("holding")
	if input.Scan(); input.Text() == "throw" {
		panic("thrown")
	}
}

//go:noinline
func rootHeld() {
	defer release(1)
	hold()
}

func tryHolding() {
	defer func() {
		if recover() != nil {
			fmt.Println("caught")
		}
	}()
	rootHeld()
	fmt.Println("returned")
}

// obey takes the commands that ../obedient.cpp takes.
func obey() {
	spinners, err := strconv.Atoi(os.Args[2])
	check(err)
	runtime.GOMAXPROCS(spinners + 1)
	turns := make([]int64, spinners)
	go inParallel(spinners, func(number int) {
		for {
			rootTurn()
			atomic.AddInt64(&turns[number], 1)
		}
	})
	for input.Scan() {
		if input.Text() == "hold" {
			tryHolding()
			continue
		}
		for i := range turns {
			for before := atomic.LoadInt64(&turns[i]); atomic.LoadInt64(&turns[i]) < before+2; {
				time.Sleep(100 * time.Microsecond)
			}
		}
		runtime.GC()
		rootAsked()
		fmt.Println("well")
	}
}
