/* Remembers which processes have been hooked from outside, and where the library is in each. */
#include <signal.h>

#include "capture/collect/collector.h"

/* Samples and events are read late, and a fork can outlive its parent. So the dead are kept a
 * while. */
enum {
    KEPT_INJECTIONS = 64
};

static void forget_oldest_dead(struct collector *collector)
{
    vector_each (injection, &collector->injections) {
        if (kill(injection->pid, 0) == 0)
            continue;
        address_space_deinit(&injection->space);
        memmove(injection, injection + 1,
                (size_t)(&vector_last(&collector->injections) - injection) * sizeof *injection);
        collector->injections.count--;
        return;
    }
}

void collector_note_injection(struct collector *collector, pid_t pid,
                              const struct address_space *space, struct module *library,
                              uint64_t library_bias)
{
    if (collector->injections.count >= KEPT_INJECTIONS)
        forget_oldest_dead(collector);
    struct injected_process injection = {.pid = pid,
                                         .time_ns = monotonic_ns(),
                                         .program_bias = address_space_program_bias(space),
                                         .library = library,
                                         .library_bias = library_bias};
    address_space_copy(&injection.space, space);
    address_space_load(&injection.space, library, library_bias);
    vector_push(&collector->injections, injection);
}

const struct injected_process *collector_find_injection(const struct collector *collector,
                                                        pid_t pid, const struct module *program)
{
    const struct injected_process *found = NULL;
    vector_each (injection, &collector->injections) {
        bool is_same_program = program && program->file.status.st_ino ==
                                              injection->space.executable->file.status.st_ino;
        if (injection->pid == pid ? is_same_program || !program
                                  : is_same_program && (!found || found->pid != pid))
            found = injection;
    }
    return found;
}
