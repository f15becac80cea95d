#include "capture/go/binaries.h"

#include "base/file.h"

enum {
    KEPT_BINARIES = 64
};

static const struct {
    const char *problem;
    uint32_t scope;
} refusal_notices[GO_FEATURES] = {
    [GO_GOROUTINES] = {"there are no goroutines or labels", AFFECTS_WAITS},
    [GO_HEAP] = {"there are no samples of the Go heap", AFFECTS_HEAP},
    [GO_METRICS] = {"there are no go_ metrics", AFFECTS_METRICS},
    [GO_COLLECTIONS] = {"the timeline has no collections", AFFECTS_METRICS},
};

static void explain(const struct go_binaries *binaries, const struct go_binary *binary,
                    enum go_feature feature, const char *cause)
{
    if (!cause || !binaries->is_wanted[feature])
        return;
    AUTO_FREE char *notice = format_string("%s of %s: %s", refusal_notices[feature].problem,
                                           path_base(binary->module->path), cause);
    collector_notice_about(binaries->collector, refusal_notices[feature].scope, notice);
    binaries->collector->heap_was_explained |= feature == GO_HEAP;
}

void go_binaries_explain_denial(const struct go_binaries *binaries, const struct go_binary *binary,
                                const char *cause)
{
    for (enum go_feature feature = 0; feature < GO_FEATURES; feature++)
        explain(binaries, binary, feature, cause);
}

static void read_layout(struct job *job)
{
    struct go_binary *binary = (struct go_binary *)job;
    CLEANUP(elf_file_deinit) struct elf_file file;
    struct error *error = module_open_again(binary->module, &file);
    if (error)
        go_runtime_layout_refuse(&binary->layout, error->message);
    else
        go_runtime_layout_init(&binary->layout, &file);
    error_free(error);
}

static void explain_refusals(const struct go_binary *binary)
{
    for (enum go_feature feature = 0; binary->is_ready && feature < GO_FEATURES; feature++)
        explain(binary->owner, binary, feature, binary->layout.refusals[feature]);
}

void go_binaries_explain_refusals(const struct go_binaries *binaries)
{
    vector_each (binary, &binaries->all)
        explain_refusals(*binary);
}

static void take_layout(struct job *job)
{
    struct go_binary *binary = (struct go_binary *)job;
    binary->is_ready = true;
    explain_refusals(binary);
}

static void destroy(struct go_binary *binary)
{
    go_runtime_layout_deinit(&binary->layout);
    module_release(binary->module);
    free(binary);
}

static void forget_an_unused_binary(struct go_binaries *binaries)
{
    vector_each (binary, &binaries->all)
        if (!(*binary)->users && (*binary)->is_ready) {
            destroy(*binary);
            size_t later = --binaries->all.count - (size_t)(binary - binaries->all.items);
            memmove(binary, binary + 1, later * vector_item_size(&binaries->all));
            return;
        }
}

struct go_binary *go_binaries_find(const struct go_binaries *binaries, const struct module *module)
{
    vector_each (binary, &binaries->all)
        if ((*binary)->module == module)
            return *binary;
    return NULL;
}

struct go_binary *go_binaries_get(struct go_binaries *binaries, struct module *module)
{
    struct go_binary *binary = go_binaries_find(binaries, module);
    if (binary)
        return binary;
    if (binaries->all.count >= KEPT_BINARIES)
        forget_an_unused_binary(binaries);
    binary = must_calloc(1, sizeof *binary);
    binary->job = (struct job){.work = read_layout, .conclude = take_layout};
    binary->owner = binaries;
    binary->module = module_retain(module);
    vector_push(&binaries->all, binary);
    worker_submit(&binaries->worker, &binary->job);
    return binary;
}

void go_binaries_deinit(struct go_binaries *binaries)
{
    worker_finish(&binaries->worker);
    vector_each (binary, &binaries->all)
        destroy(*binary);
    vector_free(&binaries->all);
}
