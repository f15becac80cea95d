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
#include <stdio.h>
#include <unistd.h>

/* The release that this header belongs to. */
#define DWELL_VERSION "2.0.0"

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
 * `dwell record`. Spans and notes also go into the thread's current request, if it has one.
 * Otherwise they cost a branch. They are signal-safe, except for the two that
 * format. A name or title is cut after 1,023 bytes, and a text after 32,767.
 */

/* Whether this process's events go to a recorder. */
DWELL_API bool dwell_is_recorded(void);

/* A value to copy freely; its fields are private. A zeroed one is empty, and any call takes it. */
typedef struct dwell_span {
    uint64_t id;
    uint64_t place;
} dwell_span;

/* A span from here to the end of the block, named by a literal or __func__. The fast path. */
#define DWELL_SCOPE(name) DWELL_SCOPE_NUMBERED_(name, __COUNTER__)

/* The name is copied. */
DWELL_API dwell_span dwell_span_start(const char *name);
DWELL_API dwell_span dwell_span_start_noted(const char *name, const char *title, const char *text);
/* On any thread, in any order. Ending it again does nothing. */
DWELL_API void dwell_span_end(dwell_span span);
/* True of an empty span too. */
DWELL_API bool dwell_span_has_ended(dwell_span span);
/* Makes a request's span end when that request's timings are read. */
DWELL_API void dwell_span_end_on_read(dwell_span span);

/*
 * These call `work(argument)` inside a span. With -DDWELL_DISABLE they still call it.
 *
 *   void dwell_time(const char *name, void (*work)(void *), void *argument);
 *   void dwell_time_noted(const char *name, const char *title, const char *text,
 *                         void (*work)(void *), void *argument);
 */

DWELL_API void dwell_span_note(dwell_span span, const char *title, const char *text);
DWELL_API void dwell_span_notef(dwell_span span, const char *title, const char *format, ...)
    DWELL_PRINTF(3);
/*
 * For the innermost span that is open on this thread, which may be a DWELL_SCOPE. In a request it
 * is that request's innermost, or with none open, the request itself.
 */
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
 * A request gathers the spans that are started while it is current on a thread, with or without a
 * recorder. It keeps up to 1 MiB of them, and counts the rest. These calls are not signal-safe.
 *
 * A dwell_request * is a handle. Every call takes NULL, or one that has ended, and does nothing.
 */
typedef struct dwell_request dwell_request;

/*
 * Becomes this thread's current request. If there is one already, that one goes on: the result
 * stands for it, but cannot end it. To interleave requests, switch to NULL before each begin.
 */
DWELL_API dwell_request *dwell_request_begin(const char *name);
/* On any thread. Also ends its open spans. A thread that exits ends its current request. */
DWELL_API void dwell_request_end(dwell_request *request);
/* For event loops and coroutines: makes `next`, or none, current. Returns the previous one. */
DWELL_API dwell_request *dwell_request_switch(dwell_request *next);
/* NULL if none is active on this thread. */
DWELL_API dwell_request *dwell_request_current(void);
/* As `dwell requests` shows it. 0 for none. */
DWELL_API uint64_t dwell_request_id(const dwell_request *request);
DWELL_API bool dwell_request_has_open_span(const dwell_request *request);

/*
 * For work that another thread of the process does for a request: begins a part of it, which
 * becomes current. dwell_request_end merges the part's spans into the request, and makes current
 * what was before. An id of 0 gives NULL.
 */
DWELL_API dwell_request *dwell_request_join(uint64_t id);
/* How many parts, in this process, were not merged because their request had ended. */
DWELL_API uint64_t dwell_request_late_joins(void);

/*
 * A request's timings. Times count from its beginning. Later releases may add fields at the end of
 * each of these, which is why the lists hold pointers.
 */

typedef struct dwell_timed_note {
    const char *title;
    const char *text;
    uint64_t cut_bytes; /* how much of the text is missing */
} dwell_timed_note;

