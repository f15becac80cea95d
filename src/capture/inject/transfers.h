/* Has the blocking transfers that a pause cuts short go on. */
#pragma once

#include "capture/inject/library.h"

/* Pauses the process, and has the transfers that this cut short go on. */
struct error *pause_gently(struct tracee *tracee, const struct injected_library *library);
void finish_transfers(struct tracee *tracee, const struct injected_library *library);
/* Whether a thread there only finishes a transfer, and so needs nothing but the library. */
bool is_in_finisher(const struct injected_library *library, uint64_t address);
