/* What has to be known of a Go program before it is changed. None of it is guessed. */
#pragma once

#include "patch/machine.h"
#include "symbols/go_releases.h"
#include "symbols/go_type.h"
#include "wire/injection.h"

enum {
    GO_SAVED_SP_AND_PC = 56, /* within a goroutine */
};

struct go_program {
    struct go_table table;
    struct go_types types;
    const struct go_release *release;
    uint64_t goroutine_type; /* the descriptor of runtime.g */
    struct go_layout layout;
    uint8_t wrapper_id;
    struct text runtime_folder; /* of its sources */
    /* For finding the goroutines that a signal has stopped between two instructions. */
    uint64_t all_goroutines; /* the address of a slice */
    struct go_function preemption;
    struct go_function preempted;
};

struct error *go_program_init(struct go_program *program, const struct elf_file *file,
                              struct instruction_reader *reader);

/* The processor's part. The offset from the thread pointer that it loads g from, or 0. */
int64_t machine_go_goroutine_offset(struct cursor code);
/* The first slice that it loads all three words of, or 0. */
uint64_t machine_go_loaded_slice(const struct go_program *program,
                                 const struct go_function *function,
                                 struct instruction_reader *reader);
/* What it calls or jumps to outside itself; 0 for each that is not fixed. */
void machine_go_list_callees(const struct go_program *program, const struct go_function *function,
                             struct instruction_reader *reader, u64_vector *callees);
/* The address of each global that it reads, writes or points at, in the order of its code. */
void machine_go_list_references(const struct go_program *program,
                                const struct go_function *function,
                                struct instruction_reader *reader, u64_vector *addresses);
/* How far above the stack pointer it keeps the second word of that callee's result, or 0. */
uint64_t machine_go_result_slot(const struct go_program *program,
                                const struct go_function *function, const char *callee,
                                struct instruction_reader *reader);
/* The fixed addresses that it takes. */
void machine_go_list_addresses(const struct go_program *program, const struct go_function *function,
                               struct instruction_reader *reader, u64_vector *addresses);
/*
 * Adds probes where its stack check has passed and, unless `exit` is NULL, wherever it is left. Or
 * returns why it cannot.
 */
const char *machine_go_hook(struct plan_builder *plan, struct instruction_reader *reader,
                            const struct go_table *table, const struct go_function *function,
                            const struct go_site *entry, const struct go_site *exit);
