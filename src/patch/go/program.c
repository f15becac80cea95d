#include "patch/go/program.h"

#include "base/scan.h"

static bool find_function(const struct go_table *table, const char *name,
                          struct go_function *function)
{
    for (uint64_t index = 0; index < table->function_count; index++)
        if (go_table_function_at(table, index, function) && strcmp(function->name, name) == 0)
            return true;
    return false;
}

/* Of goid in runtime.g: Go 1.23 added a field before it, and Go 1.25 took one away. */
static uint64_t id_offset_in(int release)
{
    return release == 23 || release == 24 ? 160 : 152;
}

static struct error *read_release(struct go_program *program, const struct elf_file *file)
{
    struct text release = go_release(file);
    struct text rest = release;
    int64_t minor = 0;
    if (!release.length)
        return error_new("it does not say which Go built it, as none before 1.%d does", OLDEST_GO);
    if (!scan_literal(&rest, "go1.") || !scan_integer(&rest, &minor) || minor < OLDEST_GO ||
        minor > NEWEST_GO)
        return error_new("it was built by %.*s, and dwell knows the runtimes of Go 1.%d to 1.%d",
                         TEXT_ARGS(text_head(release, 40)), OLDEST_GO, NEWEST_GO);
    program->release = (int)minor;
    return NULL;
}

struct error *go_program_init(struct go_program *program, const struct elf_file *file,
                              struct instruction_reader *reader)
{
    *program = (struct go_program){0};
    TRY(read_release(program, file));
    const struct go_table *table = &program->table;
    struct go_function function;
    if (!go_table_init(&program->table, file))
        return error_new("its table of Go functions cannot be read");
    if (find_function(table, "runtime.sigpanic0", &function))
        program->layout.goroutine_offset =
            machine_go_goroutine_offset(elf_file_at(file, function.entry));
    program->layout.id_offset = id_offset_in(program->release);
    /* The one prints a goroutine's id, and tracebacks hide the other as they do wrappers. */
    if (!program->layout.goroutine_offset ||
        !find_function(table, "runtime.goroutineheader", &function) ||
        !machine_go_loads_field(program, &function, reader, program->layout.id_offset) ||
        !find_function(table, "runtime.deferreturn", &function) || !function.special_id)
        return error_new("its runtime is not as that of Go 1.%d should be", program->release);
    program->wrapper_id = function.special_id;
    const char *source = go_table_source_file(table, &function);
    program->runtime_folder = text_between(source, path_base(source));
    if (find_function(table, "runtime.asyncPreempt", &program->preemption) &&
        find_function(table, "runtime.asyncPreempt2", &program->preempted) &&
        find_function(table, "runtime.allgadd", &function))
        program->all_goroutines = machine_go_loaded_slice(program, &function, reader);
    return NULL;
}
