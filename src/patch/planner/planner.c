#include "patch/planner/planner.h"

#include <dwarf.h>
#include <sys/mman.h>

#include "base/debug_log.h"
#include "base/parallel.h"
#include "patch/allocator_functions.h"
#include "patch/go/plan.h"
#include "patch/static_program.h"
#include "processor/processor.h"
#include "symbols/demangle.h"

struct error *planner_init(struct planner *planner, const struct call_options *options)
{
    *planner = (struct planner){.options = options};
    struct call_patterns *patterns = &planner->patterns;
    patterns->rules = &options->rules;
    TRY(regex_create(options->roots, &patterns->roots));
    TRY(error_wrap(regex_create(options->inside, &patterns->inside), "--inside"));
    TRY(error_wrap(regex_create(options->skipped_libraries, &patterns->skipped_libraries),
                   "--skip-library"));
    return error_wrap(regex_create(options->excluded, &patterns->excluded), "--exclude");
}

static bool is_runtime(const struct module *module)
{
    return HAS_PREFIX(path_base(module->path), "libc.so", "libm.so", "libstdc++.so", "libgcc_s.so",
                      "libc++.so", "libc++abi.so", "libc-2.", "libm-2.", "libpthread-2.",
                      "ld-musl");
}

/* Code that runs while we are at work, or before a thread is ready for hooks. */
static bool is_untouchable(const struct module *module)
{
    return module->is_preloaded ||
           HAS_PREFIX(path_base(module->path), "ld-linux", "ld-2.", VDSO_PATH, "libdwell",
                      "libunwind", "libasan", "libtsan", "libubsan", "liblsan");
}

static bool matches_path(struct regex *pattern, const struct module *module)
{
    return pattern && regex_matches(pattern, text_of(module->path));
}

static bool has_text_relocations(const struct elf_file *file)
{
    elf_each (entry, file->elf, ELF_DYNAMIC)
        if (entry.dynamic.d_tag == DT_TEXTREL ||
            (entry.dynamic.d_tag == DT_FLAGS && entry.dynamic.d_un.d_val & DF_TEXTREL))
            return true;
    return false;
}

struct module_work {
    struct planner *planner;
    struct module_plan *plan;
    bool is_skipped;
    bool has_work;
    const char *refusal; /* of all its functions */
    struct code_survey survey;
};

static bool is_wanted(const struct module_work *work, const struct code_function *function)
{
    return !work->is_skipped && !function->is_fragment && !function->is_excluded &&
           (function->is_root || work->planner->options->max_depth > 1) &&
           (!function->is_system || function->is_exported);
}

/* For a function whose calls would have been shown. */
static void add_unhooked(struct planner *planner, const struct module_plan *plan,
                         const struct code_function *function, const char *reason)
{
    vector_push(&planner->unhooked,
                {.name = function->name, .module = plan->list.module->path, .reason = reason});
    planner->unhooked_in_system += function->is_system;
    DEBUG_LOG(DEBUG_PATCH, "%s: no hook on %s, as %s", plan->list.module->path, function->name,
              reason);
}

/* Whether the stack at that address is as a call leaves it, or nothing says. */
static bool is_call_entry(const struct function_list *list, uint64_t address)
{
    AUTO_FREE Dwarf_Frame *frame = NULL;
    Dwarf_Op *rule;
    size_t count;
    return dwarf_cfi_addrframe(list->rules.eh_frame, address, &frame) != 0 ||
           (dwarf_frame_cfa(frame, &rule, &count) == 0 && count == 1 && rule->atom == DW_OP_bregx &&
            rule->number == REGISTER_SP && rule->number2 == CALL_PUSH_SIZE);
}

/* In a stripped binary, the `.cold` part of a function is told by the jumps into and out of it. */
static bool seems_to_be_fragment(const struct function_list *list,
                                 const struct code_function *function)
{
    return !function->symbol && (function->is_branched_to || function->jumps_into_another ||
                                 !is_call_entry(list, function->start));
}

static void plan_fetches(struct plan_builder *hooks, const struct code_function *function,
                         struct call_site *site, struct hooked_site *hooked)
{
    bool is_clone =
        function->symbol && function->symbol[length_without_clone_suffix(function->symbol)];
    hooks->fetches =
        is_clone ? NO_FETCHES : fetch_planner_plan(&(struct fetch_planner){0}, function->rule);
    hooked->rule = function->rule;
    hooked->unfound = hooks->fetches.unfound;
    site->flags |=
        (hooks->fetches.at_entry.items->kind ? SITE_HAS_ARGUMENTS | SITE_HAS_FETCHES : 0) |
        (hooks->fetches.at_return.items->kind ? SITE_HAS_RESULT : 0);
}

