/* payload.h: parses a chunk's unpacked bytes, which may be anything, into rows. */
#pragma once
#include "recording/batch.h"

/*
 * Fills the cleared batch with the record types in `types`. Returns 0, -EBADMSG, -EFBIG or
 * -ENOMEM. The rows still need schema_check.
 */
int payload_parse(const uint8_t *bytes, size_t size, uint32_t types, struct batch *out);
