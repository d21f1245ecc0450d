/* frame.h: the fixed-size headers of a stream and of its chunks. docs/format.md has the bytes. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct chunk_info;

#define FORMAT_VERSION 1
#define FRAME_MAGIC "\x89GPUTAP\n"
#define FRAME_MAGIC_BYTES 8
#define FRAME_FILE_BYTES 16
#define FRAME_CHUNK_BYTES 64
#define FRAME_SYNC "\xb7GTCHNK\x01" /* its last byte is the format version */
#define FRAME_SYNC_BYTES 8

/* Limits for one chunk: unpacked, and as rows in memory. */
#define FRAME_MAX_RAW_BYTES (16 << 20)
#define FRAME_MAX_ROW_BYTES (32 << 20)

/* How a column's cells are stored. */
enum coding {
	CODING_VALUE = 0,
	CODING_DELTA = 1,  /* less the same column of the row before */
	CODING_OFFSET = 2, /* less the column before, in the same row */
	CODING_DOUBLE = 3, /* IEEE 754; for values only */
};

void frame_put_file(uint8_t out[FRAME_FILE_BYTES]);

/* Returns the version, or 0 if these bytes are not an intact stream header. */
uint32_t frame_get_file(const uint8_t in[FRAME_FILE_BYTES]);

void frame_put_chunk(uint8_t out[FRAME_CHUNK_BYTES], const struct chunk_info *info);
bool frame_get_chunk(const uint8_t in[FRAME_CHUNK_BYTES], struct chunk_info *info);

uint64_t frame_checksum(const void *data, size_t size);