static const char *try_hook(struct module_work *work, const struct code_function *function,
                            bool short_jump)
{
    struct planner *planner = work->planner;
    struct hooked_site hooked = {.name = function->name};
    struct call_site site = {.id = (uint32_t)planner->sites.count + 1,
                             .role = (uint8_t)function->role};
    site.flags = (function->is_root ? SITE_IS_ROOT : 0) |
                 (function->is_system ? SITE_IS_SYSTEM : 0) |
                 (function->has_stand_in ? SITE_HAS_WRAPPER : 0);
    if (function->role == ROLE_FIND_OBJECT || function->role == ROLE_LIST_OBJECTS) {
        const char *refusal = machine_hook(&work->plan->lookup_hooks, function, site, short_jump);
        if (refusal && short_jump && !work->plan->refusal)
            work->plan->refusal = error_new("exceptions would break, as %s cannot be hooked: %s",
                                            function->name, refusal);
        return refusal;
    }
    if (function->role == ROLE_CALL && (function->refusal || !is_wanted(work, function)))
        return machine_hook(&work->plan->hooks, function, (struct call_site){0}, short_jump);
    if (function->role == ROLE_EXEC && is_wanted(work, function))
        site.flags |= SITE_IS_SHOWN;
    else if (function->role != ROLE_CALL)
        return machine_hook(&work->plan->hooks, function, site, short_jump);
    if (site.id > MAX_SITES)
        return "too many functions are hooked";
    Dwarf_Die *described = work->plan->dwarf && planner->options->takes_values
                               ? dwarf_index_function(work->plan->dwarf, function->start)
                               : NULL;
    if (function->rule) {
        plan_fetches(&work->plan->hooks, function, &site, &hooked);
    } else if (described) {
        hooked.signature =
            signature_create(&planner->arena, &planner->enumerations, described, function);
        signature_describe_site(hooked.signature, &site);
    }
    const char *refusal = machine_hook(&work->plan->hooks, function, site, short_jump);
    if (!refusal) {
        vector_push(&planner->sites, hooked);
        planner->hooked_roots += function->is_root;
        work->plan->has_root |= function->is_root;
    }
    return refusal;
}

static void hook_functions(struct module_work *work)
{
    struct function_list *list = &work->plan->list;
    AUTO_VECTOR VECTOR(struct code_function *) tight = {0};
    vector_each (function, &list->functions) {
        function->is_fragment |= !work->plan->is_system && seems_to_be_fragment(list, function);
        if (function->is_fragment || (function->role == ROLE_CALL && !function->form &&
                                      (function->refusal || !is_wanted(work, function))))
            continue;
        if (!is_call_entry(list, function->start))
            function->refusal = "it is not entered by a call";
        else if (!(function->is_hooked = !try_hook(work, function, false)))
            vector_push(&tight, function);
    }
    vector_each (function, &tight) {
        const char *refusal = try_hook(work, *function, true);
        (*function)->is_hooked = !refusal;
        (*function)->refusal = refusal ?: (*function)->refusal;
    }
}

static void set_heap_gap(struct module_work *work, char *reason)
{
    work->plan->heap_gap = arena_strndup(&work->planner->arena, reason, strlen(reason));
    free(reason);
}

static void check_allocator(struct module_work *work)
{
    vector_each (function, &work->plan->list.functions) {
        work->plan->has_allocator |= function->form && function->is_hooked;
        if (function->form && function->form != FORM_OWN_WORK && !function->is_hooked)
            set_heap_gap(work,
                         format_string("has a %s that cannot be hooked: %s", function->name,
                                       function->refusal ?: "it is part of another function"));
    }
}

/* The preloaded library reaches the allocators of libraries through their dynamic symbols. */
static bool find_allocator(struct module_work *work, bool is_program)
{
    const struct function_list *list = &work->plan->list;
    if (!work->planner->options->hooks_allocators || !(is_program || work->plan->is_injected))
        return false;
    if (module_has_allocator(list))
        return true;
    /* Python holds a mimalloc, which only its free-threaded builds use by default. */
    const struct python_image *python = &list->module->python;
    bool may_use_own = is_program && (!python->minor || python->is_free_threaded);
    const char *name = may_use_own ? allocator_named_in(&list->file) : NULL;
    if (name || (is_program && elf_file_is_static(&list->file)))
        set_heap_gap(work, format_string("has %s linked in, and no symbols to find that by; keep "
                                         "them, or install its debug file",
                                         name ?: "its allocator"));
    return false;
}

