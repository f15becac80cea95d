#pragma once

#include "wire/processors.h"

#include PROCESSOR_FILE(ticks, h)
