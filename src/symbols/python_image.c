/*
 * To add a version, give it a row, and check the constants that runtime/python/python_walk.c and
 * capture/python/ take for common to all. test_python.py compares the rows with Python's headers.
 */
#include "symbols/python_image.h"

#include <ctype.h>

enum {
    FIRST_KNOWN_MINOR = 11
};

static const struct version {
    struct python_layout layout;
    /* From 3.13, _PyRuntime begins with offsets for debuggers. Where it has that of the GIL. */
    size_t listed_gil;
} versions[] = {
    {.layout = {.runtime_interpreters = 40,
                .runtime_gil = 360,
                .interpreter_threads = 16,
                .thread_native_id = 160,
                .thread_frame = 56,
                .has_cframes = true,
                .cframe_frame = 8,
                .frame_code = 32,
                .frame_previous = 48,
                .code_first_line = 72,
                .code_first_traceable = 168,
                .code_instructions = 184,
                .string_ascii = 48,
                .string_wide = 72}},
    {.layout = {.runtime_interpreters = 40,
                .interpreter_threads = 72,
                .interpreter_gil = 384,
                .thread_native_id = 144,
                .thread_frame = 56,
                .has_cframes = true,
                .frame_previous = 8,
                .frame_owner = 70,
                .code_first_line = 68,
                .code_first_traceable = 176,
                .code_instructions = 192,
                .string_ascii = 40,
                .string_wide = 56}},
    {.layout = {.thread_native_id = 160,
                .thread_frame = 72,
                .frame_previous = 8,
                .frame_owner = 70,
                .code_first_line = 68,
                .code_first_traceable = 184,
                .code_instructions = 200,
                .string_ascii = 40,
                .string_wide = 56},
     .listed_gil = 112},
    {.layout = {.thread_native_id = 160,
                .thread_frame = 72,
                .frame_previous = 8,
                .frame_owner = 74,
                .code_first_line = 68,
                .code_first_traceable = 192,
                .code_instructions = 208,
                .string_ascii = 40,
                .string_wide = 56},
     .listed_gil = 120},
};

/* Places in that list. */
enum {
    LISTED_VERSION = 8,
    LISTED_FREE_THREADED = 16,
    LISTED_INTERPRETERS = 40,
    LISTED_NEXT = 64,
    LISTED_THREADS = 72,
    FINAL_RELEASE = 0xf0, /* in a version's last byte */
};

static uint64_t listed(const struct elf_file *file, uint64_t runtime, size_t place)
{
    struct cursor cursor = elf_file_at(file, runtime + place);
    return cursor_u64(&cursor);
}

/* Every build has the tag of its cached bytecode, as in "cpython-311". */
static unsigned find_minor(const struct elf_file *file)
{
    static const char tag[] = "cpython-3";
    GElf_Shdr header;
    elf_file_section(file, ".rodata", &header);
    struct cursor rest = elf_file_at(file, header.sh_addr);
    rest = cursor_take(&rest, LESSER(header.sh_size, cursor_left(&rest)));
    const uint8_t *found = memmem(rest.at, cursor_left(&rest), tag, strlen(tag));
    unsigned minor = 0;
    for (const uint8_t *at = found ? found + strlen(tag) : rest.end;
         at < rest.end && isdigit(*at) && minor < 100; at++)
        minor = minor * 10 + *at - '0';
    return minor;
}

struct python_image python_image_find(const struct elf_file *file, const char *path)
{
    GElf_Shdr header;
    if (!elf_file_section(file, ".PyRuntime", &header) &&
        !HAS_PREFIX(path_base(path), "python3", "libpython3"))
        return (struct python_image){0};
    struct python_image image = {.minor = find_minor(file)};
    uint64_t runtime = header.sh_addr;
    if (!runtime || image.minor - FIRST_KNOWN_MINOR >= COUNT_OF(versions) ||
        file->header.e_ident[EI_CLASS] != ELFCLASS64)
        return image;
    const struct version *version = &versions[image.minor - FIRST_KNOWN_MINOR];
    struct python_layout layout = version->layout;
    if (version->listed_gil) {
        uint64_t release = listed(file, runtime, LISTED_VERSION);
        image.is_free_threaded = listed(file, runtime, LISTED_FREE_THREADED);
        if (image.is_free_threaded || release >> 16 != (3U << 8 | image.minor) ||
            (release & FINAL_RELEASE) != FINAL_RELEASE)
            return image;
        layout.runtime_interpreters = (uint16_t)listed(file, runtime, LISTED_INTERPRETERS);
        layout.interpreter_next = (uint16_t)listed(file, runtime, LISTED_NEXT);
        layout.interpreter_threads = (uint16_t)listed(file, runtime, LISTED_THREADS);
        layout.interpreter_gil = (uint16_t)listed(file, runtime, version->listed_gil);
    }
    image.runtime = (struct python_runtime){.address = runtime, .layout = layout};
    return image;
}
