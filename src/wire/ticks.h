#pragma once

#if defined(__x86_64__)
#include "wire/ticks_x86_64.h"
#else
#error "dwell supports only x86-64 so far"
#endif
