/* What the unwinder has to know about the processor's instructions. */
#pragma once

#include "symbols/elf_file.h"
#include "wire/registers.h"

bool machine_runs(const struct elf_file *file);
/* Whether a call instruction could end just before this address. */
bool machine_follows_call(const struct elf_file *file, uint64_t address);
/* The target of the direct call that ends just before this address, or 0. */
uint64_t machine_call_target(const struct elf_file *file, uint64_t address);
/* The address of the pointer through which the call that ends there goes, if it is fixed, or 0. */
uint64_t machine_call_slot(const struct elf_file *file, uint64_t address);
/* Whether the instruction jumps through a table, as an import stub does, leaving the stack. */
bool machine_is_table_jump(const struct elf_file *file, uint64_t address);
/* The address of the word that this return stub takes its return address from. */
uint64_t machine_return_stub_slot(const struct elf_file *file, uint64_t stub);
/* Whether a thread with these registers was stopped on its way back from a system call. */
bool machine_left_system_call(const uint64_t registers[REGISTER_COUNT]);
