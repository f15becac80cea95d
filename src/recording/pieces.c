#include "recording/pieces.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files_read.h"
#include "recording/format.h"
#include "recording/reader.h"

enum {
    MAX_PIECES = 50000 /* each takes one of the process's mappings */
};

struct piece {
    char *path;
    size_t size;
    size_t recording; /* in order of appearance */
    uint32_t first_chunk;
};

struct piece_list {
    VECTOR(struct piece) all;
    struct map recordings;
};

static void piece_list_deinit(struct piece_list *list)
{
    vector_each (piece, &list->all)
        free(piece->path);
    vector_free(&list->all);
    map_deinit(&list->recordings);
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static struct error *add_file(struct piece_list *list, const char *path, bool may_be_gone)
{
    AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    struct chunk_header header = {0};
    if (descriptor < 0 || fstat(descriptor, &status) != 0)
        return may_be_gone && errno == ENOENT ? NULL : error_from_errno("cannot open %s", path);
    files_read_add(&status);
    if (may_be_gone && !status.st_size)
        return NULL; /* it has only just been begun */
    if (!S_ISREG(status.st_mode) || pread(descriptor, &header, sizeof header, 0) < 0 ||
        !recording_starts((struct text){header.magic, sizeof header.magic}))
        return error_new("%s is not a dwell recording in a file", path);
    if (list->all.count == MAX_PIECES)
        return error_new("there are more pieces than the limit of %d", MAX_PIECES);
    struct map_entry *recording = map_insert(&list->recordings, header.recording_id);
    recording->number = recording->number ?: list->recordings.count;
    vector_push(&list->all, {.path = copy_string(path),
                             .size = (size_t)status.st_size,
                             .recording = recording->number,
                             .first_chunk = header.sequence});
    return NULL;
}

static int is_recording_name(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && text_ends_with(text_of(entry->d_name), RECORDING_SUFFIX);
}

/* A recorder may be deleting the oldest meanwhile. */
static struct error *add_folder(struct piece_list *list, const char *folder)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_recording_name, alphasort);
    struct error *error = count < 0 ? error_from_errno("cannot read the folder %s", folder) : NULL;
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = format_string("%s/%s", folder, entries[i]->d_name);
        error = error ?: add_file(list, path, true);
        free(entries[i]);
    }
    return error;
}

static int compare_pieces(const void *left, const void *right)
{
    const struct piece *a = left;
    const struct piece *b = right;
    return COMPARE(a->recording, b->recording) ?: COMPARE(a->first_chunk, b->first_chunk)
                                               ?: COMPARE(b->size, a->size);
}

/* Side by side in memory, where the reader passes over the zeroes in each one's last page. */
static struct error *map_pieces(struct input *input, const struct piece_list *list,
                                enum change_check check)
{
    size_t room = 0;
    vector_each (piece, &list->all)
        room += mapped_size(piece->size);
    TRY(mapped_files_create(room, check, &input->mapped));
    vector_each (piece, &list->all) {
        AUTO_CLOSE int descriptor = open(piece->path, O_RDONLY | O_CLOEXEC);
        if (descriptor < 0 && errno != ENOENT)
            return error_from_errno("cannot read %s", piece->path);
        if (descriptor >= 0)
            TRY(error_wrap(mapped_files_add(input->mapped, piece->path, descriptor, piece->size),
                           "%s", piece->path));
    }
    input->bytes = mapped_files_bytes(input->mapped);
    return NULL;
}

struct error *pieces_open(struct input *input, const char *const *paths, size_t count,
                          enum change_check check)
{
    if (count == 1 && !is_folder(*paths))
        return input_init(input, *paths, check);
    *input = (struct input){0};
    CLEANUP(piece_list_deinit) struct piece_list list = {0};
    for (size_t i = 0; i < count; i++)
        TRY(is_folder(paths[i]) ? add_folder(&list, paths[i]) : add_file(&list, paths[i], false));
    if (!list.all.count)
        return error_new("it is a folder with no " RECORDING_SUFFIX " files");
    vector_sort(&list.all, compare_pieces);
    return map_pieces(input, &list, check);
}

static bool needs_no_payload(void *context, const struct chunk *outline, uint64_t recording_id)
{
    (void)context, (void)outline, (void)recording_id;
    return false;
}

uint64_t piece_recording_id(const char *path)
{
    struct stat status;
    CLEANUP(input_deinit) struct input input = {0};
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return 0;
    AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    char magic[RECORDING_MAGIC_SIZE];
    if (read(descriptor, magic, sizeof magic) != sizeof magic ||
        !recording_starts((struct text){magic, sizeof magic}))
        return 0;
    error_free(input_init(&input, path, CHECK_ENDS_ONLY));
    CLEANUP(warnings_deinit) struct warnings said_later = {0};
    CLEANUP(recording_reader_deinit) struct recording_reader reader;
    recording_reader_init(&reader, input.bytes, &said_later);
    reader.needs_whole = needs_no_payload;
    return recording_reader_next(&reader) && reader.chunk.begins_piece ? reader.recording_id : 0;
}
