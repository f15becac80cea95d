/* -disasm: the machine code of the matching functions, with the cost of each instruction. */
#include <inttypes.h>

#include "base/escape.h"
#include "base/regex.h"
#include "profile/binaries.h"
#include "report/groups.h"
#include "report/writers.h"
#include "symbols/demangle.h"
#include "symbols/disassemble.h"

enum {
    INSTRUCTION_WIDTH = 40
};

/* A place that has samples, and the instruction and function of a binary that it is in. */
struct sampled {
    struct address_range function;
    uint64_t address; /* the binary's own */
    uint32_t place;
};

struct disassembly {
    struct view *view;
    struct places places;
    struct regex *subject;
    uint64_t wanted_address; /* the subject as a number, or 0 */
    struct buffer *out;
    size_t routine_count;
};

static int compare_sampled(const void *left, const void *right)
{
    return COMPARE(((const struct sampled *)left)->address,
                   ((const struct sampled *)right)->address);
}

static char *readable_name(const char *symbol)
{
    char *name = demangle(symbol, DEMANGLE_SHORT);
    return name ? name : copy_string(symbol);
}

/* The symbol whose address the loader stores there. To free, or NULL. */
static char *name_import(const struct elf_file *file, uint64_t slot)
{
    elf_each (entry, file->elf, ELF_RELOCATIONS) {
        size_t index = GELF_R_SYM(entry.relocation.r_info);
        if (entry.relocation.r_offset != slot || !index)
            continue;
        elf_each (symbol, file->elf, ELF_SYMBOLS, .only_section = ".dynsym")
            if ((size_t)symbol.index == index)
                return readable_name(elf_symbol_name(&symbol));
    }
    return NULL;
}

/* The function that a call, or a jump out of this one, goes to. To free, or NULL. */
static char *name_target(const struct binary *binary, const struct instruction *instruction,
                         uint64_t address)
{
    struct symbolizer *symbolizer = binary->symbolizer;
    if (instruction->target_slot)
        return name_import(symbolizer_file(symbolizer), instruction->target_slot);
    if (!instruction->target || !symbolizer_covers(symbolizer, instruction->target))
        return NULL;
    uint64_t start = symbolizer_function_range(symbolizer, instruction->target).start;
    if (start == symbolizer_function_range(symbolizer, address).start &&
        start != instruction->target)
        return NULL;
    struct source_frames frames = symbolizer_lookup(symbolizer, instruction->target);
    return readable_name(vector_last(&frames).symbol);
}

static void write_instruction(struct disassembly *job, const struct binary *binary,
                              uint64_t address, const struct instruction *instruction,
                              struct source_frame *previous)
{
    AUTO_FREE char *target = name_target(binary, instruction, address);
    AUTO_FREE char *text = target ? format_string("%s <%s>", instruction->text, target)
                                  : copy_string(instruction->text);
    struct source_frames frames = symbolizer_lookup(binary->symbolizer, address);
    const struct source_frame *frame = frames.items;
    buffer_printf(job->out, "%10" PRIx64 ": ", address);
    escape_printable(job->out, text_of(text));
    if (*frame->file &&
        (frame->line != previous->line || strcmp(frame->symbol, previous->symbol) != 0)) {
        AUTO_FREE char *name = readable_name(frame->symbol);
        AUTO_FREE char *note = format_string(
            "%*s;%s %s:%u", (int)(INSTRUCTION_WIDTH - LESSER(strlen(text), INSTRUCTION_WIDTH - 1)),
            "", name, path_base(frame->file), frame->line);
        escape_printable(job->out, text_of(note));
    }
    buffer_add_char(job->out, '\n');
    *previous = *frame;
}

