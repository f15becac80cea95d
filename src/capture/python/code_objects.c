#include "capture/python/code_objects.h"

#include <sys/uio.h>

#include "capture/processes/proc_files.h"
#include "runtime/python/python_walk.h"

/* These are the same in every version that is known. */
enum {
    OBJECT_TYPE = 8,
    OBJECT_SIZE = 16,
    TYPE_NAME = 24,
    BYTES_DATA = 32,
    STRING_STATE = 32,
    STRING_WIDTH_SHIFT = 2,
    STRING_IS_COMPACT = 0x20,
    STRING_IS_ASCII = 0x40,
    CODE_FILE = 112,
    CODE_QUALIFIED_NAME = 128,
    CODE_LINE_TABLE = 136,
    INSTRUCTION_SIZE = 2,
};

enum {
    LONGEST_STRING = 4096, /* in characters; the rest is left off */
    LONGEST_LINE_TABLE = 4 << 20,
    MOST_KNOWN = 1 << 17,
    HEADS_AT_ONCE = 64,
};

static uint64_t word_in(const uint8_t *bytes, size_t offset)
{
    uint64_t word;
    memcpy(&word, bytes + offset, sizeof word);
    return word;
}

static uint64_t read_word(pid_t tid, uint64_t address)
{
    uint64_t word = 0;
    return proc_read_memory(tid, address, &word, sizeof word) == sizeof word ? word : 0;
}

static void add_utf8(struct buffer *text, uint32_t character)
{
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    /* Python has the bytes of a path that are not UTF-8 as lone surrogates. */
    if (!more || (character >= 0xdc80 && character <= 0xdcff)) {
        buffer_add_char(text, (char)character);
        return;
    }
    buffer_add_char(text, (char)(0xff80U >> more | character >> 6 * more));
    while (more--)
        buffer_add_char(text, (char)(0x80 | (character >> 6 * more & 0x3f)));
}

static bool read_string(const struct python_layout *layout, pid_t tid, uint64_t address,
                        struct buffer *text)
{
    uint8_t head[STRING_STATE + 1];
    if (proc_read_memory(tid, address, head, sizeof head) != sizeof head)
        return false;
    uint8_t state = head[STRING_STATE];
    size_t width = state >> STRING_WIDTH_SHIFT & 7;
    if (!(state & STRING_IS_COMPACT) || (width != 1 && width != 2 && width != 4))
        return false;
    size_t size = LESSER(word_in(head, OBJECT_SIZE), LONGEST_STRING) * width;
    AUTO_FREE uint8_t *characters = must_malloc(size);
    address += state & STRING_IS_ASCII ? layout->string_ascii : layout->string_wide;
    if (proc_read_memory(tid, address, characters, size) != size)
        return false;
    for (size_t at = 0; at < size; at += width) {
        uint32_t character = 0;
        memcpy(&character, characters + at, width);
        add_utf8(text, character);
    }
    return true;
}

static void read_lines(pid_t tid, uint64_t address, uint32_t first_line, line_table *lines)
{
    size_t size = read_word(tid, address + OBJECT_SIZE);
    if (size > LONGEST_LINE_TABLE)
        return;
    AUTO_FREE uint8_t *bytes = must_malloc(size);
    if (proc_read_memory(tid, address + BYTES_DATA, bytes, size) == size)
        line_table_decode(lines, cursor_over(bytes, size), first_line);
}

static bool is_code_type(struct code_objects *codes, pid_t tid, uint64_t type)
{
    char name[sizeof "code"] = "";
    if (!codes->code_type)
        proc_read_memory(tid, read_word(tid, type + TYPE_NAME), name, sizeof name);
    if (memcmp(name, "code", sizeof name) == 0)
        codes->code_type = type;
    return type && type == codes->code_type;
}

/*
 * A freed object keeps its signature until its memory is used again. But in place of its count of
 * references it has 0, or the allocator's pointer to the next free block.
 */
