/*
 * dwell's programming interface, for C and C++. A program needs none of it to be profiled.
 * Link with `pkg-config --libs dwell`, or with the CMake target dwell::dwell.
 *
 * Every function keeps errno, and any thread may call it. A NULL string counts as an empty one.
 * With -DDWELL_DISABLE the calls compile to nothing: no argument is evaluated, and there is no
 * library to link.
 */
#ifndef DWELL_H
#define DWELL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The release that this header belongs to. */
#define DWELL_VERSION "0.1.0"

/* 1, or 0 with -DDWELL_DISABLE. It works in #if too. */
#ifdef DWELL_DISABLE
#define DWELL_ON 0
#else
#define DWELL_ON 1
#endif

#define DWELL_API __attribute__((visibility("default")))
#define DWELL_PRINTF(format_at) __attribute__((format(printf, format_at, format_at + 1)))

#ifdef __cplusplus
extern "C" {
#endif

/* The release of the library that is running. Signal-safe. */
DWELL_API const char *dwell_version(void);

/*
 * Spans, notes, instants and flows go into the recording when the program runs under
 * `dwell record`, and otherwise cost a branch. They are signal-safe, except for the two that
 * format. A name or title is cut after 1,023 bytes, and a text after 32,767.
 */

/* A value to copy freely; its fields are private. A zeroed one is empty, and any call takes it. */
typedef struct dwell_span {
    uint64_t id;
    uint64_t place;
} dwell_span;

/* A span from here to the end of the block, named by a literal or __func__. The fast path. */
#define DWELL_SCOPE(name) DWELL_SCOPE_NUMBERED_(name, __COUNTER__)

/* The name is copied. */
DWELL_API dwell_span dwell_span_start(const char *name);
/* On any thread, in any order. Ending it again does nothing. */
DWELL_API void dwell_span_end(dwell_span span);

DWELL_API void dwell_span_note(dwell_span span, const char *title, const char *text);
DWELL_API void dwell_span_notef(dwell_span span, const char *title, const char *format, ...)
    DWELL_PRINTF(3);
/* For the innermost span that is open on this thread, which may be a DWELL_SCOPE. */
DWELL_API void dwell_note(const char *title, const char *text);
DWELL_API void dwell_notef(const char *title, const char *format, ...) DWELL_PRINTF(2);

/* Something that happened, and took no time. */
DWELL_API void dwell_instant(const char *name);

/*
 * What a thread did before a send is ordered before what a thread does after receiving its value.
 * Pass the value along with the work, also to another process of the same recording. Several may
 * receive it. With no recorder it is 0, and receiving 0 does nothing.
 */
DWELL_API uint64_t dwell_flow_send(void);
DWELL_API void dwell_flow_receive(uint64_t flow);

/*
 * For a pool or arena allocator: reports its blocks to `dwell record --heap`, which samples them
 * as it does malloc's, and tags them allocator=pool. Otherwise these do nothing. They are not
 * signal-safe.
 */

/* Call it after handing the block out. NULL is ignored. */
DWELL_API void dwell_heap_alloc(const void *block, size_t size);
/* Call it before the block can be handed out again. An unknown block is ignored. */
DWELL_API void dwell_heap_free(const void *block);
/* Frees every reported block that starts in the range, as when an arena is reset. */
DWELL_API void dwell_heap_free_range(const void *start, size_t size);

/* The rest is how the macros work. Programs do not use it themselves. */

typedef struct dwell_site {
    const char *name;
    uint32_t id;
} dwell_site;

DWELL_API extern int dwell_listeners;
#ifdef __clang__
#define DWELL_DIRECT_
#else
#define DWELL_DIRECT_ __attribute__((noplt))
#endif
DWELL_API DWELL_DIRECT_ dwell_span dwell_scope_enter(dwell_site *site);
DWELL_API DWELL_DIRECT_ void dwell_scope_leave(uint64_t id, uint64_t place);

#define DWELL_INLINE_ static inline __attribute__((always_inline, unused))

DWELL_INLINE_ dwell_span dwell_no_span_(void)
{
    dwell_span span = {0, 0};
    return span;
}

#define DWELL_SCOPE_NUMBERED_(name, number) DWELL_SCOPE_NAMED_(name, number)

#if DWELL_ON

DWELL_INLINE_ dwell_span dwell_scope_begin_(dwell_site *site)
{
    if (__builtin_expect(__atomic_load_n(&dwell_listeners, __ATOMIC_RELAXED) != 0, 0))
        return dwell_scope_enter(site);
    return dwell_no_span_();
}

DWELL_INLINE_ void dwell_scope_end_(const dwell_span *span)
{
    if (__builtin_expect(span->place != 0, 0))
        dwell_scope_leave(span->id, span->place);
}

/* A name that can change does not compile, as the site would keep its first. */
#if defined(__cplusplus) && __cplusplus >= 201103L
#define DWELL_SITE_(name, number) \
    static constexpr const char *dwell_name_##number = name; \
    static dwell_site dwell_site_##number = {dwell_name_##number, 0}
#else
#define DWELL_SITE_(name, number) static dwell_site dwell_site_##number = {name, 0}
#endif

#define DWELL_SCOPE_NAMED_(name, number) \
    DWELL_SITE_(name, number); \
    __attribute__((cleanup(dwell_scope_end_), unused)) dwell_span dwell_scope_##number = \
        dwell_scope_begin_(&dwell_site_##number)

#else

DWELL_INLINE_ uint64_t dwell_zero_(size_t unused)
{
    return (void)unused, 0;
}

DWELL_INLINE_ dwell_span dwell_empty_(size_t unused)
{
    return (void)unused, dwell_no_span_();
}

/* The call is checked, and its arguments count as used, but it is never made. */
#define DWELL_UNMADE_(call) (0 ? ((void)call, 1U) : 0U)
#define DWELL_VOID_(call) ((void)DWELL_UNMADE_(call))

#define DWELL_SCOPE_NAMED_(name, number) \
    __attribute__((unused)) const size_t dwell_scope_##number = sizeof(name)
#define dwell_version() DWELL_VERSION
#define dwell_span_start(...) dwell_empty_(DWELL_UNMADE_(dwell_span_start(__VA_ARGS__)))
#define dwell_span_end(...) DWELL_VOID_(dwell_span_end(__VA_ARGS__))
#define dwell_span_note(...) DWELL_VOID_(dwell_span_note(__VA_ARGS__))
#define dwell_span_notef(...) DWELL_VOID_(dwell_span_notef(__VA_ARGS__))
#define dwell_note(...) DWELL_VOID_(dwell_note(__VA_ARGS__))
#define dwell_notef(...) DWELL_VOID_(dwell_notef(__VA_ARGS__))
#define dwell_instant(...) DWELL_VOID_(dwell_instant(__VA_ARGS__))
#define dwell_flow_send() dwell_zero_(0)
#define dwell_flow_receive(...) DWELL_VOID_(dwell_flow_receive(__VA_ARGS__))
#define dwell_heap_alloc(...) DWELL_VOID_(dwell_heap_alloc(__VA_ARGS__))
#define dwell_heap_free(...) DWELL_VOID_(dwell_heap_free(__VA_ARGS__))
#define dwell_heap_free_range(...) DWELL_VOID_(dwell_heap_free_range(__VA_ARGS__))

#endif

#ifdef __cplusplus
}
#endif

#endif
