/* Takes the hooks out of a process: see injector.c. */
#pragma once

#include "capture/collect/collector.h"

/* False if it has none of that library's. A notice says what had to stay. */
bool detach_from(pid_t pid, struct module *library, struct collector *collector);