/* Without calls, only these matter: an exec may start a program that needs hooks from outside. */
static void drop_roles_of_calls(struct function_list *list)
{
    vector_each (function, &list->functions)
        if (function->role != ROLE_FIND_OBJECT && function->role != ROLE_LIST_OBJECTS &&
            (function->role != ROLE_EXEC || !elf_file_is_static(&list->file)))
            function->role = ROLE_CALL;
}

static void write_plan(struct module_work *work)
{
    const struct plan_builder *builder = &work->plan->hooks;
    const struct elf_file *file = &work->plan->list.file;
    struct hook_plan header = {
        .start = extent_to_reach(file).start,
        .end = extent_to_reach(file).end,
        .is_system = work->plan->is_system,
        .patch_count = (uint32_t)builder->patches.count,
        .fixup_count = (uint32_t)builder->fixups.count,
        .thunks_size = (uint32_t)builder->thunks.count,
    };
    size_t code_count = 0;
    int protection = PROT_READ | PROT_EXEC | host_processor->code_protection(file);
    vector_each (segment, &file->segments) {
        if (segment->executable && code_count < MAX_PLAN_SEGMENTS)
            header.code[code_count++] = (struct plan_segment){
                .start = segment->start,
                .end = segment->end,
                .protection = (uint64_t)(protection | (segment->writable ? PROT_WRITE : 0))};
    }
    struct buffer *bytes = &work->plan->bytes;
    buffer_add(bytes, &header, sizeof header);
    buffer_add(bytes, builder->patches.items,
               builder->patches.count * sizeof *builder->patches.items);
    buffer_add(bytes, builder->fixups.items, builder->fixups.count * sizeof *builder->fixups.items);
    buffer_add_text(bytes, buffer_text(&builder->thunks));
}

/* Why none of its functions can be hooked, or NULL. */
static const char *module_refusal(const struct function_list *list)
{
    const struct elf_file *file = &list->file;
    size_t code_count = 0;
    vector_each (segment, &file->segments)
        code_count += segment->executable;
    if (list->module->is_go)
        return "it is in a library that is written in Go";
    if (has_text_relocations(file))
        return "the loader relocates its module's code";
    return code_count > MAX_PLAN_SEGMENTS ||
                   vector_last(&list->functions).end - list->functions.items[0].start > JUMP_REACH
               ? "its module's code is too spread out"
               : NULL;
}

static struct module_work begin_plan(struct planner *planner, struct module *module,
                                     const struct address_space *space, bool injects)
{
    bool is_program = module == space->executable;
    const struct call_patterns *patterns = &planner->patterns;
    struct module_plan *plan = must_calloc(1, sizeof *plan);
    map_insert(&planner->plans, (uintptr_t)module)->pointer = plan;
    vector_push(&planner->plans_in_order, plan);
    struct module_work work = {.planner = planner,
                               .plan = plan,
                               .is_skipped = !is_program &&
                                             matches_path(patterns->skipped_libraries, module)};
    plan->is_system =
        is_untouchable(module) || (!is_program && !matches_path(patterns->inside, module) &&
                                   is_system_library_path(module->path));
    plan->refusal = function_list_init(&plan->list, module);
    if (plan->refusal)
        return work;
    if (is_untouchable(module))
        return work;
    plan->is_injected = injects || (is_program && module->is_go);
    if (is_program && module->is_go) {
        plan->refusal = call_options_hook(planner->options) ? go_plan(planner, plan) : NULL;
        return work;
    }
    bool has_allocator = find_allocator(&work, is_program);
    bool follows_calls = call_options_hook(planner->options);
    if (!follows_calls && !has_allocator)
        return work;
    function_list_read(&plan->list, plan->is_system, patterns);
    if (is_program && elf_file_is_static(&plan->list.file))
        plan->refusal =
            static_program_divide(plan, follows_calls && !matches_path(patterns->inside, module));
    if (plan->is_system && plan->list.has_named_root && !work.is_skipped && !is_runtime(module)) {
        plan->is_system = false;
        function_list_read(&plan->list, false, patterns);
    }
    if (has_allocator)
        allocator_functions_mark(&plan->list);
    if (!follows_calls)
        drop_roles_of_calls(&plan->list);
    vector_each (function, &plan->list.functions)
        work.has_work |=
            function->role != ROLE_CALL || function->form || is_wanted(&work, function);
    work.refusal = work.has_work ? module_refusal(&plan->list) : NULL;
    return work;
}

