/* Names Go's code from the table that the unwinder has found. That needs no symbols or DWARF. */
#include "capture/names/frame_kind.h"

static bool open_table(struct module *module, struct warnings *warnings)
{
    bool is_intact = !elf_file_was_overwritten(&module->file);
    if (!is_intact)
        warn_of_unreadable(module, warnings);
    return is_intact;
}

static void name_from_table(struct code_frame frame, source_frame_vector *lines,
                            struct warnings *warnings)
{
    (void)warnings;
    go_table_lookup(&frame.module->rules.go, frame.address, lines);
}

const struct frame_kind go_frames = {.open = open_table, .name = name_from_table};
