#include "runtime/heap/mapping_log.h"

#include "runtime/core/stack_copy.h"

/* JIT compilers call mprotect all the time. Until some memory is inaccessible, it tells nothing. */
static atomic_bool has_reservations;

__attribute__((noinline)) void mapping_log_map(enum wire_kind kind, uintptr_t start, size_t size,
                                               int protection)
{
    if (!heap_begin_record())
        return;
    if (protection == PROT_NONE)
        has_reservations = true;
    struct wire_mapping *record = stack_copy_reserve(&this_heap.writer, heap_when_full,
                                                     machine_stack_pointer(), sizeof *record);
    if (record) {
        record->start = start;
        record->size = size;
        record->is_reservation = protection == PROT_NONE;
        machine_read_registers(record->stack.registers);
        ring_writer_commit(&this_heap.writer, kind,
                           sizeof *record + stack_copy_fill(&record->stack));
    }
    heap_end_record(record);
}

void mapping_log_range(enum wire_kind kind, uintptr_t start, size_t size)
{
    if (!heap_begin_record())
        return;
    struct wire_range *record =
        ring_writer_reserve(&this_heap.writer, sizeof *record, heap_when_full);
    if (record) {
        record->start = start;
        record->size = size;
        ring_writer_commit(&this_heap.writer, kind, sizeof *record);
    }
    heap_end_record(record);
}

void mapping_log_protect(uintptr_t start, size_t size, int protection)
{
    if (!mapping_is_programs())
        return;
    if (protection == PROT_NONE)
        has_reservations = true;
    if (has_reservations)
        mapping_log_range(protection == PROT_NONE ? WIRE_RESERVE : WIRE_COMMIT, start, size);
}