typedef struct dwell_timed_span {
    const char *name;
    int64_t start_ns;
    int64_t end_ns; /* if it is still open, the moment of reading */
    int64_t elapsed_ns;
    int64_t self_ns;
    uint32_t depth; /* 0 for the outermost of its part */
    uint32_t part;  /* 0, or which of the joined parts it is from */
    bool is_open;
    size_t note_count;
    const dwell_timed_note *const *notes;
} dwell_timed_span;

/* The spans of one name. */
typedef struct dwell_timing {
    const char *name;
    uint64_t count;
    int64_t total_ns; /* one that is inside another of the same name adds nothing */
    int64_t self_ns;  /* while one of them was the open span that had started last */
    const dwell_timed_span *const *spans;
} dwell_timing;

typedef struct dwell_timings {
    uint64_t id;
    const char *name;
    int64_t duration_ns;
    int64_t unaccounted_ns; /* with no span open. With the self times, it makes the duration */
    size_t timing_count;
    const dwell_timing *const *timings; /* sorted by name */
    size_t span_count;
    const dwell_timed_span *const *spans; /* all of them, in order of starting */
    size_t note_count;
    const dwell_timed_note *const *notes; /* on the request itself */
    uint64_t dropped_spans;               /* past the request's memory */
    uint64_t dropped_notes;
} dwell_timings;

/* So far. Read them before the request ends; they stay good after. NULL if there is no request. */
DWELL_API dwell_timings *dwell_request_timings(dwell_request *request);
DWELL_API void dwell_timings_free(dwell_timings *timings);

/*
 * Timed readers: each read is a span with that name, and a note "bytes" with its size. With
 * -DDWELL_DISABLE they still read. They set errno as the functions that they stand for do.
 */

DWELL_API ssize_t dwell_timed_read(const char *name, int descriptor, void *buffer, size_t size);
/* Streams for reading, whose every refill is such a read. fclose closes the source too. */
DWELL_API FILE *dwell_timed_fdopen(const char *name, int descriptor);
DWELL_API FILE *dwell_timed_file(const char *name, FILE *source);
/* Likewise, but dwell_timed_return ends it, and leaves the source open just after what was used. */
DWELL_API FILE *dwell_timed_borrow(const char *name, FILE *source);
DWELL_API void dwell_timed_return(FILE *timed);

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

/*
 * Metrics: these appear beside dwell's own in `dwell metrics`, and in the process's own reports.
 * There can be 256 counters and gauges, with names of 1 to 100 bytes. Past that, or if a counter
 * and a gauge would show under one name, getting one gives NULL, which the other calls ignore.
 */

typedef struct dwell_counter dwell_counter;
typedef struct dwell_gauge dwell_gauge;

/* Finds it or makes it, and it lasts for good. A counter shows as a rate, NAME_per_sec. */
DWELL_API dwell_counter *dwell_counter_get(const char *name);
DWELL_API dwell_gauge *dwell_gauge_get(const char *name);
/* These two and the pauses are signal-safe. A gauge is left out while it is NaN or infinite. */
DWELL_API void dwell_counter_add(dwell_counter *counter, uint64_t amount);
DWELL_API void dwell_gauge_set(dwell_gauge *gauge, double value);

/* For a garbage collector. Each pause counts as a collection; those that overlap count as one. */
DWELL_API void dwell_gc_pause_begin(void);
DWELL_API void dwell_gc_pause_end(void);
/* For one that was timed already. All of it falls in the current period. */
DWELL_API void dwell_gc_pause_add(int64_t duration_ns);

/* Later releases may add fields at the end of these two. */

typedef struct dwell_metric_point {
    const char *name;
    double value;
} dwell_metric_point;

typedef struct dwell_metrics {
    int64_t period_ns;
    size_t point_count;
    const dwell_metric_point *const *points;
    const char *json; /* the same points, as [["name",value],...] */
} dwell_metrics;

