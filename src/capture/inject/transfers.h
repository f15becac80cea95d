/* Completes the system calls that a pause cuts short. */
#pragma once

#include "capture/inject/library.h"

/* Tells the tracee where the finisher is. Call before the first pause, and once `library` loads. */
void transfers_use_library(struct tracee *tracee, const struct injected_library *library);
/* Before the first pause: fails if not even the finisher would fit in the process. */
struct error *transfers_check_room(const struct tracee *tracee);
/* Sends each paused thread whose call was cut short to the finisher. It may be called again. */
void transfers_finish(struct tracee *tracee);
/* Lets stacks be unwound through a finisher that has been copied in alone. */
void transfers_map_finisher(const struct tracee *tracee, const struct injected_library *library,
                            struct address_space *space);
/* Whether a thread there only finishes a call, and so needs nothing but the library's code. */
bool is_in_finisher(const struct injected_library *library, uint64_t address);
