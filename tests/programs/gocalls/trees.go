package main

import (
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"runtime/debug"
	"sync/atomic"
)

//go:noinline
func leaf(n int) int { return n + 1 }

//go:noinline
func empty() {}

//go:noinline
func afterwards() {}

//go:noinline
func cleanUp() { sink = leaf(sink) }

//go:noinline
func release(n int) { sink += n }

//go:noinline
func openCoded() {
	defer cleanUp()
	defer release(1)
	empty()
}

//go:noinline
func inLoop(count int) {
	for i := 0; i < count; i++ {
		defer release(i)
	}
	defer cleanUp()
}

//go:noinline
func rootDefers() {
	openCoded()
	inLoop(2)
	afterwards()
}

type shape interface{ area() int }
type square struct{ side int }
type oblong struct{ width, height int }
type circle struct{ radius int }
type framed struct {
	margin int
	square
}

//go:noinline
func (s *square) area() int { return leaf(s.side * s.side) }

//go:noinline
func (o oblong) area() int { return o.width * o.height }

// The compiler inlines this one into the wrapper that an interface calls.
func (c circle) area() int { return 3 * c.radius * c.radius }

var shapes = []shape{&square{2}, oblong{2, 3}, circle{4}, &framed{1, square{5}}}

//go:noinline
func apply(function func(int) int) { sink = function(sink) }

//go:noinline
func measure(area func() int) { sink += area() }

//go:noinline
func adder(step int) func(int) int {
	return func(n int) int { return leaf(n + step) }
}

//go:noinline
func Map[T, U any](items []T, function func(T) U) (mapped []U) {
	for _, item := range items {
		mapped = append(mapped, function(item))
	}
	return mapped
}

type stack[T any] struct{ items []T }

//go:noinline
func (s *stack[T]) push(item T) { s.items = append(s.items, item) }

//go:noinline
func rootDynamic() {
	defer cleanUp()
	for _, each := range shapes {
		sink += each.area()
	}
	measure((&square{3}).area)
	apply(leaf)
	apply(func(n int) int { return leaf(n) * 2 })
	sink = adder(3)(sink)
	Map([]int{1, 2}, leaf)
	new(stack[string]).push("top")
}

//go:noinline
func rootReflect() {
	reflect.ValueOf(cleanUp).Call(nil)
	afterwards()
}

//go:noinline
func panicker() { panic("on purpose") }

//go:noinline
func recoverer() { fmt.Println("recovered:", recover()) }

//go:noinline
func passedBy(function func()) {
	defer cleanUp()
	function()
	empty()
}

//go:noinline
func catcher(function func()) {
	defer recoverer()
	passedBy(function)
}

//go:noinline
func rootPanic() {
	catcher(panicker)
	afterwards()
}

//go:noinline
func panicsTwice() {
	defer panicker()
	panicker()
}

//go:noinline
func rootSecondPanic() {
	catcher(panicsTwice)
	afterwards()
}

//go:noinline
func rootPanickedOutOf() { panicker() }

//go:noinline
func exiter() { runtime.Goexit() }

//go:noinline
func rootGoexit() { passedBy(exiter) }

// When optimised, it has no frame, and its first instruction is the load.
//
//go:noinline
func load(place *int) int { return *place }

//go:noinline
func loadNil() { sink = load(nil) }

//go:noinline
func rootNil() {
	sink = load(&sink)
	catcher(loadNil)
	afterwards()
}

//go:noinline
func jumpTable(n int) int {
	switch n {
	case 0:
		return 17
	case 1:
		return sink
	case 2:
		return sink * 3
	case 3:
		return -sink
	case 4:
		return sink >> 1
	case 5:
		return sink ^ 99
	case 6:
		return sink + 6
	case 7:
		return sink & 7
	case 8:
		return 0
	}
	return n
}

//go:noinline
func rootJumpTable() {
	for n := 0; n < 10; n++ {
		sink += jumpTable(n)
	}
}

var spinning, stopped int32

// Only a signal can preempt it.
//
//go:noinline
func spin() {
	for atomic.LoadInt32(&stopped) == 0 {
		atomic.StoreInt32(&spinning, 1)
	}
}

//go:noinline
func rootSpin() {
	spin()
	afterwards()
}

func collectAroundSpin() {
	go func() {
		for atomic.LoadInt32(&spinning) == 0 {
			runtime.Gosched()
		}
		runtime.GC()
		runtime.GC()
		atomic.StoreInt32(&stopped, 1)
	}()
	rootSpin()
}

var roots = []func(){
	rootDefers, rootDynamic, rootReflect, rootPanic, rootSecondPanic, rootNil, rootJumpTable,
	func() { catcher(rootPanickedOutOf) },
	func() { alone(rootGoexit) },
	collectAroundSpin,
}

func trees() {
	for _, root := range roots {
		root()
		fmt.Println(sink)
	}
}

//go:noinline
func printTraceback() {
	fmt.Println(recover())
	places := make([]uintptr, 32)
	frames := runtime.CallersFrames(places[:runtime.Callers(0, places)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		fmt.Println(frame.Function, frame.Line, frame.PC-frame.Entry)
	}
	os.Stdout.Write(debug.Stack())
}

//go:noinline
func rootTraceback() {
	defer printTraceback()
	loadNil()
}

//go:noinline
func rootCrash() { loadNil() }

//go:noinline
func rootExec() {
	for _, word := range []string{"one", "two"} {
		output, err := exec.Command("echo", word).Output()
		check(err)
		os.Stdout.Write(output)
	}
	afterwards()
}