/* Begins a period. These calls need no recorder, and take nothing away from one. */
DWELL_API void dwell_metrics_reset(void);
/*
 * Ends the period and begins the next. There are no points if none had begun in this process, or if
 * no time has passed. NULL if there is no memory.
 */
DWELL_API dwell_metrics *dwell_metrics_report(void);
/* The same two, by a monotonic clock of the program's own. */
DWELL_API void dwell_metrics_reset_at(int64_t now_ns);
DWELL_API dwell_metrics *dwell_metrics_report_at(int64_t now_ns);
DWELL_API void dwell_metrics_free(dwell_metrics *metrics);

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

DWELL_INLINE_ void dwell_span_end_at_(const dwell_span *span)
{
    dwell_span_end(*span);
}

__attribute__((unused)) static inline void dwell_time(const char *name, void (*work)(void *),
                                                      void *argument)
{
    __attribute__((cleanup(dwell_span_end_at_), unused)) dwell_span span = dwell_span_start(name);
    work(argument);
}

__attribute__((unused)) static inline void dwell_time_noted(const char *name, const char *title,
                                                            const char *text, void (*work)(void *),
                                                            void *argument)
{
    __attribute__((cleanup(dwell_span_end_at_), unused)) dwell_span span =
        dwell_span_start_noted(name, title, text);
    work(argument);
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

/* Functions, so that a result which is ignored draws no warning. */
#define DWELL_CONSTANT_(name, type, value) \
    DWELL_INLINE_ type name(size_t unused) \
    { \
        return (void)unused, value; \
    }
DWELL_CONSTANT_(dwell_zero_, uint64_t, 0)
DWELL_CONSTANT_(dwell_false_, bool, false)
DWELL_CONSTANT_(dwell_true_, bool, true)
DWELL_CONSTANT_(dwell_empty_, dwell_span, dwell_no_span_())
DWELL_CONSTANT_(dwell_no_request_, dwell_request *, (dwell_request *)NULL)
DWELL_CONSTANT_(dwell_no_timings_, dwell_timings *, (dwell_timings *)NULL)
DWELL_CONSTANT_(dwell_no_counter_, dwell_counter *, (dwell_counter *)NULL)
DWELL_CONSTANT_(dwell_no_gauge_, dwell_gauge *, (dwell_gauge *)NULL)
DWELL_CONSTANT_(dwell_no_metrics_, dwell_metrics *, (dwell_metrics *)NULL)

/* The call is checked, and its arguments count as used, but it is never made. */
#define DWELL_UNMADE_(call) (0 ? ((void)(call), 1U) : 0U)
#define DWELL_VOID_(call) ((void)DWELL_UNMADE_(call))

#define DWELL_SCOPE_NAMED_(name, number) \
    __attribute__((unused)) const size_t dwell_scope_##number = sizeof(name)
#define dwell_version() DWELL_VERSION
#define dwell_span_start(...) dwell_empty_(DWELL_UNMADE_(dwell_span_start(__VA_ARGS__)))
#define dwell_span_end(...) DWELL_VOID_(dwell_span_end(__VA_ARGS__))
#define dwell_is_recorded() dwell_false_(0)
#define dwell_span_start_noted(...) dwell_empty_(DWELL_UNMADE_(dwell_span_start_noted(__VA_ARGS__)))
#define dwell_span_has_ended(...) dwell_true_(DWELL_UNMADE_(dwell_span_has_ended(__VA_ARGS__)))
#define dwell_span_end_on_read(...) DWELL_VOID_(dwell_span_end_on_read(__VA_ARGS__))
#define dwell_time(name, work, argument) (DWELL_VOID_(name), (work)(argument))
#define dwell_time_noted(name, title, text, work, argument) \
    (DWELL_VOID_(title), DWELL_VOID_(text), dwell_time(name, work, argument))
#define dwell_span_note(...) DWELL_VOID_(dwell_span_note(__VA_ARGS__))
#define dwell_span_notef(...) DWELL_VOID_(dwell_span_notef(__VA_ARGS__))
#define dwell_note(...) DWELL_VOID_(dwell_note(__VA_ARGS__))
#define dwell_notef(...) DWELL_VOID_(dwell_notef(__VA_ARGS__))
#define dwell_instant(...) DWELL_VOID_(dwell_instant(__VA_ARGS__))
#define dwell_flow_send() dwell_zero_(0)
#define dwell_flow_receive(...) DWELL_VOID_(dwell_flow_receive(__VA_ARGS__))
#define dwell_request_begin(...) dwell_no_request_(DWELL_UNMADE_(dwell_request_begin(__VA_ARGS__)))
#define dwell_request_end(...) DWELL_VOID_(dwell_request_end(__VA_ARGS__))
#define dwell_request_switch(...) \
    dwell_no_request_(DWELL_UNMADE_(dwell_request_switch(__VA_ARGS__)))
#define dwell_request_current() dwell_no_request_(0)
#define dwell_request_id(...) dwell_zero_(DWELL_UNMADE_(dwell_request_id(__VA_ARGS__)))
#define dwell_request_has_open_span(...) \
    dwell_false_(DWELL_UNMADE_(dwell_request_has_open_span(__VA_ARGS__)))
#define dwell_request_join(...) dwell_no_request_(DWELL_UNMADE_(dwell_request_join(__VA_ARGS__)))
#define dwell_request_late_joins() dwell_zero_(0)
#define dwell_request_timings(...) \
    dwell_no_timings_(DWELL_UNMADE_(dwell_request_timings(__VA_ARGS__)))
#define dwell_timings_free(...) DWELL_VOID_(dwell_timings_free(__VA_ARGS__))
#define dwell_timed_read(name, ...) (DWELL_VOID_(name), read(__VA_ARGS__))
#define dwell_timed_fdopen(name, descriptor) (DWELL_VOID_(name), fdopen(descriptor, "r"))
#define dwell_timed_file(name, source) (DWELL_VOID_(name), (source))
#define dwell_timed_borrow(name, source) (DWELL_VOID_(name), (source))
#define dwell_timed_return(...) DWELL_VOID_(dwell_timed_return(__VA_ARGS__))
#define dwell_heap_alloc(...) DWELL_VOID_(dwell_heap_alloc(__VA_ARGS__))
#define dwell_heap_free(...) DWELL_VOID_(dwell_heap_free(__VA_ARGS__))
#define dwell_heap_free_range(...) DWELL_VOID_(dwell_heap_free_range(__VA_ARGS__))
#define dwell_counter_get(...) dwell_no_counter_(DWELL_UNMADE_(dwell_counter_get(__VA_ARGS__)))
#define dwell_gauge_get(...) dwell_no_gauge_(DWELL_UNMADE_(dwell_gauge_get(__VA_ARGS__)))
#define dwell_counter_add(...) DWELL_VOID_(dwell_counter_add(__VA_ARGS__))
#define dwell_gauge_set(...) DWELL_VOID_(dwell_gauge_set(__VA_ARGS__))
#define dwell_gc_pause_begin() ((void)0)
#define dwell_gc_pause_end() ((void)0)
#define dwell_gc_pause_add(...) DWELL_VOID_(dwell_gc_pause_add(__VA_ARGS__))
#define dwell_metrics_reset() ((void)0)
#define dwell_metrics_report() dwell_no_metrics_(0)
#define dwell_metrics_reset_at(...) DWELL_VOID_(dwell_metrics_reset_at(__VA_ARGS__))
#define dwell_metrics_report_at(...) \
    dwell_no_metrics_(DWELL_UNMADE_(dwell_metrics_report_at(__VA_ARGS__)))
#define dwell_metrics_free(...) DWELL_VOID_(dwell_metrics_free(__VA_ARGS__))

#endif

#ifdef __cplusplus
}
#endif

#endif
