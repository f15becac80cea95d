/* A kind of sample that no other file knows of, from its source to a profile. */
#include "unit.h"

#include "base/clock.h"
#include "capture/collect/collector.h"
#include "capture/sources.h"
#include "profile/formats/from_recording.h"
#include "recording/writer.h"

#include <unistd.h>

static struct collector collector;

static struct error *start_stalls(struct recorder *recorder, void **state)
{
    (void)recorder;
    *state = collector_open_stream(
        &collector, (struct sample_stream){.type = {"stall", "nanoseconds"}, .period = 1000});
    return NULL;
}

static bool drain_stalls(void *stream)
{
    const struct sample_tag tags[] = {{.key = "on", .text = "disk"},
                                      {.key = "size", .number = -4, .unit = "bytes"}};
    const struct taken_sample sample = {.process = collector_process(&collector, getpid()),
                                        .tid = gettid(),
                                        .time_ns = monotonic_ns(),
                                        .weight = 7,
                                        .tags = tags,
                                        .tag_count = COUNT_OF(tags)};
    collector_add_sample(&collector, stream, &sample);
    return false;
}

static struct error *start_nothing(struct recorder *recorder, void **state)
{
    (void)recorder;
    *state = NULL;
    return NULL;
}

static struct error *keep_chunk(void *file, const struct chunk *chunk, struct text stored)
{
    (void)chunk;
    buffer_add_text(file, stored);
    return NULL;
}

static void record(int rounds, struct buffer *file)
{
    static const struct source_type stalls = {.start = start_stalls, .drain = drain_stalls};
    static const struct source_type left_out = {.start = start_nothing, .drain = drain_stalls};
    struct sources sources = {0};
    CLEANUP(recording_writer_deinit) struct recording_writer writer;
    collector_init(&collector);
    assert_null(recording_writer_init(&writer, "/dev/null"));
    writer.tap = keep_chunk;
    writer.tap_context = file;
    assert_null(
        sources_start(&sources, (const struct source_type *[]){&left_out, &stalls, NULL}, NULL));
    for (int round = 0; round < rounds; round++) {
        assert_false(sources_drain(&sources));
        struct batch *batch = collector_take_batch(&collector, monotonic_ns());
        assert_int_equal(batch->chunk.sampled.items->stream.first_sequence, round);
        batch_symbolize(batch, &collector.warnings);
        assert_null(recording_writer_append(&writer, &batch->chunk));
        batch_destroy(batch);
    }
    sources_stop(&sources);
    collector_deinit(&collector);
}

static const struct label *find_label(struct profile *profile, const char *key)
{
    string_id wanted = profile_intern(profile, key);
    struct label_list labels = profile_labels(profile, profile->samples.items->label_set);
    size_t at = 0;
    while (at + 1 < labels.count && labels.items[at].key != wanted)
        at++;
    assert_int_equal(labels.items[at].key, wanted);
    return &labels.items[at];
}

TEST(a_new_source_needs_only_its_row)
{
    AUTO_BUFFER struct buffer file = {0};
    record(3, &file);
    AUTO_PROFILE struct profile profile;
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    profile_init(&profile);
    assert_null(profile_from_recording(&profile, buffer_text(&file), &(struct parse_options){0},
                                       &warnings));
    assert_int_equal(profile.sample_types.count, 1);
    assert_string_equal(profile_string(&profile, profile.sample_types.items->type), "stall");
    assert_string_equal(profile_string(&profile, profile.sample_types.items->unit), "nanoseconds");
    assert_int_equal(profile.samples.count, 1);
    assert_int_equal(*sample_values(&profile, profile.samples.items), 3 * 7 * 1000);
    assert_string_equal(profile_string(&profile, find_label(&profile, "on")->text), "disk");
    assert_int_equal(find_label(&profile, "size")->number, -4);
}

RUN_TESTS(cmocka_unit_test(a_new_source_needs_only_its_row))
