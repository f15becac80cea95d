// Calls small functions through each kind of wrapper that the compiler inlines them into.
package main

// int fromC(int, double, long);
// static int throughC(void) { return fromC(7, 1.5, -9); }
import "C"

var sink int

//go:noinline
func keep(n int) int {
	sink += n
	return n
}

//export fromC
func fromC(n C.int, scale C.double, last C.long) C.int { return C.int(keep(int(n))) }

type adder interface{ add(int) int }

type number int

func (base number) add(n int) int { return keep(int(base) + n) }

type counter struct{ total int }

func (c *counter) add(n int) int { return keep(c.total + n) }

type embedding struct {
	before int
	number
}

func later(n int) { keep(n) }

var (
	five        = number(5)
	byPointer   = adder(&five)
	byEmbedding = adder(&embedding{1, 6})
	bound       = (&counter{7}).add
)

//go:noinline
func root(n int) {
	defer later(n)
	C.throughC()
	byPointer.add(1)
	byEmbedding.add(2)
	bound(3)
}

func main() {
	root(4)
}
