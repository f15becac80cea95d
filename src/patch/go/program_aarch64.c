#include "patch/go/program.h"

enum {
    ASSEMBLERS_REGISTER = 27, /* in which it makes the address of a global, to use at once */
    SECOND_RESULT = 1,
};

enum use {
    USE_ADDRESS = 1 << 0,
    USE_WORD_LOAD = 1 << 1,
    USE_OTHER_ACCESS = 1 << 2,
};

int64_t machine_go_goroutine_place(const struct go_table *table)
{
    struct go_function function;
    return go_table_function_named(table, "runtime.main", &function) &&
                   a64_loads_stack_guard(a64_at(table->file, function.entry))
               ? REGISTER_GOROUTINE
               : 0;
}

/* No instruction has room for all 32 bits. */
uint64_t machine_go_find_constant(const struct go_program *program,
                                  const struct go_function *function, uint32_t constant)
{
    (void)program, (void)function, (void)constant;
    return 0;
}

void machine_go_list_callees(const struct go_program *program, const struct go_function *function,
                             struct instruction_reader *reader, u64_vector *callees)
{
    (void)reader;
    for (uint64_t at = function->entry; at < function->end; at += INSTRUCTION_SIZE) {
        uint32_t word = a64_at(program->table.file, at);
        enum a64_flow flow = a64_flow_of(word);
        uint64_t target = a64_target(word, at);
        if ((flow == A64_CALLS || flow == A64_JUMPS || flow == A64_CALLS_BY_REGISTER ||
             flow == A64_JUMPS_BY_REGISTER) &&
            (target < function->entry || target >= function->end))
            vector_push(callees, target);
    }
}

/* Which registers hold the address of a global, or of its page. 0 for the others. */
struct held_addresses {
    uint64_t values[ENCODED_SP + 1];
};

static void follow_instruction(struct held_addresses *held, uint32_t word, uint64_t address)
{
    enum a64_flow flow = a64_flow_of(word);
    struct a64_access access = a64_access_of(word);
    uint64_t base = held->values[a64_base_register(word)];
    if (flow == A64_BRANCHES || (access.count && (!access.is_load || access.is_vector)))
        return;
    if (flow != A64_GOES_ON)
        *held = (struct held_addresses){0};
    if (access.count == 2)
        held->values[access.registers[1]] = 0;
    held->values[a64_first_register(word)] =
        a64_takes_page(word) ? a64_taken_address(word, address) : 0;
    bool completes_page = a64_adds_constant(word) &&
                          a64_base_register(word) == a64_first_register(word) &&
                          base % SMALLEST_PAGE == 0;
    if (base && completes_page)
        held->values[a64_first_register(word)] = base + a64_added_constant(word);
}

/* An address is made by adrp, and then by an add or by the offset of an access. */
static void list_uses(const struct go_program *program, const struct go_function *function,
                      unsigned wanted, u64_vector *addresses)
{
    struct held_addresses held = {0};
    for (uint64_t at = function->entry; at < function->end; at += INSTRUCTION_SIZE) {
        uint32_t word = a64_at(program->table.file, at);
        struct a64_access access = a64_access_of(word);
        uint64_t base = held.values[a64_base_register(word)];
        enum use use = access.is_load && !access.is_vector && access.size == sizeof base
                           ? USE_WORD_LOAD
                           : USE_OTHER_ACCESS;
        for (uint64_t i = 0; base && i < access.count && wanted & use; i++)
            vector_push(addresses, base + access.offset + i * access.size);
        follow_instruction(&held, word, at);
        uint32_t next = a64_at(program->table.file, at + INSTRUCTION_SIZE);
        uint64_t made = a64_adds_constant(word) ? held.values[a64_first_register(word)] : 0;
        bool is_for_next =
            a64_first_register(word) == ASSEMBLERS_REGISTER && a64_access_of(next).count;
        if (made && !is_for_next && wanted & USE_ADDRESS)
            vector_push(addresses, made);
    }
}

void machine_go_list_addresses(const struct go_program *program, const struct go_function *function,
                               struct instruction_reader *reader, u64_vector *addresses)
{
    (void)reader;
    list_uses(program, function, USE_ADDRESS, addresses);
}

void machine_go_list_references(const struct go_program *program,
                                const struct go_function *function,
                                struct instruction_reader *reader, u64_vector *addresses)
{
    (void)reader;
    list_uses(program, function, USE_ADDRESS | USE_WORD_LOAD | USE_OTHER_ACCESS, addresses);
}

void machine_go_list_loads(const struct go_program *program, const struct go_function *function,
                           struct instruction_reader *reader, u64_vector *loads)
{
    (void)reader;
    list_uses(program, function, USE_WORD_LOAD, loads);
}

uint64_t machine_go_result_slot(const struct go_program *program,
                                const struct go_function *function, const char *callee,
                                struct instruction_reader *reader)
{
    (void)reader;
    bool has_result = false;
    for (uint64_t at = function->entry; at < function->end; at += INSTRUCTION_SIZE) {
        uint32_t word = a64_at(program->table.file, at);
        struct a64_access access = a64_access_of(word);
        struct go_function called;
        if (a64_flow_of(word) == A64_CALLS || a64_flow_of(word) == A64_CALLS_BY_REGISTER)
            has_result = go_table_function(&program->table, a64_target(word, at), &called) &&
                         strcmp(called.name, callee) == 0;
        for (uint64_t i = 0; has_result && i < access.count; i++)
            if (!access.is_load && !access.is_vector && access.size == sizeof at &&
                a64_base_register(word) == ENCODED_SP && access.registers[i] == SECOND_RESULT)
                return access.offset + i * access.size;
    }
    return 0;
}
