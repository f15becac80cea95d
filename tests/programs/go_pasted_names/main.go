// A method whose name is no regular expression, and which is also called from below outer.
package main

type conn struct{ served int }

//go:noinline
func (c *conn) serve() { c.served++ }

//go:noinline
func (c *conn) serveLater() { c.served++ }

//go:noinline
func between(c *conn) { c.serve() }

//go:noinline
func outer(c *conn) { between(c) }

func main() {
	c := &conn{}
	c.serve()
	c.serveLater()
	outer(c)
}
