#include <dwell.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct timed_source {
    FILE *timed;
    FILE *file; /* or NULL, for the descriptor */
    int descriptor;
    bool is_borrowed;
    char name[];
};

static ssize_t end_read(dwell_span span, ssize_t size)
{
    if (size < 0)
        dwell_span_notef(span, "error", "%m");
    else
        dwell_span_notef(span, "bytes", "%zd", size);
    dwell_span_end(span);
    return size;
}

ssize_t dwell_timed_read(const char *name, int descriptor, void *buffer, size_t size)
{
    dwell_span span = dwell_span_start(name);
    return end_read(span, read(descriptor, buffer, size));
}

static size_t buffered_in(const FILE *file)
{
    return (size_t)(file->_IO_read_end - file->_IO_read_ptr);
}

/* Like read, it blocks only for the first byte. One fread would wait until the buffer was full. */
static ssize_t read_available(FILE *file, char *buffer, size_t size)
{
    clearerr(file);
    if (!fread(buffer, 1, 1, file))
        return ferror(file) ? -1 : 0;
    size_t more = buffered_in(file);
    return 1 + (ssize_t)fread(buffer + 1, 1, more < size - 1 ? more : size - 1, file);
}

static ssize_t read_source(void *cookie, char *buffer, size_t size)
{
    const struct timed_source *source = cookie;
    if (!source->file)
        return dwell_timed_read(source->name, source->descriptor, buffer, size);
    dwell_span span = dwell_span_start(source->name);
    return end_read(span, read_available(source->file, buffer, size));
}

static int seek_source(void *cookie, off64_t *offset, int whence)
{
    const struct timed_source *source = cookie;
    if (source->file)
        *offset = fseeko(source->file, *offset, whence) == 0 ? ftello(source->file) : -1;
    else
        *offset = lseek(source->descriptor, *offset, whence);
    return *offset < 0 ? -1 : 0;
}

static int close_source(void *cookie)
{
    struct timed_source *source = cookie;
    int result = 0;
    if (source->is_borrowed)
        for (size_t left = buffered_in(source->timed); left; left--)
            ungetc((unsigned char)source->timed->_IO_read_ptr[left - 1], source->file);
    else
        result = source->file ? fclose(source->file) : close(source->descriptor);
    free(source);
    return result;
}

static FILE *wrap(const char *name, const struct timed_source *model)
{
    if (!model->file && model->descriptor < 0) {
        errno = EBADF;
        return NULL;
    }
    name = name ? name : "";
    size_t size = strlen(name) + 1;
    struct timed_source *source = malloc(sizeof *source + size);
    if (!source)
        return NULL;
    *source = *model;
    memcpy(source->name, name, size);
    FILE *timed = source->timed = fopencookie(
        source, "r",
        (cookie_io_functions_t){
            .read = read_source, .write = NULL, .seek = seek_source, .close = close_source});
    if (!timed)
        free(source);
    return timed;
}

FILE *dwell_timed_fdopen(const char *name, int descriptor)
{
    return wrap(name, &(struct timed_source){.descriptor = descriptor});
}

FILE *dwell_timed_file(const char *name, FILE *source)
{
    return source ? wrap(name, &(struct timed_source){.file = source}) : NULL;
}

FILE *dwell_timed_borrow(const char *name, FILE *source)
{
    return source ? wrap(name, &(struct timed_source){.file = source, .is_borrowed = true}) : NULL;
}

void dwell_timed_return(FILE *timed)
{
    if (timed)
        fclose(timed);
}
