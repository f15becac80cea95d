/*
 * The only shared source that names processors. To include the target's version of a file in the
 * same folder, such as ticks_NAME.h, write `#include PROCESSOR_FILE(ticks, h)`.
 */
#pragma once

#if defined(__x86_64__)
#define PROCESSOR_STEM(stem) stem##_x86_64
#elif defined(__aarch64__)
#define PROCESSOR_STEM(stem) stem##_aarch64
#elif defined(__i386__) /* only the gate, which lets 32-bit programs start */
#define PROCESSOR_STEM(stem) stem##_i386
#endif

#define PROCESSOR_FILE(stem, extension) VALUE_AS_TEXT(PROCESSOR_STEM(stem).extension)

#define VALUE_AS_TEXT(macro) AS_TEXT(macro)
#define AS_TEXT(tokens) #tokens
