#include "export/fleet/fleet.h"

struct fleet {
    bool is_started;
};

struct error *fleet_create(const struct fleet_options *options, const char *default_service,
                           struct fleet **result)
{
    (void)default_service;
    *result = fleet_is_wanted(options) ? must_calloc(1, sizeof **result) : NULL;
    return NULL;
}

struct error *fleet_start(struct fleet *fleet)
{
    fleet->is_started = true;
    return NULL;
}

void fleet_add_chunk(struct fleet *fleet, const struct chunk *chunk, struct text stored_bytes)
{
    (void)fleet, (void)chunk, (void)stored_bytes;
}

char *fleet_take_notice(struct fleet *fleet)
{
    (void)fleet;
    return NULL;
}

void fleet_finish(struct fleet *fleet)
{
    fleet->is_started = false;
}

void fleet_destroy(struct fleet *fleet)
{
    free(fleet);
}
