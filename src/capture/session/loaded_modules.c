/* Turns the libraries that a process's loader tells of into modules. */
#include "capture/session/heap_notices.h"
#include "capture/session/preload_source.h"

void preload_source_add_module(struct preload_source *source, struct process *process,
                               const struct ring_record *record, struct cursor *bytes)
{
    struct wire_module wire;
    cursor_copy(bytes, &wire, sizeof wire);
    if (bytes->failed)
        return;
    if (record->header.kind == WIRE_MODULE_UNLOAD) {
        address_space_unload(&process->loader_view, wire.bias);
        return;
    }
    AUTO_FREE char *sent = copy_prefix((const char *)bytes->at, cursor_left(bytes));
    AUTO_FREE char *path = copy_prefix(sent, path_before_deletion(sent).length);
    struct file_identity file = {
        .path = path, .inode = wire.inode, .modified_ns = wire.modified_ns};
    struct collector *collector = source->collector;
    struct module *module =
        module_cache_get(&collector->modules, &file, process->pid, wire.bias, 0);
    if (record->header.kind == WIRE_HOOK_REQUEST) {
        if (source->calls)
            call_source_plan(source->calls, record, process, module);
        return;
    }
    if (!process->loader_view.executable && !process->kernel_view.executable) {
        /* A stand-in, for a process that is gone before /proc can be asked for its name. */
        process_name_thread(process, process->pid, text_of(path_base(path)));
        process_forget_thread(process, process->pid);
    }
    if (!process->loader_view.executable)
        heap_check_program(&source->refusals, module);
    address_space_load(&process->loader_view, module, wire.bias);
    if (!module->readable) {
        AUTO_FREE char *notice = module_unreadable_notice(module);
        collector_notice(collector, notice);
    }
}
