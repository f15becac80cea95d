#include "runtime/api/recorder_link.h"

#include <dlfcn.h>
#include <dwell.h>

_Atomic bool is_recorded;
bool writes_briefly;
struct metric_page *(*find_metric_page)(void);
int dwell_listeners;

void stay_loaded(void)
{
    /* Looked up, because a direct call of dlopen makes the linker warn in every static program. */
    __typeof__(dlopen) *open_module = dlsym(RTLD_DEFAULT, "dlopen");
    Dl_info self;
    if (open_module && dladdr((void *)&is_recorded, &self))
        open_module(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    dlerror();
}
