#include "capture/inject/transfers.h"

#include "capture/inject/machine.h"

enum {
    FINISHER_SIZE = 32
};

void finish_transfers(struct tracee *tracee, const struct injected_library *library)
{
    uint64_t finisher = injected_library_address(library, FINISH_TRANSFER_SYMBOL);
    vector_each (thread, &tracee->threads)
        if (library->bias)
            machine_finish_transfer(tracee, thread, finisher);
}

struct error *pause_gently(struct tracee *tracee, const struct injected_library *library)
{
    struct error *error = tracee_pause(tracee);
    finish_transfers(tracee, library);
    return error;
}

bool is_in_finisher(const struct injected_library *library, uint64_t address)
{
    return address - injected_library_address(library, FINISH_TRANSFER_SYMBOL) < FINISHER_SIZE;
}
