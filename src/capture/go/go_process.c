#include "capture/go/go_process.h"

#include <errno.h>

#include "base/file.h"

bool go_read_places(const struct go_process *process, const struct iovec *places, size_t count,
                    void *bytes)
{
    struct iovec to = {.iov_base = bytes};
    for (size_t i = 0; i < count; i++)
        to.iov_len += places[i].iov_len;
    errno = EFAULT;
    return process_vm_readv(process->pid, &to, 1, places, count, 0) == (ssize_t)to.iov_len;
}

bool go_read(const struct go_process *process, uint64_t address, void *bytes, size_t size)
{
    struct iovec place = go_place(address, size);
    return go_read_places(process, &place, 1, bytes);
}

bool go_read_variable(const struct go_process *process, uint64_t address, void *bytes, size_t size)
{
    return go_read(process, address + process->bias, bytes, size);
}

/*
 * The runtime appends under a lock that we cannot take. It stores the length first, which may then
 * run past the old array or take in an item not yet stored. So the header must stay the same
 * throughout, and the items stop at the first that is nil.
 */
bool go_read_pointers(const struct go_process *process, uint64_t slice, size_t known, size_t most,
                      u64_vector *pointers)
{
    struct {
        uint64_t items, length, capacity;
    } header, again;
    if (!go_read_variable(process, slice, &header, sizeof header) || header.length > most ||
        header.length > header.capacity)
        return false;
    if (header.length <= known)
        return true;
    size_t count = header.length - known;
    vector_reserve(pointers, count);
    uint64_t *added = pointers->items + pointers->count;
    if (!go_read(process, header.items + known * sizeof *added, added, count * sizeof *added) ||
        !go_read_variable(process, slice, &again, sizeof again) || again.items != header.items)
        return false;
    for (size_t i = 0; i < count && added[i]; i++)
        pointers->count++;
    return true;
}

bool go_process_refresh(struct go_process *process)
{
    const struct go_runtime_layout *layout = process->layout;
    struct {
        uint64_t start_time;
        uint32_t collections;
    } now = {.collections = process->collections + 1}; /* if unknown, any read may be stale */
    const struct iovec places[] = {
        go_place(process->bias + layout->start_time, sizeof now.start_time),
        go_place(process->bias + layout->memstats + layout->release->memstats.collections,
                 sizeof now.collections)};
    if (!go_read_places(process, places, layout->memstats ? 2 : 1, &now) ||
        now.start_time != process->start_time ||
        elf_file_was_overwritten(&go_process_module(process)->file))
        return false;
    process->collections = now.collections;
    return true;
}

struct code_frame go_process_frame(const struct go_process *process, uint64_t return_address)
{
    const struct code_region *region =
        vector_find_range(&process->code.regions, return_address - 1);
    return region && region->module
               ? (struct code_frame){.module = region->module,
                                     .address = return_address - 1 - region->bias}
               : marker_frame(MARKER_UNKNOWN);
}

struct go_function go_frame_function(struct code_frame frame)
{
    struct go_function function;
    return frame.module && frame.module->readable &&
                   !elf_file_was_overwritten(&frame.module->file) &&
                   go_table_function(&frame.module->rules.go, frame.address, &function)
               ? function
               : (struct go_function){.name = ""};
}

struct go_function go_process_function(const struct go_process *process, uint64_t address)
{
    return go_frame_function(go_process_frame(process, address + 1));
}

struct thread_identity go_process_identity(const struct go_process *process)
{
    return (struct thread_identity){.pid = process->pid,
                                    .name = process->name,
                                    .process_name = process->name,
                                    .executable = go_process_module(process)};
}

void go_process_notice(const struct go_process *process, uint32_t scope, const char *problem,
                       const char *cause)
{
    AUTO_FREE char *notice =
        format_string("%s of %s: %s", problem, path_base(go_process_module(process)->path), cause);
    collector_notice_about(process->collector, scope, notice);
}
