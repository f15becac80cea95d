/* Remembers which processes have been hooked from outside, and where the library is in each. */
#include <signal.h>
#include <sys/uio.h>

#include "capture/collect/collector.h"

/* Samples and events are read late, and a fork can outlive its parent. So the dead are kept a
 * while. */
enum {
    KEPT_INJECTIONS = 64
};

void injected_process_deinit(struct injected_process *injection)
{
    address_space_deinit(&injection->space);
    map_deinit(&injection->thunks);
}

static void forget_oldest_dead(struct collector *collector)
{
    vector_each (injection, &collector->injections) {
        if (kill(injection->pid, 0) == 0)
            continue;
        injected_process_deinit(injection);
        memmove(injection, injection + 1,
                (size_t)(&vector_last(&collector->injections) - injection) * sizeof *injection);
        collector->injections.count--;
        return;
    }
}

struct injected_process *collector_note_injection(struct collector *collector, pid_t pid,
                                                  const struct address_space *space,
                                                  struct module *library, uint64_t library_bias)
{
    if (collector->injections.count >= collector->processes.in_order.count + KEPT_INJECTIONS)
        forget_oldest_dead(collector);
    struct injected_process injection = {.pid = pid,
                                         .time_ns = monotonic_ns(),
                                         .program_bias = address_space_program_bias(space),
                                         .library = library,
                                         .library_bias = library_bias};
    address_space_copy(&injection.space, space);
    address_space_load(&injection.space, library, library_bias);
    vector_push(&collector->injections, injection);
    return &vector_last(&collector->injections);
}

static bool runs_program_of(const struct injected_process *injection,
                            const struct address_space *space)
{
    return space->executable &&
           space->executable->file.status.st_ino == injection->space.executable->file.status.st_ino;
}

const struct injected_process *collector_find_injection(const struct collector *collector,
                                                        pid_t pid,
                                                        const struct address_space *space)
{
    const struct injected_process *found = NULL;
    bool knows_program = space && space->executable;
    uint64_t bias =
        knows_program && collector->injections.count ? address_space_program_bias(space) : 0;
    vector_each (injection, &collector->injections) {
        bool is_same_program = knows_program && runs_program_of(injection, space);
        if (injection->pid == pid ? is_same_program || !knows_program
                                  : is_same_program && injection->program_bias == bias &&
                                        (!found || found->pid != pid))
            found = injection;
    }
    return found;
}

static bool has_elf_header_at(pid_t pid, uint64_t address)
{
    char magic[SELFMAG] = "";
    process_vm_readv(pid, &(struct iovec){.iov_base = magic, .iov_len = sizeof magic}, 1,
                     &(struct iovec){.iov_base = (void *)address, .iov_len = sizeof magic}, 1, 0);
    return memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* Two workers of one master have it at different addresses, which may be only a page apart. */
const struct injected_process *collector_find_library(const struct collector *collector, pid_t pid,
                                                      const struct address_space *space,
                                                      uint64_t start, uint64_t end)
{
    const struct injected_process *own = collector_find_injection(collector, pid, space);
    if (own && own->pid == pid && own->library_bias - start < end - start)
        return own;
    vector_each (injection, &collector->injections)
        if (injection->library_bias - start < end - start && runs_program_of(injection, space) &&
            has_elf_header_at(pid, injection->library_bias))
            return injection;
    return NULL;
}
