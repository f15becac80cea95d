/* Runs instructions on unknown inputs, keeping track of what happens to addresses in the stack. */
#pragma once

#include "symbols/elf_file.h"
#include "wire/registers.h"

enum {
    /* Roots below REGISTER_PC stand for what that register held when the run began. */
    ROOT_ZERO = REGISTER_COUNT,
    FIRST_OPAQUE_ROOT,
    MAX_LOADS = 2,
    MAX_STORES = 48,
};

/* Take `root`; for each load, add its displacement and read the word there; then add `offset`. */
struct symbolic_value {
    uint64_t root;
    uint64_t offset;
    int32_t loads[MAX_LOADS];
    uint32_t load_count;
};

struct symbolic_store {
    struct symbolic_value address;
    struct symbolic_value value;
    bool was_pushed;
};

struct symbolic_state {
    struct symbolic_value registers[REGISTER_PC];
    size_t store_count;
    struct symbolic_store stores[MAX_STORES];
};

enum flow_kind {
    FLOW_STOP, /* a trap, or bytes that are no instruction */
    FLOW_NEXT,
    FLOW_BRANCH,
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_RETURN,
    FLOW_IMPORT_JUMP,   /* through a pointer at a fixed address: a tail call */
    FLOW_COMPUTED_JUMP, /* a switch, or a tail call */
};

/* Where control goes after an instruction. */
struct flow {
    enum flow_kind kind;
    uint64_t next;
    uint64_t target;       /* or 0 */
    uint64_t slot;         /* the address of the pointer that holds the target, or 0 */
    register_set written;  /* it may have more than those */
    bool ends_thread;      /* by a system call; the kind is FLOW_STOP */
    bool returns_and_pops; /* its arguments, as no C function does; the kind is FLOW_STOP */
};

/* Decodes one instruction, and applies it to `state` unless that is NULL. A call changes nothing.
 */
struct flow symbolic_execute(const struct elf_file *file, uint64_t address,
                             struct symbolic_state *state);
/* Where a return instruction would go now. */
struct symbolic_value symbolic_return_address(const struct symbolic_state *state);
/* Whether what follows a call is padding or a prologue, which shows that it does not return. */
bool symbolic_function_follows(const struct elf_file *file, uint64_t address);
/* Whether the bytes before and at the address are like those at the start of a function. */
bool symbolic_may_be_entry(const struct elf_file *file, uint64_t address);

void symbolic_init(struct symbolic_state *state);
/* An unknown value, named for the instruction that makes it and the register that gets it. */
struct symbolic_value symbolic_opaque(uint64_t instruction, unsigned number);
struct symbolic_value symbolic_add(struct symbolic_value value, uint64_t offset);
/* The word that was at the address when the run began. False if a value cannot express that. */
bool symbolic_dereference(struct symbolic_value *address);
/* Whether the two differ by their offsets at most. */
bool symbolic_same_base(struct symbolic_value left, struct symbolic_value right);
bool symbolic_equal(struct symbolic_value left, struct symbolic_value right);
bool symbolic_is_initial(struct symbolic_value value, unsigned number);
/* Addresses with different bases are taken not to overlap. */
struct symbolic_value symbolic_load(const struct symbolic_state *state,
                                    struct symbolic_value address, struct symbolic_value otherwise);
/* False if it matters and there is no room for it. */
bool symbolic_store(struct symbolic_state *state, struct symbolic_store store, uint64_t size);
void symbolic_clobber(struct symbolic_state *state, register_set registers, uint64_t instruction);