static bool read_if_alive(const struct code_objects *codes, pid_t tid,
                          const struct python_frame *frame, uint8_t *head)
{
    size_t size = codes->layout.code_instructions;
    return proc_read_memory(tid, frame->code, head, size) == size && (uint32_t)word_in(head, 0) &&
           !(uint16_t)(word_in(head, 0) >> 32) &&
           python_code_signature(&codes->layout, head) == frame->signature;
}

static struct code_object *read_code(struct code_objects *codes, pid_t tid,
                                     const struct python_frame *frame)
{
    const struct python_layout *layout = &codes->layout;
    uint8_t head[UINT8_MAX + sizeof(uint64_t)] = {0};
    AUTO_BUFFER struct buffer name = {0};
    AUTO_BUFFER struct buffer file = {0};
    if (!read_if_alive(codes, tid, frame, head) ||
        !is_code_type(codes, tid, word_in(head, OBJECT_TYPE)) ||
        !read_string(layout, tid, word_in(head, CODE_QUALIFIED_NAME), &name) ||
        !read_string(layout, tid, word_in(head, CODE_FILE), &file))
        return NULL;
    uint32_t first_line = (uint32_t)word_in(head, layout->code_first_line);
    AUTO_VECTOR line_table lines = {0};
    read_lines(tid, word_in(head, CODE_LINE_TABLE), first_line, &lines);
    if (!read_if_alive(codes, tid, frame, head))
        return NULL;
    struct code_object *code = must_malloc(sizeof *code);
    *code = (struct code_object){
        .function = python_module_add_function(codes->module, buffer_string(&name),
                                               buffer_string(&file), first_line),
        .start = frame->code + layout->code_instructions,
        .size = word_in(head, OBJECT_SIZE) * INSTRUCTION_SIZE,
        .first_traceable =
            (word_in(head, layout->code_first_traceable) & UINT32_MAX) * INSTRUCTION_SIZE,
        .lines = lines};
    lines.items = NULL;
    return code;
}

bool code_objects_sign(const struct code_objects *codes, pid_t tid, struct python_frame *frames,
                       size_t count)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint8_t heads[HEADS_AT_ONCE][PYTHON_CODE_HEAD];
        struct iovec from[HEADS_AT_ONCE];
        uint8_t places[4 * HEADS_AT_ONCE]; /* of each frame's head */
        size_t wanted = 0;
        for (; end < count && end - first < COUNT_OF(places) && wanted < HEADS_AT_ONCE; end++) {
            void *code = (void *)frames[end].code;
            size_t place = 0;
            while (place < wanted && from[place].iov_base != code)
                place++;
            if (code && place == wanted)
                from[wanted++] = (struct iovec){.iov_base = code, .iov_len = PYTHON_CODE_HEAD};
            places[end - first] = (uint8_t)place;
        }
        struct iovec to = {.iov_base = heads, .iov_len = wanted * PYTHON_CODE_HEAD};
        if (wanted && process_vm_readv(tid, &to, 1, from, wanted, 0) != (ssize_t)to.iov_len)
            return false;
        for (size_t i = first; i < end; i++)
            if (frames[i].code)
                frames[i].signature =
                    python_code_signature(&codes->layout, heads[places[i - first]]);
    }
    return true;
}

const struct code_object *code_objects_find(struct code_objects *codes, pid_t tid,
                                            const struct python_frame *frame)
{
    uint64_t key = hash_pair(frame->code, frame->signature);
    struct code_object *code = map_pointer(&codes->known, key);
    if (code)
        return code;
    if (codes->known.count >= MOST_KNOWN)
        code_objects_forget(codes);
    code = read_code(codes, tid, frame);
    if (code)
        map_insert(&codes->known, key)->pointer = code;
    return code;
}

void code_objects_forget(struct code_objects *codes)
{
    map_each (entry, &codes->known) {
        AUTO_FREE struct code_object *code = entry->pointer;
        vector_free(&code->lines);
    }
    map_deinit(&codes->known);
}
