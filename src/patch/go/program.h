/* What has to be known of a Go program before it is changed. None of it is guessed. */
#pragma once

#include "patch/machine.h"
#include "symbols/go_releases.h"
#include "symbols/go_type.h"
#include "wire/injection.h"

enum {
    GO_SAVED_SP_AND_PC = 56, /* within a goroutine */
};

/* How the runtime's signal handler turns a fault into a panic. */
struct go_fault {
    uint64_t handler; /* runtime.sigpanic; 0 if any of this is not as expected */
    struct go_field signal, code, address, pc; /* of runtime.g */
};

struct go_program {
    struct go_table table;
    struct go_types types;
    const struct go_release *release;
    uint64_t goroutine_type; /* the descriptor of runtime.g */
    struct go_layout layout;
    struct go_fault fault;
    uint8_t wrapper_id;
    struct text runtime_folder; /* of its sources */
    /* For finding the goroutines that a signal has stopped between two instructions. */
    uint64_t all_goroutines; /* the address of a slice */
    struct go_function preemption;
    struct go_function preempted;
};

struct error *go_program_init(struct go_program *program, const struct elf_file *file,
                              struct instruction_reader *reader);

/* The processor's part. What machine_goroutine needs to find a thread's g, or 0. */
int64_t machine_go_goroutine_place(const struct go_table *table);
/* The address of the only 32 bits of its code that are the constant, and could be another; or 0. */
uint64_t machine_go_find_constant(const struct go_program *program,
                                  const struct go_function *function, uint32_t constant);
/* The address of each global word that it loads. */
void machine_go_list_loads(const struct go_program *program, const struct go_function *function,
                           struct instruction_reader *reader, u64_vector *loads);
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
