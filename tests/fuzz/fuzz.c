#include "fuzz.h"

#include <elf.h>
#include <jansson.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/scan.h"
#include "cli/commands.h"
#include "cli/messages.h"
#include "recording/reader.h"
#include "timeline/tracks.h"

char *file_with(struct text bytes)
{
    static int file;
    static char path[32];
    if (!file) {
        file = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    }
    REQUIRE(ftruncate(file, 0) == 0 &&
            pwrite(file, bytes.start, bytes.length, 0) == (ssize_t)bytes.length);
    return path;
}

static void require_json(struct text value)
{
    json_auto_t *parsed =
        json_loadb(value.start, value.length, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
    REQUIRE(parsed);
}

void require_shape(struct text output, enum output_shape shape)
{
    for (size_t i = 0; i < output.length && shape != ANY_BYTES; i++)
        REQUIRE((unsigned char)output.start[i] >= ' ' || output.start[i] == '\n' ||
                output.start[i] == '\t');
    if (shape == ONE_JSON_VALUE)
        require_json(output);
    for (struct lines lines = lines_of(output); shape == JSON_LINES && lines_next(&lines);)
        require_json(lines.line);
}

void run_reading(struct reading reading, struct text bytes)
{
    AUTO_FREE char *options = copy_string(reading.options);
    AUTO_VECTOR VECTOR(char *) arguments = {0};
    for (char *rest = options; rest && *rest;)
        vector_push(&arguments, strsep(&rest, " "));
    vector_push(&arguments, file_with(bytes));
    vector_push(&arguments, NULL);

    AUTO_CLOSE int printed = memfd_create("output", 0);
    AUTO_CLOSE int saved = dup(STDOUT_FILENO);
    dup2(printed, STDOUT_FILENO);
    int status = reading.command(arguments.items);
    dup2(saved, STDOUT_FILENO);
    REQUIRE(status == EXIT_OK || status == EXIT_FAILED || status == EXIT_CLOCK);

    AUTO_BUFFER struct buffer output = {0};
    REQUIRE(lseek(printed, 0, SEEK_SET) == 0 && read_to_end(printed, SIZE_MAX, &output));
    if (status == EXIT_OK)
        require_shape(buffer_text(&output), reading.shape);
}

void run_some_report(size_t choice, struct text bytes)
{
    static const char *const reports[] = {
        "-top",
        "-top -cum -lines -mean -unit=auto",
        "-top -addresses -noinlines -focus=a -ignore=z -hide=b -tagroot=bytes -tagleaf=span",
        "-top -sample_index=0 -tagfocus=bytes=1:4kb -prune_from=c -show_from=m",
        "-tree",
        "-peek=.",
        "-traces",
        "-tags",
        "-raw",
        "-comments",
        "-folded",
        "-flame -output=-",
        "-dot",
        "-dot -call_tree -nodecount=5",
        "-callgrind -output=-",
        "-proto -output=-",
        "-topproto -output=-",
    };
    const char *report = reports[choice % COUNT_OF(reports)];
    AUTO_FREE char *options = format_string("-symbolize=none %s", report);
    run_reading((struct reading){command_pprof, strstr(report, "proto") ? ANY_BYTES : TERMINAL_TEXT,
                                 options},
                bytes);
}

#define SECTION_NAMES "\0.note.go.buildid"

char *binary_with(const uint8_t *data, size_t size)
{
    struct headers {
        Elf64_Ehdr file;
        Elf64_Phdr segment;
        Elf64_Shdr sections[2];
        char names[24];
    };
    const struct headers headers = {
        .file = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                 ET_EXEC,
                 EM_X86_64,
                 EV_CURRENT,
                 .e_phoff = offsetof(struct headers, segment),
                 .e_shoff = offsetof(struct headers, sections),
                 .e_ehsize = sizeof(Elf64_Ehdr),
                 sizeof(Elf64_Phdr),
                 1,
                 sizeof(Elf64_Shdr),
                 2,
                 1},
        .segment = {PT_LOAD, PF_R | PF_X, sizeof headers, SEGMENT_ADDRESS, SEGMENT_ADDRESS, size,
                    size},
        .sections[1] = {1, SHT_STRTAB, .sh_offset = offsetof(struct headers, names),
                        sizeof SECTION_NAMES},
        .names = SECTION_NAMES,
    };
    AUTO_BUFFER struct buffer file = {0};
    buffer_add(&file, &headers, sizeof headers);
    buffer_add(&file, data, size);
    return file_with(buffer_text(&file));
}

void require_intact_recording(struct text bytes)
{
    CLEANUP(warnings_deinit) struct warnings warnings = {0};
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, bytes, &warnings);
    while (recording_reader_next(&reader))
        continue;
    REQUIRE(reader.chunk_count && !reader.skipped_damage && !reader.misplaced_chunks);
    struct timeline timeline;
    error_free(timeline_init(&timeline, &(struct input){.bytes = bytes}));
    timeline_deinit(&timeline);
}
