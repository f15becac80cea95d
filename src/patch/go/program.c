#include "patch/go/program.h"

enum {
    SLICE_WORDS = 3
};

/* The fields of runtime.g that the injected library and attaching read at fixed offsets. */
static const struct fixed_field {
    const char *path;
    uint64_t offset;
} fixed_fields[] = {
    {"stack.lo", 0},
    {"stack.hi", 8},
    {"stackguard0", 16},
    {"m", 48},
    {"sched.sp", GO_SAVED_SP_AND_PC},
    {"sched.pc", GO_SAVED_SP_AND_PC + 8},
};

/* The address of the descriptor of runtime.g, or 0. runtime.malg passes it to the allocator. */
static uint64_t find_goroutine_type(struct go_program *program, struct instruction_reader *reader)
{
    struct go_function function;
    AUTO_VECTOR u64_vector addresses = {0};
    if (go_table_function_named(&program->table, "runtime.malg", &function))
        machine_go_list_addresses(program, &function, reader, &addresses);
    vector_each (address, &addresses)
        if (go_types_init(&program->types, &program->table, program->release->minor, *address,
                          "runtime.g"))
            return *address;
    return 0;
}

static bool holds(const u64_vector *loads, uint64_t wanted)
{
    vector_each (load, loads)
        if (*load == wanted)
            return true;
    return false;
}

/* The first slice that it loads all three words of, or 0. */
static uint64_t find_loaded_slice(const struct go_program *program,
                                  const struct go_function *function,
                                  struct instruction_reader *reader)
{
    AUTO_VECTOR u64_vector loads = {0};
    machine_go_list_loads(program, function, reader, &loads);
    vector_each (load, &loads) {
        uint64_t words = 1;
        while (words < SLICE_WORDS && holds(&loads, *load + words * sizeof(uint64_t)))
            words++;
        if (words == SLICE_WORDS)
            return *load;
    }
    return 0;
}

static struct go_fault find_fault(const struct go_program *program)
{
    uint64_t type = program->goroutine_type;
    struct go_fault fault = {.signal = go_type_field(&program->types, type, "sig"),
                             .code = go_type_field(&program->types, type, "sigcode0"),
                             .address = go_type_field(&program->types, type, "sigcode1"),
                             .pc = go_type_field(&program->types, type, "sigpc")};
    struct go_function handler;
    if (fault.signal.size == sizeof(uint32_t) && fault.code.size == sizeof(uint64_t) &&
        fault.address.size == sizeof(uint64_t) && fault.pc.size == sizeof(uint64_t) &&
        go_table_function_named(&program->table, "runtime.sigpanic", &handler))
        fault.handler = handler.entry;
    return fault;
}

/* This and the next return what is not as expected, or NULL. */
static const char *read_goroutine_layout(struct go_program *program,
                                         struct instruction_reader *reader)
{
    uint64_t type = program->goroutine_type = find_goroutine_type(program, reader);
    if (!type)
        return "the descriptors of types";
    for (size_t i = 0; i < COUNT_OF(fixed_fields); i++) {
        struct go_field field = go_type_field(&program->types, type, fixed_fields[i].path);
        if (field.size != sizeof(uint64_t) || field.offset != fixed_fields[i].offset)
            return "the fields of runtime.g";
    }
    program->fault = find_fault(program);
    struct go_field id = go_type_field(&program->types, type, "goid");
    program->layout.id_offset = id.offset;
    uint64_t thread =
        go_type_pointee(&program->types, go_type_field(&program->types, type, "m").type);
    struct go_field tid = go_type_field(&program->types, thread, "procid");
    program->layout.tid_offset = tid.offset;
    if (id.size != sizeof(uint64_t))
        return "the id in runtime.g";
    return tid.size == sizeof(uint64_t) ? NULL : "the id in runtime.m";
}

static const char *read_runtime_code(struct go_program *program, struct instruction_reader *reader)
{
    const struct go_table *table = &program->table;
    struct go_function function;
    program->layout.goroutine_place = machine_go_goroutine_place(table);
    if (!program->layout.goroutine_place)
        return "how a thread finds its goroutine";

    /* Tracebacks hide this function as they do wrappers. */
    if (!go_table_function_named(table, "runtime.deferreturn", &function) || !function.special_id)
        return "how wrappers are marked";
    program->wrapper_id = function.special_id;
    const char *source = go_table_source_file(table, &function);
    program->runtime_folder = text_between(source, path_base(source));

    if (!go_table_function_named(table, "runtime.asyncPreempt", &program->preemption) ||
        !go_table_function_named(table, "runtime.asyncPreempt2", &program->preempted))
        return "how goroutines are preempted";
    if (go_table_function_named(table, "runtime.allgadd", &function))
        program->all_goroutines = find_loaded_slice(program, &function, reader);
    return program->all_goroutines ? NULL : "the list of goroutines";
}

struct error *go_program_init(struct go_program *program, const struct elf_file *file,
                              struct instruction_reader *reader)
{
    *program = (struct go_program){0};
    TRY(go_release_of(file, &program->release));
    if (!go_table_init(&program->table, file))
        return error_new("its table of Go functions cannot be read: %s", program->table.refusal);
    const char *difference =
        read_runtime_code(program, reader) ?: read_goroutine_layout(program, reader);
    return difference ? error_new("its runtime differs from that of Go 1.%d, in %s",
                                  program->release->minor, difference)
                      : NULL;
}
