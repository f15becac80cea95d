// Type-checks Go's standard library, and writes a series of heap profiles as it goes, as a
// continuously profiled service would. Arguments: a folder, and how many profiles.
package main

import (
	"fmt"
	"go/build"
	"go/importer"
	"go/token"
	"log"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	runtime.MemProfileRate = 32 << 10
	build.Default.CgoEnabled = false
	packages := []string{"strconv", "sort", "bufio", "regexp", "container/list", "encoding/base64"}
	must(importer.ForCompiler(token.NewFileSet(), "source", nil).Import("net/http"))
	for i := 0; i < must(strconv.Atoi(os.Args[2])); i++ {
		if i%10 == 0 {
			must(importer.ForCompiler(token.NewFileSet(), "source", nil).Import(packages[i/10%len(packages)]))
		}
		runtime.GC()
		file := must(os.Create(fmt.Sprintf("%s/heap%03d.pb.gz", os.Args[1], i)))
		must(0, pprof.WriteHeapProfile(file))
		must(0, file.Close())
	}
}
