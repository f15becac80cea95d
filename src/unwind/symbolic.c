#include "unwind/symbolic.h"

void symbolic_init(struct symbolic_state *state)
{
    state->store_count = 0;
    for (unsigned number = 0; number < REGISTER_PC; number++)
        state->registers[number] = (struct symbolic_value){.root = number};
}

struct symbolic_value symbolic_opaque(uint64_t instruction, unsigned number)
{
    return (struct symbolic_value){.root = 1ULL << 63 | (instruction * REGISTER_COUNT + number)};
}

struct symbolic_value symbolic_add(struct symbolic_value value, uint64_t offset)
{
    value.offset += offset;
    return value;
}

bool symbolic_dereference(struct symbolic_value *address)
{
    if (address->root >= REGISTER_PC || address->load_count == MAX_LOADS ||
        (int64_t)address->offset != (int32_t)address->offset)
        return false;
    address->loads[address->load_count++] = (int32_t)address->offset;
    address->offset = 0;
    return true;
}

bool symbolic_same_base(struct symbolic_value left, struct symbolic_value right)
{
    return left.root == right.root && left.load_count == right.load_count &&
           memcmp(left.loads, right.loads, sizeof left.loads) == 0;
}

bool symbolic_equal(struct symbolic_value left, struct symbolic_value right)
{
    return symbolic_same_base(left, right) && left.offset == right.offset;
}

bool symbolic_is_initial(struct symbolic_value value, unsigned number)
{
    return symbolic_equal(value, (struct symbolic_value){.root = number});
}

struct symbolic_value symbolic_load(const struct symbolic_state *state,
                                    struct symbolic_value address, struct symbolic_value otherwise)
{
    for (size_t i = 0; i < state->store_count; i++)
        if (symbolic_equal(state->stores[i].address, address))
            return state->stores[i].value;
    return symbolic_dereference(&address) ? address : otherwise;
}

/* Whether it could be saving a register or the stack pointer, unlike most of a function's stores.
 */
static bool may_be_save(const struct symbolic_store *store)
{
    struct symbolic_value value = store->value;
    return store->was_pushed || (value.root < REGISTER_PC && !value.load_count &&
                                 (!value.offset || value.root == REGISTER_SP));
}

bool symbolic_store(struct symbolic_state *state, struct symbolic_store store, uint64_t size)
{
    for (size_t i = 0; i < state->store_count; i++) {
        struct symbolic_store *old = &state->stores[i];
        if (!symbolic_same_base(old->address, store.address))
            continue;
        if (old->address.offset == store.address.offset && size <= sizeof(uint64_t)) {
            *old = store;
            return true;
        }
        if (old->address.offset - store.address.offset < size)
            old->value = store.value; /* only opaque values are wider than a word */
    }
    if (state->store_count >= (may_be_save(&store) ? MAX_STORES : MAX_STORES / 3))
        return !may_be_save(&store);
    state->stores[state->store_count++] = store;
    return true;
}

void symbolic_clobber(struct symbolic_state *state, register_set registers, uint64_t instruction)
{
    for (unsigned number = 0; number < REGISTER_PC; number++)
        if (registers >> number & 1)
            state->registers[number] = symbolic_opaque(instruction, number);
}