/* The run from `first` to `end` is one function's. `costs` has one for each of them. */
static void write_routine(struct disassembly *job, const struct binary *binary,
                          const struct sampled *first, const struct sampled *end,
                          const struct group_cost *costs, struct group_cost total)
{
    struct source_frames frames = symbolizer_lookup(binary->symbolizer, first->address);
    AUTO_FREE char *name = readable_name(vector_last(&frames).symbol);
    buffer_add_string(job->out, "ROUTINE ======================== ");
    escape_printable(job->out, text_of(name));
    buffer_add_char(job->out, '\n');
    write_group_cost(job->view, total, job->out);
    struct address_range range = first->function;
    struct source_frame previous = {.symbol = "", .file = "", .line = 0, .start_line = 0};
    struct instruction instruction;
    for (uint64_t address = range.start; address < range.end; address += instruction.size) {
        if (!disassemble(symbolizer_file(binary->symbolizer), address,
                         job->view->settings.intel_syntax, &instruction)) {
            buffer_add_string(job->out, " Error: the file has no code for this processor here\n");
            break;
        }
        /* A caller's address is inside its call instruction. */
        struct group_cost cost = {0};
        for (; first < end && first->address < address + instruction.size; first++, costs++) {
            weight_add(&cost.flat, costs->flat);
            weight_add(&cost.cum, costs->cum);
        }
        write_cost_columns(job->view, cost, job->out);
        write_instruction(job, binary, address, &instruction, &previous);
    }
    job->routine_count++;
}

static void write_routines(struct disassembly *job, const struct binary *binary,
                           const struct sampled *sampled, size_t count)
{
    AUTO_FREE uint32_t *instructions = groups_create(&job->places);
    AUTO_FREE uint32_t *functions = groups_create(&job->places);
    for (uint32_t i = 0, first = 0; i < count; i++) {
        first = sampled[i].function.start == sampled[first].function.start ? first : i;
        instructions[sampled[i].place] = i;
        functions[sampled[i].place] = first;
    }
    AUTO_FREE struct group_cost *costs = sum_groups(job->view, &job->places, instructions, count);
    AUTO_FREE struct group_cost *totals = sum_groups(job->view, &job->places, functions, count);
    for (size_t first = 0, end = 1; end <= count; end++) {
        if (end < count && sampled[end].function.start == sampled[first].function.start)
            continue;
        if (totals[first].cum.sum)
            write_routine(job, binary, sampled + first, sampled + end, costs + first,
                          totals[first]);
        first = end;
    }
}

static struct error *write_mapping(struct disassembly *job, const struct mapping *mapping)
{
    const struct profile *profile = job->view->profile;
    AUTO_BINARY struct binary binary = {0};
    AUTO_VECTOR VECTOR(struct sampled) sampled = {0};
    for (uint32_t index = 0; index < job->places.all.count; index++) {
        const struct code_place *place = &job->places.all.items[index];
        bool is_named = regex_matches_id(job->subject, &profile->strings, place->name);
        if (place->binary != mapping->file || (!is_named && !job->wanted_address) ||
            (mapping->limit &&
             (place->address < mapping->start || place->address >= mapping->limit)))
            continue;
        if (!binary.symbolizer)
            TRY(binary_init(&binary, profile, mapping));
        uint64_t address = place->address - binary.bias;
        struct address_range function = symbolizer_function_range(binary.symbolizer, address);
        uint64_t wanted = job->wanted_address - binary.bias;
        if (function.end && (is_named || (wanted >= function.start && wanted < function.end)))
            vector_push(&sampled, {.function = function, .address = address, .place = index});
    }
    vector_sort(&sampled, compare_sampled);
    if (sampled.count)
        write_routines(job, &binary, sampled.items, sampled.count);
    return NULL;
}

struct error *write_disasm(struct view *view, struct buffer *out)
{
    const char *pattern = view->settings.subject;
    AUTO_REGEX struct regex *subject = NULL;
    TRY(regex_create(pattern, &subject));
    struct disassembly job = {.view = view,
                              .places = {0},
                              .subject = subject,
                              .wanted_address =
                                  starts_with(pattern, "0x") ? strtoull(pattern, NULL, 16) : 0,
                              .out = out,
                              .routine_count = 0};
    view->settings.no_inlines = true;
    places_init(&job.places, view, true);
    buffer_printf(out, "Total: %s\n", view_figure(view, view->total).text);
    bool lacks_binary = false;
    vector_each (mapping, &view->profile->mappings) {
        struct error *error = write_mapping(&job, mapping);
        if (error)
            warnings_add(view->warnings, "cannot disassemble %s", error->message);
        lacks_binary |= error != NULL;
        error_free(error);
    }
    places_deinit(&job.places);
    TRY(regex_check(subject));
    if (job.routine_count)
        return NULL;
    return lacks_binary ? error_new("-disasm needs the binary: put it before the profile, or set "
                                    "PPROF_BINARY_PATH")
                        : view_no_match(view);
}
