#include "capture/output/piece_keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "recording/gap.h"
#include "recording/writer.h"

#define PROBE_INTERVAL_NS (500 * MILLISECOND)

enum {
    RESERVE_SIZE = 4096
};

/* A file that takes room in the folder until it is closed. -1 if there is no such room. */
static int take_room(const struct piece_folder *folder, size_t size)
{
    AUTO_FREE char *path = format_string("%s/.dwell-XXXXXX", folder->path);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0)
        return -1;
    unlink(path);
    if (posix_fallocate(descriptor, 0, (off_t)size) == 0)
        return descriptor;
    close(descriptor);
    return -1;
}

/* Says only the first of a run of failures. */
static void note_failure(struct piece_keeper *keeper, struct error *error, int cause,
                         const char *outlook)
{
    if (!keeper->gap.error_number) {
        AUTO_FREE char *line = format_string("warning: %s; %s", error->message, outlook);
        keeper->say(line);
    }
    keeper->gap.error_number = cause;
    error_free(error);
}

static void end_gap(struct piece_keeper *keeper)
{
    if (keeper->gap.chunks) {
        AUTO_FREE char *description = gap_describe(&keeper->gap);
        AUTO_FREE char *line = format_string("warning: %s", description);
        keeper->say(line);
    }
    keeper->gap = (struct chunk_gap){0};
}

static void close_piece(struct piece_keeper *keeper)
{
    if (keeper->path)
        close_pointee(&keeper->descriptor);
    free(TAKE(keeper->path));
}

/* This and the next two return false with errno set. */
static bool open_piece(struct piece_keeper *keeper, int64_t wall_ns)
{
    const struct piece_folder *folder = &keeper->options->folder;
    close_piece(keeper);
    keeper->path = piece_folder_name(folder, wall_ns);
    keeper->size = 0;
    keeper->descriptor = -1;
    if (!piece_folder_lock(folder, &keeper->folder_lock))
        return false;
    piece_folder_make_room(folder, 1, largest_piece(keeper->options));
    keeper->descriptor = open(keeper->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, OWNER_ONLY);
    return keeper->descriptor >= 0 && recorder_lock(keeper->descriptor);
}

/* The first chunk that follows a gap tells of it. */
static bool write_after_gap(const struct chunk_gap *gap, int descriptor, struct text chunks)
{
    AUTO_BUFFER struct buffer first = {0};
    size_t replaced = gap->chunks ? recording_add_gap(chunks, gap, &first) : 0;
    return write_fully(descriptor, first.items, first.count) &&
           write_fully(descriptor, chunks.start + replaced, chunks.length - replaced);
}

static bool append(struct piece_keeper *keeper, struct text stored)
{
    /* A piece is cut only once it has outgrown the room that was made for it. */
    if ((uint64_t)keeper->size + stored.length > largest_piece(keeper->options))
        piece_folder_make_room(&keeper->options->folder, 0, stored.length);
    if (!write_after_gap(&keeper->gap, keeper->descriptor, stored))
        return false;
    keeper->files += !keeper->size;
    keeper->size = lseek(keeper->descriptor, 0, SEEK_CUR);
    end_gap(keeper);
    return true;
}

/* Leaves only whole chunks, so that readers find no damage. */
static void abandon_piece(struct piece_keeper *keeper)
{
    if (keeper->size)
        discard_after(keeper->descriptor, keeper->size);
    else if (keeper->descriptor >= 0)
        unlink(keeper->path);
    close_piece(keeper);
}

static void drop(struct piece_keeper *keeper, const struct chunk *chunk, size_t size)
{
    struct chunk_gap dropped = gap_of_chunk(chunk);
    gap_add(&keeper->gap, &dropped);
    /* A period can last hours, and the gap should not outlast its cause by that much. */
    if (chunk->is_last || chunk->info.end_ns < keeper->probe_at_ns)
        return;
    keeper->probe_at_ns = chunk->info.end_ns + PROBE_INTERVAL_NS;
    const struct piece_folder *folder = &keeper->options->folder;
    AUTO_CLOSE int room = piece_folder_lock(folder, &keeper->folder_lock)
                              ? take_room(folder, GREATER(size, RESERVE_SIZE))
                              : -1;
    keeper->wants_cut = room >= 0;
}

static struct error *add_to_file(struct piece_keeper *keeper, const struct chunk *chunk,
                                 struct text stored)
{
    bool is_open = keeper->is_within_piece
                       ? keeper->path != NULL
                       : open_piece(keeper, chunk->info.wall_start_ns + chunk->info.begin_ns);
    if (is_open && append(keeper, stored)) {
        keeper->wants_cut = false;
        return NULL;
    }
    if (keeper->path) {
        int cause = errno;
        struct error *error = error_from_errno("cannot write %s", keeper->path);
        abandon_piece(keeper);
        if (!keeper->files)
            return error;
        note_failure(keeper, error, cause, "the recording has a gap until it can write again");
    }
    drop(keeper, chunk, stored.length);
    return NULL;
}

static uint64_t held_size(const struct piece_keeper *keeper)
{
    uint64_t size = 0;
    vector_each (piece, &keeper->held)
        size += piece->bytes.count;
    return size;
}

static void forget_oldest_piece(struct piece_keeper *keeper)
{
    struct held_piece *pieces = keeper->held.items;
    if (keeper->unmet_reason && !pieces->was_written)
        gap_add(&keeper->gap, &pieces->contents);
    buffer_deinit(&pieces->bytes);
    memmove(pieces, pieces + 1, --keeper->held.count * sizeof *pieces);
}

