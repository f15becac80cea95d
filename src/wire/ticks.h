#pragma once

#if defined(__x86_64__)
#include "wire/ticks_x86_64.h"
#elif defined(__aarch64__)
#include "wire/ticks_aarch64.h"
#endif
