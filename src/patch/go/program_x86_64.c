#include "patch/go/program.h"

enum {
    OPCODE_STORE = 0x89,
    OPCODE_LOAD = 0x8b,
    ENCODED_RBX = 3,
};

int64_t machine_go_goroutine_place(const struct go_table *table)
{
    struct go_function function;
    if (!go_table_function_named(table, "runtime.sigpanic0", &function))
        return 0;
    struct cursor code = elf_file_at(table->file, function.entry);
    /* mov %fs:N, %r14; or, where code may be anywhere, mov $N, %r14 and mov %fs:(%r14), %r14. */
    bool is_direct = text_starts_with(cursor_text(code), "\x64\x4c\x8b\x34\x25");
    if (!is_direct && !text_starts_with(cursor_text(code), "\x49\xc7\xc6"))
        return 0;
    cursor_take(&code, is_direct ? 5 : 3);
    int32_t offset = (int32_t)cursor_u32(&code);
    return is_direct || text_starts_with(cursor_text(code), "\x64\x4d\x8b\x36") ? offset : 0;
}

uint64_t machine_go_find_constant(const struct go_program *program,
                                  const struct go_function *function, uint32_t constant)
{
    struct cursor code = elf_file_at(program->table.file, function->entry);
    size_t count = 0, size = LESSER(cursor_left(&code), function->end - function->entry);
    uint64_t found = 0;
    for (size_t offset = 0; offset + sizeof constant <= size; offset++) {
        if (memcmp(code.at + offset, &constant, sizeof constant) != 0)
            continue;
        found = function->entry + offset;
        count++;
    }
    return count == 1 ? found : 0;
}

/* Begin with zeroed facts. */
static bool read_next(const struct go_program *program, const struct go_function *function,
                      struct instruction_reader *reader, struct instruction_facts *facts)
{
    uint64_t at = facts->end ?: function->entry;
    return at < function->end &&
           instruction_read(reader, elf_file_at(program->table.file, at), at, facts);
}

void machine_go_list_callees(const struct go_program *program, const struct go_function *function,
                             struct instruction_reader *reader, u64_vector *callees)
{
    for (struct instruction_facts facts = {0}; read_next(program, function, reader, &facts);) {
        uint64_t target = facts.shape.has_target ? facts.target : 0;
        if ((facts.shape.flow == FLOW_CALL || facts.shape.flow == FLOW_JUMP) &&
            (target < function->entry || target >= function->end))
            vector_push(callees, target);
    }
}

void machine_go_list_addresses(const struct go_program *program, const struct go_function *function,
                               struct instruction_reader *reader, u64_vector *addresses)
{
    for (struct instruction_facts facts = {0}; read_next(program, function, reader, &facts);)
        if (facts.shape.mnemonic == ZYDIS_MNEMONIC_LEA && facts.shape.is_pc_relative)
            vector_push(addresses, facts.target);
}

void machine_go_list_references(const struct go_program *program,
                                const struct go_function *function,
                                struct instruction_reader *reader, u64_vector *addresses)
{
    for (struct instruction_facts facts = {0}; read_next(program, function, reader, &facts);)
        if (facts.shape.is_pc_relative)
            vector_push(addresses, facts.target);
}

uint64_t machine_go_result_slot(const struct go_program *program,
                                const struct go_function *function, const char *callee,
                                struct instruction_reader *reader)
{
    bool has_result = false;
    for (struct instruction_facts facts = {0}; read_next(program, function, reader, &facts);) {
        const struct instruction_shape *shape = &facts.shape;
        struct go_function called;
        if (shape->flow == FLOW_CALL)
            has_result = shape->has_target &&
                         go_table_function(&program->table, facts.target, &called) &&
                         strcmp(called.name, callee) == 0;
        else if (has_result && shape->opcode == OPCODE_STORE && shape->is_wide &&
                 shape->base == ENCODED_SP && shape->first_register == ENCODED_RBX)
            return (uint64_t)facts.displacement;
    }
    return 0;
}

void machine_go_list_loads(const struct go_program *program, const struct go_function *function,
                           struct instruction_reader *reader, u64_vector *loads)
{
    for (struct instruction_facts facts = {0}; read_next(program, function, reader, &facts);)
        if (facts.shape.mnemonic == ZYDIS_MNEMONIC_MOV && facts.shape.opcode == OPCODE_LOAD &&
            facts.shape.is_wide && facts.shape.is_pc_relative)
            vector_push(loads, facts.target);
}
