/*
 * dwell's programming interface, for C and C++. A program needs none of it to be recorded.
 * Link with `pkg-config --libs dwell`, or with the CMake target dwell::dwell.
 */
#ifndef DWELL_H
#define DWELL_H

/* The release that this header belongs to. */
#define DWELL_VERSION "0.1.0"

#define DWELL_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* The release of the library that is running. Signal-safe. */
DWELL_API const char *dwell_version(void);

#ifdef __cplusplus
}
#endif

#endif
