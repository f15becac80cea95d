/* The shapes of a thunk and of a return stub, which both sides depend on. */
#pragma once

enum {
    THUNK_GATE_SIZE = 11, /* between the site and the displaced code */
    RETURN_STUB_SIZE = 16,
    RETURN_STUB_RETURN = 4, /* where its call returns to */
};
