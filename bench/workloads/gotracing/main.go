// Traces an HTTP server and its clients until the trace has about that many megabytes.
//
//	gotracing FILE MEGABYTES
package main

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime/trace"
	"strconv"
	"sync"
	"time"
)

var counted sync.Mutex

func answer(reply http.ResponseWriter, request *http.Request) {
	ctx, task := trace.NewTask(request.Context(), "answer")
	defer task.End()
	parts := make(chan int)
	for i := 0; i < 4; i++ {
		go trace.WithRegion(ctx, "part", func() {
			counted.Lock()
			counted.Unlock()
			parts <- 1
		})
	}
	json.NewEncoder(reply).Encode([]int{<-parts, <-parts, <-parts, <-parts})
}

func ask(url string) {
	client := http.Client{Transport: &http.Transport{}}
	for {
		reply, err := client.Get(url)
		if err != nil {
			panic(err)
		}
		io.Copy(io.Discard, reply.Body)
		reply.Body.Close()
	}
}

func main() {
	megabytes, _ := strconv.Atoi(os.Args[2])
	file, err := os.Create(os.Args[1])
	if err != nil || trace.Start(file) != nil {
		panic(err)
	}
	defer trace.Stop()
	server := httptest.NewServer(http.HandlerFunc(answer))
	for i := 0; i < 16; i++ {
		go ask(server.URL)
	}
	for size := int64(0); size < int64(megabytes)*1e6; time.Sleep(50 * time.Millisecond) {
		size, _ = file.Seek(0, io.SeekCurrent)
	}
}
