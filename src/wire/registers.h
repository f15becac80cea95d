#pragma once

#if defined(__x86_64__)
#include "wire/registers_x86_64.h"
#elif defined(__aarch64__)
#include "wire/registers_aarch64.h"
#endif
