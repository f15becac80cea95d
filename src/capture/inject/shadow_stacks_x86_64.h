#pragma once

#define SHADOW_STACK_TUNABLE "SHSTK"
