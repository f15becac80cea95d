#pragma once

#define SHADOW_STACK_TUNABLE "aarch64_gcs"
