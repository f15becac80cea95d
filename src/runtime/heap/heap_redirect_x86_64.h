/* The stubs of heap_redirect.c. Include it once. */
#pragma once

// clang-format off
__asm__(".pushsection .text\n"
        ".balign " VALUE_AS_TEXT(REDIRECTION_STUB_SIZE) "\n"
        ".type redirection_stubs, @function\n"
        "redirection_stubs: .cfi_startproc\n"
        ".set .Lentry, 0\n"
        ".rept " VALUE_AS_TEXT(REDIRECTIONS) "\n"
        "endbr64; movq redirections + .Lentry + 8(%rip), %r11; jmp *redirections + .Lentry(%rip)\n"
        ".balign " VALUE_AS_TEXT(REDIRECTION_STUB_SIZE) "\n"
        ".set .Lentry, .Lentry + " VALUE_AS_TEXT(REDIRECTION_SIZE) "\n"
        ".endr\n"
        ".cfi_endproc\n"
        ".size redirection_stubs, . - redirection_stubs\n"
        ".popsection");
// clang-format on
