/* What can be told of a function by following its jumps from its entry. */
#pragma once

#include "base/map.h"
#include "unwind/symbolic.h"

enum certainty {
    CERTAINLY_NOT,
    PERHAPS,
    CERTAINLY,
};

struct call_effect {
    enum certainty returns;
    /* By DWARF's numbers. Assembly keeps things in scratch registers that its callees leave alone.
     */
    register_set clobbered;
};

struct control_flow {
    const struct elf_file *file;
    struct map functions; /* by entry */
    struct map no_return_slots;
    bool has_read_imports;
    unsigned depth;
};

struct control_flow *control_flow_new(const struct elf_file *file);
struct call_effect control_flow_call_effect(struct control_flow *graph, struct flow call);
/* Whether a call of `entry` can get to the address with no further call. */
enum certainty control_flow_reaches(struct control_flow *graph, uint64_t entry, uint64_t address);
void control_flow_free(struct control_flow *graph);
