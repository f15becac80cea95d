#include "import/perf/perf_data.h"

#include <inttypes.h>
#include <sys/utsname.h>

#include "capture/names/kernel_frames.h"
#include "capture/perf/perf_records.h"
#include "import/perf/streams.h"
#include "import/perf/switches.h"

#define MAGIC "PERFILE2"
#define SWAPPED_MAGIC "2ELIFREP"

enum {
    USUAL_MAX_CHAIN = 127,
    /* So few that the binaries' symbols are loaded while the rest are unwound. */
    FIRST_BATCH_SAMPLES = 512,
};

struct replay {
    struct import_job *job;
    struct perf_file_header header;
    struct collector collector;
    struct perf_switches switches;
    struct worker namer;
    VECTOR(struct sample_stream *) streams; /* beside the header's events; any may be NULL */
    bool is_foreign;                        /* its registers are another processor's */
    char program[TASK_NAME_SIZE];
    /* The kernel's symbols are read only if a sample needs them. */
    char *kernel_symbol;
    uint64_t kernel_address;
    bool has_sought_kernel;
    uint64_t sample_count;
    uint64_t lost_records;
    uint64_t lost_samples; /* perf adds these at the end, for the same losses */
    uint64_t unread_samples;
};

bool perf_data_starts(struct text bytes)
{
    return text_starts_with(bytes, MAGIC) || text_starts_with(bytes, SWAPPED_MAGIC);
}

struct packing {
    struct job job;
    struct recording_packer *packer;
    struct batch *batch;
};

static void name_and_pack(struct job *job)
{
    struct packing *packing = (struct packing *)job;
    CLEANUP(warnings_deinit) struct warnings are_notices_too = {0};
    batch_symbolize(packing->batch, &are_notices_too);
    recording_packer_add(packing->packer, &packing->batch->chunk);
    batch_destroy(packing->batch);
}

static void free_packing(struct job *job)
{
    free(job);
}

/* As when recording, another thread names the frames while this one unwinds. */
static void pack_batch(void *context, struct batch *batch)
{
    struct replay *replay = context;
    struct packing *packing = must_malloc(sizeof *packing);
    *packing = (struct packing){.job = {.work = name_and_pack, .conclude = free_packing},
                                .packer = &replay->job->packer,
                                .batch = batch};
    /* So that batches do not pile up. */
    worker_finish(&replay->namer);
    worker_submit(&replay->namer, &packing->job);
}

static void open_streams(struct replay *replay)
{
    for (size_t i = replay->streams.count; i < replay->header.events.count; i++) {
        const struct perf_file_event *event = &replay->header.events.items[i];
        vector_push(&replay->streams,
                    perf_event_is_dummy(event)
                        ? NULL
                        : perf_event_open_stream(&replay->collector, &replay->header, event));
    }
    struct utsname system;
    replay->is_foreign = replay->header.machine && uname(&system) == 0 &&
                         strcmp(system.machine, string_table_get(&replay->header.strings,
                                                                 replay->header.machine)) != 0;
}

static void seek_kernel(struct replay *replay)
{
    struct collector *collector = &replay->collector;
    replay->has_sought_kernel = true;
    if (replay->kernel_symbol)
        collector->kernel = kernel_module_create_of_past(
            perf_file_header_build_id(&replay->header, KERNEL_MODULE_PATH), replay->kernel_symbol,
            replay->kernel_address);
    if (!collector->kernel)
        collector_notice_about(collector, AFFECTS_NAMES,
                               "the kernel's frames have no names: its symbols are neither in "
                               "/proc/kallsyms for this user nor in perf's cache");
}

