// Prints a row of src/symbols/go_releases_*.inc for the Go that built it, from its own DWARF.
// `./dev go-release GO` builds it, and puts the row in place.
package main

import (
	"context"
	"debug/dwarf"
	"debug/elf"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
)

type layouts struct {
	types     map[string]dwarf.Type
	variables map[string]dwarf.Type
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func readOwnLayouts() layouts {
	path, err := os.Executable()
	check(err)
	file, err := elf.Open(path)
	check(err)
	data, err := file.DWARF()
	check(err)
	found := layouts{map[string]dwarf.Type{}, map[string]dwarf.Type{}}
	for reader := data.Reader(); ; {
		entry, err := reader.Next()
		check(err)
		if entry == nil {
			return found
		}
		name, _ := entry.Val(dwarf.AttrName).(string)
		offset, hasType := entry.Val(dwarf.AttrType).(dwarf.Offset)
		if !hasType || !strings.HasPrefix(name, "runtime") {
			continue
		}
		if entry.Tag == dwarf.TagTypedef {
			found.types[name], err = data.Type(offset)
		} else if entry.Tag == dwarf.TagVariable {
			found.variables[name], err = data.Type(offset)
		}
		check(err)
	}
}

func underlying(named dwarf.Type) dwarf.Type {
	if alias, isAlias := named.(*dwarf.TypedefType); isAlias {
		return underlying(alias.Type)
	}
	return named
}

// The type is nil if there is no such field. The path is like "gFree.stack.size".
func field(whole dwarf.Type, path string) (int64, dwarf.Type) {
	name, rest, isNested := strings.Cut(path, ".")
	structure, isStructure := underlying(whole).(*dwarf.StructType)
	for i := 0; isStructure && i < len(structure.Field); i++ {
		member := structure.Field[i]
		if member.Name == name && !isNested {
			return member.ByteOffset, member.Type
		} else if member.Name == name {
			offset, inner := field(member.Type, rest)
			return member.ByteOffset + offset, inner
		}
	}
	return 0, nil
}

// dwell reads each field with a fixed size, so a release that changes one needs more than a row.
func offsetOf(whole dwarf.Type, path string, size int64) int64 {
	offset, found := field(whole, path)
	if found == nil || found.Size() != size {
		log.Fatalf("%v has no field %s of %d bytes", whole, path, size)
	}
	return offset
}

func array(whole dwarf.Type, path string) *dwarf.ArrayType {
	_, found := field(whole, path)
	result, isArray := underlying(found).(*dwarf.ArrayType)
	if !isArray {
		log.Fatalf("%v has no array %s", whole, path)
	}
	return result
}

func expect(whole dwarf.Type, path string, offset, size int64) {
	if offsetOf(whole, path, size) != offset {
		log.Fatalf("%s has moved in %v", path, whole)
	}
}

func printStatistics(memstats dwarf.Type) {
	generation := array(memstats, "heapStats.stats").Type
	classes := array(generation, "smallAllocCount").Count
	fmt.Printf(" .memstats = {%d, %d, %d, %d, %d, %d, %d, %d},", memstats.Size(),
		offsetOf(memstats, "heapStats.stats", 3*generation.Size()),
		offsetOf(memstats, "heapStats.gen", 4), offsetOf(memstats, "numgc", 4),
		offsetOf(memstats, "pause_total_ns", 8), offsetOf(memstats, "pause_ns", 256*8),
		offsetOf(memstats, "pause_end", 256*8), offsetOf(memstats, "last_gc_nanotime", 8))
	fmt.Printf(" .generation = {%d, %d, %d", generation.Size(), classes,
		offsetOf(generation, "tinyAllocCount", 8))
	for _, side := range []string{"Alloc", "Free"} {
		fmt.Printf(", {%d, %d, %d}", offsetOf(generation, "large"+side, 8),
			offsetOf(generation, "large"+side+"Count", 8),
			offsetOf(generation, "small"+side+"Count", classes*8))
	}
	fmt.Print("},")
}

func printScheduler(sched dwarf.Type) {
	fmt.Printf(" .scheduler = {%d, %d, ", offsetOf(sched, "ngsys", 4),
		offsetOf(sched, "gFree.lock", 8))
	if _, total := field(sched, "gFree.n"); total != nil {
		fmt.Printf("{%d}},", offsetOf(sched, "gFree.n", 4))
	} else {
		fmt.Printf("{%d, %d}},", offsetOf(sched, "gFree.stack.size", 4),
			offsetOf(sched, "gFree.noStack.size", 4))
	}
}

func printProfile(types map[string]dwarf.Type) {
	for i, name := range []string{"next", "allnext", "typ", "hash", "size", "nstk"} {
		expect(types["runtime.bucket"], name, int64(8*i), 8)
	}
	record := types["runtime.memRecord"]
	cycle := array(record, "future").Type
	expect(record, "active.allocs", 0, 8)
	expect(record, "active.frees", 8, 8)
	expect(record, "future", cycle.Size(), 3*cycle.Size())
	labels := types["runtime/pprof.labelMap"]
	_, isList := underlying(labels).(*dwarf.StructType)
	if isList && labels.Size() != 24 {
		log.Fatalf("%v is more than a slice", labels)
	}
	fmt.Printf(" .profile_cycle_size = %d, .has_list_of_labels = %t,", cycle.Size(), isList)
}

func main() {
	pprof.Do(context.Background(), pprof.Labels("so that", "the types are linked"), func(context.Context) {})
	found := readOwnLayouts()
	var minor int
	_, err := fmt.Sscanf(runtime.Version(), "go1.%d", &minor)
	check(err)
	fmt.Printf("{.minor = %d,", minor)
	printStatistics(found.variables["runtime.memstats"])
	printScheduler(found.variables["runtime.sched"])
	printProfile(found.types)
	work := found.variables["runtime.work"]
	fmt.Printf(" .phase_times = {%d, %d, %d, %d},", offsetOf(work, "tSweepTerm", 8),
		offsetOf(work, "tMark", 8), offsetOf(work, "tMarkTerm", 8), offsetOf(work, "tEnd", 8))
	poll := found.types["runtime.pollDesc"]
	fmt.Printf(" .poll = {%d, %d, %d}},\n", offsetOf(poll, "fd", 8), offsetOf(poll, "rg", 8),
		offsetOf(poll, "wg", 8))
}
