// A net/http service that knows nothing of dwell. With ?slow=1, each route is slow for its own cause.
// It prints its URLs, for HTTP/1 and for HTTP/2, and ends with its input.
//
//go:debug httpmuxgo121=0
package main

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"sync"
	"time"
)

const delay = 150 * time.Millisecond

var (
	ordersLock sync.Mutex
	sink       int
	retained   []*[8]*int
)

// database is every part of a driver, whose statements take half a millisecond.
type database struct{}

func (database) Open(string) (driver.Conn, error)           { return database{}, nil }
func (database) Prepare(string) (driver.Stmt, error)        { return database{}, nil }
func (database) Begin() (driver.Tx, error)                  { return nil, io.EOF }
func (database) Close() error                               { return nil }
func (database) NumInput() int                              { return -1 }
func (database) Query([]driver.Value) (driver.Rows, error)  { return nil, io.EOF }
func (database) Exec([]driver.Value) (driver.Result, error) { render(delay / 300); return nil, nil }

//go:noinline
func render(length time.Duration) {
	for start := time.Now(); time.Since(start) < length; {
		for i := 0; i < 10000; i++ {
			sink += i
		}
	}
}

//go:noinline
func reserveStock() {
	ordersLock.Lock()
	time.AfterFunc(delay, ordersLock.Unlock)
	ordersLock.Lock()
	ordersLock.Unlock()
}

//go:noinline
func awaitTimer() {
	<-time.After(delay)
}

//go:noinline
func backOff(done chan bool) {
	time.Sleep(delay)
	done <- true
}

//go:noinline
func tidyUp() {
	for len(retained) < 500000 {
		retained = append(retained, new([8]*int))
	}
	for start := time.Now(); time.Since(start) < 3*delay; {
		runtime.GC()
	}
	retained = nil
}

func route(pattern string, whenSlow func(r *http.Request)) {
	http.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("slow") {
			whenSlow(r)
		}
	})
}

func main() {
	sql.Register("toy", database{})
	db, _ := sql.Open("toy", "")
	route("/cpu", func(*http.Request) { render(2 * delay) })
	route("/lock", func(*http.Request) { reserveStock() })
	route("/channel", func(*http.Request) { awaitTimer() })
	route("/gc", func(*http.Request) { tidyUp() })
	route("/goroutine", func(*http.Request) {
		done := make(chan bool)
		go backOff(done)
		<-done
	})
	route("/sql", func(*http.Request) {
		for i := 0; i < 300; i++ {
			db.Exec(fmt.Sprintf("UPDATE items SET sold = %d WHERE owner = 'hunter2' AND id = ?", i), "hunter2")
		}
	})
	route("/client", func(r *http.Request) { http.Get("http://" + r.Host + "/channel?slow=hunter2") })
	route("GET /books/{isbn}", func(*http.Request) {})
	http.HandleFunc("/", http.NotFound)
	secure := httptest.NewUnstartedServer(nil)
	secure.EnableHTTP2 = true
	secure.StartTLS()
	fmt.Println(httptest.NewServer(nil).URL, secure.URL)
	io.Copy(io.Discard, os.Stdin)
}
