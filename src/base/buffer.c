#include "base/buffer.h"

#include <stdio.h>

void buffer_add_sized(struct buffer *buffer, struct text bytes)
{
    buffer_add_varint(buffer, bytes.length);
    buffer_add_text(buffer, bytes);
}

void buffer_add_aligned(struct buffer *buffer, const char *string, size_t width)
{
    for (size_t used = text_width(text_of(string)); used < width; used++)
        buffer_add_char(buffer, ' ');
    buffer_add_string(buffer, string);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t needed = 128;;) {
        vector_reserve(buffer, needed);
        size_t room = buffer->capacity - buffer->count;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(buffer->items + buffer->count, room, format, arguments);
        va_end(arguments);
        if (length < 0)
            memory_exhausted();
        if ((size_t)length < room) {
            buffer->count += (size_t)length;
            return;
        }
        needed = (size_t)length + 1;
    }
}

char *buffer_string(struct buffer *buffer)
{
    vector_reserve(buffer, 1);
    buffer->items[buffer->count] = '\0';
    return buffer->items;
}

char *buffer_release(struct buffer *buffer)
{
    char *string = buffer_string(buffer);
    *buffer = (struct buffer){0};
    return string;
}

void buffer_deinit(struct buffer *buffer)
{
    vector_free(buffer);
}
