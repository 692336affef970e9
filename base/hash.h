/* Hashes for table keys. The seed is drawn per process, so a file or a client cannot aim at one bucket. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t hash_bytes(const void *data, size_t bytes);
uint64_t hash_string(const char *string);
