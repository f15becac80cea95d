/* The compiler's wrappers, which go by the name of the function that is inlined in them. */
#pragma once

#include "patch/go/signature.h"

/* With something else in place of the type arguments. */
const char *go_replace_brackets(struct arena *arena, const char *symbol, const char *with);
/* "p.T.M" for "p.(*T).M"; NULL for a name of any other form. */
const char *go_value_method_name(struct arena *arena, const char *symbol);
/* The parameters of `inlined`, placed where the wrapper, which `die` describes, has them. */
NEVER_NULL struct go_signature *go_wrapper_signature(struct arena *arena, Dwarf_Die *die,
                                                     const struct go_program *program,
                                                     const struct go_function *wrapper,
                                                     const char *inlined);
