/* What the processors' calling conventions have in common. */
#pragma once

#include "patch/signature.h"

enum {
    WORD = 8,
    LARGEST_IN_REGISTERS = 2 * WORD,
};

/* What an aggregate is made of. */
struct composition {
    bool is_uncertain;   /* such as a class that may be passed by reference */
    bool has_integer[2]; /* these two are of its first words */
    bool has_real[2];
    bool has_long_real;
    bool has_any_integer;
    unsigned real_sizes; /* a bit for each, as they are powers of two */
};

/* What the parameters so far have taken. */
struct allocation {
    unsigned words;
    unsigned floats;
    uint64_t stack_words;
};

struct composition composition_of(struct described_value aggregate);
/* Returns the first of the words. */
uint64_t allocation_take_stack(struct allocation *used, uint64_t words, bool is_aligned);

/* Each processor's. They take what the value needs, or return false if that is not certain. */
bool machine_pass_aggregate(struct allocation *used, struct described_value value);
bool machine_pass_result(struct allocation *used, struct described_value result);