static void finish_plan(struct module_work *work)
{
    struct module_plan *plan = work->plan;
    const struct call_options *options = work->planner->options;
    if (work->survey.file) {
        if (options->takes_values && !plan->is_system && !plan->dwarf)
            plan->dwarf = dwarf_index_create(function_list_debug_file(&plan->list));
        plan->hooks = plan->lookup_hooks = (struct plan_builder){
            .file = &plan->list.file, .survey = &work->survey, .has_floors = !plan->is_injected};
        hook_functions(work);
        plan->hooks.survey = plan->lookup_hooks.survey = NULL;
    }
    if (plan->hooks.steps.count) {
        const struct plan_patch *first = plan->hooks.patches.items;
        plan->thunks = (struct thunk_map){
            .jump = first->jump, .target = first->thunk, .steps = plan->hooks.steps};
        plan->hooks.steps = (thunk_step_vector){0};
    }
    vector_each (function, &plan->list.functions) {
        function->refusal = work->refusal ?: function->refusal;
        if (function->refusal && is_wanted(work, function))
            add_unhooked(work->planner, plan, function, function->refusal);
    }
    check_allocator(work);
    vector_each (name, &plan->list.unresolved)
        if (options->max_depth > 1 && !work->is_skipped)
            add_unhooked(work->planner, plan,
                         &(struct code_function){.name = *name, .is_system = true},
                         "its code is chosen when the program starts");
    DEBUG_LOG(DEBUG_PATCH, "%s: %zu of %zu functions get hooks, with %zu bytes of thunks%s",
              plan->list.module->path, plan->hooks.patches.count, plan->list.functions.count,
              plan->hooks.thunks.count,
              work->is_skipped  ? "; it is skipped"
              : plan->is_system ? "; it is a system library"
                                : "");
    code_survey_deinit(&work->survey);
    if (plan->is_injected || !plan->list.file.elf ||
        (!call_options_hook(options) && !plan->has_allocator))
        return;
    write_plan(work);
    plan_builder_deinit(&plan->hooks);
}

struct surveys {
    VECTOR(struct module_work) modules;
    _Atomic size_t next;
};

static void take_surveys(void *context, size_t part)
{
    struct surveys *surveys = context;
    for (size_t i; (i = surveys->next++) < surveys->modules.count;) {
        struct module_work *work = &surveys->modules.items[i];
        if (work->has_work && !work->refusal)
            code_survey_init(&work->survey, &work->plan->list, &work->planner->instructions[part]);
    }
}

bool planner_takes(const struct address_space *space, const struct module *module, bool injects)
{
    return module && module->readable &&
           (!injects || !space->executable->is_go || module == space->executable);
}

void planner_plan(struct planner *planner, const struct address_space *space, bool injects)
{
    struct surveys surveys = {0};
    vector_each (region, &space->regions)
        if (planner_takes(space, region->module, injects) && !planner_find(planner, region->module))
            vector_push(&surveys.modules, begin_plan(planner, region->module, space, injects));
    if (surveys.modules.count)
        run_in_parallel(LESSER(LESSER(surveys.modules.count, processor_count()), MAX_SURVEYORS),
                        take_surveys, &surveys);
    vector_each (work, &surveys.modules)
        finish_plan(work);
    vector_free(&surveys.modules);
}

struct module_plan *planner_find(const struct planner *planner, const struct module *module)
{
    return map_pointer(&planner->plans, (uintptr_t)module);
}

bool planner_may_find_more(const struct planner *planner)
{
    vector_each (plan, &planner->plans_in_order)
        if ((*plan)->list.can_run_more)
            return true;
    return false;
}

void planner_deinit(struct planner *planner)
{
    vector_each (plan, &planner->plans_in_order) {
        dwarf_index_destroy((*plan)->dwarf);
        function_list_deinit(&(*plan)->list);
        buffer_deinit(&(*plan)->bytes);
        vector_free(&(*plan)->thunks.steps);
        plan_builder_deinit(&(*plan)->hooks);
        plan_builder_deinit(&(*plan)->lookup_hooks);
        free((*plan)->go);
        error_free((*plan)->refusal);
        free(*plan);
    }
    vector_free(&planner->plans_in_order);
    map_deinit(&planner->plans);
    for (int i = 0; i < MAX_SURVEYORS; i++)
        instruction_reader_deinit(&planner->instructions[i]);
    vector_free(&planner->sites);
    vector_free(&planner->unhooked);
    arena_deinit(&planner->arena);
    map_deinit(&planner->enumerations);
    regex_destroy(planner->patterns.roots);
    regex_destroy(planner->patterns.inside);
    regex_destroy(planner->patterns.skipped_libraries);
    regex_destroy(planner->patterns.excluded);
}
