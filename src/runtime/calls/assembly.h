/* For writing stubs, with their call-frame information. */
#pragma once

// clang-format off
#define FUNCTION(name) ".globl " name "; .type " name ", %function\n" name ":\n"
#define BEGIN_EXPORTED(name) ".pushsection .text; .p2align 4\n" FUNCTION(name) ".cfi_startproc\n"
#define BEGIN(name) ".hidden " name "\n" BEGIN_EXPORTED(name)
#define END(name) ".cfi_endproc; .size " name ", . - " name "; .popsection"
// clang-format on
