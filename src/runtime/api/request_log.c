#include "runtime/api/request_log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/figures/timings.h"

enum {
    USUAL_CAPACITY = 16 << 10
};

static bool grow(struct request_log *log, size_t size)
{
    uint32_t capacity = USUAL_CAPACITY;
    while (capacity < size)
        capacity *= 4;
    int saved_errno = errno;
    void *bytes = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    errno = saved_errno;
    if (bytes == MAP_FAILED)
        return false;
    if (log->bytes) {
        memcpy(bytes, log->bytes, log->size);
        munmap(log->bytes, log->capacity);
    }
    log->bytes = bytes;
    log->capacity = capacity;
    return true;
}

static struct log_entry *add_entry(struct request_log *log, enum log_entry_kind kind, size_t size)
{
    size_t end = log->size + size;
    if (end > (kind == LOGGED_NOTE ? MAX_LOG_SIZE_FOR_NOTES : MAX_LOG_SIZE) ||
        (end > log->capacity && !grow(log, end)))
        return NULL;
    struct log_entry *entry = request_log_at(log, log->size);
    *entry = (struct log_entry){.size = (uint32_t)size, .kind = (uint8_t)kind};
    log->size = (uint32_t)end;
    return entry;
}

static char *put_text(char *at, const char *text, size_t length)
{
    if (length)
        memcpy(at, text, length);
    at[length] = '\0';
    return at + length + 1;
}

static struct log_entry *add_texts(struct request_log *log, enum log_entry_kind kind,
                                   const struct event *event)
{
    struct log_entry *entry =
        add_entry(log, kind, log_entry_size(event->name_length + event->text_length));
    if (entry)
        put_text(put_text(entry->text, event->name, event->name_length), event->text,
                 event->text_length);
    return entry;
}

static uint32_t offset_of(const struct request_log *log, const struct log_entry *entry)
{
    return (uint32_t)((const char *)entry - log->bytes);
}

bool request_log_begin(struct request_log *log, const struct event *named)
{
    return add_texts(log, LOGGED_NAME, named) != NULL;
}

uint32_t request_log_start_span(struct request_log *log, const struct event *begin, uint64_t event,
                                int64_t now)
{
    struct log_entry *span = add_texts(log, LOGGED_SPAN, begin);
    log->dropped_spans += !span;
    return span ? request_log_open_span(log, span, event, now) : 0;
}

void request_log_add_note(struct request_log *log, uint32_t span, const struct event *note)
{
    struct log_entry *entry = add_texts(log, LOGGED_NOTE, note);
    log->dropped_notes += !entry;
    if (!entry)
        return;
    entry->link = span;
    entry->number = note->operands[OPERAND_NUMBER];
    log->note_count++;
}

void request_log_merge(struct request_log *log, const struct request_log *part, uint64_t last_event)
{
    struct log_entry *marker = add_entry(log, LOGGED_PART, sizeof *marker);
    if (marker)
        marker->number = last_event;
    log->part_count++;
    log->dropped_spans += part->dropped_spans;
    log->dropped_notes += part->dropped_notes;
    request_log_each (entry, part) {
        bool is_span = entry->kind == LOGGED_SPAN;
        if (!is_span && entry->kind != LOGGED_NOTE)
            continue;
        /* In the part's log, each copied span's `link` is overwritten with its copy's offset. */
        uint32_t owner = is_span || !entry->link ? 0 : request_log_at(part, entry->link)->link;
        struct log_entry *copy =
            is_span || owner || !entry->link ? add_entry(log, entry->kind, entry->size) : NULL;
        if (is_span)
            entry->link = copy ? offset_of(log, copy) : 0;
        if (!copy) {
            ++*(is_span ? &log->dropped_spans : &log->dropped_notes);
            continue;
        }
        memcpy(copy, entry, entry->size);
        copy->link = owner;
        copy->part = log->part_count;
        copy->index = is_span ? log->span_count++ : log->note_count++;
    }
}

static const char *name_of(const struct log_entry *entry)
{
    return entry->known_name ? known_text_at(entry->known_name)->bytes : entry->text;
}

static const char *text_of(const struct log_entry *note)
{
    return note->known_text ? known_text_at(note->known_text)->bytes
                            : note->text + strlen(note->text) + 1;
}

/* Since the beginning, by the straight line from then to now. */
static int64_t elapsed_ns(struct request_moment begin, struct request_moment now, int64_t time)
{
    if (time >= now.time)
        return now.ns - begin.ns;
    return time <= begin.time ? 0
                              : (int64_t)((__int128)(time - begin.time) * (now.ns - begin.ns) /
                                          (now.time - begin.time));
}

dwell_timings *request_log_timings(const struct request_log *log, uint64_t id,
                                   struct request_moment begin, struct request_moment now)
{
    dwell_timed_span *spans =
        malloc(log->span_count * sizeof *spans + log->note_count * sizeof(struct note_sketch) + 1);
    if (!spans)
        return NULL;
    struct note_sketch *notes = (struct note_sketch *)(spans + log->span_count);
    struct timings_sketch sketch = {
        .request = {.id = id,
                    .name = request_log_at(log, 0)->text,
                    .duration_ns = now.ns - begin.ns,
                    .dropped_spans = log->dropped_spans,
                    .dropped_notes = log->dropped_notes},
        .spans = spans,
        .notes = notes,
    };
    request_log_each (entry, log) {
        if (entry->kind == LOGGED_SPAN)
            spans[sketch.span_count++] = (dwell_timed_span){
                .name = name_of(entry),
                .start_ns = elapsed_ns(begin, now, entry->start),
                .end_ns = elapsed_ns(begin, now, entry->is_open ? now.time : entry->end),
                .depth = entry->depth,
                .part = entry->part,
                .is_open = entry->is_open,
            };
        else if (entry->kind == LOGGED_NOTE)
            notes[sketch.note_count++] = (struct note_sketch){
                .span = entry->link ? request_log_at(log, entry->link)->index : NO_SPAN,
                .note = {
                    .title = name_of(entry), .text = text_of(entry), .cut_bytes = entry->number}};
    }
    dwell_timings *timings = timings_create(&sketch);
    free(spans);
    return timings;
}

void request_log_reset(struct request_log *log)
{
    bool keeps = log->capacity <= USUAL_CAPACITY;
    if (!keeps)
        munmap(log->bytes, log->capacity);
    *log = keeps ? (struct request_log){.bytes = log->bytes, .capacity = log->capacity}
                 : (struct request_log){0};
}
