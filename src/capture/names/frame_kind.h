/*
 * Frames are named late, on a thread that may be slow, and each by the provider of its kind.
 *
 *   frame                        kind       its names come from
 *   has no module                marker     a fixed list: "[kernel]", "[lost]"
 *   in a module that has a kind  that kind  kallsyms, Python's code objects, a JIT's map
 *   in a binary's Go table       Go         that table
 *   elsewhere in a binary        native     symbols and DWARF
 *
 * To add a kind, define a struct frame_kind in a file of its own. Its source makes modules with
 * module_create_of_kind, and gives the collector frames that point at them.
 */
#pragma once

#include "symbols/source_frame.h"
#include "unwind/unwinder.h"

/*
 * The functions are called with the module's `names_lock` held. They may keep anything in its
 * `names`. Each line that they add to `warnings`, which may be NULL, becomes a notice.
 */
struct frame_kind {
    /* Once in each chunk, before `name`. False if the module has no names now. May be NULL. */
    bool (*open)(struct module *module, struct warnings *warnings);
    /*
     * Appends the functions at the frame, innermost first. Their strings must last while the lock
     * is held. A frame that gets none is named by its module and address.
     */
    void (*name)(struct code_frame frame, source_frame_vector *lines, struct warnings *warnings);
    /*
     * They would tell where the kernel is in memory, or mean nothing outside this run. A hash of
     * the name is recorded instead.
     */
    bool hides_addresses;
};

extern const struct frame_kind marker_frames, go_frames, native_frames;

/* As symbolizer_name_variable does, or else as "server+0x4040". It takes the lock. To free. */
NEVER_NULL char *module_name_variable(struct module *module, uint64_t address, size_t size);

/* For a provider whose module's file is out of reach. */
static inline void warn_of_unreadable(const struct module *module, struct warnings *warnings)
{
    AUTO_FREE char *notice = warnings ? module_unreadable_notice(module) : NULL;
    if (notice)
        warnings_add(warnings, "%s", notice);
}