static void set_stack(const struct replay *replay, const struct perf_file_record *record,
                      struct perf_sample *read, struct taken_sample *sample)
{
    const struct perf_event_attr *attributes = &record->event->attributes;
    bool has_kernel_chain = read->kernel_depth;
    sample->kernel_chain = has_kernel_chain ? read->kernel_chain : &read->address;
    sample->kernel_depth = has_kernel_chain ? read->kernel_depth : 1;
    if (read->has_snapshot && !replay->is_foreign) {
        read->snapshot.pid = PAST_PROCESS;
        sample->snapshot = &read->snapshot;
        return;
    }
    sample->user_chain = read->user_depth ? read->user_chain : &read->address;
    sample->user_depth = read->user_depth ?: !sample->in_kernel;
    uint16_t deepest = attributes->sample_max_stack ?: USUAL_MAX_CHAIN;
    if (read->user_depth + read->kernel_depth >= deepest)
        sample->chain_truncation = TRUNCATED_BY_TOOL;
    if (read->has_snapshot)
        sample->chain_truncation = TRUNCATED_NO_REGISTERS;
}

static void take_sample(struct replay *replay, const struct perf_file_record *record)
{
    struct collector *collector = &replay->collector;
    if (replay->streams.count < replay->header.events.count)
        open_streams(replay);
    const struct perf_file_event *event = record->event;
    struct sample_stream *stream =
        event ? vector_at(&replay->streams, (size_t)(event - replay->header.events.items)) : NULL;
    struct perf_sample read;
    if (!stream || !perf_sample_read(&event->layout, record->body, &read)) {
        replay->unread_samples++;
        return;
    }
    uint64_t period = read.period ?: event->attributes.freq ? 1 : event->attributes.sample_period;
    uint64_t unit = (uint64_t)stream->period;
    struct process *process = collector_process(collector, GREATER(read.pid, 0));
    process->group_name = process->pid ? NULL : "swapper";
    struct taken_sample sample = {
        .process = process,
        .tid = GREATER(read.tid, 0),
        .time_ns = collector->replayed_ns,
        .weight = GREATER((LESSER(period, UINT64_C(1) << 40) + unit / 2) / unit, 1),
        .in_kernel = (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER,
        .space = &process->kernel_view};
    set_stack(replay, record, &read, &sample);
    if (sample.in_kernel && !replay->has_sought_kernel)
        seek_kernel(replay);
    /* Until its exec, a command that perf starts has perf's name. */
    if (!*replay->program && !starts_with(process->name, "perf"))
        memcpy(replay->program, process->name, sizeof replay->program);
    replay->sample_count++;
    collector_add_sample(collector, stream, &sample);
    if (perf_event_is_switch(&replay->header, event))
        perf_switches_note_stack(&replay->switches, collector, sample.tid);
    if (replay->sample_count == FIRST_BATCH_SAMPLES)
        pack_batch(replay, collector_take_batch(collector, collector->replayed_ns));
}

static void take_mapping(struct replay *replay, const struct perf_file_record *record)
{
    pid_t pid;
    struct proc_mapping mapping = perf_mapping_read(record->header, record->body, &pid);
    struct file_identity *file = &mapping.file;
    if (starts_with(file->path, KERNEL_MODULE_PATH) && !replay->kernel_symbol) {
        /* The path ends with the name of a symbol, and the offset is its address. */
        replay->kernel_symbol = copy_string(file->path + strlen(KERNEL_MODULE_PATH));
        replay->kernel_address = mapping.offset;
    }
    if ((record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER ||
        record->header.misc & PERF_RECORD_MISC_MMAP_DATA || pid <= 0)
        return;
    if (!*file->build_id)
        snprintf(file->build_id, sizeof file->build_id, "%s",
                 perf_file_header_build_id(&replay->header, file->path));
    file->mapped_ns = replay->job->saved_ns;
    collector_map(&replay->collector, PAST_PROCESS,
                  &collector_process(&replay->collector, pid)->kernel_view, &mapping);
}

static void take_record(void *context, const struct perf_file_record *record)
{
    struct replay *replay = context;
    struct collector *collector = &replay->collector;
    collector->start_ns = collector->start_ns ?: record->time_ns;
    collector->replayed_ns = GREATER(collector->replayed_ns, record->time_ns);
    struct cursor body = record->body;
    switch (record->header.type) {
    case PERF_RECORD_SAMPLE:
        take_sample(replay, record);
        break;
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        take_mapping(replay, record);
        break;
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        perf_convert_task_record(collector, record->header, body, record->time_ns);
        break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        if (replay->streams.count < replay->header.events.count)
            open_streams(replay);
        perf_switches_add(&replay->switches, collector, record);
        break;
    case PERF_RECORD_LOST:
        cursor_u64(&body); /* the event */
        replay->lost_records += cursor_u64(&body);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        replay->lost_samples += cursor_u64(&body);
        break;
    default:
        break;
    }
}

PRINTF_LIKE(2, 3) static void add_notice(struct replay *replay, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *notice = vformat_string(format, arguments);
    va_end(arguments);
    collector_notice(&replay->collector, notice);
}

static void finish(struct replay *replay, const struct error *damage)
{
    struct collector *collector = &replay->collector;
    const struct perf_file_header *header = &replay->header;
    open_streams(replay);
    perf_switches_finish(&replay->switches, collector);
    bool is_whole = !damage && !header->is_cut && !header->is_unfinished;
    if (!is_whole)
        add_notice(replay, "only %.3fs of the perf.data could be read: %s",
                   (double)(collector->replayed_ns - collector->start_ns) / SECOND,
                   header->is_unfinished ? "perf was killed, or is still running"
                   : damage              ? damage->message
                                         : "it is cut short");
    if (replay->lost_records || replay->lost_samples)
        add_notice(replay,
                   "perf lost %" PRIu64 " records, which the figures leave out; if one told of "
                   "newly mapped code, that has no names, or those of the code before it",
                   GREATER(replay->lost_records, replay->lost_samples));
    if (replay->unread_samples)
        add_notice(replay,
                   "%" PRIu64 " samples are left out: they are damaged, or of events past the "
                   "limit of %d",
                   replay->unread_samples, MAX_SAMPLE_STREAMS - 2);
    vector_each (event, &header->events)
        if (event->layout.sample_type & PERF_SAMPLE_READ &&
            event->layout.read_format & PERF_FORMAT_GROUP)
            add_notice(replay, "events that were read with their group's leader have no samples");
    struct batch *batch = collector_take_batch(collector, collector->replayed_ns);
    batch->chunk.is_last = is_whole;
    pack_batch(replay, batch);
    worker_finish(&replay->namer);
}

static void replay_deinit(struct replay *replay)
{
    perf_switches_deinit(&replay->switches);
    collector_deinit(&replay->collector);
    perf_file_header_deinit(&replay->header);
    vector_free(&replay->streams);
    free(replay->kernel_symbol);
}

struct error *perf_data_convert(struct import_job *job)
{
    if (text_starts_with(job->input->bytes, SWAPPED_MAGIC))
        return error_new("it is a perf.data of a big-endian machine; use `perf script`'s text");
    CLEANUP(replay_deinit) struct replay replay = {.job = job};
    struct collector *collector = &replay.collector;
    collector_init(collector);
    struct cursor records;
    TRY(perf_file_header_read(&replay.header, job->input->bytes, &records));
    collector->is_replay = collector->runtimes->is_off = true;
    collector->start_ns = 0;
    collector->wall_start_ns = GREATER(job->saved_ns - replay.header.length_ns, 0);
    collector->command = replay.program;
    collector->submit = pack_batch;
    collector->submit_context = &replay;
    struct error *damage =
        perf_records_visit(job->input, &replay.header, records, take_record, &replay);
    if (!replay.header.events.count || (damage && !replay.sample_count))
        return error_wrap(damage ?: error_new("it describes no events"),
                          "no part of this perf.data can be read");
    finish(&replay, damage);
    error_free(damage);
    return NULL;
}
