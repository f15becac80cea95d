#include "capture/piece_keeper.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"

enum {
    OWNER_ONLY = 0600
};

static void close_piece(struct piece_keeper *keeper)
{
    if (keeper->path)
        close(keeper->descriptor);
    free(TAKE(keeper->path));
}

static struct error *add_to_file(struct piece_keeper *keeper, const struct chunk *chunk,
                                 struct text stored)
{
    const struct piece_folder *folder = &keeper->options->folder;
    if (!keeper->is_within_piece) {
        close_piece(keeper);
        piece_folder_make_room(folder, largest_piece(keeper->options));
        keeper->path = piece_folder_name(folder, chunk->info.wall_start_ns + chunk->info.begin_ns);
        keeper->descriptor =
            open(keeper->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, OWNER_ONLY);
        keeper->files++;
    }
    return keeper->descriptor >= 0 && write_fully(keeper->descriptor, stored.start, stored.length)
               ? NULL
               : error_from_errno("cannot write %s", keeper->path);
}

static uint64_t held_size(const struct piece_keeper *keeper)
{
    uint64_t size = 0;
    vector_each (piece, &keeper->held)
        size += piece->bytes.count;
    return size;
}

static void forget_old_pieces(struct piece_keeper *keeper, int64_t now_ns)
{
    const struct continuous_options *options = keeper->options;
    struct held_piece *pieces = keeper->held.items;
    while (keeper->held.count > 1 && (pieces[1].begin_ns <= now_ns - options->last_ns ||
                                      held_size(keeper) > options->folder.most_bytes)) {
        buffer_deinit(&pieces->bytes);
        memmove(pieces, pieces + 1, --keeper->held.count * sizeof *pieces);
    }
}

static struct error *write_out(struct piece_keeper *keeper, const struct chunk_info *last,
                               const char *reason)
{
    const struct piece_folder *folder = &keeper->options->folder;
    AUTO_FREE char *path = piece_folder_name(folder, last->wall_start_ns + last->end_ns);
    CLEANUP(staged_file_deinit) struct staged_file file = {0};
    piece_folder_make_room(folder, held_size(keeper));
    TRY(staged_file_init(&file, path, OWNER_ONLY));
    vector_each (piece, &keeper->held)
        if (!write_fully(file.descriptor, piece->bytes.items, piece->bytes.count))
            return error_from_errno("cannot write %s", path);
    TRY(staged_file_publish(&file));
    AUTO_FREE char *line =
        format_string("%s: wrote the last %.1fs to %s", reason,
                      (double)(last->end_ns - keeper->held.items->begin_ns) / 1e9, path);
    keeper->say(line);
    keeper->files++;
    return NULL;
}

/* A failure to write is said, and the recording goes on: the next may find room. */
static void hold(struct piece_keeper *keeper, const struct chunk *chunk, struct text stored)
{
    if (!keeper->is_within_piece)
        vector_push(&keeper->held, {chunk->info.begin_ns});
    struct held_piece *piece = &vector_last(&keeper->held);
    buffer_add_text(&piece->bytes, stored);
    if (!chunk->is_last)
        return;
    forget_old_pieces(keeper, chunk->info.end_ns);
    const char *reason =
        chunk->info.end_ns >= keeper->wanted_at_ns ? atomic_exchange(&keeper->reason, NULL) : NULL;
    struct error *error = reason ? write_out(keeper, &chunk->info, reason) : NULL;
    if (error)
        keeper->say(error->message);
    error_free(error);
}

struct error *piece_keeper_add(struct piece_keeper *keeper, const struct chunk *chunk,
                               struct text stored)
{
    struct error *error = NULL;
    if (keeper->options->last_ns)
        hold(keeper, chunk, stored);
    else if (keeper->options->folder.path)
        error = add_to_file(keeper, chunk, stored);
    keeper->is_within_piece = !chunk->is_last;
    return error;
}

void piece_keeper_deinit(struct piece_keeper *keeper)
{
    close_piece(keeper);
    vector_each (piece, &keeper->held)
        buffer_deinit(&piece->bytes);
    vector_free(&keeper->held);
}