static void forget_old_pieces(struct piece_keeper *keeper, int64_t now_ns)
{
    const struct continuous_options *options = keeper->options;
    while (keeper->held.count > 1 && ((!keeper->unmet_reason && keeper->held.items[1].begin_ns <=
                                                                    now_ns - options->last_ns) ||
                                      held_size(keeper) > options->folder.most_bytes))
        forget_oldest_piece(keeper);
}

/* On failure errno is set too. */
static struct error *write_held(struct piece_keeper *keeper, const char *path)
{
    const struct piece_folder *folder = &keeper->options->folder;
    if (!piece_folder_lock(folder, &keeper->folder_lock))
        return error_from_errno("cannot write %s", path);
    piece_folder_make_room(folder, 1, held_size(keeper));
    CLEANUP(staged_file_deinit) struct staged_file file = {0};
    TRY(staged_file_init(&file, path));
    const struct chunk_gap *gap = &keeper->gap;
    const struct chunk_gap none = {0};
    vector_each (piece, &keeper->held) {
        if (!write_after_gap(gap, file.descriptor, buffer_text(&piece->bytes)))
            return error_from_errno("cannot write %s", path);
        gap = &none;
    }
    return staged_file_publish(&file);
}

static void write_out(struct piece_keeper *keeper, const char *reason)
{
    const struct chunk_info *last = &keeper->newest_info;
    AUTO_FREE char *path =
        piece_folder_name(&keeper->options->folder, last->wall_start_ns + last->end_ns);
    struct error *error = write_held(keeper, path);
    keeper->unmet_reason = error ? reason : NULL;
    if (error) {
        note_failure(keeper, error, errno,
                     "it stays in memory, and is written as soon as it can be");
        return;
    }
    vector_each (piece, &keeper->held)
        piece->was_written = true;
    AUTO_FREE char *line =
        format_string("%s: wrote the last %.1fs to %s", reason,
                      (double)(last->end_ns - keeper->held.items->begin_ns) / 1e9, path);
    keeper->say(line);
    keeper->files++;
    end_gap(keeper);
}

static void hold(struct piece_keeper *keeper, const struct chunk *chunk, struct text stored)
{
    if (!keeper->is_within_piece)
        vector_push(&keeper->held, {.begin_ns = chunk->info.begin_ns});
    struct held_piece *piece = &vector_last(&keeper->held);
    struct chunk_gap contents = gap_of_chunk(chunk);
    gap_add(&piece->contents, &contents);
    buffer_add_text(&piece->bytes, stored);
    if (!chunk->is_last)
        return;
    forget_old_pieces(keeper, chunk->info.end_ns);
    const char *reason =
        chunk->info.end_ns >= keeper->wanted_at_ns ? atomic_exchange(&keeper->reason, NULL) : NULL;
    if (reason || keeper->unmet_reason)
        write_out(keeper, reason ?: keeper->unmet_reason);
}

static struct error *begin(struct piece_keeper *keeper)
{
    const struct piece_folder *folder = &keeper->options->folder;
    keeper->has_begun = true;
    keeper->folder_lock = keeper->reserve = -1;
    if (!piece_folder_lock(folder, &keeper->folder_lock))
        return errno == EWOULDBLOCK
                   ? error_new("another dwell is recording to %s; choose another folder with -o",
                               folder->path)
                   : error_from_errno("cannot open the folder %s", folder->path);
    keeper->reserve = take_room(folder, RESERVE_SIZE);
    return NULL;
}

struct error *piece_keeper_add(struct piece_keeper *keeper, const struct chunk *chunk,
                               struct text stored)
{
    if (!keeper->options->folder.path)
        return NULL;
    if (!keeper->has_begun)
        TRY(begin(keeper));
    memcpy(&keeper->newest, stored.start, sizeof keeper->newest);
    keeper->newest_info = chunk->info;
    struct error *error = NULL;
    if (keeper->options->last_ns)
        hold(keeper, chunk, stored);
    else
        error = add_to_file(keeper, chunk, stored);
    keeper->is_within_piece = !chunk->is_last;
    return error;
}

/*
 * Without this piece, a recording whose last pieces were dropped would look whole. It deletes no
 * file to make room, as it holds nothing but the count.
 */
static void write_last_gap(struct piece_keeper *keeper)
{
    const struct chunk_info *last = &keeper->newest_info;
    AUTO_BUFFER struct buffer stored = {0};
    recording_pack_last_gap(&keeper->newest, last, &keeper->gap, &stored);
    AUTO_FREE char *path =
        piece_folder_name(&keeper->options->folder, last->wall_start_ns + last->end_ns);
    struct error *error = write_output(path, buffer_text(&stored));
    keeper->files += !error;
    error_free(error);
    end_gap(keeper);
}

void piece_keeper_finish(struct piece_keeper *keeper)
{
    if (!keeper->has_begun)
        return;
    close_piece(keeper);
    close_pointee(&keeper->reserve);
    if (keeper->unmet_reason)
        write_out(keeper, keeper->unmet_reason);
    while (keeper->held.count)
        forget_oldest_piece(keeper);
    if (keeper->gap.chunks)
        write_last_gap(keeper);
    close_pointee(&keeper->folder_lock);
    keeper->has_begun = false;
}

void piece_keeper_deinit(struct piece_keeper *keeper)
{
    piece_keeper_finish(keeper);
    vector_free(&keeper->held);
}
